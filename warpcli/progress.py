"""Long work says how far it is; whoever shows that is up to the caller."""

from collections.abc import Callable, Mapping
from contextvars import ContextVar
from typing import Any

Listener = Callable[[float], None]

listener: ContextVar[Listener | None] = ContextVar("progress", default=None)
job_listener: ContextVar[Callable[[Mapping[str, Any], int], None] | None] = ContextVar("jobs", default=None)
"""Hears each job of a run end: its row of the report, and how many jobs there are.

An empty row starts the run.
"""


class Progress:
    """Counts work of a known total, from any thread, and tells the listener the share that is done."""

    def __init__(self, total: int, *, silent: bool = False) -> None:
        self._total, self._done = total, 0
        self._listener = None if silent else listener.get()

    def advance(self, amount: int) -> None:
        self._done += amount
        if self._listener:
            self._listener(min(1.0, self._done / self._total))
