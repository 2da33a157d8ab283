"""Many devices, on Accelerate: start one process for each, or join those that a launcher started."""

import gc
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

from ontarget import storage
from ontarget.errors import InputError, check_number
from ontarget.launcher import Team, launched
from ontarget.models.devices import free_memory
from ontarget.models.live import Live
from ontarget.models.loading import Model


def team_for(model: Model) -> Team:
    """Return the processes that share a call on this model. One in memory, as in training, is used by one alone."""
    return Team(model.weights.device, alone=isinstance(model.weights, Live))


def check_first_gpu(model: Model) -> None:
    """Refuse any GPU but the first visible one. Training and workers count from 0, which may be someone else's."""
    if not launched() and torch.device(model.weights.device).index:
        raise InputError(f"To use {model.weights.device} here, set CUDA_VISIBLE_DEVICES and load with device='auto'.")


def must_launch(num_processes: int, model: Model) -> bool:
    """Return whether a call must start its own worker processes, and refuse if it cannot."""
    check_number("num_processes", num_processes, 1, whole=True)
    if num_processes == 1 or launched():
        return False
    check_first_gpu(model)
    for weights in model.all_weights:
        weights.check_unedited("Each process of num_processes")
    if model.weights.loading.device_map:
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
    environment = _environment(count)
    workers = []
    with tempfile.TemporaryDirectory() as folder_name:
        folder = Path(folder_name)
        (folder / "call").write_bytes(cloudpickle.dumps((function, model, args, kwargs)))
        command = [sys.executable, "-m", __name__, folder_name]
        try:
            for rank in range(count):
                ranks = {"RANK": str(rank), "LOCAL_RANK": str(rank)}
                workers.append(subprocess.Popen(command, env=environment | ranks, stdin=subprocess.PIPE))
            exit_codes = _wait(workers, meanwhile)
        finally:
            for worker in workers:
                worker.kill()
                worker.communicate()
        if any(exit_codes):
            raise _first_failure(folder, exit_codes)
        return cloudpickle.loads((folder / "result").read_bytes())


def _environment(count: int) -> dict[str, str]:
    """Return the variables that torchrun would give to each of `count` workers."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        free_port = probe.getsockname()[1]
    return os.environ | {
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": str(free_port),
        "WORLD_SIZE": str(count),
        "LOCAL_WORLD_SIZE": str(count),
        "OMP_NUM_THREADS": str(max(1, torch.get_num_threads() // count)),
        "PYTHONPATH": os.pathsep.join(sys.path),
    }


def _wait(workers: list[subprocess.Popen], meanwhile: Callable | None) -> list[int | None]:
    """Return the exit codes once all workers have ended, or one has failed. None stands for one that still runs."""
    while True:
        exit_codes = [worker.poll() for worker in workers]
        if any(exit_codes) or None not in exit_codes:
            return exit_codes
        time.sleep(0.1)
        if meanwhile:
            meanwhile()


def _first_failure(folder: Path, exit_codes: list[int | None]) -> Exception:
    """Return the first thing that went wrong. The other workers then fail only because they lost a peer."""
    for rank, code in enumerate(exit_codes):
        if code and not (folder / f"error-{rank}").exists():
            return RuntimeError(f"Worker {rank} ended with status {code}. Status -9 often means too little memory.")
    earliest = min(folder.glob("error-*"), key=lambda path: path.stat().st_mtime_ns)
    return cloudpickle.loads(earliest.read_bytes())


def _end_with_parent() -> None:
    os.read(0, 1)  # returns when the parent's end of the pipe closes, even on kill -9
    os._exit(1)


def _work(folder: Path) -> None:
    """Make the call that `launch` left in a folder, and leave its result or its error there."""
    threading.Thread(target=_end_with_parent, daemon=True).start()
    rank = int(os.environ["RANK"])
    try:
        function, model, args, kwargs = cloudpickle.loads((folder / "call").read_bytes())
        for weights in model.all_weights:
            if weights.device.startswith("cuda"):
                weights.device = f"cuda:{rank}"
        result = function(model, *args, **kwargs)
        if rank == 0:
            (folder / "result").write_bytes(cloudpickle.dumps(result))
    except Exception as error:
        if not isinstance(error, InputError):
            error = RuntimeError(f"Worker {rank} failed: {error!r}\n{traceback.format_exc()}")
        with storage.replacing(folder / f"error-{rank}") as partial:
            partial.write_bytes(cloudpickle.dumps(error))
        os._exit(1)
    if torch.distributed.is_initialized():
        torch.distributed.barrier()
        torch.distributed.destroy_process_group()
    gc.freeze()  # or Python would search all of torch's objects for garbage at its end, while the caller waits


if __name__ == "__main__":
    _work(Path(sys.argv[1]))
