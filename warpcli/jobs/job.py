"""One call of a command, and how it ended."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any, Literal, NamedTuple

from warpcli.commands import COMMANDS
from warpcli.spec import Transform

Rename = Callable[[str, str], str]
"""From a path and its role, `input` or `output`, to another path."""


def is_path(value: Any) -> bool:
    return isinstance(value, (str, Path, os.PathLike))


@dataclass(frozen=True)
class Policy:
    """What to do with an output that is already there."""

    resume: bool = False
    overwrite: bool = False


@dataclass(frozen=True, slots=True)
class Job:
    step: str
    command: str
    values: Mapping[str, Any]
    """The command's arguments and options, by their keys in a pipeline."""
    transforms: Sequence[Transform] = ()
    refusal: str = ""
    """Why it cannot be done, where planning has already shown that."""
    found: bool = False
    """Whether a search found its input, which nobody named."""
    only_drawn: bool = False
    """Its output is there, and a worker is only to draw that for the report."""

    @property
    def input(self) -> str:
        return str(self.values.get("input", ""))

    @property
    def output(self) -> str:
        return str(self.values.get("output", ""))

    @property
    def strict(self) -> bool:
        return bool(self.values.get("strict"))

    def renamed(self, rename: Rename) -> "Job":
        roles, values = COMMANDS[self.command].roles, dict(self.values)
        for key, value in values.items():
            if len(role := roles.get(key, ())) > 1:
                values[key] = tuple(map(rename, map(os.fspath, value), role))
            elif role and is_path(value):
                values[key] = rename(os.fspath(value), role[0])
        transforms = []
        for spec in self.transforms:
            moved: dict[str, Any] = {key: Path(rename(name, "input")) for key, name in _files_of(spec)}
            transforms.append(replace(spec, **moved))
        return replace(self, values=values, transforms=transforms)

    def files(self, wanted: str) -> list[str]:
        """The paths that it names as `input`, or as `output`; the main one comes first."""
        named = []
        for key, at in _places(self.command, wanted):
            if (value := self.values.get(key)) is not None:
                named.append(value if at is None else value[at])
        for spec in self.transforms if wanted == "input" else ():
            named += spec.path, spec.source, spec.target
        return [os.fspath(name) for name in named if name is not None and is_path(name)]


@cache
def _places(command: str, wanted: str) -> list[tuple[str, int | None]]:
    """The keys that name files in this role; for a pair of files, also which of the two."""
    return [
        (key, at if len(roles) > 1 else None)
        for key, roles in COMMANDS[command].roles.items()
        for at, role in enumerate(roles)
        if role == wanted
    ]


def _files_of(spec: Transform) -> list[tuple[str, str]]:
    named = ("data", spec.path), ("source", spec.source), ("target", spec.target)
    return [(key, os.fspath(name)) for key, name in named if name is not None and is_path(name)]


class Drawing(NamedTuple):
    """What the HTML report shows of an output."""

    webp: str = ""
    """In base64."""
    size: tuple[int, int] = (0, 0)
    score: float | None = None
    """How well it lines up with the job's reference."""
    problem: str = ""
    """Why some of this is missing."""


@dataclass(frozen=True)
class Outcome:
    status: Literal["done", "skipped", "failed"]
    seconds: float = 0.0
    warnings: Sequence[str] = ()
    error: str = ""
    """Why it failed; or why it was skipped, if not for being up to date."""
    drawing: Drawing | None = None
