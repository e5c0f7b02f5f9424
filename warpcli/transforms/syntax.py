"""How a transform is named: `[FORMAT:]FILE[,OPTION]...` or `FORMAT:NUMBERS[,OPTION]...`."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, fields
from numbers import Real
from os.path import lexists  # pathlib raises on a name that is too long, as an inline matrix may be.
from pathlib import Path
from typing import Any, Literal, TypeAlias

from warpcli.errors import InputError, did_you_mean
from warpcli.transforms.axis_numbers import as_typed, axis_numbers
from warpcli.transforms.registry import AXIS_KEYS, FLAGS, FORMATS, KEYS, format_named, option_hint

# As in geometry/maps.py, which loads numpy.
EntryAxis: TypeAlias = Literal["frame", "slice", "channel"]

_PREFIX = re.compile(r"\s*([A-Za-z][A-Za-z0-9]+):(.*)", re.DOTALL)
_NUMBERS = re.compile(r"[-+\u2212.,;\s\[\]()]*\d[-+\u2212\d.,;eE\s\[\]()]*")
_LIKE_AN_OPTION = re.compile(r"(?s).+,\s*([A-Za-z_-]{4,})\s*(?:=[^,]*(?:,[-+.\d\s)\]]+)*)?")
_ANTS_BRACKETS = re.compile(r"\s*\[\s*([^\[\]]*?\.[A-Za-z][A-Za-z1-9]*+)\s*(?:,\s*([01])\s*)?\]\s*")

# Each squaring doubles the rounding of the first step, and beyond these gains nothing.
MOST_STEPS = 20


def _step_count(given: Any, name: str) -> int:
    text = str(given).strip()
    if not (re.fullmatch(r"[0-9]{1,2}", text) and int(text) <= MOST_STEPS):
        raise InputError(
            f"{name}: steps cannot be '{given}'.",
            hint=f"Give the number of squarings, from 0 to {MOST_STEPS}: 7 of them make 128 steps in time.",
        )
    return int(text)


def _at_home(name: Any) -> str:
    # The shell leaves a ~ alone after `itk:` or `source=`; pathlib raises on an unknown user.
    return os.path.expanduser(str(name))  # noqa: PTH111


def is_typed(name: str | None, text: str, path: str | None = None) -> bool:
    """Whether the text after `FORMAT:` is the transform itself, and not the name of a file (at `path`)."""
    inline = FORMATS[name].inline if name else ""
    return inline == "always" or (bool(inline or _NUMBERS.fullmatch(text)) and not lexists(path or text))


@dataclass(frozen=True, eq=False, init=False)
class Transform:
    """One link of a chain, as `-t` names it.

    Parameters
    ----------
    format : str or None
        The convention that it is in, such as "itk" or "theta". None if the file says what it is.
    data : path, str, array or tensor
        A file, typed numbers, a matrix or a field.
    invert : bool
        Apply it the other way.
    source, target : path or image
        The moving and the fixed image that it was made for, before any `invert`.
    absolute, modulate, velocity, steps, resize, outside, order, components, key, per
        As the options of `-t` with these names.
    center : sequence of float
        The point that stays under a `rotate`, `scale`, `shear` or `flip`, x first.
    size : sequence of int
        The size of the result of a `pixel`, `theta` or `corners` matrix, x first, as OpenCV's `dsize`.

    Examples
    --------
    >>> str(warpcli.Transform("fsl", "flirt.mat", invert=True))
    'fsl:flirt.mat,invert'
    """

    format: str | None
    data: Any
    invert: bool
    absolute: bool
    modulate: bool
    source: Any
    target: Any
    outside: str | None
    order: str | None
    components: str | None
    key: str | None
    per: EntryAxis | None
    center: tuple[float, ...] | None
    size: tuple[int, ...] | None
    velocity: bool
    steps: int | None
    resize: bool
    tool_options: dict[str, Any]
    """The options that one tool declares in its record."""

    def __init__(
        self,
        format: str | None,
        data: Any,
        *,
        invert: bool = False,
        absolute: bool = False,
        modulate: bool = False,
        source: Any = None,
        target: Any = None,
        outside: str | None = None,
        order: str | None = None,
        components: str | None = None,
        key: str | None = None,
        per: EntryAxis | None = None,
        center: Sequence[float] | str | None = None,
        size: Sequence[int] | str | None = None,
        velocity: bool = False,
        steps: int | str | None = None,
        resize: bool = False,
        **tool_options: Any,
    ) -> None:
        # `dataclasses.replace` hands the mapping back under its field's name.
        tool_options = tool_options.pop("tool_options", {}) | tool_options
        for name in tool_options.keys() - {*FLAGS, *KEYS}:
            raise TypeError(f"Transform() got an unexpected keyword argument '{name}'")
        format = None if format is None else format_named(format)
        if isinstance(data, os.PathLike) or (isinstance(data, str) and not is_typed(format, data)):
            data = Path(_at_home(data))
        given = locals()
        vars(self).update({name: given[name] for name in self.__dataclass_fields__})
        for name in AXIS_KEYS:
            if given[name] is not None:
                vars(self)[name] = axis_numbers(name, given[name], self.name)
        if steps is not None:
            vars(self)["steps"] = _step_count(steps, self.name)
        for name, choices in {**KEYS, **(FORMATS[format].options if format else {})}.items():
            if choices and (value := given.get(name, tool_options.get(name))) not in (None, *choices):
                raise InputError(f"{self}: {name} cannot be '{value}'.", did_you_mean(str(value), choices))

    @property
    def path(self) -> Path | None:
        return self.data if isinstance(self.data, Path) else None

    def file(self) -> Path:
        """The path, for a format that exists only as files."""
        if self.path is None:
            raise InputError(
                f"{self.name} is not a file.", hint=f"The format {self.format} reads files only."
            )
        return self.path

    @property
    def name(self) -> str:
        """What messages call it."""
        if self.path:
            return str(self.path)
        if isinstance(self.data, str):
            return f"{self.format}:{self.data}" if self.format else self.data
        return f"the {self.format or 'given'} array"

    @property
    def options(self) -> dict[str, Any]:
        """The options that were given."""
        given = {field.name: getattr(self, field.name) for field in fields(self)[2:-1]} | self.tool_options
        return {key: value for key, value in given.items() if value is not None and value is not False}

    def __str__(self) -> str:
        def show(value: Any, key: str = "") -> str:
            if key in AXIS_KEYS:
                return as_typed(value)
            if isinstance(value, Real):
                return str(value)
            return os.fspath(value) if isinstance(value, str | os.PathLike) else f"<{type(value).__name__}>"

        options = [
            key if key in FLAGS else f"{key}={show(value, key)}" for key, value in self.options.items()
        ]
        return ",".join([f"{self.format}:{show(self.data)}" if self.format else show(self.data), *options])


def parse_transform(text: Any) -> Transform:
    """Read the text of `-t`. The path of an existing file is that file, whatever it holds."""
    name, data, options = split_transform(text)
    return Transform(name, data, **options)


def split_transform(text: Any, folder: str = "") -> tuple[str | None, Any, dict[str, Any]]:
    """Return the format, the file or numbers, and the options. Files are looked for from `folder`."""
    if isinstance(text, Transform):
        return text.format, text.data, text.options
    if isinstance(text, os.PathLike):
        return None, text, {}
    if not isinstance(text, str):
        raise InputError(
            f"A bare {type(text).__name__} does not say which convention it is in.",
            hint="Wrap it, as in warpcli.Transform('theta', matrix).",
        )

    def is_file(name: str) -> bool:
        return bool(name) and lexists(os.path.join(folder, name))  # noqa: PTH118

    last_option = rf"(?is)(.*),\s*(?:({'|'.join(FLAGS)})\s*|({'|'.join(KEYS)})\s*=(.*))"
    rest = text
    options: dict[str, Any] = {}
    while True:
        if is_file(rest):
            return None, Path(rest), options
        prefix = _PREFIX.fullmatch(rest)
        option = re.fullmatch(last_option, rest)
        if not option or (prefix and is_file(prefix[2])):
            break
        rest, key = option[1], (option[2] or option[3]).lower()
        if key in options:
            raise InputError(f"{text}: the option {key} is given twice.", hint="Give it once.")
        options[key] = True if option[2] else option[4].strip()
        if key in ("source", "target"):
            options[key] = _at_home(options[key])
    name, data = (prefix[1], prefix[2]) if prefix else (None, rest)
    if (ants := _ANTS_BRACKETS.fullmatch(data)) and not (is_file(data) or _NUMBERS.fullmatch(data)):
        meant = f"{name + ':' if name else ''}{ants[1]}{',invert' if ants[2] == '1' else ''}"
        raise InputError(
            f"{text} is in ANTs' brackets, which warpcli does not read.",
            hint=f"Write {meant}, and list the transforms in the reverse of ANTs' order.",
        )
    if (word := _LIKE_AN_OPTION.fullmatch(data)) and not is_file(data):
        raise InputError(f"{text}: '{word[1]}' is not a transform option.", option_hint(word[1]))
    if not data.strip():
        raise InputError(
            f"'{text}' names no file or numbers.", hint="Write it like rotate:30 or itk:affine.mat."
        )
    return name and format_named(name), data, options


def last_target(transforms: Sequence[Transform]) -> Any:
    """The image on which the last transform says that it ends, if it names one."""
    if not transforms:
        return None
    return transforms[-1].source if transforms[-1].invert else transforms[-1].target
