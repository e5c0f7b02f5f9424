"""Warp pictures and volumes by any tool's transforms. There is one function for each command."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from warpcli.errors import InputError, MachineError, WarpError, WarpWarning
from warpcli.transforms.syntax import Transform

if TYPE_CHECKING:
    from warpcli import nn as nn
    from warpcli.jobs.batch import batch
    from warpcli.jobs.run import run
    from warpcli.operations.apply import apply
    from warpcli.operations.common.result import Result
    from warpcli.operations.convert import convert
    from warpcli.operations.identify import identify
    from warpcli.operations.info import info
    from warpcli.operations.jacobian import jacobian
    from warpcli.operations.points import points
    from warpcli.operations.resize import resize
    from warpcli.operations.sample import sample
    from warpcli.operations.scatter import scatter
    from warpcli.operations.splat import splat
    from warpcli.operations.upsample_voxels import upsample_voxels

__version__ = "0.2.0"

__all__ = [
    "InputError",
    "MachineError",
    "Result",
    "Transform",
    "WarpError",
    "WarpWarning",
    "apply",
    "batch",
    "convert",
    "identify",
    "info",
    "jacobian",
    "points",
    "resize",
    "run",
    "sample",
    "scatter",
    "splat",
    "upsample_voxels",
]


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that `--help` does not wait for numpy.
    if name == "nn":
        # Not in `__all__`, since `import *` would then load torch.
        return import_module("warpcli.nn")
    if name not in __all__:
        raise AttributeError(f"module 'warpcli' has no attribute '{name}'")
    if name == "Result":
        return import_module("warpcli.operations.common.result").Result
    package = "jobs" if name in ("batch", "run") else "operations"
    return getattr(import_module(f"warpcli.{package}.{name.lower()}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
