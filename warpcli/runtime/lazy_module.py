"""Name a module's functions without importing it, so that `--help` and planning load no numpy."""

from importlib import import_module
from typing import Any


class LazyFunction:
    def __init__(self, module: str, name: str) -> None:
        self._module, self._name = module, name

    def load(self) -> Any:
        return getattr(import_module(self._module), self._name)

    def __call__(self, *args: Any) -> Any:
        return self.load()(*args)


class LazyModule:
    """Each attribute stands for the module's function of that name, and imports the module when called."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, function: str) -> LazyFunction:
        return LazyFunction(self._name, function)
