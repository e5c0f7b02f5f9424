"""The errors and the warning class that callers can catch."""

from collections.abc import Iterable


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


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """Return a hint with the choice nearest to a mistyped word, or with all of them."""
    from difflib import get_close_matches

    names = list(choices)
    nearest = get_close_matches(word.lower(), names, n=1)
    return f"Did you mean '{nearest[0]}'?" if nearest else f"Choose from: {', '.join(names)}."
