"""The plain command that stands for another tool's call, and the refusal of a call that has none."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from warpcli.commands.parsing import flag_of
from warpcli.errors import InputError

T = TypeVar("T")

_SHORT = {"reference": "-r", "interp": "-i", "padding": "-p"}


@dataclass
class Equivalent:
    command: str
    files: Sequence[str]
    transforms: Sequence[str]
    options: dict[str, Any]
    differences: list[str] = field(default_factory=list)
    """What the tool does, and `as` with it, that this command does not. They hold none of a user's text."""

    def __str__(self) -> str:
        """The command, quoted for a POSIX shell, with a line of comment for each difference."""
        words = ["warpcli", self.command, *(f"./{name}" if name[0] == "-" else name for name in self.files)]
        words += [word for text in self.transforms for word in ("-t", text)]
        for name, value in self.options.items():
            flag = _SHORT.get(name) or flag_of(name)
            words += [flag] if value is True else [flag, ",".join(value) if name == "ignore" else str(value)]
        comments = (f"# {difference}" for difference in dict.fromkeys(self.differences))
        return "\n".join([shlex.join([*words, "--overwrite"]), *comments])


def refusal(argument: str, reason: str, hint: str = "Run the tool itself for this call.") -> InputError:
    return InputError(f"{argument} is refused: {reason}.", hint)


def unknown(argument: str, tool: str) -> InputError:
    own = f"Put it before the tool's name: warpcli as --dry-run {tool} ..."
    hint = own if argument == "--dry-run" else "Check its spelling."
    return refusal(argument, f"warpcli knows no such argument of {tool}", hint)


def help_refusal(argument: str) -> InputError:
    return refusal(argument, "only the tool itself has its help and version", "See warpcli as --help.")


def required(given: Mapping[str, T], name: str) -> T:
    if not given.get(name):
        raise InputError(f"{name} is missing.", hint="Give it, with a value.")
    return given[name]


def chosen(argument: str, value: str, meanings: Mapping[str, T]) -> T:
    """Return what a value means, whatever its case."""
    for name, meaning in meanings.items():
        if name.lower() == value.lower():
            return meaning
    raise refusal(f"{argument} {value}", f"warpcli matches only {', '.join(meanings)}")


def number(argument: str, value: str) -> float:
    try:
        if abs(found := float(value)) < float("inf"):
            return found
    except ValueError:
        pass
    raise refusal(f"{argument} {value}", "it is not a finite number", "Give one.")
