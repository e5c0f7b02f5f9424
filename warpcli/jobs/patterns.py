"""The files that an input names: itself, a folder's images, or the matches of a glob or a pattern."""

import fnmatch
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple, TypeAlias

from warpcli.errors import InputError
from warpcli.io.names import image_extension, natural_order
from warpcli.jobs.template import Template, tidy


class _Capture(NamedTuple):
    name: str


class _Wild(NamedTuple):
    """`*`, `?` or `[...]`."""

    text: str


# A path's component: literal text, captures and wildcards.
_Component: TypeAlias = list[str | _Capture | _Wild]
_WILD = re.compile(r"(\*+|\?|\[[^\]/]+\])")
_SEPARATOR = re.compile("[/\\\\]" if os.sep == "\\" else "/")


class Files:
    """The disk, with the outputs of earlier steps as if they were already on it."""

    def __init__(self) -> None:
        self._planned: defaultdict[str, set[str]] = defaultdict(set)
        self._real: dict[str, str] = {}
        self._listings: dict[str, list[str]] = {}

    def _real_folder(self, folder: str) -> str:
        if folder not in self._real:
            self._real[folder] = os.path.normcase(os.path.realpath(folder or "."))
        return self._real[folder]

    def identity(self, path: str, *, follow: bool = False) -> str:
        """One spelling for all that name a place. An output replaces a link, but an input follows it."""
        folder, name = os.path.split(path)
        if name in ("", ".", "..") or (follow and os.path.islink(path)):
            return self._real_folder(path)
        return os.path.join(self._real_folder(folder), os.path.normcase(name))

    def plan(self, identity: str) -> None:
        folder, name = os.path.split(identity)
        while name and name not in self._planned[folder]:
            self._planned[folder].add(name)
            self._listings.pop(folder, None)
            folder, name = os.path.split(folder)

    def exists(self, path: str) -> bool:
        folder, name = os.path.split(self.identity(path))
        return name in self._planned.get(folder, ()) or os.path.lexists(path)

    def is_folder(self, path: str) -> bool:
        return os.path.isdir(path or ".") or self.identity(path) in self._planned

    def listing(self, folder: str) -> list[str]:
        real = self._real_folder(folder)
        if real not in self._listings:
            try:
                names = os.listdir(folder or ".")
            except (FileNotFoundError, NotADirectoryError):
                names = []
            except OSError as error:
                # Passing over it would make its subjects vanish.
                raise InputError(
                    f"{folder} cannot be listed: {error.strerror}.", "Check its permissions."
                ) from None
            self._listings[real] = sorted({*names, *self._planned.get(real, ())}, key=natural_order)
        return self._listings[real]


class Match(NamedTuple):
    path: str
    values: Mapping[str, str]


class Pattern:
    """With `images`, a folder is walked, and what a wildcard finds counts only if it is an image."""

    def __init__(self, template: Template, files: Files, *, images: bool, avoid: str | None = None) -> None:
        self.template, self._files, self._images = template, files, images
        self._avoid = avoid and files.identity(avoid, follow=True)
        first, *rest = template.parts
        first = os.path.expanduser(first)
        self._components: list[_Component] = [[]]
        for at, part in enumerate([first, *rest]):
            if at % 2:
                self._components[-1].append(_Capture(part))
                continue
            for number, text in enumerate(_SEPARATOR.split(part)):
                self._components += [[]] * (number > 0)
                pieces = enumerate(_WILD.split(text))
                self._components[-1] += [_Wild(piece) if odd % 2 else piece for odd, piece in pieces if piece]
        self._start = template.folder
        if os.path.isabs(first):
            self._start = "".join(map(str, self._components.pop(0))) + os.sep

    @property
    def root(self) -> str:
        """The folder below which the matches lie."""
        folder = self._start
        for component in self._components:
            text = (
                None if any(isinstance(piece, _Capture) for piece in component) else _literal(component, {})
            )
            if text is None or not self._is_walked(path := os.path.join(folder, text)):
                break
            folder = path
        return folder or "."

    def _is_walked(self, path: str) -> bool:
        return self._files.is_folder(path) and not (self._images and image_extension(path))

    def matches(self, values: Mapping[str, str]) -> Iterator[Match]:
        return self._descend(self._start, self._components, values, searched=False)

    def shown(self, values: Mapping[str, str]) -> str:
        """The pattern with what is known filled in."""
        return tidy(
            os.path.join(self._start, *(_literal(component, values) for component in self._components))
        )

    def _descend(
        self, folder: str, components: list[_Component], values: Mapping[str, str], searched: bool
    ) -> Iterator[Match]:
        if not components:
            yield from self._found(tidy(folder or "."), values, searched)
            return
        component, *rest = components
        captures = [piece.name for piece in component if isinstance(piece, _Capture)]
        for name in captures:
            if name in values:
                self.template.value_of(name, values)
        path, open_ended = os.path.join(folder, _literal(component, values)), not {*captures} <= values.keys()
        if not open_ended and self._files.exists(path):
            # A name is not a glob.
            yield from self._descend(path, rest, values, searched)
        elif component == [_Wild("**")]:
            for below in self._folders_below(folder):
                yield from self._descend(below, rest or [[_Wild("*")]], values, searched=True)
        elif open_ended or any(isinstance(piece, _Wild) for piece in component):
            expression, names = _expression(component, values)
            hidden_too = isinstance(component[0], str) and component[0].startswith(".")
            for name in self._entries(folder, hidden_too):
                if match := expression.fullmatch(name):
                    found = {**values, **dict(zip(names, match.groups(), strict=True))}
                    yield from self._descend(os.path.join(folder, name), rest, found, searched=True)

    def _entries(self, folder: str, hidden_too: bool = False) -> list[str]:
        names = [name for name in self._files.listing(folder) if hidden_too or not name.startswith(".")]
        if self._avoid and os.path.dirname(self._avoid) == self._files.identity(folder, follow=True):
            return [name for name in names if os.path.normcase(name) != os.path.basename(self._avoid)]
        return names

    def _folders_below(self, folder: str, above: tuple[str, ...] = ()) -> Iterator[str]:
        # Links are followed, since a study often links to its subjects; a loop of them ends here.
        if (real := self._files.identity(folder, follow=True)) not in above:
            yield folder
            for name in self._entries(folder):
                if not image_extension(name) and self._files.is_folder(path := os.path.join(folder, name)):
                    yield from self._folders_below(path, (*above, real))

    def _found(self, path: str, values: Mapping[str, str], searched: bool) -> Iterator[Match]:
        if self._images and not image_extension(path) and self._files.is_folder(path):
            for folder in self._folders_below(path):
                images = filter(image_extension, self._entries(folder))
                yield from (Match(tidy(os.path.join(folder, name)), values) for name in images)
        elif not searched or (image_extension(path) if self._images else not self._files.is_folder(path)):
            yield Match(path, values)


def _literal(component: _Component, values: Mapping[str, str]) -> str:
    def text(piece: str | _Capture | _Wild) -> str:
        if isinstance(piece, _Capture):
            return values.get(piece.name, f"{{{piece.name}}}")
        return piece.text if isinstance(piece, _Wild) else piece

    return "".join(map(text, component))


def _expression(component: _Component, values: Mapping[str, str]) -> tuple[re.Pattern[str], list[str]]:
    """What a name must match, and the placeholders that its groups capture."""
    pieces, names = [], list[str]()
    for piece in component:
        if isinstance(piece, _Wild):
            wild = fnmatch.translate(piece.text)[:-2]
            pieces.append(f"(?:{re.escape(piece.text)}|{wild})" if piece.text[0] == "[" else wild)
        elif isinstance(piece, str) or piece.name in values:
            pieces.append(re.escape(_literal([piece], values)))
        elif piece.name in names:
            pieces.append(f"(?:\\{names.index(piece.name) + 1})")
        else:
            names.append(piece.name)
            pieces.append(r"(\.[^.]+(?:\.gz)?)" if piece.name == "ext" else "(.+?)")
    return re.compile("".join(pieces), re.DOTALL), names
