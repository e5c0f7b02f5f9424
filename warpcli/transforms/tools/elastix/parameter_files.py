"""elastix's parameter files: `(Key value ...)` lines or TOML, each file naming the one before it."""

import os
import re
from dataclasses import dataclass
from os.path import samestat
from pathlib import Path, PureWindowsPath

import numpy as np

from warpcli.errors import InputError
from warpcli.geometry.matrices import Array
from warpcli.io.read_errors import reading
from warpcli.io.text import parse_numbers, read_text
from warpcli.runtime.limits import MOST_LINKS, MOST_SPLINE_BYTES

# A path in quotes may hold brackets and slashes.
_LINE = re.compile(r'\s*+(?:\(\s*+(\w++)((?:"[^"]*+"|[^"()])*+)\)\s*+)?(?://.*)?')
# Newer versions drop an s.
_INITIAL_KEYS = ("InitialTransformParameterFileName", "InitialTransformParametersFileName")
_NO_INITIAL = "NoInitialTransform"
FIELD_HINT = "Have transformix -def all write a field, and give that."


@dataclass(frozen=True)
class Parameters:
    path: Path
    lines: dict[str, tuple[int, str]]
    """Each key's line number and values."""
    stat: os.stat_result
    """Tells the same file under another name."""

    def where(self, key: str) -> str:
        return f"{self.path}, line {self.lines[key][0]} ({key})"

    def word(self, key: str, default: str | None = None) -> str:
        if key in self.lines:
            return self.lines[key][1].strip().strip('"')
        if default is None:
            line = f"{key} = ..." if self.path.suffix.lower() == ".toml" else f"({key} ...)"
            raise InputError(
                f"{self.path} has no {line} line.",
                hint="Expected a whole TransformParameters.N.txt, which elastix writes in its -out folder.",
            )
        return default

    def setting(self, key: str, default: str) -> str:
        """As `word`, but a whole number has no decimals: SimpleElastix writes 3 as 3.000000."""
        return re.sub(r"^(\d+)\.0*$", r"\1", self.word(key, default))

    def choice(self, key: str, choices: tuple[str, ...]) -> str:
        """One of `choices`; the first if the key is absent."""
        if (word := self.setting(key, choices[0])) not in choices:
            raise InputError(
                f"{self.where(key)}: warpcli implements {' and '.join(choices)}, not '{word[:40]}'.",
                hint="If elastix wrote that, have transformix -def all write a field, and give that.",
            )
        return word

    def numbers(self, key: str, count: int | None = None, default: Array | None = None) -> Array:
        if default is not None and key not in self.lines:
            return default
        values = np.array(parse_numbers(self.word(key), self.where(key)))
        if count not in (None, len(values)):
            raise InputError(
                f"{self.where(key)} has {len(values)} numbers; it needs {count}.",
                hint="If the file is cut short or was edited, copy or make it again.",
            )
        return values


def _text(path: Path) -> str:
    return read_text(path, MOST_SPLINE_BYTES, FIELD_HINT)


def read_parameters(path: Path) -> Parameters:
    # elastix too goes by the extension.
    lines = _toml_lines(path) if path.suffix.lower() == ".toml" else _bracketed_lines(path)
    return Parameters(path, lines, path.stat())


def _toml_lines(path: Path) -> dict[str, tuple[int, str]]:
    import tomllib

    def words(value: object) -> str:
        if isinstance(value, list):
            return " ".join(map(words, value))
        return str(value).lower() if isinstance(value, bool) else str(value)

    text = _text(path)
    with reading(path, "TOML"):
        values = {key: words(value) for key, value in tomllib.loads(text).items()}
    # tomllib does not say where a key stood.
    keys = (line.partition("=")[0].strip(" \t\"'") for line in text.splitlines())
    line_of = {key: number for number, key in enumerate(keys, 1)}
    return {key: (line_of.get(key, 1), value) for key, value in values.items()}


def _bracketed_lines(path: Path) -> dict[str, tuple[int, str]]:
    lines: dict[str, tuple[int, str]] = {}
    for number, line in enumerate(_text(path).splitlines(), 1):
        match = _LINE.fullmatch(line)
        if not match or match[1] in lines:
            raise InputError(
                f"{path}, line {number}: '{line.strip()[:40]}' does not belong here.",
                hint="An elastix file has one (Key value ...) to a line, each key once, and // comments.",
            )
        if match[1]:
            lines[match[1]] = number, match[2]
    return lines


def _initial_path(files: list[Parameters]) -> Path | None:
    """Find the last file's initial transform. elastix records its path as typed, so that may be stale."""
    file = files[-1]
    key = next((key for key in _INITIAL_KEYS if key in file.lines), None)
    if key is None or (name := file.word(key)) == _NO_INITIAL:
        return None
    folder = file.path.parent
    # A Windows path is split at either slash.
    places = [Path(name), folder / name, folder / PureWindowsPath(name).name]
    # pathlib raises on an overlong name.
    existing = {path: path.stat() for path in places if os.path.isfile(path)}  # noqa: PTH113
    # Every run of elastix uses the same names, so a namesake may be a later stage of this one.
    found = [path for path, stat in existing.items() if not any(samestat(stat, seen.stat) for seen in files)]
    if not found:
        problem = "does not exist"
        if seen := next(iter(existing), None):
            itself = seen.samefile(file.path)
            problem = f"leads only to {'this file itself' if itself else seen}, which would be a cycle"
        raise InputError(
            f"{file.where(key)}: the initial transform {name[:200]} {problem}.",
            hint=f'Correct that line to the path of the transform before this one, or to "{_NO_INITIAL}".',
        )
    for other in found[1:]:
        if not other.samefile(found[0]) and _text(other) != _text(found[0]):
            raise InputError(
                f"{file.where(key)}: the initial transform could be {found[0]} or {other}, which differ.",
                hint="One may be another subject's. Put the right one beside this file under a name of "
                "its own, and write that name on this line.",
            )
    # Of equal copies, take the one beside this file: its own initial transform is looked for beside it.
    return found[-1]


def read_with_initials(path: Path) -> list[Parameters]:
    """Read a file, then its initial transform, then that one's, and so on."""
    files = [read_parameters(path)]
    while initial := _initial_path(files):
        if len(files) == MOST_LINKS:
            raise InputError(f"{path} and its initial transforms are over {MOST_LINKS:,} links.", FIELD_HINT)
        files.append(read_parameters(initial))
    return files
