"""Templates: text with `{placeholders}`. A value that fills one is never searched for more of them."""

import os
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from warpcli.errors import InputError, did_you_mean
from warpcli.transforms.registry import FLAGS
from warpcli.transforms.syntax import Transform, is_typed, split_transform

FIELD = re.compile(r"\{\{|\}\}|\{([^\W\d][\w -]*)\}")
# `{dir}` at the start of a path is the input's folder; later on, it is that folder below the inputs' root.
FOLDER = "_folder"
# An input's path below the inputs' root. Unlike `{dir}`, no capture or column takes its place.
MIRRORED = "_mirrored"


def placeholder_name(title: str) -> str:
    """`Subject ID` in a table's header is `{subject_id}`."""
    return re.sub(r"[\s-]+", "_", title.strip().lstrip("-").lower())


def blank_at(name: str) -> str:
    """The key under which a job's values note the table's line, if this placeholder's cell is empty."""
    return f"_blank {name}"


def visible(values: Mapping[str, str]) -> dict[str, str]:
    """The placeholders that a message may name."""
    return {name: value for name, value in values.items() if not name.startswith("_")}


def escaped(text: str) -> str:
    return text.replace("{", "{{").replace("}", "}}")


def refusal_at(where: str, error: InputError) -> InputError:
    return InputError(f"{where}: {error.message}", error.hint) if where else error


def tidy(path: str) -> str:
    """The shortest spelling that needs no link resolved: `configs/../out/a.nii` is `out/a.nii`."""
    if ".." not in path:
        return os.path.normpath(path)
    *folders, name = Path(path).parts
    kept: list[str] = []
    for part in folders:
        if part == ".." and kept[-1:] not in ([], [".."]) and _is_plain_folder(Path(*kept)):
            kept.pop()
        else:
            kept.append(part)
    shortest = str(Path(*kept, name))
    # At the start, a name's own ~ would be taken for a home folder.
    return str(Path(path)) if shortest.startswith("~") else shortest


def _is_plain_folder(path: Path) -> bool:
    """Whether `path/..` is the folder that is written before it. Past a link it is another."""
    return bool(path.name) and os.path.isdir(path) and not os.path.islink(path)


def climbs_out(path: str) -> bool:
    """Whether a path that follows a folder's name leads out of that folder."""
    return os.path.normpath(path.lstrip(f"/{os.sep}")).partition(os.sep)[0] == ".."


@dataclass(slots=True, unsafe_hash=True)
class Template:
    text: str
    where: str = ""
    """The file and line, or the option, for messages."""
    folder: str = ""
    """The folder that it is relative to, if it is a path."""

    parts: list[str] = field(init=False, repr=False, compare=False)
    """Literal text and names in turn, starting and ending with text."""
    names: list[str] = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        self.parts = self._split()
        self.names = self.parts[1::2]

    def _split(self) -> list[str]:
        if not FIELD.search(self.text) or os.path.lexists(self.located(self.text)):
            return [self.text]
        parts, done = [""], 0
        for match in FIELD.finditer(self.text):
            parts[-1] += self.text[done : match.start()] + ("" if match[1] else match[0][0])
            parts += [placeholder_name(match[1]), ""] if match[1] else []
            done = match.end()
        parts[-1] += self.text[done:]
        for at in range(1, len(parts), 2):
            if parts[at] == "ext":
                # `{ext}` brings its own point.
                parts[at - 1] = parts[at - 1].removesuffix(".")
        return parts

    def located(self, name: str) -> str:
        whole = os.path.expanduser(name) if name.startswith("~") else name
        return os.path.join(self.folder, whole) if self.folder else whole

    def value_of(self, name: str, values: Mapping[str, str]) -> str:
        if name not in values:
            known = list(visible(values))
            hint = did_you_mean(name, known) if known else "Capture it in the input, or give it by a table."
            raise refusal_at(self.where, InputError(f"there is no placeholder {{{name}}}.", hint))
        if not values[name] and name not in ("dir", "ext"):
            where = values.get(blank_at(name), self.where)
            raise refusal_at(where, InputError(f"{{{name}}} is empty.", "Fill in that cell."))
        return values[name]

    def fill(self, values: Mapping[str, str]) -> str:
        if not self.names:
            return self.parts[0]
        filled = list(self.parts)
        filled[1::2] = [self.value_of(name, values) for name in self.names]
        return "".join(filled)

    def require_below(self, values: Mapping[str, str], columns: Collection[str]) -> None:
        """Refuse a table's cell that takes this path out of the folder that is written before it."""
        filled = [values[part] if at % 2 else part for at, part in enumerate(self.parts)]
        for at in range(1, len(filled), 2):
            folder, start = os.path.split("".join(filled[:at]))
            from_cell = self.parts[at] in columns and "." in filled[at]
            if folder and from_cell and climbs_out("".join([start, *filled[at:]])):
                error = InputError(
                    f"{{{self.parts[at]}}} is '{filled[at]}', which would put an output outside {folder}.",
                    hint="Correct that cell; a manifest's column named output takes any path.",
                )
                raise refusal_at(self.where, error)

    def path(self, values: Mapping[str, str]) -> str:
        if self.parts[:2] == ["", "dir"] and FOLDER in values:
            return tidy(values[FOLDER] + self.fill(values)[len(values["dir"]) :])
        return tidy(self.located(self.fill(values)))


def templated(value: Any, where: str, folder: str = "") -> Any:
    """Text and paths become templates; any other Python value stays as it is."""
    if isinstance(value, list | tuple):
        return [templated(item, where, folder) for item in value]
    return _if_text(value, where, folder)


def _if_text(value: Any, where: str, folder: str) -> Any:
    return Template(os.fspath(value), where, folder) if isinstance(value, str | os.PathLike) else value


@dataclass(frozen=True)
class LinkTemplate:
    """A transform whose text was taken apart before any placeholder is filled."""

    format: str | None
    data: Any
    options: Mapping[str, Any]
    where: str = ""
    _made: dict[tuple[str | None, ...], Transform] = field(
        default_factory=dict, init=False, repr=False, compare=False
    )

    @staticmethod
    def of(text: Any, where: str = "", folder: str = "") -> "LinkTemplate":
        """From the text of `-t`, or a `Transform`."""
        try:
            name, data, options = split_transform(text, folder)
        except InputError as error:
            raise refusal_at(where, error) from None
        return LinkTemplate.of_parts(name, data, options, where, folder)

    @staticmethod
    def of_parts(
        name: str | None, data: Any, options: Mapping[str, Any], where: str, folder: str
    ) -> "LinkTemplate":
        named = {key: _if_text(value, where, folder) for key, value in options.items()}
        return LinkTemplate(name, _if_text(data, where, folder), named, where)

    def inverted(self) -> "LinkTemplate":
        if self.options.get("size") is not None:
            refusal = InputError(
                "size= is the size of this link's result, so it would be wrong in the inverted chain.",
                hint="Write the way back as a chain of its own, with invert and the size that it leads to.",
            )
            raise refusal_at(self.where, refusal)
        options = {**self.options, "invert": not self.options.get("invert")}
        return LinkTemplate(self.format, self.data, options, self.where)

    @cached_property
    def templates(self) -> list[Template]:
        return [value for value in (self.data, *self.options.values()) if isinstance(value, Template)]

    def fill(self, values: Mapping[str, str]) -> Transform:
        """Fill in the placeholders. Jobs that give the same values share one `Transform`."""
        key = tuple(map(values.get, self._names))
        if key not in self._made:
            self._made[key] = self._filled(values)
        return self._made[key]

    @cached_property
    def _names(self) -> list[str]:
        names = [name for template in self.templates for name in template.names]
        return [*names, FOLDER] if "dir" in names else names

    def _filled(self, values: Mapping[str, str]) -> Transform:
        data, options = self.data, dict(self.options)
        for key, value in options.items():
            if isinstance(value, Template) and key not in FLAGS:
                options[key] = value.path(values) if key in ("source", "target") else value.fill(values)
        if isinstance(data, Template):
            text, path = data.fill(values), data.path(values)
            data = text if is_typed(self.format, text, path) else Path(path)
        try:
            return Transform(self.format, data, **options)
        except InputError as error:
            raise refusal_at(self.where, error) from None
