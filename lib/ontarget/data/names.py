"""Give a file's columns their standard names, and ask where two could be meant."""

import contextlib
import re
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from ontarget import languages
from ontarget.data import chats
from ontarget.data.cells import as_text, is_prose
from ontarget.errors import InputError, check_choice
from ontarget.values import several

Columns = Mapping[str, str | Sequence[str]]
_TARGETS = ("target_language", "target_lang", "tgt_lang")
ALIASES = {
    "id": ("row_id", "prompt_id", "uid"),
    "language": ("lang", *_TARGETS, "language_code", "lang_code", "locale"),
    "source_language": ("source_lang", "src_lang"),
    "source_text": ("src", "source_sentence", "src_text"),
    "reference": ("ref", "references", "target_text", "tgt"),
    "prompt": ("instruction", "query", "prompts", "instructions", "turns"),
    "answer": (
        *("completion", "response", "output", "generation", "hypothesis", "hyp", "translation", "prediction"),
        *("mt", "answers", "responses", "generated_text", "reply"),
    ),
    "messages": ("conversations", "conversation", "contents"),
}
_CHOSEN_TOO = ("question", "input", "model", "method", "gold", "context", "system", "history")
_OTHERS = (*_CHOSEN_TOO, "question_id", "text", "source", "target", "task", "finish")
_NAMES = {*ALIASES, *_OTHERS, *(alias for aliases in ALIASES.values() for alias in aliases)}
_OURS = ({"rules_version"}, {"model", "method", "family", "style"})  # a file that we wrote has standard names
_SYSTEM_PROMPTS = ("system_prompt", "system_instruction", "system_message")
_WANTED = set("target tgt trg wanted expected desired requested answer response reply output out gen to".split())


def normal(name: Any) -> str:
    return re.sub(r"[\s\-]+", "_", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", str(name).strip())).lower()


def knows(columns: Columns, cell: str) -> bool:
    theirs = (name for chosen in columns.values() for name in several(chosen))
    return len(cell) < 100 and (normal(cell) in _NAMES or normal(cell) in map(normal, (*columns, *theirs)))


def names_for(role: str, columns: Columns) -> set[str]:
    """Every name under which a role's column is looked for."""
    more = {"prompt": ("question", "input", "text"), "source_text": ("source", "text", "prompt"), "answer": ("text",)}
    return {role, *ALIASES[role], *more[role], *map(normal, several(columns.get(role, ())))}


def is_ours(frame: pd.DataFrame) -> bool:
    return "answer" in frame and any(columns <= set(frame) for columns in _OURS)


def standardise(frame: pd.DataFrame, columns: Columns, *, needs: Sequence[str]) -> pd.DataFrame:
    """`columns` maps standard names to the file's. `needs` begins with what a lone `text` column is read as."""
    columns = {"answer" if role == "response" else role: name for role, name in columns.items()}
    frame = _chosen(_fold_case(frame), columns)
    if is_ours(frame):
        return frame
    if "language" not in columns:
        frame = _with_target(frame)
    for role in ALIASES:
        if role not in columns:
            frame = _settle(frame, role, is_strict=role in (*needs, "prompt", "language"))
    if "gold" in frame and "reference" not in frame and not any(map(_is_several, frame["gold"])):
        is_translation = "prompt" not in frame and not {"source", "source_text", "source_language"}.isdisjoint(frame)
        frame["reference"] = frame.pop("gold") if is_translation else frame["gold"]
    if needs[0] == "prompt" and "system" not in frame:
        for name in [name for name in frame if normal(name) in _SYSTEM_PROMPTS][:1]:
            frame["system"] = frame.pop(name).map(chats.text_of)
    return _with_loose_names(frame, needs[0])


def ask(first: str, second: str, role: str) -> InputError:
    both = f", or compare them with columns={{'answer': {[first, second]}}}" if role == "answer" else ""
    return InputError(
        f"Both {first!r} and {second!r} could be the {role}. Choose with columns={{'{role}': '{second}'}}{both}."
    )


def wanted_languages(frame: pd.DataFrame) -> list[str]:
    """Columns that may hold the wanted language, under a name that we do not take for it."""

    def holds_languages(cells: pd.Series) -> bool:
        with contextlib.suppress(InputError):
            return bool([languages.tag(cell) for cell in set(cells.map(as_text)) if cell])
        return False

    words = {name: set(normal(name).split("_")) for name in frame}
    named = (n for n, own in words.items() if own & _WANTED and (len(own) == 1 or own & {"lang", "language", "locale"}))
    texts = ("answer", *ALIASES["answer"])
    return [name for name in named if name not in texts and holds_languages(frame[name])]


def _with_target(frame: pd.DataFrame) -> pd.DataFrame:
    """Beside a target language, a plain `language` is that of the source or the prompt."""
    plain = [name for name in ("language", "lang") if name in frame]
    if not (targets := [name for name in _TARGETS if name in frame and frame[name].map(as_text).any()]) or not plain:
        return frame
    if not differ(frame[plain[0]], frame[targets[0]], "language"):
        return frame
    has_source = not {"source", "source_text", *ALIASES["source_text"]}.isdisjoint(frame)
    is_free = {"source_language", *ALIASES["source_language"], "task"}.isdisjoint(frame)
    return frame.rename(columns={plain[0]: "source_language" if has_source and is_free else "language_original"})


def _settle(frame: pd.DataFrame, role: str, is_strict: bool) -> pd.DataFrame:
    """Columns for one role are joined where no row has two different values in them."""
    present = [name for name in (role, *ALIASES[role]) if name in frame]
    if role == "language":
        rivals = [name for name in wanted_languages(frame) if name not in present]
        if present and (rivals := [name for name in rivals if differ(frame[present[0]], frame[name], role)]):
            raise ask(present[0], rivals[0], role)
    if not present or (
        not is_strict and (role in frame or role == "answer" and frame[present[0]].map(_is_several).any())
    ):
        return frame
    if "turns" in present:
        frame["turns"] = _first_turns(frame["turns"])
    joined = frame[present[0]]
    for name in present[1:]:
        if not differ(joined, frame[name], role):
            joined = joined.where(joined.map(_is_filled) | ~frame[name].map(_is_filled), frame[name])
        elif role == "answer" and not is_strict:
            return frame
        else:
            raise ask(present[0], name, role)
    frame = frame.assign(**{present[0]: joined}).rename(columns={present[0]: role})
    frame.attrs[role] = present[0]
    return frame


def _is_filled(cell: Any) -> bool:
    return bool(as_text(cell).strip())


def differ(first: pd.Series, second: pd.Series, role: str) -> bool:
    def meaning(text: str) -> str:
        with contextlib.suppress(InputError):
            return languages.tag(text) if role == "language" else text
        return text

    pairs = set(zip(first.map(as_text).str.strip(), second.map(as_text).str.strip()))
    return any(one and other and meaning(one) != meaning(other) for one, other in pairs)


def _first_turns(cells: pd.Series) -> list[Any]:
    """MT-Bench lists a user's turns. Without the replies between them, only the first can be asked."""
    return [cell[0] if isinstance(cell, list) and cell and isinstance(cell[0], str) else cell for cell in cells]


def _with_loose_names(frame: pd.DataFrame, text_is: str) -> pd.DataFrame:
    """`source`, `target`, `question`, `input` and `text` mean several things, so they count only as a last resort."""
    # `source` is a sentence only beside other signs of translation: the confusion benchmark names data sets in it.
    translated = not {"task", "prompt", "messages"} & set(frame) and (
        "source_language" in frame or ("source" in frame and bool({"reference", "target"} & set(frame)))
    )
    loose = [("source", "source_text"), ("target", "reference")] if translated else []
    if not translated and "source_text" not in frame:
        asks = "prompt" not in frame and "messages" not in frame
        others = [name for name in ("question", "input") if name in frame]
        if asks and others and text_is == "prompt" and "text" in frame and "answer" not in frame:
            raise ask(others[0], "text", "prompt")
        loose += [("question", "prompt"), ("input", "prompt")] if asks else []
        loose += [("text", text_is)] if "messages" not in frame else []
    elif text_is == "prompt":
        loose += [("text", "source_text")]
    for name, role in (*loose, ("question_id", "question")):
        if name in frame and role not in frame:
            frame = frame.rename(columns={name: role})
            frame.attrs[role] = name
    if "input" in frame and "prompt" in frame:  # Alpaca's two fields make one prompt
        is_whole = frame.attrs.get("prompt", "prompt") == "prompt"  # and may have its input in it already
        pairs = list(zip(frame["prompt"], frame.pop("input")))
        frame["prompt"] = [p if is_whole and is_prose(i) and i in as_text(p) else _joined(p, i) for p, i in pairs]
    if frame.attrs.get("prompt") == "instruction":  # it may be one for all, over what each row asks
        for name in frame.filter(["question", "text"]):
            pairs = list(zip(frame["prompt"].map(as_text), frame[name].map(as_text)))
            if any(is_prose(own) for _, own in pairs) and not any(own in p or p in own for p, own in pairs):
                frame["prompt"] = [_joined(*pair) for pair in pairs]
    return frame


def _joined(instruction: Any, given: Any) -> Any:
    if not _is_filled(given) or given == instruction:
        return instruction
    if not _is_filled(instruction):
        return given
    if isinstance(instruction, list | dict) or isinstance(given, list | dict):
        raise ask("prompt", "input", "prompt")
    return f"{instruction}\n\n{as_text(given)}"


def _is_several(cell: Any) -> bool:
    if isinstance(cell, str):
        return cell.lstrip().startswith(('["', "['"))
    return isinstance(cell, dict) or (isinstance(cell, list) and len(cell) != 1)


def _fold_case(frame: pd.DataFrame) -> pd.DataFrame:
    """Lower-case the names that we know. JSON rows may spell one name in several ways."""
    folded: dict[str, pd.Series] = {}
    for column in frame:
        name = normal(column) if normal(column) in _NAMES else str(column)
        if name in folded and (folded[name].notna() & frame[column].notna()).any():
            raise InputError(f"Two columns are named {name!r}, in different letter case. Rename one.")
        folded[name] = folded[name].where(folded[name].notna(), frame[column]) if name in folded else frame[column]
    return pd.DataFrame(folded)


def _chosen(frame: pd.DataFrame, columns: Columns) -> pd.DataFrame:
    actual, renames = {normal(name): name for name in frame}, dict[str, str]()
    for role, chosen in columns.items():
        check_choice("key of columns=", role, [*ALIASES, *_CHOSEN_TOO])
        if len(several(chosen)) != 1 and (role != "answer" or not chosen):
            raise InputError(f"columns= takes one column as the {role}, not {chosen!r}. Only answers may have several.")
        for name in several(chosen):
            check_choice("column", normal(name), actual)
        if isinstance(chosen, str) or role != "answer":
            if (own := actual[normal(several(chosen)[0])]) in renames:
                raise InputError(f"columns= gives {own!r} two meanings, {renames[own]} and {role}. Keep one.")
            renames[own] = role
    if not isinstance(wide := columns.get("answer", ""), str):
        systems = list(dict.fromkeys(actual[normal(name)] for name in wide))
        frame = frame.drop(columns=systems).assign(_answers=frame[systems].to_dict("records"))
        renames["_answers"] = "answer"
    displaced = {role: f"{role}_original" for role in renames.values() if role in frame and role not in renames}
    frame = frame.rename(columns=displaced | renames)
    return frame if isinstance(wide, str) else _by_system(frame)


def _by_system(frame: pd.DataFrame) -> pd.DataFrame:
    """A row for each of a wide table's answers. Its column's name is the `model`, or beside one the `method`."""
    label = next((name for name in ("model", "method") if name not in frame), None)
    if label is None:
        raise InputError("The table names its model and method already. Give one answer column, or rename those.")
    rows = frame.to_dict("records")
    found = [row | {label: name, "answer": row["answer"][name]} for name in rows[0]["answer"] for row in rows]
    return pd.DataFrame(found, index=[*frame.index] * len(rows[0]["answer"]), dtype=object)
