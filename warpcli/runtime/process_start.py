"""Shorten the start of the command and of its workers: for a small image it takes longer than the work.

All of this changes the whole process, so the Python API does none of it.
"""

import gc
import os
import sys
from importlib import import_module
from importlib.util import find_spec, module_from_spec
from typing import Any


def defer_import(name: str, *, free_submodules: bool = False) -> None:
    """Let `import name` succeed at once, and run the module's code only when something of it is used.

    With `free_submodules`, importing from a package's submodules does not count as a use.
    """
    if name in sys.modules or not (spec := find_spec(name)) or not (loader := spec.loader):
        return
    module = sys.modules[name] = module_from_spec(spec)
    # The import of a submodule starts by asking for `__path__`.
    withheld = {
        key: vars(module).pop(key) for key in vars(module).keys() & {"__path__"} if not free_submodules
    }

    def missing(attribute: str) -> Any:
        if free_submodules and find_spec(f"{name}.{attribute}"):
            return import_module(f"{name}.{attribute}")
        del vars(module)["__getattr__"]
        vars(module).update(withheld)
        loader.exec_module(module)
        return getattr(module, attribute)

    vars(module)["__getattr__"] = missing
    package, _, own_name = name.rpartition(".")
    if package:
        setattr(sys.modules[package], own_name, module)


def start_quickly() -> None:
    # Only 4x4 matrices meet BLAS here, and starting its threads delays every run.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Imports make many objects and no garbage.
    gc.set_threshold(200_000)
    # A thread that inflates or deflates needs the GIL between blocks, and by default waits 5 ms for it.
    sys.setswitchinterval(0.0005)
    # The package imports every format that it knows, and a job needs one or two.
    defer_import("nibabel", free_submodules=True)
    # nibabel imports these for `from_url` and for SPM's `.mat` files.
    defer_import("urllib.request")
    defer_import("scipy")
