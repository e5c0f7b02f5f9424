"""A step is a command with placeholders. It expands to one job for each row and matching file."""

import os
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from warpcli.commands import Command
from warpcli.commands.parsing import declared
from warpcli.errors import InputError
from warpcli.io.dicom.recognising import is_dicom
from warpcli.io.file_names import header_of, split_extension, split_path
from warpcli.io.registry import family_of, image_extension
from warpcli.jobs.job import Job
from warpcli.jobs.planning.foreach_rows import OnlyFilter, Row, crossed
from warpcli.jobs.planning.input_patterns import Match, Pattern
from warpcli.jobs.planning.placeholders import FOLDER, MIRRORED, LinkTemplate, Template, escaped, refusal_at
from warpcli.jobs.planning.planned_files import PlannedFiles
from warpcli.jobs.planning.whole_images import whole_images


class Destination(NamedTuple):
    """`--out-dir` and `--out-name`."""

    folder: str
    name: str | None

    def template(self, where: str) -> Template:
        if self.name and os.path.isabs(self.name):
            raise refusal_at(
                where, InputError(f"{self.name} is not below --out-dir.", "Put its folder there.")
            )
        folder = escaped(self.folder) if os.path.lexists(self.folder) else self.folder
        return Template(f"{folder}/{self.name or f'{{{MIRRORED}}}'}", where)


@dataclass(frozen=True)
class Step:
    name: str
    command: Command
    inputs: Sequence[Template]
    values: Mapping[str, Any]
    """The other arguments and the options by key: a template, a list of them, or a Python value."""
    transforms: Sequence[LinkTemplate] = ()
    foreach: Sequence[Sequence[Row]] = ()
    root: str | None = None
    """For a manifest's row, whose input is one file and no pattern: the folder that `{dir}` counts from."""
    avoid: str | None = None
    """A folder that the search for inputs skips."""
    inherited: Collection[str] = ()
    """The keys that it has only from a pipeline's `defaults`."""
    where: str = field(default="", compare=False)

    _constants: dict[str, Any] = field(default_factory=dict, init=False, repr=False, compare=False)

    @property
    def other_templates(self) -> list[Template]:
        """All but the inputs': those of the output, the options and the transforms."""
        values = [template for value in self.values.values() for template in _templates_of(value)]
        return values + [template for link in self.transforms for template in link.templates]

    @property
    def placeholders(self) -> set[str]:
        return {name for template in (*self.inputs, *self.other_templates) for name in template.names}

    def _value(self, key: str, values: Mapping[str, str]) -> Any:
        if key in self._constants:
            return self._constants[key]
        value = self._filled(key, values)
        if not any(template.names for template in _templates_of(self.values[key])):
            self._constants[key] = value
        return value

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
            raise refusal_at(next((template.where for template in _templates_of(given)), ""), error) from None

    def _require_outputs_below(self, values: Mapping[str, str]) -> None:
        columns = [name for rows in self.foreach for name in rows[0].values]
        if not any(".." in values[name] or values[name].startswith(".") for name in columns):
            return
        for key, roles in self.command.roles.items():
            for role, template in zip(roles, _templates_of(self.values.get(key)), strict=False):
                if role == "output":
                    template.require_below(values, columns)

    def job(self, path: str | None, values: Mapping[str, str], found: bool = False) -> Job:
        filled = {key: self._value(key, values) for key in self.values}
        if self.foreach:
            self._require_outputs_below(values)
        named = filled if path is None else {"input": path} | filled
        links = [link.fill(values) for link in self.transforms]
        return Job(self.command.name, named, links, step=self.name, found=found, inherited=self.inherited)

    def jobs(self, files: PlannedFiles, only: OnlyFilter) -> Iterator[Job]:
        rows = filter(only.keeps, crossed(self.foreach))
        if not self.inputs:
            return (self.job(None, row) for row in rows)
        if self.root is not None:
            return self._named_jobs(rows, self.root, only)
        return self._matched_jobs(rows, files, only)

    def _named_jobs(self, rows: Iterable[Mapping[str, str]], root: str, only: OnlyFilter) -> Iterator[Job]:
        for row in rows:
            path = self.inputs[0].path(row)
            if only.keeps(values := self._with_built_in(path, root, row)):
                yield self.job(path, values)

    def _matched_jobs(
        self, rows: Iterable[Mapping[str, str]], files: PlannedFiles, only: OnlyFilter
    ) -> Iterator[Job]:
        patterns = [
            Pattern(template, files, images=self.command.reads_image, avoid=self.avoid)
            for template in self.inputs
        ]
        root = common_root(pattern.root for pattern in patterns)
        for row in rows:
            seen, matches = set[str](), list[Match]()
            for pattern in patterns:
                if not (own := pattern.matches(row)):
                    yield self._missing(pattern, row, root)
                matches += own
            for path, captured, searched in whole_images(matches) if self.command.reads_image else matches:
                values = self._with_built_in(path, root, captured)
                if (image := header_of(path)) not in seen and only.keeps(values):
                    seen.add(image)
                    yield self.job(path, values, searched)

    def _missing(self, pattern: Pattern, row: Mapping[str, str], root: str) -> Job:
        shown = pattern.shown(row)
        problem = f"{shown} matches no {'image' if self.command.reads_image else 'file'}."
        if not self.foreach:
            hint, folder = "Check the path and its placeholders.", pattern.template.folder
            if folder and not os.path.isabs(pattern.template.text):
                hint += f" Relative paths count from {folder}, also those that --set gives."
            raise refusal_at(pattern.template.where, InputError(problem, hint))
        # A row with no input becomes a failed job, so that it is noticed. Its output is named if possible,
        # so that the jobs that need it are not run.
        is_one_file = pattern.is_plain(row) and (image_extension(shown) or not self.command.reads_image)
        if is_one_file:
            job = self.job(shown, self._with_built_in(shown, root, row))
            return replace(job, refusal=f"{shown} does not exist. Check the row's values.")
        known: dict[str, Any] = {"input": shown}
        if all(name in row for template in _templates_of(self.values["output"]) for name in template.names):
            known["output"] = self.values["output"].path(row)
        return Job(self.command.name, known, step=self.name, refusal=f"{problem} Check the row's values.")

    def _with_built_in(self, path: str, root: str, given: Mapping[str, str]) -> dict[str, str]:
        """Add `{stem}`, `{ext}` and `{dir}` of an input to the placeholders that are `given`."""
        folder, name = split_path(path)
        if name in (".", ".."):
            folder, name = split_path(path := os.path.realpath(path))
        stem, extension = _as_written(path) if self.command.reads_image else split_extension(name)
        whole, inside = os.path.abspath(folder) + os.sep, root.rstrip(os.sep) + os.sep
        below = whole[len(inside) :] if whole.startswith(inside) else ""
        mirrored = below + stem + extension
        values = {"stem": stem, "ext": extension, "dir": below.rstrip(os.sep), MIRRORED: mirrored, **given}
        return values if "dir" in given else values | {FOLDER: folder or "."}


def _templates_of(value: Any) -> list[Template]:
    return [item for item in (value if isinstance(value, list) else [value]) if isinstance(item, Template)]


def common_root(folders: Iterable[str]) -> str:
    """The deepest folder that holds them all."""
    return os.path.commonpath([os.path.abspath(folder) for folder in set(folders)])


def _as_written(path: str) -> tuple[str, str]:
    """An image's stem, and an output's extension: its own, unless warpcli does not write such images."""
    name, family = split_path(path)[1], family_of(path)
    if family and family.write:
        return split_extension(name)
    if os.path.isdir(path):
        return name, ".nii.gz" if is_dicom(Path(path)) else ".tif"
    if family:
        return split_extension(name)[0], ".nii.gz"
    # The points in such a name are those of a UID.
    return (name, ".nii.gz") if is_dicom(Path(path)) else split_extension(name)
