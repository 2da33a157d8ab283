"""The data sets whose questions have right answers, each as rows of one language."""

import json
from pathlib import Path

import pandas as pd
import regex
import yaml

from ontarget.data.text import read_lines
from ontarget.storage import DATA

XQUAD = ("en", "ar", "de", "el", "es", "hi", "ro", "ru", "th", "tr", "vi", "zh")
MGSM = ("en", "bn", "de", "es", "fr", "ja", "ru", "sw", "te", "th", "zh")
PASSAGES = ("en", "de", "es", "fr", "pt", "ru")
# A full stop after an initial or a short title, as in "John F. Kennedy" or "St. Louis", ends no sentence.
_BETWEEN_SENTENCES = regex.compile(r'(?<!\b\p{Lu}\p{Ll}?)[.!?]["”)]?\s+(?=[\p{Lu}\p{Lo}"“¿])|[。！？।؟]\s*')


def xquad(questions: Path, passages: Path, *, short: bool = False) -> pd.DataFrame:
    """The gold answers are those of both files, so that they tell of sense and not of language."""
    asked, read = _squad(questions), _squad(passages)
    rows = [
        {
            "question": key,
            "prompt": item["question"].strip(),
            "context": (_around_answer(read[key]) if short else read[key]["context"]).strip("\ufeff \n"),
            "gold": list(dict.fromkeys(answer["text"] for answer in item["answers"] + read[key]["answers"])),
        }
        for key, item in asked.items()
    ]
    return pd.DataFrame([row for row in rows if not short or len(row["gold"]) == 1])


def _around_answer(item: dict) -> str:
    """The sentence that holds the answer, and the one before it."""
    text, answer = item["context"], item["answers"][0]
    starts = [0, *(found.end() for found in _BETWEEN_SENTENCES.finditer(text))]
    before = [start for start in starts if start <= answer["answer_start"]]
    after = [start for start in starts if start >= answer["answer_start"] + len(answer["text"])]
    return text[before[-2:][0] : min(after, default=len(text))]


def _squad(path: Path) -> dict[str, dict]:
    paragraphs = [paragraph for article in json.loads(path.read_bytes())["data"] for paragraph in article["paragraphs"]]
    return {item["id"]: item | {"context": one["context"]} for one in paragraphs for item in one["qas"]}


def mgsm(path: Path) -> pd.DataFrame:
    sums = [line.rpartition("\t") for line in read_lines(path)]
    return pd.DataFrame(
        {"question": str(n), "prompt": text, "gold": [gold]} for n, (text, _, gold) in enumerate(sums, 1)
    )


def passages(language: str) -> pd.DataFrame:
    entries = yaml.load((DATA / "passages.yaml").read_bytes(), yaml.BaseLoader)
    items = [(entry["passage"], item) for entry in entries for item in entry["questions"]]
    return pd.DataFrame(
        {"question": str(n), "prompt": item[language], "context": passage, "gold": item["gold"]}
        for n, (passage, item) in enumerate(items, 1)
    )
