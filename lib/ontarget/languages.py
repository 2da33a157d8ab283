"""Language tags, names and scripts. A *variety* is a bare tag, with a script where one was asked for: `zh-Hant`."""

import contextlib
from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any

import langcodes
import pandas as pd
import regex
from langcodes.data_dicts import MACROLANGUAGES
from language_data import names

from ontarget.columns import spare_names
from ontarget.errors import InputError
from ontarget.values import records

PAPER_LANGUAGES = ("fr", "de", "sv", "zh", "ja", "ko", "ar", "es", "pt", "vi")
AUTO = "auto"  # wanted: whichever language the user wrote in
UNKNOWN = "und"  # what that becomes where it cannot be told

# Standard languages that go by the tag of their macrolanguage.
_STANDARD = {"nb": "no", "cmn": "zh", "arb": "ar", "pes": "fa", "zsm": "ms", "swh": "sw", "pbt": "ps"}
# Dari and Twi are judged as fa and ak, but data sets have texts of their own for them.
_DIALECTS = {"prs": "prs", "dari": "prs", "fa-af": "prs", "fa-prs": "prs", "twi": "twi", "tw": "twi"}
_ALIASES = {  # spellings that are no BCP 47: those of FLORES-101, Microsoft, Wikipedia and Java
    **dict.fromkeys(("zho-simpl", "zh-chs", "zh-simplified"), "zh-Hans"),
    **dict.fromkeys(("zho-trad", "zh-cht", "zh-traditional"), "zh-Hant"),
    "zh-classical": "lzh",
    "no-no-ny": "nn",
}
_CHINESE_REGIONS = {"CN": "Hans", "SG": "Hans", "TW": "Hant", "HK": "Hant", "MO": "Hant"}
_TWO_SCRIPTS = {"zh": ("Hans", "Hant"), **dict.fromkeys(("sr", "bs", "uz", "kk"), ("Latn", "Cyrl"))}
_UNICODE_SCRIPTS = {  # for the ISO 15924 codes that Unicode's script property lacks
    "Hans": ("Hani", "Bopo"),
    "Hant": ("Hani", "Bopo"),
    "Jpan": ("Hani", "Hira", "Kana"),
    "Kore": ("Hang",),
    "Aran": ("Arab",),
}


def variety(value: object) -> str:
    """Return `zh-Hant` for `zh-TW`, `zho_Hant` or `Traditional Chinese`, and `fr` for `fra_Latn`, `FR` or `French`."""
    parsed = _parse(value.strip()) if isinstance(value, str) else None
    if parsed is None:
        raise InputError(
            f"Unknown language {value!r}. Use a tag such as 'fr' or 'zho_Hans', or a name such as 'French'."
        )
    return parsed


def tag(value: object) -> str:
    """Return the bare BCP 47 tag, without any script."""
    return variety(value).partition("-")[0]


def dialect(value: object) -> str:
    """Return the variety, but with `prs` for Dari and `twi` for Twi."""
    language, dash, script = variety(value).partition("-")
    spelling = str(value).strip().lower().replace("_", "-")
    language = _DIALECTS.get(spelling) or _DIALECTS.get(spelling.partition("-")[0], language)
    return language + dash + script


def dialects(values: str | Iterable[str]) -> list[str]:
    """Return the distinct dialects of a list, or of a text such as `"fr,de"`."""
    if isinstance(values, str):
        values = values.split(",")
    return list(dict.fromkeys(map(dialect, values)))


def varieties(values: str | Iterable[str]) -> list[str]:
    return list(dict.fromkeys(map(variety, dialects(values))))


def tags(values: str | Iterable[str]) -> list[str]:
    return list(dict.fromkeys(map(tag, varieties(values))))


@cache
def name(language: str, written_in: str = "en") -> str:
    """Return a variety's name: `French`, `Chinese (Traditional)`."""
    return langcodes.get(language).display_name(written_in)


# In a frame, a variety is a bare `language` and a `script`.


def wanted(row: Mapping[str, Any]) -> str:
    """Return the variety that a row asks for. A `script` that names no script is a column of the user's own."""
    language = row["language"]
    script = row.get("script")
    if isinstance(language, str) and isinstance(script, str) and "-" not in language:
        return _with_script(language, script.strip().title())
    return language


def of_rows(frame: pd.DataFrame) -> list[str]:
    """Return the variety that each row asks for."""
    return [wanted(row) for row in records(frame, ["language", "script"])]


def assign(frame: pd.DataFrame, row_varieties: list[str]) -> pd.DataFrame:
    """Return the frame with these varieties, as a bare `language` and, if any has one, a `script`."""
    row_languages = []
    row_scripts = []
    for row_variety in row_varieties:
        language, _, script = (row_variety or "").partition("-")
        row_languages.append(language or None)
        row_scripts.append(script or None)
    frame = frame.assign(language=row_languages)
    if not any(row_scripts):
        return frame
    if "script" in frame and not all(_is_script(str(cell).title()) for cell in frame["script"].dropna() if cell):
        frame = frame.rename(columns=spare_names(frame.columns, ["script"]))
    return frame.assign(script=row_scripts)


# Scripts


@cache
def scripts(language: str) -> tuple[str, ...]:
    """Return the scripts that a variety is written in, as Unicode's script property names them."""
    parsed = langcodes.get(language)
    codes = _TWO_SCRIPTS.get(language) or [parsed.script or parsed.maximize().script or "Latn"]
    unicode_scripts: list[str] = []
    for code in codes:
        unicode_scripts += _UNICODE_SCRIPTS.get(code, [code])
    return tuple(dict.fromkeys(unicode_scripts))


def has_usual_script(language: str) -> bool:
    """Return False for a variety such as romanised Hindi."""
    return set(scripts(language)) <= set(scripts(language.partition("-")[0]))


def script_class(language: str) -> str:
    """Return the inside of a `regex` character class for a variety's scripts."""
    return "".join(rf"\p{{scx={script}}}" for script in scripts(language))


@cache
def _with_script(language: str, script: str) -> str:
    """Return the language with the script, unless that is its one usual script, or no script at all."""
    if language in (AUTO, UNKNOWN) or not _is_script(script):
        return language
    if script in _TWO_SCRIPTS.get(language, ()) or not has_usual_script(f"{language}-{script}"):
        return f"{language}-{script}"
    return language


def _is_script(code: str) -> bool:
    """Return whether this is the ISO 15924 code of a script that Unicode has."""
    if not regex.fullmatch("[A-Y][a-z]{3}", code) or not langcodes.tag_is_valid(f"und-{code}"):
        return False
    try:
        regex.compile(f"[{script_class(f'und-{code}')}]")
    except regex.error:
        return False
    return True


# From what a user wrote to a variety


@cache
def _parse(text: str) -> str | None:
    dashed = text.replace("_", "-")
    head, *subtags = _ALIASES.get(dashed.lower(), dashed).split("-")
    try:
        if langcodes.tag_is_valid(head):
            language, script = _parse_tag(head, subtags)
        else:
            language, script = _parse_name(text)
    except (LookupError, ValueError):
        return None
    code = language.prefer_macrolanguage().language
    if not code:
        return None
    code = _STANDARD.get(code, code)
    if not script and code == "zh":
        script = next((_CHINESE_REGIONS[part.upper()] for part in subtags if part.upper() in _CHINESE_REGIONS), "")
    return _with_script(code, script)


def _parse_tag(head: str, subtags: list[str]) -> tuple[langcodes.Language, str]:
    """Return a tag's language and script. A subtag may name another language than the head: `zh-yue` is Cantonese."""
    language = langcodes.get(head)
    script = next((subtag.title() for subtag in subtags if len(subtag) == 4), "")
    with contextlib.suppress(ValueError):
        registered = langcodes.get("-".join([head, *subtags]))  # such as zh-min-nan and no-nyn
        if registered.language != language.language:
            return registered, script
    for subtag in subtags:
        if len(subtag) == 1:  # an extension or private use follows
            break
        if len(subtag) == 3 and subtag.isalpha():
            if _is_member(langcodes.get(subtag), language):
                return langcodes.get(subtag), script
            if subtag.islower():  # in capitals it is a country, as in en-USA
                raise LookupError(subtag)
    return language, script


def _parse_name(text: str) -> tuple[langcodes.Language, str]:
    """Return a name's language and script. Brackets may give either: `Serbian (Latin)`, `Arabic (Egyptian)`."""
    language = _named(text)
    main_name, _, detail = text.partition("(")
    detail = detail.strip(") ")
    if language is None:
        language = _named(main_name.strip())
    if language is None:
        raise LookupError(text)
    if not detail:
        return language, language.script or ""
    if detail.lower() in ("romanized", "romanised", "transliterated"):
        return language, "Latn"
    for member in (_named(f"{detail} {main_name.strip()}"), _named(detail)):
        if member and _is_member(member, language):
            return member, member.script or ""
    with contextlib.suppress(LookupError):
        return language, language.script or langcodes.find_name("script", detail, "en").script or ""
    return language, ""


def _named(text: str) -> langcodes.Language | None:
    """Return the language with exactly this name. langcodes would also take any text that begins with a name."""
    for written_in in ("und", "en"):  # "und" has the names in all languages, but not those that are ambiguous
        known_names = names.load_trie(names.data_filename(f"trie/{written_in}/name_to_language.marisa"))
        if names.normalize_name(text) in known_names:
            return langcodes.get(names.get_trie_value(known_names, names.normalize_name(text)))
    return None


def _is_member(language: langcodes.Language, macrolanguage: langcodes.Language) -> bool:
    return macrolanguage.language in (language.language, MACROLANGUAGES.get(language.language or ""))
