"""Count long work, and tell the job's `on_progress` how far it is."""

from warpcli.runtime.context import current_job


class Progress:
    """Counts work of a known total, from any thread, and tells the listener the share that is done."""

    def __init__(self, total: int, *, silent: bool = False) -> None:
        self._total, self._done = total, 0
        self._listener = None if silent else current_job().on_progress

    def advance(self, amount: int) -> None:
        self._done += amount
        if self._listener:
            self._listener(min(1.0, self._done / self._total))
