"""Which engine runs a job, and on which device."""

import os
import sys
from functools import cache
from importlib import import_module
from pathlib import Path

from warpcli.engines.interface import Engine
from warpcli.errors import InputError
from warpcli.runtime.context import warn
from warpcli.runtime.machine import usable_cores

_GET_KERNELS = (
    "Install a C++17 compiler and Python's headers, then repeat the pip install of warpcli with "
    "--force-reinstall --no-deps --no-cache-dir."
)


@cache
def has_kernels() -> bool:
    try:
        import_module("warpcli.engines.fused._kernels")
    except ImportError:
        return False
    return True


def _has_cuda_driver() -> bool:
    """Look for the NVIDIA driver's files, since asking torch costs two seconds of importing it."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return False
    windows = Path(os.environ.get("SYSTEMROOT", "C:/Windows"), "System32/nvcuda.dll")
    marks = [windows] if sys.platform == "win32" else ["/dev/nvidiactl", "/dev/dxg", "/dev/nvhost-ctrl-gpu"]
    return any(Path(mark).exists() for mark in marks)


@cache
def cuda_count() -> int:
    if "torch" not in sys.modules and not _has_cuda_driver():
        return 0
    import torch

    return torch.cuda.device_count() if torch.cuda.is_available() else 0


@cache
def _say_once_that_kernels_are_missing() -> None:
    warn(
        "environment",
        f"The compiled kernels are not installed, so warpcli runs on torch, which is slower. {_GET_KERNELS}",
    )


def choose_engine(engine: str, device: str, threads: int | None) -> Engine:
    """Return the engine for these options. `auto` prefers torch on a GPU, then the fused engine."""
    if device == "auto":
        device = "cuda" if engine != "fused" and cuda_count() else "cpu"
    if device != "cpu":
        if engine == "fused":
            raise InputError("The fused engine runs only on the CPU.", "Use --engine torch, or --device cpu.")
        if int(device.partition(":")[2] or 0) >= cuda_count():
            raise InputError(
                f"There is no device {device}: torch can use {cuda_count()} CUDA devices here.",
                hint="Use --device cpu, or check the NVIDIA driver and that torch is a CUDA build.",
            )
    elif engine != "torch":
        if has_kernels():
            from warpcli.engines.fused.engine import FusedEngine

            return FusedEngine(threads or usable_cores())
        if engine == "fused":
            raise InputError("The fused engine was not compiled when warpcli was installed.", _GET_KERNELS)
        _say_once_that_kernels_are_missing()
    from warpcli.engines.torch.engine import TorchEngine

    return TorchEngine(device, threads)
