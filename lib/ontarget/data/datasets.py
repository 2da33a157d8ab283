"""`ot.dataset`: the built-in sets and the public ones, as tidy frames."""

import contextlib
import hashlib
import itertools
import string
import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pandas as pd

from ontarget import languages as known
from ontarget.data import downloads, right_answers
from ontarget.data.downloads import source
from ontarget.data.frames import tidy_prompts, tidy_training
from ontarget.data.reading import read_answers, read_prompts, read_training
from ontarget.data.tables import Header, read_table
from ontarget.data.text import read_lines
from ontarget.errors import InputError, check_choice, check_number
from ontarget.storage import DATA

INSTRUCTIONS = ("en", *known.PAPER_LANGUAGES, "ru")
_VICUNA = ("en", "fr", "de", "zh", "ja", "ko", "ar", "es", "pt", "hi", "it", "id")
_LCB_MODELS = ("gpt-4-turbo", "llama-2-instruct")
_FLORES_101_SCRIPTS = {"srp": "Cyrl", "bos": "Latn", "uzb": "Latn", "kaz": "Cyrl"}  # its file names leave them out
_OKAPI = "en ar bn ca da de es eu fr gu hi hr hu hy id it kn ml mr ne nl pt ro ru sk sr sv ta te uk vi zh"


@dataclass(frozen=True)
class _Request:
    name: str
    languages: list[str] | None  # varieties or dialects, such as zh-Hant or prs
    sources: list[str]
    split: str | None
    data_dir: str | Path | None
    context_language: str | None = None

    def fetch(self, path: str) -> Path:
        return downloads.fetch(source(path), self.data_dir)

    def among(self, available: Iterable[str], default: Iterable[str] | None = None) -> list[str]:
        """The bare languages to load."""
        available, asked = list(available), known.tags(self.languages or [])
        for language in asked:
            check_choice(f"language for {self.name}:", language, available)
        return asked or list(default or available)

    def part(self, *splits: str) -> str:
        """The split asked for; the first is the default."""
        check_choice(f"split of {self.name}:", self.split or splits[0], splits)
        return self.split or splits[0]


def dataset(
    name: str,
    *,
    languages: str | Iterable[str] | None = None,
    source_language: str | Iterable[str] = "en",
    split: str | None = None,
    limit: int | None = None,
    data_dir: str | Path | None = None,
    context_language: str | None = None,
) -> pd.DataFrame:
    """A data set from `data_dir` (or `ONTARGET_DATA`), else downloaded once. docs/data.md lists the names.

    `languages` are those wanted in the answers. `limit` keeps the first rows of each language (or direction).
    `context_language` is that of XQuAD's passages: by default, each question's own.
    """
    check_choice("data set", name, LOADERS)
    passage = known.tag(context_language) if context_language else None
    if passage and not name.startswith("xquad") and (name, passage) != ("passages", "en"):
        raise InputError(f"{name} has no passages in {known.name(passage)}. Use xquad, or leave context_language out.")
    if limit is not None:
        check_number("limit", limit, 1, whole=True)
    asked = known.dialects(languages) if languages else []
    frame = LOADERS[name](_Request(name, asked or None, known.dialects(source_language), split, data_dir, passage))
    if "prompt" in frame and "answer" not in frame and any("-" in variety for variety in asked):
        frame = _asking_for(frame, known.varieties(asked), name)
    keys = [column for column in ("model", "source_language", "language", "script") if column in frame]
    return (frame.groupby(keys, dropna=False).head(limit) if limit else frame).reset_index(drop=True)


def _asking_for(frame: pd.DataFrame, varieties: list[str], name: str) -> pd.DataFrame:
    """A language's rows once for each of its varieties. Their text stays as it is."""
    parts = []
    for variety in varieties:
        rows = frame[frame["language"] == known.tag(variety)]
        if sum(known.tag(other) == known.tag(variety) for other in varieties) > 1 and "id" in rows:
            rows = rows.assign(id=rows["id"] + f"-{variety}")
        parts.append(known.assign(rows, [variety] * len(rows)))
        if "-" in variety and variety != "zh-Hans":
            warnings.warn(
                f"{name} has no text of its own in {known.name(variety)}. The rows want that script, so use a prompt "
                "style that names it, such as ELP.",
                stacklevel=3,
            )
    return pd.concat(parts)


def sample(frame: pd.DataFrame, size: int | None = None, *, split: str | None = None, seed: int = 0) -> pd.DataFrame:
    """`size` rows for each language, drawn by question so that languages keep the same ones where they can.

    `split="dev"` draws from a fixed third of the questions, and `"test"` from the rest.
    """
    check_choice("split", split, (None, "dev", "test"))

    def draw(salt: object) -> pd.Series:
        return frame["question"].map(lambda question: hashlib.sha256(f"{salt}|{question}".encode()).hexdigest())

    if split:
        frame = frame[draw("split").map(lambda digits: int(digits, 16) % 3 == 0).astype(bool) == (split == "dev")]
    if size is not None:
        check_number("size", size, 1, whole=True)
        keys = [frame[column].fillna("") for column in ("source_language", "language", "script") if column in frame]
        frame = frame[draw(seed).groupby(keys).rank(method="first") <= size]
    return frame.reset_index(drop=True)


def _table(path: Path) -> pd.DataFrame:
    return read_table(path, Header())


def _questions(request: _Request, parts: list[pd.DataFrame]) -> pd.DataFrame:
    frame = pd.concat(parts, ignore_index=True)
    frame.insert(0, "id", frame["language"] + "-" + frame["question"])
    split = request.part("all", "dev", "test")
    return sample(tidy_prompts(frame), split=None if split == "all" else split)


def _instructions(request: _Request) -> pd.DataFrame:
    parts = []
    for language in request.among(INSTRUCTIONS, ("en", *known.PAPER_LANGUAGES)):
        lines = read_lines(DATA / "instructions" / f"{language}.txt")
        numbers = [str(n) for n in range(1, len(lines) + 1)]
        parts.append(pd.DataFrame({"question": numbers, "language": language, "prompt": lines}))
    return _questions(request, parts)


def _vicuna(request: _Request) -> pd.DataFrame:
    parts = []
    for language in request.among(_VICUNA, [tag for tag in _VICUNA if tag in ("en", *known.PAPER_LANGUAGES)]):
        name = "Deutsch" if language == "de" else known.name(language)
        path = f"MultilingualSIFT/questions/questions_{name}.jsonl"
        file = request.fetch("vicuna80/" + ("FastChat/vicuna_bench/question.jsonl" if language == "en" else path))
        rows = read_prompts(file, language=language)
        parts.append(
            rows.loc[~rows["category"].isin(["coding", "math"]), ["question", "language", "prompt", "category"]]
        )
    return _questions(request, parts)


def _passages(request: _Request) -> pd.DataFrame:
    tags = request.among(right_answers.PASSAGES)
    return _questions(
        request, [right_answers.passages(tag).assign(language=tag, context_language="en") for tag in tags]
    )


def _xquad(name: str, request: _Request) -> pd.DataFrame:
    parts, fixed = [], request.context_language
    check_choice("context_language for xquad:", fixed or "en", right_answers.XQUAD)
    for language in request.among(right_answers.XQUAD, ["de", "es", "ru", "zh"]):
        files = [request.fetch(f"xquad/xquad.{tag}.json") for tag in (language, fixed or language)]
        rows = right_answers.xquad(*files, short=name == "xquad_short")
        parts.append(rows.assign(language=language, context_language=fixed or language))
    frame = _questions(request, parts)
    if name == "xquad_short":
        frame["id"] += "-short"
    # A question under two passage languages is two prompts, whose answers are never pooled.
    return frame.assign(id=frame["id"] + f"-{fixed}", task=f"{name}-{fixed}") if fixed else frame.assign(task=name)


def _mgsm(request: _Request) -> pd.DataFrame:
    tags = request.among(right_answers.MGSM)
    parts = [right_answers.mgsm(request.fetch(f"mgsm/mgsm_{tag}.tsv")).assign(language=tag) for tag in tags]
    return _questions(request, parts).assign(task="mgsm")


def _lcb(tasks: tuple[str, ...], request: _Request) -> pd.DataFrame:
    files = [path for task in tasks for path in sorted((request.fetch("lcb/test_sets") / task).glob("*/*.csv"))]
    parts = []
    for language in request.among(sorted({path.stem for path in files})):
        for path in (path for path in files if path.stem == language):
            rows, task = _table(path), path.parents[1].name
            numbers = [f"{task}-{path.parent.name}-{n}" for n in range(len(rows))]
            parts.append(rows.drop(columns="language").assign(question=numbers, language=language, task=task))
    return _questions(request, parts)


def _lcb_answers(request: _Request) -> pd.DataFrame:
    """The benchmark's published answers. An answer's `id` there is the row of its prompt in that prompt's file."""
    prompts = _lcb(("monolingual", "crosslingual"), request)
    prompts["row"] = prompts["question"].str.rpartition("-")[2]
    answers = pd.concat(read_answers(request.fetch(f"lcb/outputs/{model}.csv")) for model in _LCB_MODELS)
    joined = answers.rename(columns={"id": "row"}).merge(prompts, on=["task", "source", "language", "row"])
    return joined[["model", *prompts.columns.drop("row"), "answer"]]


def _pairs(request: _Request, files: dict[str, Path], split: str) -> pd.DataFrame:
    """`files` are line-aligned, under their varieties or dialects."""
    for language in request.sources:
        check_choice(f"source language for {request.name}:", language, files)
    targets = request.languages or (["fr", "de", "pt"] if request.sources == ["en"] else ["en"])
    for side in (request.sources, targets):
        for one, other in itertools.combinations(side, 2):
            if known.variety(one) == known.variety(other):
                raise InputError(f"{one} and {other} share the tag {known.tag(one)!r}. Load them one at a time.")
    parts = []
    for first, second in ((s, t) for s in request.sources for t in targets if s != t):
        check_choice(f"language for {request.name}:", second, files)
        rows = read_prompts(files[first], source_language=first, language=second, reference=files[second])
        parts.append(rows.assign(id=f"{split}-{first}-{second}-" + rows["id"], question=f"{split}-" + rows["question"]))
    if not parts:
        raise InputError(f"The source and target are both {targets[0]!r}. Give another source_language=.")
    return pd.concat(parts, ignore_index=True)


def _sentences(request: _Request) -> pd.DataFrame:
    split = request.part("test", "dev")
    return _pairs(request, {path.stem: path for path in sorted((DATA / "parallel" / split).glob("*.txt"))}, split)


def _flores(edition: int, request: _Request) -> pd.DataFrame:
    split = request.part("devtest", "dev", "test")
    if split == "test":
        split = "devtest"
    files: dict[str, Path] = {}
    for path in sorted((request.fetch(f"flores/flores{edition}_dataset") / split).glob(f"*.{split}")):
        with contextlib.suppress(InputError):
            language, _, script = known.dialect(path.stem).partition("-")
            if language not in files or path.stem.partition("_")[2] in known.scripts(language):  # the usual script
                files[language] = path
            if script := script or _FLORES_101_SCRIPTS.get(path.stem, ""):
                files[f"{language}-{script}"] = path
    return _pairs(request, files, split)


def _with_english(rows: pd.DataFrame, english: pd.DataFrame, language: str) -> pd.DataFrame:
    rows, english = tidy_training(rows), tidy_training(english)
    return rows[["prompt", "response"]].assign(
        language=language,
        question=[f"{language}-{n}" for n in range(len(rows))],
        english_prompt=english["prompt"],
        english_response=english["response"],
    )


def _alpaca(request: _Request) -> pd.DataFrame:
    request.part("train")
    parts, fields = [], ["instruction", "input", "output"]
    for language in request.among(("en", "de", "zh"), ["en"]):
        if language == "en":
            folder = downloads.find("alpaca/en", request.data_dir)
            files = (sorted(folder.glob("*.json")) if folder else []) or [request.fetch("alpaca/en/alpaca_data.json")]
            parts += [read_training(path)[["prompt", "response"]].assign(language="en") for path in files]
        elif language == "zh":
            rows = pd.concat(
                _table(request.fetch(f"alpaca/zh_parallel/alpaca_chinese_part_{n}.json")) for n in range(3)
            )
            rows = rows.reset_index(drop=True)
            parts.append(_with_english(rows[fields], rows[[f"en_{f}" for f in fields]].set_axis(fields, axis=1), "zh"))
        else:
            names = ("translated_tasks_de_deepl_12k", "tasks_translated_en")
            german, english = (_table(request.fetch(f"alpaca/de_parallel/{name}.json")) for name in names)
            aligned = _with_english(german, english, "de")
            parts.append(aligned[(aligned.index < 500) | (aligned.index >= 4500)])  # the other rows do not pair up
    return pd.concat(parts, ignore_index=True)


def _training(request: _Request) -> pd.DataFrame:
    request.part("train")
    wanted = request.among(("en", "zh"), ["en"])
    return pd.concat(read_training(DATA / "training" / f"{tag}.jsonl").assign(language=tag) for tag in wanted)


def _probes(request: _Request) -> pd.DataFrame:
    rows = _table(DATA / "training" / "probes.jsonl")
    return rows[rows["language"].isin(request.among(rows["language"].unique()))]


def _okapi(task: str, request: _Request) -> pd.DataFrame:
    split = request.part("test", "train") if task == "m_arc" else request.part("test", "dev", "val")
    rows = []
    for language in request.among(_OKAPI.split(), ["fr", "de", "zh"]):
        if language == "en":
            name = f"{'ai2_arc' if task == 'm_arc' else 'mmlu'}/{split.replace('val', 'validation')}-00000-of-00001"
            items = map(_english_item, _table(request.fetch(f"okapi/{name}.parquet")).to_dict("records"))
        else:
            items = map(_okapi_item, _table(request.fetch(f"okapi/{task}/{language}_{split}.json")).to_dict("records"))
        rows += [{"id": f"{language}-{n}", "language": language, "task": task, **item} for n, item in enumerate(items)]
    return pd.DataFrame(rows).assign(question=lambda frame: frame["question"].fillna(frame["id"]))


def _okapi_item(item: dict) -> dict:
    letters = [letter for letter in "abcde" if isinstance(item.get(f"option_{letter}"), str)]
    key = str(item["answer"]).lower()
    label = int(key) - 1 if key.isdigit() else string.ascii_lowercase.index(key)
    options = [item[f"option_{letter}"] for letter in letters]
    return {"question": item["id"], "prompt": item["instruction"], "options": options, "label": label}


def _english_item(item: dict) -> dict:
    if "answerKey" not in item:
        return {"question": None, "prompt": item["question"], "options": item["choices"], "label": item["answer"]}
    label = item["choices"]["label"].index(item["answerKey"])
    return {"question": item["id"], "prompt": item["question"], "options": item["choices"]["text"], "label": label}


LOADERS: dict[str, Callable[[_Request], pd.DataFrame]] = {
    "instructions": _instructions,
    "sentences": _sentences,
    "passages": _passages,
    "training": _training,
    "probes": _probes,
    "flores": partial(_flores, 101),
    "flores101": partial(_flores, 101),
    "flores200": partial(_flores, 200),
    "vicuna": _vicuna,
    "xquad": partial(_xquad, "xquad"),
    "xquad_short": partial(_xquad, "xquad_short"),
    "mgsm": _mgsm,
    "lcb": partial(_lcb, ("monolingual", "crosslingual")),
    "lcb_monolingual": partial(_lcb, ("monolingual",)),
    "lcb_crosslingual": partial(_lcb, ("crosslingual",)),
    "lcb_answers": _lcb_answers,
    "alpaca": _alpaca,
    "m_arc": partial(_okapi, "m_arc"),
    "m_mmlu": partial(_okapi, "m_mmlu"),
}
