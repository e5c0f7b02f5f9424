"""Name a module's functions without importing it, so that `--help` and planning load no numpy."""

from collections.abc import Callable
from importlib import import_module
from typing import Any


class LazyModule:
    """Each attribute is a function that imports the module when it is called, and calls its namesake."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, function: str) -> Callable[..., Any]:
        return lambda *args: getattr(import_module(self._name), function)(*args)
