"""The CUDA devices that this process may use. torch is imported only to answer a question about them."""

import os
import sys
import warnings
from pathlib import Path

WORKERS_A_GPU = 4
"""Each holds a CUDA context of its own; a few keep a GPU busy while the others read and write."""


def may_have_cuda() -> bool:
    """Whether torch is worth asking. Importing it costs two seconds, so look for the driver's files first."""
    if "torch" in sys.modules:
        return True
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return False
    windows = Path(os.environ.get("SYSTEMROOT", "C:/Windows"), "System32/nvcuda.dll")
    marks = [windows] if sys.platform == "win32" else ["/dev/nvidiactl", "/dev/dxg", "/dev/nvhost-ctrl-gpu"]
    return any(Path(mark).exists() for mark in marks)


def first_line(problem: object) -> str:
    """torch follows the cause with lines of advice on debugging."""
    return str(problem).strip().partition("\n")[0].rstrip(". ")


def ask_torch() -> tuple[int, str]:
    """Return how many devices torch lists, and its complaint if it could not start the driver."""
    import torch

    with warnings.catch_warnings(record=True, action="always") as caught:
        count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    return count, first_line(caught[0].message) if caught and not count else ""


def cuda_count() -> int:
    """How many devices torch lists: those that `CUDA_VISIBLE_DEVICES` and a container leave to it."""
    return ask_torch()[0] if may_have_cuda() else 0


def name_of(index: int) -> str:
    import torch

    try:
        with warnings.catch_warnings(action="ignore"):
            return str(torch.cuda.get_device_name(index))
    except Exception as error:
        return f"unusable: {first_line(error)}"


def try_out(device: str) -> None:
    """Raise what torch does if a listed device is taken, is full, or has no kernels in this build."""
    import torch

    # torch warns at length of a GPU that its build does not cover, and then fails here with the same news.
    with warnings.catch_warnings(action="ignore"):
        (torch.ones(1, device=device) + 1).cpu()
