"""How a transform is named: `[FORMAT:]FILE[,OPTION]...` or `FORMAT:NUMBERS[,OPTION]...`."""

import os
import re
from dataclasses import KW_ONLY, dataclass, fields
from pathlib import Path
from typing import Any

from warpcli.errors import InputError, did_you_mean

INLINE = ("rotate", "scale", "shear", "translate", "flip", "corners")

# Each format, and the module of `warpcli.formats` that reads it.
FORMATS = {
    **dict.fromkeys(INLINE, "inline.convention"),
    **dict.fromkeys(("theta", "grid", "pixel", "world"), "array_libraries.reading"),
    **{
        name: f"{name}.convention"
        for name in ("itk", "fsl", "freesurfer", "afni", "niftyreg", "mrtrix", "spm", "elastix", "x5")
    },
}
WRITABLE = tuple(name for name in FORMATS if name not in (*INLINE, "elastix"))
ALIASES = {"voxel": "pixel", "ants": "itk", "lta": "freesurfer"}

FLAGS = ("invert", "absolute", "modulate")
# The values that each option takes; any, where none are listed.
KEYS = {
    "source": (),
    "target": (),
    "outside": ("identity", "edge", "fill"),
    "order": ("xyz", "zyx"),
    "components": ("first", "last"),
    "key": (),
}

_LAST_OPTION = re.compile(
    rf"(.*),\s*(?:({'|'.join(FLAGS)})\s*|({'|'.join(KEYS)})\s*=(.*))", re.DOTALL | re.IGNORECASE
)
_PREFIX = re.compile(r"\s*([A-Za-z][A-Za-z0-9]+):(.*)", re.DOTALL)
_NUMBERS = re.compile(r"[-+\u2212.,;\s\[\]()]*\d[-+\u2212\d.,;eE\s\[\]()]*")


def _exists(text: str) -> bool:
    # pathlib raises on a name that is too long, as an inline matrix may be.
    return os.path.lexists(text)


def _at_home(name: Any) -> str:
    # The shell leaves a ~ alone after `itk:` or `source=`; pathlib raises on an unknown user.
    return os.path.expanduser(str(name))  # noqa: PTH111


def format_named(name: str) -> str:
    name = ALIASES.get(name.lower(), name.lower())
    if name not in FORMATS:
        raise InputError(f"'{name}' is not a transform format.", did_you_mean(name, [*FORMATS, *ALIASES]))
    return name


def is_typed(name: str | None, text: str, path: str | None = None) -> bool:
    """Whether a text is the numbers themselves, and no file's name. `path` is where that file would be."""
    if name in INLINE and name != "corners":
        return True
    return bool(name == "corners" or _NUMBERS.fullmatch(text)) and not _exists(path or text)


@dataclass(frozen=True, eq=False)
class Transform:
    """One link of a chain, as `-t` names it.

    `data` is a file, typed numbers or an array. `format` may be None where the file says what it is.
    `source` and `target` are the images that the transform was made for, before any `invert`.
    """

    format: str | None
    data: Any
    _: KW_ONLY
    invert: bool = False
    absolute: bool = False
    modulate: bool = False
    source: Any = None
    target: Any = None
    outside: str | None = None
    order: str | None = None
    components: str | None = None
    key: str | None = None

    def __post_init__(self) -> None:
        if self.format is not None:
            object.__setattr__(self, "format", format_named(self.format))
        if isinstance(self.data, os.PathLike) or (
            isinstance(self.data, str) and not is_typed(self.format, self.data)
        ):
            object.__setattr__(self, "data", Path(_at_home(self.data)))
        for key, choices in KEYS.items():
            value = getattr(self, key)
            if choices and value is not None and value not in choices:
                raise InputError(f"{self}: {key} cannot be '{value}'.", did_you_mean(str(value), choices))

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
        given = {field.name: getattr(self, field.name) for field in fields(self)[2:]}
        return {key: value for key, value in given.items() if value is not None and value is not False}

    def __str__(self) -> str:
        def show(value: Any) -> str:
            return os.fspath(value) if isinstance(value, str | os.PathLike) else f"<{type(value).__name__}>"

        options = [key if key in FLAGS else f"{key}={show(value)}" for key, value in self.options.items()]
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
        return bool(name) and _exists(os.path.join(folder, name))  # noqa: PTH118

    rest = text
    options: dict[str, Any] = {}
    while True:
        if is_file(rest):
            return None, Path(rest), options
        prefix = _PREFIX.fullmatch(rest)
        option = _LAST_OPTION.fullmatch(rest)
        if not option or (prefix and is_file(prefix[2])):
            break
        rest, key = option[1], (option[2] or option[3]).lower()
        if key in options:
            raise InputError(f"{text}: the option {key} is given twice.", hint="Give it once.")
        options[key] = True if option[2] else option[4].strip()
        if key in ("source", "target"):
            options[key] = _at_home(options[key])
    name, data = (prefix[1], prefix[2]) if prefix else (None, rest)
    head, _, tail = data.rpartition(",")
    word = re.fullmatch(r"\s*([A-Za-z_-]{4,})\s*(=.*)?", tail)
    if head and word and not is_file(data):
        raise InputError(
            f"{text}: '{word[1]}' is not a transform option.", did_you_mean(word[1], [*FLAGS, *KEYS])
        )
    if not data.strip():
        raise InputError(
            f"'{text}' names no file or numbers.", hint="Write it like rotate:30 or itk:affine.mat."
        )
    return name and format_named(name), data, options
