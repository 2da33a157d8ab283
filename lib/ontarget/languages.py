"""Language tags, names and scripts. A *variety* is a bare tag, with a script where one was asked for: `zh-Hant`."""

import contextlib
from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any

import langcodes
import pandas as pd
import regex
from language_data import names

from ontarget.errors import InputError

PAPER_LANGUAGES = ("fr", "de", "sv", "zh", "ja", "ko", "ar", "es", "pt", "vi")
AUTO = "auto"  # wanted: whichever language the user wrote in
UNKNOWN = "und"  # what that becomes where it cannot be told
_FOLDED = {"nb": "no", "cmn": "zh", "arb": "ar", "pes": "fa", "zsm": "ms", "swh": "sw", "pbt": "ps"}
_DIALECTS = {"prs": "prs", "dari": "prs", "fa-af": "prs", "twi": "twi", "tw": "twi"}  # their tags are fa and ak
_FLORES_101 = {"zho-simpl": "zh-Hans", "zho-trad": "zh-Hant"}
_HAN = ("Hani", "Bopo")
_SCRIPT_SETS = {"Hans": _HAN, "Hant": _HAN, "Jpan": ("Hani", "Hira", "Kana"), "Kore": ("Hang",), "Aran": ("Arab",)}
_TWO_SCRIPTS = {"zh": ("Hans", "Hant"), **dict.fromkeys(("sr", "bs", "uz", "kk"), ("Latn", "Cyrl"))}


def variety(value: object) -> str:
    """`zh-Hant` for `zh-TW`, `zho_Hant` or `Traditional Chinese`, and `fr` for `fra_Latn`, `FR` or `French`."""
    found = _find(value.strip()) if isinstance(value, str) else None
    if found is None:
        raise InputError(
            f"Unknown language {value!r}. Use a tag such as 'fr' or 'zho_Hans', or a name such as 'French'."
        )
    return found


def tag(value: object) -> str:
    """The bare BCP 47 tag, without any script."""
    return variety(value).partition("-")[0]


def dialect(value: object) -> str:
    """The variety, except that Dari is `prs` and Twi is `twi`: they have no tag of their own, but have their texts."""
    _, dash, script = (found := variety(value)).partition("-")
    spelt = str(value).strip().lower().replace("_", "-")
    own = _DIALECTS.get(spelt) or _DIALECTS.get(spelt.partition("-")[0])
    return own + dash + script if own else found


def dialects(values: str | Iterable[str]) -> list[str]:
    return list(dict.fromkeys(map(dialect, values.split(",") if isinstance(values, str) else values)))


def varieties(values: str | Iterable[str]) -> list[str]:
    return list(dict.fromkeys(map(variety, dialects(values))))


def tags(values: str | Iterable[str]) -> list[str]:
    return list(dict.fromkeys(map(tag, varieties(values))))


def wanted(row: Mapping[str, Any]) -> str:
    """The variety that a row asks for. A `script` that names no script is a column of the user's own."""
    language, own = row["language"], row.get("script")
    if isinstance(language, str) and isinstance(own, str) and "-" not in language:
        return _with_script(language, own.strip().title())
    return language


def of_rows(frame: pd.DataFrame) -> list[str]:
    return list(map(wanted, frame.filter(["language", "script"]).to_dict("records")))


def assign(frame: pd.DataFrame, found: list[str]) -> pd.DataFrame:
    """The frame with a variety for each row, as a bare `language` and, if any has one, a `script`."""
    parts = [variety.partition("-") if variety else (None, "", "") for variety in found]
    frame = frame.assign(language=[language for language, _, _ in parts])
    if not any(code for _, _, code in parts):
        return frame
    if "script" in frame and not all(_is_script(str(own).title()) for own in frame["script"].dropna() if own):
        frame = frame.rename(columns={"script": "script_original"})
    return frame.assign(script=[code or None for _, _, code in parts])


@cache
def _with_script(language: str, code: str) -> str:
    if language in (AUTO, UNKNOWN) or not _is_script(code):
        return language
    variety = f"{language}-{code}"
    return variety if code in _TWO_SCRIPTS.get(language, ()) or not has_usual_script(variety) else language


def _is_script(code: str) -> bool:
    """Whether this is the ISO 15924 code of a script that Unicode has."""
    if not regex.fullmatch("[A-Y][a-z]{3}", code) or not langcodes.tag_is_valid(f"und-{code}"):
        return False
    with contextlib.suppress(regex.error):
        return bool(regex.compile(f"[{script_class(f'und-{code}')}]"))
    return False


@cache
def _find(text: str) -> str | None:
    dashed = text.replace("_", "-")
    head, *subtags = _FLORES_101.get(dashed.lower(), dashed).split("-")
    language = None
    with contextlib.suppress(LookupError, ValueError):
        if langcodes.tag_is_valid(head):
            language = langcodes.get(head)
        else:  # langcodes would also take any text that merely begins with a name
            known = names.load_trie(names.data_filename("trie/und/name_to_language.marisa"))
            exact = [part for part in (text, text.split("(")[0].strip()) if names.normalize_name(part) in known]
            language = langcodes.find(exact[0])
            subtags = [language.script or _script_in_brackets(text)]
    if language is None or not (code := language.prefer_macrolanguage().language):
        return None
    code = _FOLDED.get(code, code)
    asked = next((subtag.title() for subtag in subtags if len(subtag) == 4), None)
    if not asked and code == "zh" and subtags and subtags[0].upper() in ("CN", "SG", "TW", "HK", "MO"):
        asked = langcodes.get(f"zh-{subtags[0]}").maximize().script
    return _with_script(code, asked) if asked else code


def _script_in_brackets(text: str) -> str:
    """As in `Serbian (Latin)`."""
    with contextlib.suppress(LookupError):
        return langcodes.find_name("script", text.partition("(")[2].strip(") "), "en").script or ""
    return ""


@cache
def name(language: str, written_in: str = "en") -> str:
    """A variety's name: `French`, `Chinese (Traditional)`."""
    return langcodes.get(language).display_name(written_in)


@cache
def scripts(language: str) -> tuple[str, ...]:
    """The ISO 15924 scripts that a variety is written in, as Unicode's script property names them."""
    parsed = langcodes.get(language)
    codes = _TWO_SCRIPTS.get(language) or (parsed.script or parsed.maximize().script or "Latn",)
    return tuple(dict.fromkeys(part for code in codes for part in _SCRIPT_SETS.get(code, (code,))))


def has_usual_script(language: str) -> bool:
    """False for a variety such as romanised Hindi."""
    return set(scripts(language)) <= set(scripts(language.partition("-")[0]))


def script_class(language: str) -> str:
    """The inside of a `regex` character class for a variety's scripts."""
    return "".join(rf"\p{{scx={script}}}" for script in scripts(language))
