import gc
import os
import sys
from functools import cache
from pathlib import Path

import pytest

import ontarget as ot

os.environ.setdefault("OMP_NUM_THREADS", "1")  # the tests run in several processes
os.environ["ONTARGET_OFFLINE"] = "1"  # data sets come from a folder or a loopback server
os.environ.pop("ONTARGET_DATA", None)
ROOT = Path(__file__).parents[1]
TORCHRUN = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--rdzv-backend=c10d"]
TORCHRUN += ["--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("ONTARGET_CACHE", str(tmp_path / "cache"))


@pytest.fixture(autouse=True)
def quick_garbage_collection():
    """The library collects garbage to free a model. Without this, each time would search all of torch's objects."""
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="session")
def data_dir():
    folder = ROOT.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("needs the public data sets")
    return folder


@pytest.fixture(scope="session")
def folders(tmp_path_factory):
    """`folders(kind)` gives a tuned model's folder and its base's, whose head is wider."""
    import tiny

    @cache
    def make(kind="llama"):
        root = tmp_path_factory.mktemp(kind)
        tuned = tiny.build(root / "tuned", kind, template=tiny.TEMPLATES.get(kind))
        return tuned, tiny.build(root / "base", kind, seed=1, spare=8)

    return make


@pytest.fixture(scope="session")
def pair(folders):
    return cache(lambda kind="llama": ot.load(folders(kind)[0], base=folders(kind)[1], device="cpu"))


@pytest.fixture
def model(pair):
    return pair("llama")


@pytest.fixture
def toy_encoder(monkeypatch):
    """Stands in for LaBSE, wherever that is asked for."""
    from toy_encoder import ToyEncoder

    encoder = ToyEncoder()
    monkeypatch.setattr("ontarget.scoring.encoder.Encoder.load", lambda _: encoder)
    for module in ("guard.methods", "training.lessons", "notebook", "notebook.scorer"):
        monkeypatch.setattr(f"ontarget.{module}.check_encoder", lambda _: None)
    return encoder


@pytest.fixture
def lenient_lessons(toy_encoder, monkeypatch):
    """A random model makes no faithful repair, so this counts each of the guard's answers as one."""
    from ontarget.training.lessons import _judged

    monkeypatch.setattr("ontarget.training.lessons._judged", lambda *args: _judged(*args).assign(lesson="repaired"))


@pytest.fixture
def instructions():
    return ot.dataset("instructions", languages=["fr", "zh", "en"], limit=2)


@pytest.fixture
def sentences():
    return ot.dataset("sentences", source_language="fr", languages=["en", "de"], limit=2)
