"""Which engine runs a job, and on which device."""

from functools import cache
from importlib import import_module

from warpcli.engines.cuda_devices import WORKERS_A_GPU, ask_torch, first_line, may_have_cuda, try_out
from warpcli.engines.interface import Engine
from warpcli.errors import InputError, MachineError
from warpcli.runtime.context import current_job, warn
from warpcli.runtime.machine import usable_cores

_GET_KERNELS = (
    "Install a C++17 compiler and Python's headers, then repeat the pip install of warpcli with "
    "--force-reinstall --no-deps --no-cache-dir."
)
# Importing torch was measured. Making a CUDA context, and what a GPU adds to any job, are estimates.
_SECONDS_TO_IMPORT = 2.0
_SECONDS_FOR_CONTEXT = 1.0
_SECONDS_A_GPU_JOB = 0.02
# On the CPU, the torch engine takes from 3 times (linear) to 60 times (cubic) as long as the fused one.
_TORCH_SLOWDOWN = 10


@cache
def has_kernels() -> bool:
    try:
        import_module("warpcli.engines.fused._kernels")
    except ImportError:
        return False
    return True


@cache
def _say_once_that_kernels_are_missing() -> None:
    warn(
        "environment",
        f"The compiled kernels are not installed, so warpcli runs on torch, which is slower. {_GET_KERNELS}",
    )


def _torch_engine(device: str, threads: int | None) -> Engine:
    from warpcli.engines.torch.engine import TorchEngine

    return TorchEngine(device, threads)


def _on_cpu(engine: str, threads: int | None) -> Engine:
    if engine != "torch":
        if has_kernels():
            from warpcli.engines.fused.engine import FusedEngine

            return FusedEngine(threads or usable_cores())
        if engine == "fused":
            raise InputError("The fused engine was not compiled when warpcli was installed.", _GET_KERNELS)
        _say_once_that_kernels_are_missing()
    return _torch_engine("cpu", threads)


def _in_turn(count: int) -> list[str]:
    """The devices to try. A worker starts at its own; any other process at torch's current one."""
    rank = current_job().rank
    if count < 2:
        return ["cuda"] * count
    numbered = [f"cuda:{((rank or 0) + step) % count}" for step in range(count)]
    return ["cuda", *numbered] if rank is None else numbered


def _first_that_works(devices: list[str], threads: int | None) -> Engine | str:
    """Return the engine on the first of these devices that computes, or else why the first does not."""
    problems = []
    for device in devices:
        try:
            try_out(device)
            return _torch_engine(device, threads)
        # torch's errors at the start of CUDA share no narrower class.
        except Exception as error:
            problems.append(first_line(error) or type(error).__name__)
    return problems[0]


def _on_named_gpu(device: str, threads: int | None) -> Engine:
    count, complaint = ask_torch()
    if int(device.partition(":")[2] or 0) >= count:
        why = f" ({complaint})" if complaint else ""
        raise InputError(
            f"There is no device {device}: torch can use {count} CUDA devices here{why}.",
            hint="Use --device cpu, or check the NVIDIA driver and that torch is a CUDA build.",
        )
    takes_turns = device == "cuda" and current_job().rank is not None
    if isinstance(found := _first_that_works(_in_turn(count) if takes_turns else [device], threads), str):
        raise MachineError(
            f"The device {device} cannot be used: {found}.",
            hint="Use --device cpu, or check that the GPU is free and that this build of torch supports it.",
        )
    return found


def _on_any_gpu(threads: int | None, spare_workers: bool) -> Engine | None:
    """Return the engine on a GPU that works. With `spare_workers`, not on one that has enough of them."""
    count, complaint = ask_torch()
    if count and spare_workers and (current_job().rank or 0) >= count * WORKERS_A_GPU:
        return None
    found = _first_that_works(_in_turn(count), threads) if count else complaint
    if not isinstance(found, str):
        return found
    if found:
        warn("environment", f"The GPU cannot be used, so this runs on the CPU: {found}.")
    return None


def _repays_cuda(engine: str, threads: int | None, core_seconds: float) -> bool:
    """Whether the CPU would take longer over this process's jobs than starting CUDA does."""
    seconds, start = core_seconds / min(threads or usable_cores(), usable_cores()), _SECONDS_FOR_CONTEXT
    if engine == "torch" or not has_kernels():
        seconds *= _TORCH_SLOWDOWN
    else:
        start += _SECONDS_TO_IMPORT
    return (seconds - _SECONDS_A_GPU_JOB) * current_job().like_jobs > start


def choose_engine(engine: str, device: str, threads: int | None, core_seconds: float = 0.0) -> Engine:
    """Return the engine for these options. `auto` prefers torch on a GPU, then the fused engine.

    `fastest` is `auto` for a long job and `cpu` for a short one. `core_seconds` is what one core would take.
    """
    if device.startswith("cuda"):
        if engine == "fused":
            raise InputError("The fused engine runs only on the CPU.", "Use --engine torch, or --device cpu.")
        return _on_named_gpu(device, threads)
    wants_gpu = device == "auto" or (device == "fastest" and _repays_cuda(engine, threads, core_seconds))
    if wants_gpu and engine != "fused" and may_have_cuda():
        return _on_any_gpu(threads, spare_workers=device == "fastest") or _on_cpu(engine, threads)
    return _on_cpu(engine, threads)
