"""Flatten the nested rows of other programs and of public data sets into plain columns."""

import re
from pathlib import Path
from typing import Any

import pandas as pd

from ontarget import languages
from ontarget.columns import FAILED_FINISHES, standard_finish
from ontarget.data import chats, names
from ontarget.data.cells import as_list, as_text, parsed
from ontarget.errors import InputError
from ontarget.values import has_text, is_missing

_REPLY_KEYS = {"status_code", "body", "choices", "candidates", "gen_args_0"}
_REPLY_COLUMNS = ["custom_id", "response", "result", "choices", "candidates", "stop_reason", "role", "object"]
_NESTED = ("translation", "resps", "filtered_resps", "choices", "candidates", "result", "queries")
_SYSTEM_KEYS = ("system", "instructions", "systemInstruction", "system_instruction")  # of a request
_PAIR_COLUMNS = ("lp", "langpair", "lang_pair", "language_pair")
_LANGUAGE = r"[a-z]{2,3}(?:[-_](?:[A-Z]{2}|[A-Z][a-z]{3}))*"
_PAIR = re.compile(rf"({_LANGUAGE})[-_]({_LANGUAGE})")
Row = dict[str, Any]


def with_nested_cells(frame: pd.DataFrame) -> pd.DataFrame:
    """Restore the lists and dicts that a CSV or a workbook holds as text. An answer that is JSON stays text."""
    for name in frame:
        texts = {cell for cell in frame[name] if has_text(cell)}
        if not texts or not all(text.startswith(("[", "{")) for text in texts):
            continue
        values = {text: parsed(text) for text in texts}
        if all(_is_nested(name, text, value) for text, value in values.items()):
            frame[name] = [values.get(cell) if isinstance(cell, str) else cell for cell in frame[name]]
        elif any(values[text] == text and text.startswith(("[{'role'", "[{'content'")) for text in texts):
            raise InputError(f"The conversations in {name!r} are garbled. Save the file as JSONL or Parquet.")
    return frame


def _is_nested(column: str, text: str, value: Any) -> bool:
    if isinstance(value, dict):
        return column in _NESTED or not _REPLY_KEYS.isdisjoint(value)
    if not isinstance(value, list):
        return False
    is_list_of_one_text = len(value) == 1 and text == repr(value) and text.startswith("['")
    return column in _NESTED or chats.is_conversation(value) or is_list_of_one_text


def flatten(path: Path, frame: pd.DataFrame, language: str | None, source_language: str | None) -> pd.DataFrame:
    frame = _with_language_pair(_with_input_items(frame))
    first = frame.iloc[0]
    try:
        if {"doc_id", "arguments"} <= set(frame) and isinstance(first.get("resps"), list) and "answer" not in frame:
            rows = _harness_samples(path, _rows(frame))
        elif "custom_id" in frame and isinstance(first.get("body"), dict):  # OpenAI's batch input
            rows = [{"id": row["custom_id"], **row["body"]} for row in _rows(frame)]
        elif isinstance(first.get("choices"), list) and _has_turns(first["choices"]):
            rows = _fastchat_answers(_rows(frame))
        elif any(map(_is_reply, _rows(frame.filter(_REPLY_COLUMNS)))):
            rows = _replies(_rows(frame), "reply" if "answer" in frame else "answer")
        elif isinstance(first.get("translation"), dict):
            rows = _sentence_pairs(path, _rows(frame), language, source_language)
        elif isinstance(first.get("queries"), dict) and "answers" in frame:
            rows = _mkqa(path, _rows(frame), language)
        elif isinstance(first.get("paragraphs"), list) and "qas" in next(iter(first["paragraphs"]), ()):
            rows = squad_questions(_rows(frame))
        else:
            return frame
    except (LookupError, TypeError, AttributeError) as error:
        message = f"{path} looks like another program's file, but a row lacks a part ({error}). Mend it."
        raise InputError(message) from None
    return pd.DataFrame(rows, dtype=object)


def _rows(frame: pd.DataFrame) -> list[Row]:
    rows = []
    for row in frame.to_dict("records"):
        rows.append({key: value for key, value in row.items() if not is_missing(value)})
    return rows


def _with_input_items(frame: pd.DataFrame) -> pd.DataFrame:
    """Read the Responses API's `input` or `items` as the conversation, and its `instructions` as the system prompt."""
    if "messages" not in frame and any(map(chats.is_conversation, frame.get("items", ()))):
        return frame.rename(columns={"items": "messages", "instructions": "system_instruction"})
    has_items = any(map(chats.is_conversation, frame.filter(["input", "output"]).to_numpy().ravel()))
    if not has_items or "input" not in frame or not {"messages", "prompt", "instruction"}.isdisjoint(frame):
        return frame
    frame = frame.assign(input=frame["input"].map(_as_messages))
    return frame.rename(columns={"input": "messages", "instructions": "system_instruction"})


def _as_messages(given: Any) -> Any:
    return [{"role": "user", "content": given}] if has_text(given) else given


def _with_language_pair(frame: pd.DataFrame) -> pd.DataFrame:
    """Read WMT's `lp`, such as `en-de` or `en-zh_CN`, as the languages that no other column names."""
    present = set(map(names.normal, frame))
    for name in frame:
        if names.normal(name) not in _PAIR_COLUMNS:
            continue
        texts = [as_text(cell).strip() for cell in frame[name]]
        pairs = [_PAIR.fullmatch(text.lower() if text.isupper() else text) for text in texts]
        if not any(pairs):
            continue
        if not all(pairs):
            row = pairs.index(None)
            raise InputError(f"Row {row + 1} has {texts[row]!r} as its {name!r}. Write a pair such as 'en-de'.")
        for side, role in enumerate(("source_language", "language"), 1):
            if present.isdisjoint((role, *names.ALIASES[role])):
                frame[role] = [pair[side] for pair in pairs if pair]
    return frame


def _has_turns(choices: list[Any]) -> bool:
    return any(isinstance(choice, dict) and "turns" in choice for choice in choices)


def _fastchat_answers(records: list[Row]) -> list[Row]:
    """Return a row for each turn of each choice. A record that was joined with its question has the user's `turns`."""
    rows = []
    for record in records:
        prompts = as_list(record.pop("turns", None))
        for number, choice in enumerate(record.pop("choices")):
            for i, answer in enumerate(choice["turns"]):
                row = record | {"choice": number, "turn": i + 1, "answer": answer}
                if prompts:
                    row |= {"prompt": prompts[i], "history": list(zip(prompts[:i], choice["turns"]))}
                if answer == "$ERROR$":  # how FastChat saves a failed request
                    row |= {"answer": None, "error": answer}
                rows.append(row)
    return rows


def _harness_samples(path: Path, samples: list[Row]) -> list[Row]:
    """Read lm-evaluation-harness's samples. It logs a document once for each filter, which trims the reply."""
    rows = []
    for sample in samples:
        if sample.get("filter") != samples[0].get("filter"):
            continue
        replies = sample.pop("resps")
        if len(replies) != 1 or not all(isinstance(text, str) for text in replies[0]):
            raise InputError(f"{path} holds the scores of options, and no text. Give the samples of a generation task.")
        arguments = sample["arguments"]
        prompt = arguments["gen_args_0"]["arg_0"] if isinstance(arguments, dict) else arguments[0][0]
        if isinstance(prompt, list):
            prompt = prompt[0]
        if chats.is_conversation(as_list(prompt)):
            prompt = as_list(prompt)
        sample |= {"id": sample["doc_id"], "prompt": prompt, "filtered": sample.pop("filtered_resps", None)}
        if isinstance(sample.get("target"), str):
            sample["gold" if "exact_match" in sample else "reference"] = sample["target"]
        rows += [sample | {"answer": text} for text in replies[0]]
    return rows


def _is_reply(row: Row) -> bool:
    if "custom_id" in row and isinstance(row.get("response", row.get("result")), dict):
        return True
    body = row["response"] if isinstance(row.get("response"), dict) else row
    if body.get("object") == "response" or ("stop_reason" in body and body.get("role") == "assistant"):
        return True
    choices = body.get("choices") or body.get("candidates")
    if not isinstance(choices, list) or not choices or not isinstance(choices[0], dict):
        return False
    return not {"message", "finish_reason", "finishReason"}.isdisjoint(choices[0])


def _replies(records: list[Row], column: str) -> list[Row]:
    """Return a row for each choice in replies of OpenAI, Anthropic or Gemini. A failed one has an `error` instead."""
    rows = []
    for n, record in enumerate(records, 1):
        outcome = record.pop("response", None) or record.pop("result", None) or record
        body = outcome.get("body") or outcome.get("message") or outcome
        row = {key: value for key, value in record.items() if key not in ("choices", "candidates", "output", "content")}
        request = row["request"] if isinstance(row.get("request"), dict) else {}
        details = {
            "id": row.get("custom_id"),
            "model": body.get("model") or body.get("modelVersion"),
            "messages": request.get("contents") or request.get("messages") or _as_messages(request.get("input")),
            "system_instruction": next(filter(None, map(request.get, _SYSTEM_KEYS)), None),
        }
        row |= {key: value for key, value in details.items() if value is not None}
        for text, reason in _choices(n, body) or [(None, body.get("type"))]:
            finish = reason and standard_finish(reason.lower())
            if finish == "length" or (finish not in FAILED_FINISHES and text is not None):
                rows.append(row | {column: text or "", "finish": finish})
            else:
                rows.append(row | {column: None, "error": row.get("error") or body.get("error") or reason})
    models = {row["model"] for row in rows if "model" in row}
    if len(models) == 1:  # a failed request names none
        (model,) = models
        rows = [row | {"model": model} for row in rows]
    return rows


def _choices(n: int, body: Row) -> list[tuple[str | None, str | None]]:
    """Return the text and the finish reason of each choice in a reply."""

    def text_in(*messages: Row) -> str | None:
        return chats.last_reply(n, [{"role": "assistant", "content": []} | message for message in messages])

    choices = []
    if body.get("choices"):
        for choice in body["choices"]:
            message = choice.get("message") or {"content": choice["text"]}
            reason = "refusal" if has_text(message.get("refusal")) else choice.get("finish_reason")
            choices.append((text_in(message), reason))
    elif body.get("candidates"):
        for choice in body["candidates"]:
            parts = (choice.get("content") or {}).get("parts", [])
            reason = choice.get("finishReason") or choice.get("finish_reason") or "stop"
            choices.append((text_in({"content": parts}), reason))
    elif body.get("output"):
        messages = [item for item in body["output"] if item["type"] == "message"]
        reason = (body.get("incomplete_details") or {}).get("reason", "stop")
        choices.append((text_in(*messages), reason))
    elif "content" in body:
        choices.append((text_in({"content": body["content"]}), body.get("stop_reason")))
    return choices


def _sentence_pairs(path: Path, rows: list[Row], language: str | None, source_language: str | None) -> list[Row]:
    """Read Hugging Face's `translation`, with a text under each language. Of two, naming one names the other."""
    for n, row in enumerate(rows, 1):
        sides = row.pop("translation")
        if "translation" in sides:
            sides = dict(zip(sides["language"], sides["translation"]))
        texts = {languages.variety(name): text for name, text in sides.items() if text is not None}
        source = _closest(row.get("source_language", source_language), list(texts))
        target = _closest(row.get("language", language), list(texts))
        others = [name for name in texts if name not in (source, target)]
        if len(texts) == 2 and len(others) == 1:
            source = source or others[0]
            target = target or others[0]
        if source not in texts or target not in texts:
            raise InputError(
                f"{path}, row {n}, has texts in {', '.join(texts)}. Give ot.read_prompts "
                "two of them as source_language= and language=."
            )
        row |= {"source_language": source, "language": target, "source_text": texts[source], "reference": texts[target]}
    return rows


def _closest(wanted: str | None, varieties: list[str]) -> str:
    """Return the wanted variety, or another of its language if only that is at hand."""
    if not wanted:
        return ""
    wanted = languages.variety(wanted)
    if wanted in varieties:
        return wanted
    return next((name for name in varieties if languages.tag(name) == languages.tag(wanted)), wanted)


def _mkqa(path: Path, examples: list[Row], language: str | None) -> list[Row]:
    """Return a row for each of MKQA's questions in each language, or in the one that is wanted."""
    rows = []
    for n, example in enumerate(examples, 1):
        question = str(example.pop("example_id", n))
        prompts = example.pop("queries")
        answers = example.pop("answers")
        if isinstance(answers, str):
            answers = parsed(answers)
        example.pop("query", None)  # the English question, again
        wanted = example.get("language", language)
        offered = list(prompts)
        if wanted or example:  # what else a row holds, such as a model's answer, is of one language
            by_variety = {languages.variety(name): name for name in offered}
            closest = _closest(wanted, list(by_variety))
            if closest not in by_variety:
                raise InputError(f"{path} has its questions in {', '.join(offered)}. Choose one with language=.")
            offered = [by_variety[closest]]
        for name in offered:
            row = {"id": f"{name}-{question}", "question": question, "language": name, "prompt": prompts[name]}
            rows.append(example | row | {"gold": answers[name]})
    return rows


def squad_questions(articles: list[Row]) -> list[Row]:
    """Return a row for each question in SQuAD's own JSON, which XQuAD, MLQA and TyDi QA use too."""
    rows = []
    for article in articles:
        for paragraph in article["paragraphs"]:
            rows += [question | {"context": paragraph["context"]} for question in paragraph["qas"]]
    return rows
