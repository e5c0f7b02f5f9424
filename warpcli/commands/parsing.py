"""How an option is declared, and how its value is read from text or from Python alike."""

import math
import os
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Literal

from warpcli.errors import InputError, did_you_mean

Parser = Callable[[Any], Any]

LEAST_SIZE = 1 << 16
LEAST_FILL = "min"


@dataclass(frozen=True)
class Option:
    """The declaration of one option, which serves the command line, YAML, manifests and Python.

    `parse` raises ValueError with what it expected. An option with no `metavar` is a flag. `role` marks
    a value that names a file. `words` are what Tab offers, unless `parse` is a `Choice`. `mix_up` follows the
    refusal of a value, and says what people often mean by this option.
    """

    group: str
    metavar: str | None
    parse: Parser
    help: str
    default: Any = None
    short: str | None = None
    env: str | None = None
    negatable: bool = False
    repeats: bool = False
    role: Literal["input", "output", "input, output"] | None = None
    words: tuple[str, ...] = ()
    mix_up: str = ""

    @property
    def count(self) -> int:
        """How many words it takes on the command line."""
        return 2 if self.parse is file_pair else 1

    def read(self, name: str, value: Any) -> Any:
        try:
            return self.parse(value)
        except (ValueError, TypeError, OverflowError) as error:
            typed = ",".join(value) if isinstance(value, list) and {*map(type, value)} == {str} else value
            raise InputError(
                f"{flag_of(name)} cannot be '{typed}'.", f"{error} {self.mix_up}".strip()
            ) from None


def flag_of(name: str) -> str:
    return "--" + name.replace("_", "-")


@cache
def declared(table: type) -> dict[str, Option]:
    """The options of a TypedDict whose entries are `Annotated[type, Option(...)]`."""
    return {name: hint.__metadata__[0] for name, hint in table.__annotations__.items()}


def settle(table: type, given: Mapping[str, Any], defaults: Mapping[str, Any]) -> dict[str, Any]:
    """Return every option of the table, read and checked; None stands for one that was not given."""
    options = declared(table)
    for name in given.keys() - options.keys():
        raise InputError(f"There is no option '{name}'.", did_you_mean(name, options))
    settled = {}
    for name, option in options.items():
        value = given.get(name)
        if value is None and option.env:
            value = os.environ.get(option.env) or None
        settled[name] = defaults.get(name, option.default) if value is None else option.read(name, value)
    return settled


def flag(group: str, help: str, *, negatable: bool = False) -> Option:
    """Declare an option that takes no value, and is off by default."""
    return Option(group, None, boolean, help, default=False, negatable=negatable)


def boolean(value: Any) -> bool:
    word = str(value).strip().lower()
    if word not in ("true", "yes", "on", "1", "false", "no", "off", "0"):
        raise ValueError("Give true or false.")
    return word in ("true", "yes", "on", "1")


class Choice:
    """A parser that accepts one of `names`, or an alias, which it turns into the name that it stands for."""

    def __init__(self, *names: str, **aliases: str) -> None:
        self.meanings = {name: name for name in names} | aliases

    @staticmethod
    def among(meanings: dict[str, str]) -> "Choice":
        """A choice of a registry's names, those that are registered later included."""
        choice = Choice()
        choice.meanings = meanings
        return choice

    def __call__(self, value: Any) -> str:
        word = str(value).strip().lower()
        if word not in self.meanings:
            raise ValueError(did_you_mean(word, self.meanings))
        return self.meanings[word]


def whole(low: int, high: float = math.inf) -> Callable[[Any], int]:
    """Return a parser of whole numbers from `low` to `high`."""

    def parse(value: Any) -> int:
        text = str(value).strip()
        if not re.fullmatch(r"\d{1,18}", text) or not low <= int(text) <= high:
            raise ValueError(f"Give a whole number from {low}{f' to {high}' if high < math.inf else ' up'}.")
        return int(text)

    return parse


def number(value: Any) -> float:
    """Parse a number. A whole one stays an int, so that a 64-bit label keeps every digit."""
    text = str(value).strip().replace("\u2212", "-")
    try:
        return int(text) if re.fullmatch(r"[-+]?\d+", text) and -(2**63) <= int(text) < 2**64 else float(text)
    except ValueError:
        raise ValueError("Give numbers, with a point as the decimal mark.") from None


def positive(value: Any) -> float:
    if not 0 < (parsed := number(value)) < math.inf:
        raise ValueError("Give numbers above 0.")
    return parsed


def several(parse: Parser, *counts: int) -> Callable[[Any], tuple[Any, ...]]:
    """Values parted by commas (or by x, as in 640x480), or a Python sequence of them."""

    def parse_all(value: Any) -> tuple[Any, ...]:
        if isinstance(value, str):
            value = re.split(r"\s*[,x]\s*|\s+", value.strip())
        items = list(value) if isinstance(value, Iterable) else [value]
        if not items or (counts and len(items) not in counts):
            raise ValueError(f"Give {' or '.join(map(str, counts)) or 'some'} numbers, parted by commas.")
        return tuple(map(parse, items))

    return parse_all


def fill_values(value: Any) -> tuple[float, ...] | str:
    """Parse numbers, or the word `min`."""
    if isinstance(value, str) and value.strip().lower() == LEAST_FILL:
        return LEAST_FILL
    try:
        return several(number)(value)
    except ValueError:
        raise ValueError("Give numbers, with a point as the decimal mark, or just min.") from None


def size(value: Any) -> int:
    """Parse an amount of memory, such as 512M, into bytes."""
    found = re.fullmatch(r"(\d+\.?\d*)\s*(?:([kmgt])i?)?b?", str(value).strip().lower())
    if not found or (count := int(float(found[1]) * 1024 ** " kmgt".index(found[2] or " "))) < LEAST_SIZE:
        raise ValueError("Give a size with its unit, as in 512M or 8G.")
    return count


def device(value: Any) -> str:
    if not re.fullmatch(r"auto|fastest|cpu|cuda(:\d+)?", name := str(value).strip().lower()):
        raise ValueError("Give auto, fastest, cpu, cuda or cuda:N.")
    return name


class TypeName(Choice):
    """A type's name, or NumPy's or torch's own type."""

    def __call__(self, value: Any) -> str:
        return super().__call__(str(getattr(value, "__name__", value)).removeprefix("torch."))


def file_name(value: Any) -> Path:
    if not os.fspath(value):
        raise ValueError("Give a file's name.")
    return Path(value)


def file_pair(value: Any) -> tuple[Path, Path]:
    if not isinstance(value, list | tuple) or len(value) != 2:
        raise ValueError("Give two files: the one to read, and the one to write.")
    return file_name(value[0]), file_name(value[1])


def each(parse: Parser) -> Callable[[Any], tuple[Any, ...]]:
    """For an option that repeats: one value, a sequence of them, or a mapping's items."""

    def parse_all(value: Any) -> tuple[Any, ...]:
        if isinstance(value, Mapping):
            value = [
                f"{key}={','.join(map(str, v)) if isinstance(v, list | tuple) else v}"
                for key, v in value.items()
            ]
        return tuple(map(parse, value if isinstance(value, list | tuple) else [value]))

    return parse_all


def words(parse: Parser) -> Callable[[Any], tuple[Any, ...]]:
    """Words parted by commas, or a sequence of them."""

    def parse_all(value: Any) -> tuple[Any, ...]:
        return tuple(
            map(parse, ",".join([value] if isinstance(value, str) else value).split(",") if value else ())
        )

    return parse_all


def assignment(value: Any) -> tuple[str, str]:
    """Parse NAME=VALUE."""
    name, equals, text = str(value).partition("=")
    if not (name.strip() and equals):
        raise ValueError("Write NAME=VALUE.")
    return name.strip(), text


def as_given(value: Any) -> Any:
    return value
