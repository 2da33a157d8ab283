"""Find a public file in the user's data folder, or download it once."""

import os
import shutil
import tarfile
import tempfile
import zipfile
from dataclasses import dataclass
from pathlib import Path

import pooch

from ontarget.errors import InputError, first_line

TIMEOUT = 30.0  # seconds without a byte


@dataclass(frozen=True)
class Source:
    """`path` is relative to a data folder. An archive is unpacked into the folder `unpack_to`."""

    path: str
    url: str
    sha256: str | None = None
    unpack_to: str | None = None


def folders(data_dir: str | Path | None) -> list[Path]:
    """Where to look, in order. Downloads go to the last, so that a data folder may be read-only."""
    given = data_dir or os.environ.get("ONTARGET_DATA")
    if given and not Path(given).expanduser().is_dir():
        raise InputError(f"The data folder {given} was not found. Create it, or correct data_dir or ONTARGET_DATA.")
    cache = Path(os.environ.get("ONTARGET_CACHE") or pooch.os_cache("ontarget"))
    return [Path(given).expanduser(), cache] if given else [cache]


def find(path: str, data_dir: str | Path | None) -> Path | None:
    return next((folder / path for folder in folders(data_dir) if (folder / path).exists()), None)


def fetch(source: Source, data_dir: str | Path | None) -> Path:
    if found := find(source.path, data_dir):
        return found
    first, cache = folders(data_dir)[0], folders(data_dir)[-1]
    try:
        if os.environ.get("ONTARGET_OFFLINE"):
            raise OSError("ONTARGET_OFFLINE is set")
        cache.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cache, prefix=".partial-") as scratch:
            downloader = pooch.HTTPDownloader(progressbar=True, timeout=TIMEOUT)
            whole = Path(scratch, "download")
            downloader(source.url, str(whole), None)
            if source.sha256 and pooch.file_hash(str(whole)) != source.sha256:
                raise ValueError("its checksum is wrong")
            if source.unpack_to is not None:
                folder = Path(scratch, source.unpack_to).resolve()
                if source.url.endswith(".zip"):
                    shutil.unpack_archive(whole, folder, "zip")  # it makes no links, and skips names that lead out
                else:
                    _untar(whole, folder)
                whole = Path(scratch, source.path)
            (cache / source.path).parent.mkdir(parents=True, exist_ok=True)
            return whole.replace(cache / source.path)
    except (OSError, ValueError, EOFError, tarfile.TarError, zipfile.BadZipFile) as error:
        verb = "save it as" if source.unpack_to is None else "unpack it so that this exists:"
        raise InputError(
            f"Could not download {source.url} ({first_line(error)[:80]}). Fetch it yourself and {verb} "
            f"{first / source.path}"
        ) from error


def _untar(archive: Path, folder: Path) -> None:
    """Only plain files are made, so no link can lead out. Python before 3.11.4 has no `filter=` to see to that."""
    with tarfile.open(archive) as tar:
        for member in filter(tarfile.TarInfo.isfile, tar):
            if not (target := (folder / member.name).resolve()).is_relative_to(folder):
                raise ValueError(f"a member leaves the folder: {member.name}")
            target.parent.mkdir(parents=True, exist_ok=True)
            tar.makefile(member, target)


_GITHUB = "https://raw.githubusercontent.com"
_LCB = f"{_GITHUB}/for-ai/language-confusion/0cfdbb4a64502648938c456b2fa9689968f22298"
_GERMAN = f"{_GITHUB}/thisserand/alpaca-lora-finetune-language/38688b3/data"
_ROOTS = {  # a place in the data folder -> its address; the first that matches counts
    "vicuna80/FastChat": f"{_GITHUB}/lm-sys/FastChat/0e6d3e4beaab66f4d3f93db72541a4abab8af28d/fastchat/llm_judge/data",
    "vicuna80/MultilingualSIFT": (
        f"{_GITHUB}/FreedomIntelligence/MultilingualSIFT/c3721d92f23271f276a3baa57534b8770b5d8ac9/eval/vicuna_eval"
    ),
    "alpaca/en": f"{_GITHUB}/tatsu-lab/stanford_alpaca/main",
    "alpaca/zh_parallel": (
        f"{_GITHUB}/open-chinese/alpaca-chinese-dataset/7ae6bb212fa9ca487469537e12f35f8386e8eea0/data"
    ),
    "alpaca/de_parallel/tasks_translated_en.json": f"{_GERMAN}/source_tasks/tasks_translated_en.json",
    "alpaca/de_parallel": f"{_GERMAN}/translated",
    "okapi/ai2_arc": "https://huggingface.co/datasets/allenai/ai2_arc/resolve/main/ARC-Challenge",
    "okapi/mmlu": "https://huggingface.co/datasets/cais/mmlu/resolve/main/all",
    "okapi": f"{_GITHUB}/laiviet/lm-evaluation-harness/10cb5292748e882c22db7eed49a380089645c4c2/datasets",
    "xquad": f"{_GITHUB}/google-deepmind/xquad/7d30520c717524000f0d9d2f9c10a069acd9d285",
    "mgsm": f"{_GITHUB}/google-research/url-nlp/452a21ad3dae5668c06ceeac21ff073e1e40f9be/mgsm",
    "lcb": _LCB,
    "spm": "https://dl.fbaipublicfiles.com/fairseq/models/flores",
}
_ARCHIVES = {
    "flores/flores101_dataset": (
        "https://dl.fbaipublicfiles.com/flores101/dataset/flores101_dataset.tar.gz",
        "49fa80207b09fcc0eca8253ed13303b3a0ae0f16081af862601c73ac76f2cba6",
        "flores",
    ),
    "flores/flores200_dataset": (
        "https://dl.fbaipublicfiles.com/nllb/flores200_dataset.tar.gz",
        "b8b0b76783024b85797e5cc75064eb83fc5288b41e9654dabc7be6ae944011f6",
        "flores",
    ),
    "lcb/test_sets": (f"{_LCB}/test_sets.zip", None, "lcb"),
}


def source(path: str) -> Source:
    if path in _ARCHIVES:
        return Source(path, *_ARCHIVES[path])
    root = next(root for root in _ROOTS if Path(path).is_relative_to(root))
    pinned = [line.split() for line in Path(__file__).with_name("checksums.txt").read_text().splitlines()]
    return Source(path, _ROOTS[root] + path.removeprefix(root), {name: sha for sha, name in pinned}.get(path))
