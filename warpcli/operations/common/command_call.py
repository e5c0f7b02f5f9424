"""A command with its arguments: what is sent to a worker, and what a resumed run compares with the last."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, Self

from warpcli.commands import COMMANDS, JOBS, RUNNING
from warpcli.commands.parsing import declared
from warpcli.io.file_names import is_path, split_path
from warpcli.runtime.file_stamps import Stamp
from warpcli.runtime.provenance import Provenance
from warpcli.transforms.syntax import Transform


@dataclass(frozen=True, slots=True)
class Call:
    command: str
    values: Mapping[str, Any]
    """The command's arguments and options, by their keys in a pipeline."""
    transforms: Sequence[Transform] = ()

    def renamed(self, rename: Callable[[str], str]) -> Self:
        """The same call, with every path in it renamed."""
        roles, values = COMMANDS[self.command].roles, dict(self.values)
        for key, value in values.items():
            if len(role := roles.get(key, ())) > 1:
                values[key] = value and tuple(map(rename, map(os.fspath, value)))
            elif role and is_path(value):
                values[key] = rename(os.fspath(value))
        transforms = []
        for spec in self.transforms:
            moved: dict[str, Any] = {key: Path(rename(name)) for key, name in _files_of(spec)}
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

    def provenance(self, read: Mapping[str, Stamp], relative: Callable[[str], str]) -> Provenance:
        """All that decides the output: this call and the files that it `read`, as `relative` names them."""
        stamps = {relative(name): list(then) for name, then in read.items() if then}
        return Provenance(self.renamed(relative)._facts(), stamps)

    def _facts(self) -> dict[str, Any]:
        """The call as JSON. Defaults are left out, so that a new option makes nothing stale."""
        command = COMMANDS[self.command]
        options, values = declared(command.options), {}
        for key, value in self.values.items():
            option = options.get(key)
            idle = option and (option.group in (RUNNING, JOBS) or key == "overwrite")
            if not idle and not (
                option and _plain(value) == _plain(command.defaults.get(key, option.default))
            ):
                values[key] = _plain(value)
        links = [{"format": spec.format, "data": spec.data, **spec.options} for spec in self.transforms]
        transforms = [{key: _plain(value) for key, value in link.items()} for link in links]
        return {"command": self.command, "options": values, "transforms": transforms}


def absolute(name: str) -> str:
    # Not `abspath`, which would take `link/..` to another place than the system does.
    return os.path.join(os.getcwd(), name)  # noqa: PTH109, PTH118


def seen_from(start: str, path: str, real_folder: Callable[[str], str] = os.path.realpath) -> str:
    """Return a path relative to the real folder `start`."""
    folder, name = split_path(path)
    return _path_prefix(start, real_folder(folder)) + name


@lru_cache(256)
def _path_prefix(start: str, folder: str) -> str:
    """The relative path from `start` to `folder`, with a separator at its end."""
    if folder == start:
        return ""
    same_drive = os.path.splitdrive(folder)[0] == os.path.splitdrive(start)[0]
    return os.path.join(os.path.relpath(folder, start) if same_drive else folder, "")  # noqa: PTH118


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


def _plain(value: Any) -> Any:
    """Return a value as JSON. An array stands there as its digest."""
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, os.PathLike | float):
        return str(value)
    if value is None or isinstance(value, str | int):
        return value
    # Loading OpenSSL costs a run several megabytes.
    import hashlib
    import pickle

    return f"sha256:{hashlib.sha256(pickle.dumps(value)).hexdigest()}"
