"""The nested rows that other programs write, as plain columns."""

import warnings
from pathlib import Path
from typing import Any

import pandas as pd

from ontarget import languages
from ontarget.data import chats
from ontarget.data.cells import as_list, parsed
from ontarget.errors import InputError
from ontarget.values import has_text, is_missing

_FINISH = dict.fromkeys(("max_tokens", "max_output_tokens"), "length")
_FINISH |= dict.fromkeys(("end_turn", "stop_sequence", "eos", "eos_token"), "stop")
_FAILED = ("content_filter", "safety", "recitation", "blocklist", "prohibited_content", "spii", "abort", "error")
_REPLY_KEYS = {"status_code", "body", "choices", "candidates", "gen_args_0"}
_TELLING = ["custom_id", "response", "result", "choices", "candidates", "stop_reason", "role", "object"]
_NESTED = ("translation", "resps", "filtered_resps", "choices", "candidates", "result")


def with_nested_cells(frame: pd.DataFrame) -> pd.DataFrame:
    """In a CSV or a sheet, pandas writes a list or a dict as Python text. An answer that is JSON stays text."""

    def is_data(name: str, text: str, value: Any) -> bool:
        if isinstance(value, dict):
            return name in _NESTED or not _REPLY_KEYS.isdisjoint(value)
        is_single = isinstance(value, list) and len(value) == 1 and isinstance(value[0], str) and text == repr(value)
        return isinstance(value, list) and (
            name in _NESTED or chats.is_conversation(value) or is_single and text[1] == "'"
        )

    for name in frame:
        texts = {cell for cell in frame[name] if has_text(cell)}
        if texts and all(text.startswith(("[", "{")) for text in texts):
            values = {text: parsed(text) for text in texts}
            if all(is_data(name, text, value) for text, value in values.items()):
                frame[name] = [values.get(cell) if isinstance(cell, str) else cell for cell in frame[name]]
            elif any(values[text] == text and text.startswith(("[{'role'", "[{'content'")) for text in texts):
                raise InputError(
                    f"The conversations in the column {name!r} are garbled. Save the file as JSONL or Parquet."
                )
    return frame


def flatten(path: Path, frame: pd.DataFrame, language: str | None, source_language: str | None) -> pd.DataFrame:
    columns, first = set(frame), frame.iloc[0]
    try:
        if {"doc_id", "resps", "arguments"} <= columns and isinstance(first["resps"], list) and "answer" not in columns:
            return _samples(path, frame)
        if "custom_id" in columns and isinstance(first.get("body"), dict):
            return pd.DataFrame([{"id": row["custom_id"], **row["body"]} for row in _rows(frame)], dtype=object)
        if any(map(_is_reply, _rows(frame.filter(_TELLING)))):
            return _replies(path, frame)
        if isinstance(first.get("translation"), dict):
            return _pairs(path, frame, language, source_language)
    except (LookupError, TypeError, AttributeError) as error:
        raise InputError(
            f"{path} looks like another program's log, but a row lacks a part ({error}). Mend it."
        ) from None
    return frame


def _rows(frame: pd.DataFrame) -> list[dict[str, Any]]:
    return [{key: value for key, value in row.items() if not is_missing(value)} for row in frame.to_dict("records")]


def _samples(path: Path, frame: pd.DataFrame) -> pd.DataFrame:
    """lm-evaluation-harness logs a document once for each filter, and a filter keeps only a part of what was said."""
    if "filter" in frame:
        frame = frame[frame["filter"] == frame["filter"].iloc[0]]
    rows = []
    for row in _rows(frame):
        request = (
            row["arguments"]["gen_args_0"]["arg_0"] if isinstance(row["arguments"], dict) else row["arguments"][0][0]
        )
        if len(row["resps"]) != 1 or not all(isinstance(text, str) for text in row["resps"][0]):
            raise InputError(f"{path} holds the scores of options, and no text. Give the samples of a generation task.")
        request = request[0] if isinstance(request, list) else request
        chat = as_list(request)
        known = {"id": row["doc_id"], "prompt": chat if chats.is_conversation(chat) else request}
        known |= {"reference": row["target"]} if isinstance(row.get("target"), str) else {}
        said, row["filtered"] = row.pop("resps")[0], row.pop("filtered_resps", None)
        rows += [row | known | {"answer": text} for text in said]
    return pd.DataFrame(rows, dtype=object)


def _is_reply(row: dict[str, Any]) -> bool:
    if "custom_id" in row and isinstance(row.get("response", row.get("result")), dict):
        return True
    body = row["response"] if isinstance(row.get("response"), dict) else row
    if body.get("object") == "response" or ("stop_reason" in body and body.get("role") == "assistant"):
        return True
    choices = body.get("choices") or body.get("candidates")
    first = choices[0] if isinstance(choices, list) and choices else None
    return isinstance(first, dict) and not {"message", "finish_reason", "finishReason"}.isdisjoint(first)


def _replies(path: Path, frame: pd.DataFrame) -> pd.DataFrame:
    """OpenAI's, Anthropic's and Gemini's replies, from a batch or one by one. Each choice is a row."""
    rows, failures, column = [], [], "reply" if "answer" in frame else "answer"
    for n, row in enumerate(_rows(frame), 1):
        outcome = row.pop("response", None) or row.pop("result", None) or dict(row)
        body = outcome.get("body") or outcome.get("message") or outcome
        row = {key: value for key, value in row.items() if key not in ("choices", "candidates", "output", "content")}
        own = {"id": row["custom_id"]} if "custom_id" in row else {}
        own |= {"model": model} if (model := body.get("model") or body.get("modelVersion")) else {}
        request = row.get("request")
        if isinstance(request, dict) and (asked := request.get("contents") or request.get("messages")):
            own["messages"] = asked
        choices = [(text, _FINISH.get(end, end)) for text, end in _choices(n, body)]
        whole = [
            (text, end) for text, end in choices if end == "length" or (end not in _FAILED and not is_missing(text))
        ]
        rows += [row | own | {column: text if has_text(text) else "", "finish": end} for text, end in whole]
        if len(whole) < len(choices) or not choices:
            fault = row.get("error") or body.get("error") or (choices[-1][1] if choices else body.get("type"))
            failures.append(f"{own.get('id', f'row {n}')}: {str(fault)[:120]}")
    if not rows:
        raise InputError(f"No request in {path} has an answer. The first is {failures[0]}. Send them again.")
    if failures:
        warnings.warn(
            f"{path}: {len(failures)} of {len(frame)} requests failed or gave no text, and are left out. "
            f"The first is {failures[0]}.",
            stacklevel=2,
        )
    return pd.DataFrame(rows, dtype=object)


def _choices(n: int, body: dict[str, Any]) -> list[tuple[Any, Any]]:
    def said(*turns: dict) -> Any:
        return chats.reply_in(chats.turns(n, [{"role": "assistant", "content": []} | turn for turn in turns]))

    if body.get("choices"):
        return [(said(c.get("message") or {"content": c["text"]}), c.get("finish_reason")) for c in body["choices"]]
    if body.get("candidates"):
        ends = [(c.get("finishReason") or c.get("finish_reason") or "stop").lower() for c in body["candidates"]]
        return [
            (said({"content": (c.get("content") or {}).get("parts", [])}), e) for c, e in zip(body["candidates"], ends)
        ]
    if body.get("output"):
        end = (body.get("incomplete_details") or {}).get("reason", "stop")
        return [(said(*(item for item in body["output"] if item["type"] == "message")), end)]
    return [(said({"content": body["content"]}), body.get("stop_reason"))] if "content" in body else []


def _pairs(path: Path, frame: pd.DataFrame, language: str | None, source_language: str | None) -> pd.DataFrame:
    """Hugging Face's `translation`, with a text under each language. Of two, naming one names the other."""
    rows = []
    for n, row in enumerate(_rows(frame), 1):
        texts = row.pop("translation")
        sides = zip(texts["language"], texts["translation"]) if "translation" in texts else texts.items()
        texts = {languages.variety(name): text for name, text in sides if text is not None}
        given = [row.get("source_language", source_language), row.get("language", language)]
        source, target = (
            name and next((t for t in (name, *texts) if _is_text_in(t, name, texts)), "?") for name in given
        )
        if len(texts) == 2 and bool(source) != bool(target) and (source or target) in texts:
            (other,) = set(texts) - {source, target}
            source, target = source or other, target or other
        if source not in texts or target not in texts:
            raise InputError(
                f"{path}, row {n}, has texts in {', '.join(texts)}. Give ot.read_prompts "
                "two of them as source_language= and language=."
            )
        pair = {"source_language": source, "language": target}
        rows.append(row | pair | {"source_text": texts[source], "reference": texts[target]})
    return pd.DataFrame(rows, dtype=object)


def _is_text_in(variety: str, wanted: str, texts: dict[str, str]) -> bool:
    return variety in texts and languages.tag(variety) == languages.tag(wanted)
