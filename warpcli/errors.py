"""What can go wrong, and how a job says so."""

import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar


class WarpError(Exception):
    """A failure that warpcli can explain. `hint` is the way out."""

    exit_status = 1

    def __init__(self, message: str, hint: str = "") -> None:
        super().__init__(message, hint)
        self.message = message
        self.hint = hint

    def __str__(self) -> str:
        return f"{self.message} {self.hint}".strip()


class InputError(WarpError):
    """Bad usage or a bad file: the same call would fail on any machine."""

    exit_status = 2


class StrictError(InputError):
    """A warning, under `--strict`."""


class MachineError(WarpError):
    """The machine failed a sound job: a full disk, or no memory left."""


class WarpWarning(UserWarning):
    """The job was done, but its result may not be what was meant."""


_collected: ContextVar[list[str] | None] = ContextVar("warnings", default=None)
_strict: ContextVar[bool] = ContextVar("strict", default=False)


def warn(message: str, *, harmless: bool = False, check: str = "") -> None:
    """Record a one-line warning with the running job, or issue it as a Python warning.

    Call it before the output takes its name: under `--strict` it ends the job, unless it is `harmless`.
    `check` is its name for `--ignore`, if it has one.
    """
    if _strict.get() and not harmless:
        way_past = f"add --ignore {check}" if check else "leave that out"
        raise StrictError(
            message, hint=f"This warning stops the job under --strict; if all is as meant, {way_past}."
        )
    collected = _collected.get()
    if collected is None:
        warnings.warn(message, WarpWarning, stacklevel=2)
    elif message not in collected:
        collected.append(message)


@contextmanager
def collecting_warnings() -> Iterator[list[str]]:
    """Gather the warnings of one job; jobs on other threads keep their own."""
    collected: list[str] = []
    token = _collected.set(collected)
    try:
        yield collected
    finally:
        _collected.reset(token)


@contextmanager
def being_strict(strict: bool) -> Iterator[None]:
    token = _strict.set(strict)
    try:
        yield
    finally:
        _strict.reset(token)


@contextmanager
def dropping_warnings() -> Iterator[None]:
    """For work whose warnings are not the job's: they neither show nor stop it."""
    with collecting_warnings(), being_strict(False):
        yield


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """Return a hint with the choice nearest to a mistyped word, or with all of them."""
    from difflib import get_close_matches

    names = list(choices)
    nearest = get_close_matches(word.lower(), names, n=1)
    return f"Did you mean '{nearest[0]}'?" if nearest else f"Choose from: {', '.join(names)}."
