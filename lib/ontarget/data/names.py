"""Give a table's columns their standard names, and ask where two could be meant."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from statistics import median
from typing import Any, Literal

import pandas as pd

from ontarget import languages
from ontarget.columns import spare_names
from ontarget.data.cells import as_list, as_text, as_valid_text, is_prose, parsed
from ontarget.data.chats import is_conversation
from ontarget.errors import InputError, check_choice
from ontarget.values import several

Kind = Literal["prompts", "answers", "training"]
Columns = Mapping[str, str | Sequence[str]]  # the user's choice of a column for each standard name, or "" for none
Origins = dict[str, str]  # the column that we took for each standard name, where the user chose none

_TARGET_LANGUAGES = ("target_language", "target_lang", "tgt_lang")
ALIASES = {
    "id": ("row_id", "prompt_id", "uid"),
    "language": ("lang", *_TARGET_LANGUAGES, "language_code", "lang_code", "locale"),
    "source_language": ("source_lang", "src_lang"),
    "source_text": ("src", "source_sentence", "src_text"),
    "reference": ("ref", "references", "target_text", "tgt"),
    "prompt": ("instruction", "query", "prompts", "instructions", "turns"),
    "answer": (
        *("completion", "response", "output", "generation", "hypothesis", "hyp", "translation", "prediction"),
        *("mt", "answers", "responses", "generated_text", "reply", "output_text"),
    ),
    "messages": ("conversations", "conversation", "contents"),
    "system": ("system_prompt", "system_instruction", "system_message", "sys_prompt"),
    "context": (
        *("passage", "passages", "contexts", "flores_passage"),
        *("paragraph", "document", "documents", "article", "story"),
    ),
}
_GOLDS = (
    *("golds", "gold_answer", "gold_answers", "golden_answers", "correct_answer", "right_answer", "true_answer"),
    *("expected_answer", "reference_answer", "ground_truth", "answer_number"),
)
_ROLES = (*ALIASES, "question", "input", "model", "method", "gold", "history")  # the keys of `columns=`
_KNOWN = {*_ROLES, *_GOLDS, "question_id", "text", "source", "target", "task", "finish"}.union(*ALIASES.values())
# What a prompt may come with, and the other names of each.
_PARTS = {"system": ALIASES["system"], "context": ALIASES["context"], "gold": (*_GOLDS, "answer", "answers")}
_MAX_GOLD = 100  # characters. An answer must hold a gold one word for word, which no answer does for an essay
# Beside one of these, the `answer` of a prompt is a model's, or the letter of an option.
_NOT_BESIDE_GOLD = {"model", "method", "finish", "verdict", "filtered", "answer_id", "options", "choices", "option_a"}

# Words in a name that we do not know, which suggest what its column holds.
_WANTED_WORDS = set("target tgt trg wanted expected desired requested answer response reply output out gen to".split())
_ANSWER_WORD = re.compile(
    r"(answer|resp(onse)?|output|completion|generat(ion|ed)|pred(ict(ion|ed)?)?|hyp(othesis)?|reply)s?"
)
_MAYBE_ANSWER_WORD = re.compile(
    r"(translation|result|text|content|gen|decoded|candidate|raw|sample|ours|baseline|chosen|rejected|assistant|llm)s?"
    r"|((chat)?gpt|llama|claude|gemini|mistral|qwen|gemma|aya|phi|deepseek)\w*"
)
_GOLD_WORDS = set("gold ref reference expected correct true truth ideal human english source".split())
_DETAIL_WORDS = {  # as a name's last word
    *("id", "at", "time", "date", "lang", "language", "tokens", "length", "type", "format", "score", "rating", "model"),
    *("explanation", "rationale", "reason", "reasoning", "solution", "note", "notes", "comment", "comments", "title"),
    *("original", "prompt", "instruction", "question", "passage", "topic", "category", "path", "file", "url"),
    *("error", "feedback", "hint"),
}


def normal(name: Any) -> str:
    """Return a name in snake case: `target_lang` for `Target Lang` and for `targetLang`."""
    name = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", str(name).strip())
    return re.sub(r"[\s\-]+", "_", name).lower()


def knows(columns: Columns, name: str) -> bool:
    """Return whether a name is a usual one, or one that the user chose."""
    if len(name) >= 100:
        return False
    name = normal(name)
    return name in _KNOWN or any(name in _chosen_names(columns, role) for role in columns)


def names_for(role: str, columns: Columns) -> set[str]:
    """Return every name under which the prompt, the source text or the answer is looked for."""
    loose = {"prompt": ("question", "input", "text"), "source_text": ("source", "text", "prompt"), "answer": ("text",)}
    return {role, *ALIASES[role], *loose[role], *_chosen_names(columns, role)}


def _chosen_names(columns: Columns, role: str) -> list[str]:
    return [normal(name) for name in several(columns.get(role) or ())]


def is_ours(frame: pd.DataFrame) -> bool:
    """Return whether `ot.generate` or `ot.score` made the frame. If so, its names are standard already."""
    is_generated = {"model", "method", "family", "style"} <= set(frame)
    return "answer" in frame and (is_generated or "rules_version" in frame)


def standardise(frame: pd.DataFrame, columns: Columns, kind: Kind) -> tuple[pd.DataFrame, Origins]:
    """Return the frame with standard names, and the names that those columns had."""
    frame = _with_chosen(_fold_case(frame, _KNOWN), columns, kind)
    origins: Origins = {}
    if is_ours(frame):
        return frame, origins
    if "language" not in columns:
        frame = _with_target_language(frame)
        _check_language(frame)
    for role in ALIASES:
        if role not in columns and (role, kind) != ("answer", "prompts"):
            frame = adopt(frame, role, origins)
    is_translation = "prompt" not in frame and not {"source", "source_text", "source_language"}.isdisjoint(frame)
    if is_translation and "gold" in frame and "reference" not in frame and not any(map(_is_several, frame["gold"])):
        frame = frame.rename(columns={"gold": "reference"})
    frame = _with_loose_names(frame, kind, origins)
    frame = _with_whole_prompt(frame, origins)
    if "gold" in frame:
        frame["gold"] = _flat_golds(frame["gold"])
    elif kind != "training":
        frame = _with_gold(frame, kind, origins)
    if kind == "answers" and "answer" in origins:
        _check_answer(frame, origins)
    return frame, origins


def standardise_prompts(frame: pd.DataFrame) -> pd.DataFrame:
    """Read the usual names in a DataFrame of prompts. A standard name stands, so doing it twice changes nothing."""
    if {"prompt", "source_text", "messages"}.isdisjoint(frame):
        if "queries" in frame:  # MKQA, whose `query` is the English one
            raise InputError("The prompts have their 'queries' in several languages. Read them with ot.read_prompts.")
        return standardise(frame, {}, "prompts")[0]
    if is_ours(frame):
        return frame
    frame = _fold_case(frame, set(_PARTS).union(*_PARTS.values()))
    for role in ("system", "context"):
        frame = adopt(frame, role, {})
    if any(map(is_conversation, frame.filter(ALIASES["messages"]).to_numpy().ravel())):
        frame = adopt(frame, "messages", {})
    frame = _with_whole_prompt(frame, {})
    if "gold" not in frame:
        frame = _with_gold(frame, "prompts", {})
    return frame


def with_prompt_parts(answers: pd.DataFrame) -> pd.DataFrame:
    """Copy a DataFrame's system prompts, passages and right answers from their usual names to ours."""
    parts = _fold_case(answers, set(_PARTS).union(ALIASES["system"], ALIASES["context"], _GOLDS))
    for role in ("system", "context"):
        parts = adopt(parts, role, {})
    if "gold" not in parts:
        parts = _with_gold(parts, "answers", {"answer": "answer"})
    return answers.assign(**{role: parts[role] for role in _PARTS if role in parts and role not in answers})


def is_source_of_gold(prompts: pd.DataFrame, name: str) -> bool:
    return name in _PARTS["gold"] and not differ(prompts["gold"], _flat_golds(prompts[name]), "gold")


def check_wanted_language(frame: Any) -> None:
    """Refuse a DataFrame whose `language` may be that of the prompt, as it would be in a file."""
    if not isinstance(frame, pd.DataFrame) or "language" not in frame or is_ours(frame):
        return
    for name in frame.filter(_TARGET_LANGUAGES):
        if differ(frame["language"], frame[name], "language"):
            raise InputError(
                f"The columns 'language' and {name!r} name different languages. Put the one that the answers should "
                f"be in into 'language', and drop {name!r}."
            )


def ask(first: str, second: str, role: str) -> InputError:
    """Return the error for two columns that could both have this role."""
    message = f"Both {first!r} and {second!r} could be the {role}. Choose with columns={{'{role}': '{second}'}}"
    if role == "answer":
        message += f" (add 'gold': {first!r} if that is the right answer)"
        message += f", or compare them with columns={{'answer': {[first, second]}}}"
    return InputError(f"{message}.")


def _fold_case(frame: pd.DataFrame, names: Collection[str]) -> pd.DataFrame:
    """Put these names into snake case. JSON rows may spell one name in several ways, and such columns are joined."""
    if all(column in names or normal(column) not in names for column in frame):
        return frame.copy(deep=False)
    folded: dict[str, pd.Series] = {}
    for column in frame:
        name = normal(column) if normal(column) in names else column
        if name not in folded:
            folded[name] = frame[column]
        elif (folded[name].notna() & frame[column].notna()).any():
            raise InputError(f"Two columns are named {name!r}, in different letter case. Rename one.")
        else:
            folded[name] = folded[name].where(folded[name].notna(), frame[column])
    return pd.DataFrame(folded)


def _with_chosen(frame: pd.DataFrame, columns: Columns, kind: Kind) -> pd.DataFrame:
    """Rename the columns that the user chose. A column that had such a name becomes `NAME_original`."""
    actual = {normal(name): name for name in frame}
    renames: dict[str, str] = {}
    systems = []
    for role, chosen in columns.items():
        check_choice("key of columns=", role, _ROLES)
        names = _chosen_names(columns, role)
        for name in names:
            check_choice("column", name, actual)
        if role == "answer" and names and not isinstance(chosen, str):
            systems = list(dict.fromkeys(actual[name] for name in names))
        elif len(names) > 1:
            raise InputError(f"columns= takes one column as the {role}, not {chosen!r}. Only answers may have several.")
        elif names:
            column = actual[names[0]]
            if column in renames:
                raise InputError(f"columns= gives {column!r} two meanings, {renames[column]} and {role}. Keep one.")
            renames[column] = role
    if systems:
        frame = frame.drop(columns=systems).assign(_answers=frame[systems].to_dict("records"))
        renames["_answers"] = "answer"
    displaced = set(renames.values())
    for role, chosen in columns.items():
        if not chosen and role in _PARTS:  # the user says that there is none
            displaced.update(_PARTS[role])
        elif role == "language":
            displaced.update(["language", *_TARGET_LANGUAGES])
    if kind != "prompts" and "answer" not in renames.values():
        displaced -= {"answer", "answers"}
    frame = frame.rename(columns=spare_names(list(frame), sorted(displaced - set(renames))) | renames)
    if systems:
        return _row_for_each_system(frame, systems)
    return frame


def _row_for_each_system(frame: pd.DataFrame, systems: list[str]) -> pd.DataFrame:
    """Lengthen a wide table. An answer column's name becomes the `model`, or the `method` if there is a model."""
    if "model" in frame and "method" in frame:
        raise InputError("The table names its model and method already. Give one answer column, or rename those.")
    label = "method" if "model" in frame else "model"
    records = frame.to_dict("records")
    rows = []
    for system in systems:
        rows += [row | {label: system, "answer": row["answer"][system]} for row in records]
    return pd.DataFrame(rows, index=list(frame.index) * len(systems), dtype=object)


def adopt(frame: pd.DataFrame, role: str, origins: Origins) -> pd.DataFrame:
    """Give a role's column its standard name. Several columns are joined if no row has two values in them."""
    if role in frame and role not in ("prompt", "answer", "language"):
        return frame
    present = [name for name in (role, *ALIASES[role]) if name in frame]
    if role == "answer" and len(present) > 1 and "answers" in present and _are_squad_answers(frame["answers"]):
        present.remove("answers")  # SQuAD's, beside a model's answer
    if role == "context":  # `document` and the like may hold a number or a title
        present = [name for name in present if name == "passage" or any(map(is_prose, map(as_text, frame[name])))]
    if not present:
        return frame
    if "turns" in present:
        frame["turns"] = [_first_turn(cell) for cell in frame["turns"]]
    first, *others = present
    joined = frame[first]
    for name in others:
        if differ(joined, frame[name], role):
            raise ask(first, name, role)
        joined = joined.where(joined.map(_is_filled) | ~frame[name].map(_is_filled), frame[name])
    origins[role] = first
    return frame.assign(**{first: joined}).rename(columns={first: role})


def differ(first: pd.Series, second: pd.Series, role: str) -> bool:
    """Return whether some row has two different values in these columns."""
    for one, other in set(zip(first.map(as_valid_text).str.strip(), second.map(as_valid_text).str.strip())):
        if role == "language":
            one = _language_tag(one) or one
            other = _language_tag(other) or other
        if one and other and one != other:
            return True
    return False


def _is_filled(cell: Any) -> bool:
    return bool(as_text(cell).strip())


def _is_several(cell: Any) -> bool:
    if isinstance(cell, str):
        return cell.lstrip().startswith(('["', "['"))
    return isinstance(cell, dict) or (isinstance(cell, list) and len(cell) != 1)


def _first_turn(cell: Any) -> Any:
    """MT-Bench lists a user's turns. Without the replies between them, only the first can be asked."""
    if isinstance(cell, list) and cell and isinstance(cell[0], str):
        return cell[0]
    return cell


def _language_tag(text: str) -> str | None:
    try:
        return languages.tag(text)
    except InputError:
        return None


def wanted_languages(frame: pd.DataFrame) -> list[str]:
    """Return the columns that may hold the wanted language, such as `expected_language`, which we never take."""
    candidates = []
    for name in frame:
        words = set(normal(name).split("_"))
        is_about_language = len(words) == 1 or words & {"lang", "language", "locale"}
        if words & _WANTED_WORDS and is_about_language and name not in ("answer", *ALIASES["answer"]):
            values = set(frame[name].map(as_valid_text)) - {""}
            if values and all(map(_language_tag, values)):
                candidates.append(name)
    return candidates


def _with_target_language(frame: pd.DataFrame) -> pd.DataFrame:
    """Beside a target language, a plain `language` is that of the source or of the prompt."""
    plain = [name for name in ("language", "lang") if name in frame]
    targets = [name for name in _TARGET_LANGUAGES if name in frame and frame[name].map(as_valid_text).any()]
    if not plain or not targets or not differ(frame[plain[0]], frame[targets[0]], "language"):
        return frame
    has_source = not {"source", "source_text", *ALIASES["source_text"]}.isdisjoint(frame)
    if has_source and {"source_language", *ALIASES["source_language"], "task"}.isdisjoint(frame):
        return frame.rename(columns={plain[0]: "source_language"})
    return frame.rename(columns=spare_names(list(frame), plain[:1]))


def _check_language(frame: pd.DataFrame) -> None:
    present = [name for name in ("language", *ALIASES["language"]) if name in frame]
    for rival in wanted_languages(frame):
        if present and rival not in present and differ(frame[present[0]], frame[rival], "language"):
            raise ask(present[0], rival, "language")


def _with_loose_names(frame: pd.DataFrame, kind: Kind, origins: Origins) -> pd.DataFrame:
    """`source`, `target`, `question`, `input` and `text` mean several things, so they count only as a last resort."""
    # `source` is a sentence only beside other signs of translation: the confusion benchmark names data sets in it.
    has_pair = "source" in frame and ("reference" in frame or "target" in frame)
    is_translation = {"task", "prompt", "messages"}.isdisjoint(frame) and ("source_language" in frame or has_pair)
    loose = []
    if is_translation:
        loose += [("source", "source_text"), ("target", "reference")]
    if is_translation or "source_text" in frame:
        if kind != "answers":
            loose.append(("text", "source_text"))
    elif "messages" not in frame:
        is_alpaca = kind == "training" and "answer" in frame  # whose `text` is the whole example
        if kind != "answers" and "prompt" not in frame and "text" in frame and not is_alpaca:
            for name in ("question", "input"):
                if name in frame:
                    raise ask(name, "text", "prompt")
        loose += [("question", "prompt"), ("input", "prompt"), ("text", "answer" if kind == "answers" else "prompt")]
    loose.append(("question_id", "question"))
    for name, role in loose:
        if name in frame and role not in frame:
            frame = frame.rename(columns={name: role})
            origins[role] = name
    return frame


def _with_whole_prompt(frame: pd.DataFrame, origins: Origins) -> pd.DataFrame:
    """Join Alpaca's `input` to its instruction, and each row's question to an instruction that is for all rows."""
    if "input" in frame and "prompt" in frame:
        may_hold_input = origins.get("prompt", "prompt") == "prompt"
        prompts = []
        for prompt, given in zip(frame["prompt"], frame.pop("input")):
            holds_input = may_hold_input and is_prose(given) and given in as_text(prompt)
            prompts.append(prompt if holds_input else _joined(prompt, given))
        frame["prompt"] = prompts
    if origins.get("prompt") == "instruction":
        for name in frame.filter(["question", "text"]):
            pairs = list(zip(frame["prompt"].map(as_valid_text), frame[name].map(as_valid_text)))
            overlaps = any(question in prompt or prompt in question for prompt, question in pairs)
            if not overlaps and any(map(is_prose, frame[name])):
                frame["prompt"] = [_joined(prompt, question) for prompt, question in pairs]
    return frame


def _joined(instruction: Any, given: Any) -> Any:
    if not _is_filled(given) or given == instruction:
        return instruction
    if not _is_filled(instruction):
        return given
    if isinstance(instruction, list | dict) or isinstance(given, list | dict):
        raise ask("prompt", "input", "prompt")
    return f"{instruction}\n\n{as_text(given)}"


def _with_gold(frame: pd.DataFrame, kind: Kind, origins: Origins) -> pd.DataFrame:
    """Copy the right answers to `gold`, if a column with a usual name holds short ones."""
    if "source_text" in frame:
        return frame
    names = list(_GOLDS)
    if kind == "prompts" and _NOT_BESIDE_GOLD.isdisjoint(frame):
        names += ["answer", "answers"]
    elif kind == "answers" and ("answer" not in origins or _are_squad_answers(frame.get("answers", ()))):
        names.append("answers")
    for name in names:
        if name not in frame:
            continue
        cells = _flat_golds(frame[name])
        lengths = [min(map(len, map(as_text, golds))) for golds in map(_golds_in, cells) if golds]
        if not lengths or median(lengths) > _MAX_GOLD:
            continue
        if "gold" not in frame:
            frame["gold"] = cells
            origins["gold"] = name
        elif differ(frame["gold"], cells, "gold"):
            raise ask(origins["gold"], name, "gold")
    return frame


def _flat_golds(cells: pd.Series) -> pd.Series:
    """Return lists of texts for the nested answers of SQuAD, MKQA or TriviaQA, and any other column as it is."""
    if any(re.match(r"""\[?\{["']""", as_text(as_list(cell))) for cell in cells):
        return cells.map(_golds_in)
    return cells


def _are_squad_answers(cells: Iterable[Any]) -> bool:
    return any("answer_start" in as_text(cell) for cell in cells)


def _golds_in(cell: Any) -> list[Any]:
    if isinstance(cell, str) and re.match(r"""\{["'](text|answer_start|value|aliases)["']:""", cell):
        cell = parsed(cell)
        if isinstance(cell, str):
            raise InputError(f"The gold answer {cell[:60]} cannot be read. Save the file as JSONL or Parquet.")
    cell = as_list(cell)
    if isinstance(cell, dict) and ("text" in cell or "value" in cell or "type" in cell):
        cell = [cell.get("text"), cell.get("value"), cell.get("aliases")]
    if not isinstance(cell, list):
        return [cell] if _is_filled(cell) else []
    golds = []
    for part in cell:
        golds += [gold for gold in _golds_in(part) if gold not in golds]
    return golds


def _check_answer(frame: pd.DataFrame, origins: Origins) -> None:
    """Ask if a column that we do not know may hold the model's answers, in place of the one that we took."""
    taken = origins["answer"]
    # Any prose is a rival of a column that is merely called `text`, or of a data set's own `question` and `answer`.
    is_doubtful = taken == "text" or (taken == "answer" and origins.get("prompt") == "question")
    for name in frame:
        words = normal(name).split("_")
        is_detail = words[-1] in _DETAIL_WORDS or (words[0] == "target" and len(words) == 2)
        if (name != "text" and knows({}, name)) or _GOLD_WORDS & set(words) or is_detail:
            continue
        texts = frame[name].map(_last_text)
        if not differ(frame["answer"], texts, "answer"):
            continue
        if name == "text":  # it may be the source of a translation, or the whole example, as in Alpaca
            holds_answers = all(as_text(answer) in text for answer, text in zip(frame["answer"], texts))
            if taken == "translation" or holds_answers:
                continue
        if any(map(_ANSWER_WORD.fullmatch, words)) and texts.str.contains(r"[^\W\d_]").any():
            raise ask(taken, name, "answer")
        if (is_doubtful or any(map(_MAYBE_ANSWER_WORD.fullmatch, words))) and any(map(is_prose, texts)):
            raise ask(taken, name, "answer")


def _last_text(cell: Any) -> str:
    if isinstance(cell, dict):
        return _last_text(cell.get("text") or cell.get("content") or cell.get("message"))
    if isinstance(cell, list) and cell:
        return _last_text(cell[-1])
    return cell if isinstance(cell, str) else ""
