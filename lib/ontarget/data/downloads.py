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

_GITHUB = "https://raw.githubusercontent.com"
_LCB = f"{_GITHUB}/for-ai/language-confusion/0cfdbb4a64502648938c456b2fa9689968f22298"
_GERMAN = f"{_GITHUB}/thisserand/alpaca-lora-finetune-language/38688b3/data"
_ROOTS = {  # the address of each place in the data folder. The first that matches counts
    "vicuna80/FastChat": f"{_GITHUB}/lm-sys/FastChat/0e6d3e4beaab66f4d3f93db72541a4abab8af28d/fastchat/llm_judge/data",
    "vicuna80/MultilingualSIFT": (
        f"{_GITHUB}/FreedomIntelligence/MultilingualSIFT/c3721d92f23271f276a3baa57534b8770b5d8ac9/eval/vicuna_eval"
    ),
    "alpaca/en": f"{_GITHUB}/tatsu-lab/stanford_alpaca/761dc5bfbdeeffa89b8bff5d038781a4055f796a",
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
_ARCHIVES = {  # the address of the archive that holds each folder
    "flores/flores101_dataset": "https://dl.fbaipublicfiles.com/flores101/dataset/flores101_dataset.tar.gz",
    "flores/flores200_dataset": "https://dl.fbaipublicfiles.com/nllb/flores200_dataset.tar.gz",
    "lcb/test_sets": f"{_LCB}/test_sets.zip",
}


@dataclass(frozen=True)
class Source:
    """A file to download. `path` is relative to a data folder. An archive is unpacked into the folder `unpack_to`."""

    path: str
    url: str
    sha256: str | None = None
    unpack_to: str | None = None


def source(path: str) -> Source:
    """Return the address and the checksum for a place in the data folder."""
    lines = Path(__file__).with_name("checksums.txt").read_text().splitlines()
    checksums = {name: sha256 for sha256, name in map(str.split, lines)}
    if path in _ARCHIVES:
        return Source(path, _ARCHIVES[path], checksums[path], unpack_to=Path(path).parent.name)
    root = next(root for root in _ROOTS if Path(path).is_relative_to(root))
    return Source(path, _ROOTS[root] + path.removeprefix(root), checksums.get(path))


def folders(data_dir: str | Path | None) -> list[Path]:
    """Return the folders to look in, in order. Downloads go to the last, so that a data folder may be read-only."""
    cache = Path(os.environ.get("ONTARGET_CACHE") or pooch.os_cache("ontarget"))
    data_dir = data_dir or os.environ.get("ONTARGET_DATA")
    if not data_dir:
        return [cache]
    if not Path(data_dir).expanduser().is_dir():
        raise InputError(f"The data folder {data_dir} was not found. Create it, or correct data_dir or ONTARGET_DATA.")
    return [Path(data_dir).expanduser(), cache]


def find(path: str, data_dir: str | Path | None) -> Path | None:
    for folder in folders(data_dir):
        if (folder / path).exists():
            return folder / path
    return None


def fetch(source: Source, data_dir: str | Path | None) -> Path:
    """Return the source's file or folder. Download it if no data folder has it."""
    present = find(source.path, data_dir)
    if present:
        return present
    places = folders(data_dir)
    try:
        return _download(source, cache=places[-1])
    except (OSError, ValueError, EOFError, tarfile.TarError, zipfile.BadZipFile) as error:
        step = "save it as" if source.unpack_to is None else "unpack it so that this exists:"
        raise InputError(
            f"Could not download {source.url} ({first_line(error)[:80]}). Fetch it yourself and {step} "
            f"{places[0] / source.path}"
        ) from error


def _download(source: Source, cache: Path) -> Path:
    if os.environ.get("ONTARGET_OFFLINE"):
        raise OSError("ONTARGET_OFFLINE is set")
    cache.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=cache, prefix=".partial-") as scratch:
        download = Path(scratch, "download")
        pooch.HTTPDownloader(progressbar=True, timeout=TIMEOUT)(source.url, str(download), None)
        if source.sha256 and pooch.file_hash(str(download)) != source.sha256:
            raise ValueError("its checksum is wrong")
        if source.unpack_to is not None:
            _unpack(download, Path(scratch, source.unpack_to).resolve(), is_zip=source.url.endswith(".zip"))
            download = Path(scratch, source.path)
        target = cache / source.path
        target.parent.mkdir(parents=True, exist_ok=True)
        return download.replace(target)


def _unpack(archive: Path, folder: Path, is_zip: bool) -> None:
    """Make only plain files, and none outside the folder. Before Python 3.11.4, tarfile has no `filter=` for that."""
    if is_zip:
        shutil.unpack_archive(archive, folder, "zip")  # it makes no links, and skips names that lead out
        return
    with tarfile.open(archive) as tar:
        for member in filter(tarfile.TarInfo.isfile, tar):
            target = (folder / member.name).resolve()
            if not target.is_relative_to(folder):
                raise ValueError(f"a member leaves the folder: {member.name}")
            target.parent.mkdir(parents=True, exist_ok=True)
            tar.makefile(member, target)
