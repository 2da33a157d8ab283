"""`ot.dataset`: the built-in sets and the public ones, as tidy frames."""

import hashlib
import itertools
import json
import string
import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pandas as pd
import regex
import yaml

from ontarget import languages as known
from ontarget.data import downloads
from ontarget.data.frames import tidy_prompts, tidy_training
from ontarget.data.layouts import squad_questions
from ontarget.data.reading import read_answers, read_prompts, read_training
from ontarget.data.tables import Header, read_table
from ontarget.data.text import read_lines
from ontarget.errors import InputError, check_choice, check_columns, check_number
from ontarget.storage import DATA

# The languages of each set.
INSTRUCTIONS = ("en", *known.PAPER_LANGUAGES, "ru")
_PASSAGES = "en de es fr pt ru".split()
_VICUNA = "en fr de zh ja ko ar es pt hi it id".split()
_XQUAD = "en ar de el es hi ro ru th tr vi zh".split()
_MGSM = "en bn de es fr ja ru sw te th zh".split()
_OKAPI = "en ar bn ca da de es eu fr gu hi hr hu hy id it kn ml mr ne nl pt ro ru sk sr sv ta te uk vi zh".split()

_LCB_TASKS = ("monolingual", "crosslingual")
_LCB_MODELS = ("gpt-4-turbo", "llama-2-instruct")
_FLORES_101_SCRIPTS = {"srp": "Cyrl", "bos": "Latn", "uzb": "Latn", "kaz": "Cyrl"}  # its file names leave them out
# A full stop after an initial or a short title, as in "John F. Kennedy" or "St. Louis", ends no sentence.
_BETWEEN_SENTENCES = regex.compile(r'(?<!\b\p{Lu}\p{Ll}?)[.!?]["”)]?\s+(?=[\p{Lu}\p{Lo}"“¿])|[。！？।؟]\s*')


@dataclass(frozen=True)
class _Request:
    name: str
    languages: list[str]  # varieties or dialects, such as zh-Hant or prs
    source_languages: list[str]
    split: str | None
    data_dir: str | Path | None
    context_language: str | None

    def fetch(self, path: str) -> Path:
        return downloads.fetch(downloads.source(path), self.data_dir)

    def table(self, path: str) -> pd.DataFrame:
        return read_table(self.fetch(path), Header())

    def tags(self, available: Iterable[str], default: Iterable[str] | None = None) -> list[str]:
        """Return the bare languages to load."""
        available = list(available)
        tags = known.tags(self.languages)
        for tag in tags:
            check_choice(f"language for {self.name}:", tag, available)
        return tags or list(default or available)

    def split_among(self, *splits: str) -> str:
        """Return the split that was asked for, or else the first."""
        split = self.split or splits[0]
        check_choice(f"split of {self.name}:", split, splits)
        return split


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
    """Load a data set from `data_dir` (or `ONTARGET_DATA`), or download it once. docs/data.md lists the names.

    `languages` are those wanted in the answers. `limit` keeps the first rows of each language (or direction).
    `context_language` is that of XQuAD's passages: by default, each question's own.
    """
    check_choice("data set", name, LOADERS)
    if limit is not None:
        check_number("limit", limit, 1, whole=True)
    if context_language:
        context_language = known.tag(context_language)
        if not name.startswith("xquad") and (name, context_language) != ("passages", "en"):
            message = f"{name} has no passages in {known.name(context_language)}"
            raise InputError(f"{message}. Use xquad, or leave context_language out.")
    wanted = known.dialects(languages or [])
    frame = LOADERS[name](_Request(name, wanted, known.dialects(source_language), split, data_dir, context_language))
    if "prompt" in frame and "answer" not in frame and any("-" in variety for variety in wanted):
        frame = _with_scripts(frame, known.varieties(wanted), name)
    if limit:
        keys = list(frame.filter(["model", "source_language", "language", "script"]))
        frame = frame.groupby(keys, dropna=False).head(limit)
    return frame.reset_index(drop=True)


def _with_scripts(frame: pd.DataFrame, varieties: list[str], name: str) -> pd.DataFrame:
    """Return a language's rows once for each of its varieties. Their text stays as it is."""
    tags = [known.tag(variety) for variety in varieties]
    parts = []
    for tag, variety in zip(tags, varieties):
        rows = frame[frame["language"] == tag]
        if tags.count(tag) > 1 and "id" in rows:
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
    """Draw `size` rows for each language. The draw is by question, so languages keep the same ones where they can.

    `split="dev"` draws from a fixed third of the questions, and `"test"` from the rest.
    """
    check_columns(frame, ["question", "language"], "sample", may_be_empty=True)
    check_choice("split", split, (None, "dev", "test"))
    if split:
        is_dev = [int(_lot(question, "split"), 16) % 3 == 0 for question in frame["question"]]
        frame = frame[pd.Series(is_dev, index=frame.index) == (split == "dev")]
    if size is not None:
        check_number("size", size, 1, whole=True)
        keys = [frame[column].fillna("") for column in frame.filter(["source_language", "language", "script"])]
        lots = frame["question"].map(lambda question: _lot(question, seed))
        frame = frame[lots.groupby(keys).rank(method="first") <= size]
    return frame.reset_index(drop=True)


def _lot(question: object, salt: object) -> str:
    """Return a random number in hex that depends on no other question."""
    return hashlib.sha256(f"{salt}|{question}".encode()).hexdigest()


def _questions(request: _Request, parts: list[pd.DataFrame]) -> pd.DataFrame:
    """Join the rows of each language as tidy prompts, and keep the split that was asked for."""
    frame = pd.concat(parts, ignore_index=True)
    frame.insert(0, "id", frame["language"] + "-" + frame["question"])
    split = request.split_among("all", "dev", "test")
    return sample(tidy_prompts(frame), split=None if split == "all" else split)


def _numbered(**columns: object) -> pd.DataFrame:
    frame = pd.DataFrame(columns)
    frame.insert(0, "question", [str(n) for n in range(1, len(frame) + 1)])
    return frame


def _instructions(request: _Request) -> pd.DataFrame:
    parts = []
    for tag in request.tags(INSTRUCTIONS, default=("en", *known.PAPER_LANGUAGES)):
        parts.append(_numbered(language=tag, prompt=read_lines(DATA / "instructions" / f"{tag}.txt")))
    return _questions(request, parts)


def _vicuna(request: _Request) -> pd.DataFrame:
    parts = []
    for tag in request.tags(_VICUNA, default=[tag for tag in _VICUNA if tag in ("en", *known.PAPER_LANGUAGES)]):
        if tag == "en":
            rows = request.table("vicuna80/FastChat/vicuna_bench/question.jsonl")
            rows["text"] = rows["turns"].str[0]
        else:
            name = "Deutsch" if tag == "de" else known.name(tag)
            rows = request.table(f"vicuna80/MultilingualSIFT/questions/questions_{name}.jsonl")
        rows = rows[~rows["category"].isin(["coding", "math"])]
        columns = {"question": rows["question_id"].map(str), "language": tag, "prompt": rows["text"]}
        parts.append(pd.DataFrame(columns).assign(category=rows["category"].map(str)))
    return _questions(request, parts)


def _passages(request: _Request) -> pd.DataFrame:
    questions = []
    for entry in yaml.load((DATA / "passages.yaml").read_bytes(), yaml.BaseLoader):
        questions += [question | {"passage": entry["passage"]} for question in entry["questions"]]
    table = pd.DataFrame(questions)
    parts = []
    for tag in request.tags(_PASSAGES):
        parts.append(_numbered(prompt=table[tag], context=table["passage"], gold=table["gold"], language=tag))
    return _questions(request, parts).assign(context_language="en")


def _xquad(request: _Request) -> pd.DataFrame:
    is_short = request.name == "xquad_short"
    check_choice("context_language for xquad:", request.context_language or "en", _XQUAD)
    parts = []
    for tag in request.tags(_XQUAD, default=["de", "es", "ru", "zh"]):
        passage_tag = request.context_language or tag
        passages = _xquad_file(request, passage_tag)
        rows = []
        for key, question in _xquad_file(request, tag).items():
            passage = passages[key]
            # The gold of both languages counts, so that it measures sense and not language.
            gold = list(dict.fromkeys(answer["text"] for answer in question["answers"] + passage["answers"]))
            if is_short and len(gold) != 1:
                continue
            context = _around_answer(passage) if is_short else passage["context"]
            prompt = question["question"].strip()
            rows.append({"question": key, "prompt": prompt, "context": context.strip("\ufeff \n"), "gold": gold})
        parts.append(pd.DataFrame(rows).assign(language=tag, context_language=passage_tag))
    frame = _questions(request, parts).assign(task=request.name)
    if is_short:
        frame["id"] += "-short"
    if request.context_language:  # a question under two passage languages is two prompts, which are never pooled
        frame["id"] += f"-{request.context_language}"
        frame["task"] += f"-{request.context_language}"
    return frame


def _xquad_file(request: _Request, tag: str) -> dict[str, dict]:
    articles = json.loads(request.fetch(f"xquad/xquad.{tag}.json").read_bytes())["data"]
    return {question["id"]: question for question in squad_questions(articles)}


def _around_answer(question: dict) -> str:
    """Return the sentence that holds the answer, and the one before it."""
    text = question["context"]
    answer = question["answers"][0]
    starts = [0, *(gap.end() for gap in _BETWEEN_SENTENCES.finditer(text))]
    before = [start for start in starts if start <= answer["answer_start"]]
    after = [start for start in starts if start >= answer["answer_start"] + len(answer["text"])]
    return text[min(before[-2:]) : min(after, default=len(text))]


def _mgsm(request: _Request) -> pd.DataFrame:
    parts = []
    for tag in request.tags(_MGSM):
        sums = [line.rsplit("\t", 1) for line in read_lines(request.fetch(f"mgsm/mgsm_{tag}.tsv"))]
        parts.append(_numbered(prompt=[text for text, _ in sums], gold=[[number] for _, number in sums], language=tag))
    return _questions(request, parts).assign(task="mgsm")


def _lcb(tasks: tuple[str, ...], request: _Request) -> pd.DataFrame:
    files = []
    for task in tasks:
        files += sorted((request.fetch("lcb/test_sets") / task).glob("*/*.csv"))
    parts = []
    for tag in request.tags(sorted({path.stem for path in files})):
        for path in files:
            if path.stem == tag:
                rows = read_table(path, Header()).drop(columns="language")
                task = path.parents[1].name
                questions = [f"{task}-{path.parent.name}-{n}" for n in range(len(rows))]
                parts.append(rows.assign(question=questions, language=tag, task=task))
    return _questions(request, parts)


def _lcb_answers(request: _Request) -> pd.DataFrame:
    """Load the benchmark's published answers. An answer's `id` there is the row of its prompt in the prompt's file."""
    prompts = _lcb(_LCB_TASKS, request)
    prompts["row"] = prompts["question"].str.rpartition("-")[2]
    answers = pd.concat(read_answers(request.fetch(f"lcb/outputs/{model}.csv")) for model in _LCB_MODELS)
    joined = answers.rename(columns={"id": "row"}).merge(prompts, on=["task", "source", "language", "row"])
    return joined[["model", *prompts.columns.drop("row"), "answer"]]


def _sentence_pairs(request: _Request, files: dict[str, Path], split: str) -> pd.DataFrame:
    """Pair line-aligned files, which are given under their varieties or dialects."""
    sources = request.source_languages
    targets = request.languages or (["fr", "de", "pt"] if sources == ["en"] else ["en"])
    for source in sources:
        check_choice(f"source language for {request.name}:", source, files)
    for one, other in (*itertools.combinations(sources, 2), *itertools.combinations(targets, 2)):
        if known.variety(one) == known.variety(other):
            raise InputError(f"{one} and {other} share the tag {known.tag(one)!r}. Load them one at a time.")
    parts = []
    for source, target in itertools.product(sources, targets):
        if source == target:
            continue
        check_choice(f"language for {request.name}:", target, files)
        rows = read_prompts(files[source], source_language=source, language=target, reference=files[target])
        rows["id"] = f"{split}-{source}-{target}-" + rows["id"]
        rows["question"] = f"{split}-" + rows["question"]
        parts.append(rows)
    if not parts:
        raise InputError(f"The source and target are both {targets[0]!r}. Give another source_language=.")
    return pd.concat(parts, ignore_index=True)


def _sentences(request: _Request) -> pd.DataFrame:
    split = request.split_among("test", "dev")
    files = {path.stem: path for path in sorted((DATA / "parallel" / split).glob("*.txt"))}
    return _sentence_pairs(request, files, split)


def _flores(edition: int, request: _Request) -> pd.DataFrame:
    split = request.split_among("devtest", "dev", "test")
    if split == "test":
        split = "devtest"
    files: dict[str, Path] = {}
    for path in sorted((request.fetch(f"flores/flores{edition}_dataset") / split).glob(f"*.{split}")):
        try:
            language, _, script = known.dialect(path.stem).partition("-")
        except InputError:
            continue
        has_usual_script = path.stem.partition("_")[2] in known.scripts(language)
        if language not in files or has_usual_script:
            files[language] = path
        script = script or _FLORES_101_SCRIPTS.get(path.stem, "")
        if script:
            files[f"{language}-{script}"] = path
    return _sentence_pairs(request, files, split)


def _alpaca(request: _Request) -> pd.DataFrame:
    request.split_among("train")
    loaders = {"en": _english_alpaca, "de": _german_alpaca, "zh": _chinese_alpaca}
    return pd.concat([loaders[tag](request) for tag in request.tags(loaders, default=["en"])], ignore_index=True)


def _english_alpaca(request: _Request) -> pd.DataFrame:
    folder = downloads.find("alpaca/en", request.data_dir)
    files = sorted(folder.glob("*.json")) if folder else []
    rows = pd.concat(map(read_training, files or [request.fetch("alpaca/en/alpaca_data.json")]))
    return rows[["prompt", "response"]].assign(language="en")


def _german_alpaca(request: _Request) -> pd.DataFrame:
    german = request.table("alpaca/de_parallel/translated_tasks_de_deepl_12k.json")
    english = request.table("alpaca/de_parallel/tasks_translated_en.json")
    rows = _with_english(german, english, "de")
    return rows[(rows.index < 500) | (rows.index >= 4500)]  # the other rows do not pair up


def _chinese_alpaca(request: _Request) -> pd.DataFrame:
    parts = [request.table(f"alpaca/zh_parallel/alpaca_chinese_part_{n}.json") for n in range(3)]
    rows = pd.concat(parts, ignore_index=True)
    fields = ["instruction", "input", "output"]
    english = pd.DataFrame({field: rows[f"en_{field}"] for field in fields})
    return _with_english(rows[fields], english, "zh")


def _with_english(translated: pd.DataFrame, english: pd.DataFrame, tag: str) -> pd.DataFrame:
    rows = tidy_training(translated)[["prompt", "response"]]
    english = tidy_training(english)
    questions = [f"{tag}-{n}" for n in range(len(rows))]
    return rows.assign(
        language=tag, question=questions, english_prompt=english["prompt"], english_response=english["response"]
    )


def _training(request: _Request) -> pd.DataFrame:
    request.split_among("train")
    tags = request.tags(("en", "zh"), default=["en"])
    return pd.concat(read_training(DATA / "training" / f"{tag}.jsonl").assign(language=tag) for tag in tags)


def _probes(request: _Request) -> pd.DataFrame:
    rows = read_table(DATA / "training" / "probes.jsonl", Header())
    return rows[rows["language"].isin(request.tags(rows["language"].unique()))]


def _okapi(request: _Request) -> pd.DataFrame:
    task = request.name
    split = request.split_among(*(("test", "train") if task == "m_arc" else ("test", "dev", "val")))
    rows = []
    for tag in request.tags(_OKAPI, default=["fr", "de", "zh"]):
        if tag == "en":  # Okapi has no English, so it comes from the original sets
            folder = "ai2_arc" if task == "m_arc" else "mmlu"
            table = request.table(f"okapi/{folder}/{split.replace('val', 'validation')}-00000-of-00001.parquet")
            items = map(_english_item, table.to_dict("records"))
        else:
            items = map(_okapi_item, request.table(f"okapi/{task}/{tag}_{split}.json").to_dict("records"))
        rows += [{"id": f"{tag}-{n}", "language": tag, "task": task, **item} for n, item in enumerate(items)]
    frame = pd.DataFrame(rows)
    frame["question"] = frame["question"].fillna(frame["id"])
    return frame


def _okapi_item(item: dict) -> dict:
    key = str(item["answer"]).lower()
    label = int(key) - 1 if key.isdigit() else string.ascii_lowercase.index(key)
    options = [item[f"option_{letter}"] for letter in "abcde" if isinstance(item.get(f"option_{letter}"), str)]
    return {"question": item["id"], "prompt": item["instruction"], "options": options, "label": label}


def _english_item(item: dict) -> dict:
    if "answerKey" not in item:  # MMLU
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
    "xquad": _xquad,
    "xquad_short": _xquad,
    "mgsm": _mgsm,
    "lcb": partial(_lcb, _LCB_TASKS),
    "lcb_monolingual": partial(_lcb, ("monolingual",)),
    "lcb_crosslingual": partial(_lcb, ("crosslingual",)),
    "lcb_answers": _lcb_answers,
    "alpaca": _alpaca,
    "m_arc": _okapi,
    "m_mmlu": _okapi,
}
