"""Which device and dtype a model gets, and what an accelerator needs looking after."""

import gc
import os
import subprocess
import warnings
from contextlib import AbstractContextManager
from typing import Any

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from ontarget.errors import InputError, check_choice

_OVERFLOW_IN_FLOAT16 = ("gemma2", "gemma3", "glm4")  # the beginnings of model types


def choose_device(device: str) -> str:
    if device != "auto":
        _check_device(device)
        return str(device)
    if torch.cuda.is_available():
        return f"cuda:{int(os.environ.get('LOCAL_RANK', 0)) % torch.cuda.device_count()}"
    trouble = _unusable_card()
    if trouble:
        warnings.warn(f"{trouble} Until then models run on the CPU; device='cpu' silences this.", stacklevel=3)
    if torch.backends.mps.is_available():
        return "mps"
    return "cpu"


def _check_device(device: str) -> None:
    try:
        torch.empty(1, device=device)
    except (RuntimeError, AssertionError, TypeError, ImportError) as error:
        fix = "Use device='auto' or 'cpu'."
        if str(device).startswith("cuda"):
            fix = _unusable_card() or fix
        raise InputError(f"The device {device!r} is not available here. {fix}") from error


def _unusable_card() -> str | None:
    """Return why torch cannot use this machine's NVIDIA card, with the fix. None if it can, or there is no card."""
    if torch.cuda.is_available() or os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return None
    command = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]
    try:
        listing = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=10)
    except (OSError, subprocess.TimeoutExpired):
        return None
    if "version mismatch" in listing.stdout + listing.stderr:
        return "torch cannot use this machine's NVIDIA card: its driver was updated while in use. Restart the machine."
    if listing.returncode or not listing.stdout.strip():
        return None
    card, _, driver = listing.stdout.strip().splitlines()[0].rpartition(", ")
    build = f"for CUDA {torch.version.cuda}" if torch.version.cuda else "without CUDA"
    return (
        f"torch cannot use this machine's {card} (driver {driver}): torch {torch.__version__} is built {build}. "
        "Install a torch built for a CUDA version no newer than the one nvidia-smi shows, and check "
        "CUDA_VISIBLE_DEVICES."
    )


def check_dtype(dtype: str | torch.dtype) -> None:
    if not isinstance(dtype, torch.dtype):
        check_choice("dtype", dtype, ("auto", "float32", "bfloat16", "float16", "float64"))


def choose_dtype(dtype: str | torch.dtype, device: str, config: Any) -> torch.dtype:
    if dtype != "auto":
        requested = getattr(torch, dtype) if isinstance(dtype, str) else dtype
        check_overflow(requested, config)
        return requested
    if not device.startswith("cuda"):
        return torch.float32
    # BLOOM's ALiBi bias grows with the position and takes the model's dtype, so bf16 gives neighbours the same one.
    # Of the other ALiBi models, MPT keeps the bias in fp32, and Falcon rounds it to bf16 whatever its dtype.
    if config.model_type == "bloom":
        return torch.float16
    if torch.cuda.is_bf16_supported(including_emulation=False):
        return torch.bfloat16
    if config.model_type.startswith(_OVERFLOW_IN_FLOAT16):
        return torch.float32
    return torch.float16


def check_overflow(dtype: torch.dtype, config: Any) -> None:
    """Refuse float16 for a model whose activations do not fit into it."""
    if dtype == torch.float16 and config.model_type.startswith(_OVERFLOW_IN_FLOAT16):
        raise InputError(
            f"A {config.model_type} model overflows in float16. Use bfloat16, or float32 on a card that lacks it."
        )


def without_cudnn_attention() -> AbstractContextManager:
    """Return a context in which torch uses any attention backend but cuDNN's, which it prefers on recent cards.

    That one plans anew for every shape. It is reported to give NaN gradients on masked batches (pytorch#196678), and
    wrong output with few key heads (pytorch#193893).
    """
    return sdpa_kernel([SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH])


def cards_of(*networks: torch.nn.Module) -> list[torch.device]:
    """Return the GPUs that hold these networks' weights, each once."""
    cards: set[torch.device] = set()
    for network in networks:
        cards.update(parameter.device for parameter in network.parameters() if parameter.is_cuda)
    return list(cards)


def free_memory() -> None:
    """Hand the memory that torch holds in reserve back to the card, where other processes can have it."""
    gc.collect()
    torch.cuda.empty_cache()


def is_out_of_memory(error: BaseException) -> bool:
    if isinstance(error, MemoryError | torch.OutOfMemoryError):
        return True
    if not isinstance(error, RuntimeError):  # which is what MPS and the CPU raise
        return False
    message = str(error)
    is_from_onednn = message == "could not create a primitive"
    return is_from_onednn or "out of memory" in message or "can't allocate memory" in message
