"""A step is a command with placeholders. It expands to one job for each row and matching file."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from warpcli.commands import Command
from warpcli.errors import InputError
from warpcli.io.names import image_extension, split_extension
from warpcli.jobs.job import Job
from warpcli.jobs.patterns import Files, Match, Pattern
from warpcli.jobs.rows import Only, Row, crossed
from warpcli.jobs.template import FOLDER, LinkTemplate, Template, refusal_at
from warpcli.options import declared


@dataclass(frozen=True)
class Step:
    name: str
    command: Command
    inputs: Sequence[Template]
    values: Mapping[str, Any]
    """The other arguments and the options by key: a template, a list of them, or a value of Python's."""
    transforms: Sequence[LinkTemplate] = ()
    foreach: Sequence[Sequence[Row]] = ()
    root: str | None = None
    """What `{dir}` counts from; by default the deepest folder that holds all the inputs."""
    avoid: str | None = None
    """A folder that the search for inputs passes over."""
    where: str = field(default="", compare=False)

    @cached_property
    def _constants(self) -> dict[str, Any]:
        return {key: self._filled(key, {}) for key, value in self.values.items() if not _names(value)}

    def _filled(self, key: str, values: Mapping[str, str]) -> Any:
        given, is_file = self.values[key], key in self.command.roles

        def fill(value: Any) -> Any:
            if not isinstance(value, Template):
                return value
            return value.path(values) if is_file else value.fill(values)

        value = [fill(item) for item in given] if isinstance(given, list) else fill(given)
        if (option := declared(self.command.options).get(key)) is None:
            return value
        try:
            return option.read(key, value)
        except InputError as error:
            raise refusal_at(next((template.where for template in templates_of(given)), ""), error) from None

    def job(self, path: str | None, values: Mapping[str, str]) -> Job:
        constants = self._constants
        filled = {
            key: constants[key] if key in constants else self._filled(key, values) for key in self.values
        }
        named = filled if path is None else {"input": path} | filled
        return Job(self.name, self.command.name, named, [link.fill(values) for link in self.transforms])

    def jobs(self, files: Files, only: Only) -> Iterator[Job]:
        patterns = [
            Pattern(template, files, images=self.command.reads_image, avoid=self.avoid)
            for template in self.inputs
        ]
        root = self.root or (common_root(patterns) if patterns else "")
        for row in filter(only.keeps, crossed(self.foreach)):
            if not patterns:
                yield self.job(None, row)
            seen = set[str]()
            for pattern in patterns:
                matches = _without_twins(list(pattern.matches(row)))
                if not matches:
                    yield self._missing(pattern, row)
                for path, captured in matches:
                    values = {**_built_in(path, root, captured), **captured}
                    if path not in seen and only.keeps(values):
                        seen.add(path)
                        yield self.job(path, values)

    def _missing(self, pattern: Pattern, row: Mapping[str, str]) -> Job:
        shown = pattern.shown(row)
        problem = f"{shown} matches no {'image' if self.command.reads_image else 'file'}."
        if not self.foreach:
            raise refusal_at(
                pattern.template.where, InputError(problem, "Check the path and its placeholders.")
            )
        # A row's subject fails rather than vanishes. Naming its outputs keeps later steps from old ones.
        named = {"input": shown} | {
            key: self._filled(key, row)
            for key, value in self.values.items()
            if "output" in self.command.roles.get(key, ()) and all(map(row.get, _names(value)))
        }
        return Job(self.name, self.command.name, named, refusal=f"{problem} Check the row's values.")


def templates_of(value: Any) -> list[Template]:
    return [item for item in (value if isinstance(value, list) else [value]) if isinstance(item, Template)]


def _names(value: Any) -> list[str]:
    return [name for template in templates_of(value) for name in template.names]


def common_root(patterns: Sequence[Pattern]) -> str:
    return os.path.commonpath([os.path.abspath(pattern.root) for pattern in patterns])


def _built_in(path: str, root: str, captured: Mapping[str, str]) -> dict[str, str]:
    folder, name = os.path.split(path)
    stem, extension = split_extension(name)
    if "dir" in captured:
        return {"stem": stem, "ext": extension}
    whole = os.path.abspath(folder)
    below = (
        whole[len(root) :].lstrip(os.sep) if (whole + os.sep).startswith(root.rstrip(os.sep) + os.sep) else ""
    )
    return {"stem": stem, "ext": extension, "dir": below, FOLDER: folder or "."}


def _without_twins(matches: list[Match]) -> list[Match]:
    """An `.hdr` and its `.img` are one image."""
    stems = {split_extension(path)[0] for path, _ in matches if image_extension(path) in (".hdr", ".hdr.gz")}
    if not stems:
        return matches
    return [
        match
        for match in matches
        if image_extension(match.path) not in (".img", ".img.gz")
        or split_extension(match.path)[0] not in stems
    ]
