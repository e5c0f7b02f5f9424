"""nibabel imports pydicom wherever that is installed, which takes 0.1 s. Put that off until nibabel uses it.

Only `nibabel.nifti1` gets the stand-in, and through it the real pydicom. Any other import is untouched.
"""

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any


def _nibabel_is_asking() -> bool:
    """Whether `nibabel.nifti1` is loading, and has yet to finish its look for pydicom."""
    return (asker := sys.modules.get("nibabel.nifti1")) is not None and not hasattr(asker, "DicomDataset")


class _StandIn(ModuleType):
    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") and _nibabel_is_asking():
            raise AttributeError(name)
        if sys.modules.get("pydicom") is self:
            del sys.modules["pydicom"]
            if name == "Dataset" and _nibabel_is_asking():
                # While it loads, nibabel wants this class for its annotations alone.
                return Any
        return getattr(import_module("pydicom"), name)


class _Importer:
    used = False

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name != "pydicom" or self.used or not _nibabel_is_asking() or not PathFinder.find_spec(name):
            return None
        self.used = True
        return ModuleSpec(name, self)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return _StandIn(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        """There is nothing to run."""


def defer_pydicom() -> None:
    if "nibabel" not in sys.modules:
        sys.meta_path.insert(0, _Importer())
