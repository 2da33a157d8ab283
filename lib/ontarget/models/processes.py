"""Many devices, on Accelerate: start one process for each, or join those that a launcher started."""

import os
import socket
import subprocess
import sys
import tempfile
import threading
import time
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cloudpickle
import torch

from ontarget.errors import InputError, check_number
from ontarget.launcher import Team, launched
from ontarget.models.devices import free_memory
from ontarget.models.live import Live
from ontarget.models.loading import Model


def team_for(model: Model) -> Team:
    """Return the processes that share a call on this model. One in memory, as in training, is used by one alone."""
    return Team(model.weights.device, alone=isinstance(model.weights, Live))


def check_first_gpu(model: Model) -> None:
    """Training and workers count GPUs from 0, which on a shared box may be someone else's."""
    if not launched() and torch.device(model.weights.device).index:
        raise InputError(f"To use {model.weights.device} here, set CUDA_VISIBLE_DEVICES and load with device='auto'.")


def must_launch(num_processes: int, model: Model) -> bool:
    check_number("num_processes", num_processes, 1, whole=True)
    if num_processes == 1 or launched():
        return False
    check_first_gpu(model)
    for reader in filter(None, (model, model.base)):
        reader.weights.check_unedited("Each process of num_processes")
    if (model.base or model).weights.loading.device_map:
        raise InputError(
            "num_processes loads one whole model in each process. Leave out device_map, or use one process."
        )
    if model.weights.device.startswith("cuda") and num_processes > torch.cuda.device_count():
        raise InputError(
            f"num_processes is {num_processes}, but {torch.cuda.device_count()} GPUs are visible. Lower it."
        )
    return True


def launch(
    count: int, function: Callable, model: Model, *args: Any, meanwhile: Callable | None = None, **kwargs: Any
) -> Any:
    """Call `function(model, ...)` in `count` fresh processes, and return the first one's result.

    Fresh processes work after CUDA has been used in a notebook, which forked ones do not. `meanwhile` is called
    again and again while they run.
    """
    free_memory()  # the first worker shares this process's card
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    shared = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port, "WORLD_SIZE": count, "LOCAL_WORLD_SIZE": count}
    shared |= {"OMP_NUM_THREADS": max(1, torch.get_num_threads() // count), "PYTHONPATH": os.pathsep.join(sys.path)}
    workers = []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "call").write_bytes(cloudpickle.dumps((function, model, args, kwargs)))
        try:
            for rank in range(count):
                env = os.environ | {k: str(v) for k, v in (shared | {"RANK": rank, "LOCAL_RANK": rank}).items()}
                command = [sys.executable, "-m", __name__, name]
                workers.append(subprocess.Popen(command, env=env, stdin=subprocess.PIPE))
            while None in (codes := [worker.poll() for worker in workers]) and not any(codes):
                time.sleep(0.1)
                if meanwhile:
                    meanwhile()
        finally:
            for worker in workers:
                worker.kill()
                worker.communicate()
        if any(codes):
            raise _failure(folder, codes)
        return cloudpickle.loads((folder / "result").read_bytes())


def _failure(folder: Path, codes: list[int | None]) -> Exception:
    """The first thing that went wrong: the other workers then fail only for having lost a peer."""
    for rank, code in enumerate(codes):
        if code and not (folder / f"error-{rank}").exists():
            return RuntimeError(f"Worker {rank} ended with status {code}. Status -9 often means too little memory.")
    return cloudpickle.loads(min(folder.glob("error-*"), key=lambda path: path.stat().st_mtime_ns).read_bytes())


def _work(folder: Path) -> None:
    def end_with_parent() -> None:
        os.read(0, 1)  # returns when the parent's end of the pipe closes, even on kill -9
        os._exit(1)

    threading.Thread(target=end_with_parent, daemon=True).start()
    rank = int(os.environ["RANK"])
    try:
        function, model, args, kwargs = cloudpickle.loads((folder / "call").read_bytes())
        for reader in filter(None, (model, model.base)):
            if reader.weights.device.startswith("cuda"):
                reader.weights.device = f"cuda:{rank}"
        result = function(model, *args, **kwargs)
        if rank == 0:
            (folder / "result").write_bytes(cloudpickle.dumps(result))
    except Exception as error:
        told = RuntimeError(f"Worker {rank} failed: {error!r}\n{traceback.format_exc()}")
        (folder / f"unfinished-{rank}").write_bytes(cloudpickle.dumps(error if isinstance(error, InputError) else told))
        (folder / f"unfinished-{rank}").rename(folder / f"error-{rank}")
        os._exit(1)
    if torch.distributed.is_initialized():
        torch.distributed.barrier()
        torch.distributed.destroy_process_group()


if __name__ == "__main__":
    _work(Path(sys.argv[1]))
