"""The files that an input names: itself, a folder's images, or the matches of a glob or a pattern."""

import fnmatch
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from itertools import takewhile
from typing import NamedTuple, TypeAlias

from warpcli.io.dicom.recognising import has_dicom_extension, holds_series, is_dicom_file
from warpcli.io.file_names import natural_order
from warpcli.io.registry import FIRST_CHOICE, image_extension
from warpcli.jobs.planning.placeholders import Template, tidy
from warpcli.jobs.planning.planned_files import PlannedFiles
from warpcli.runtime.context import warn


@dataclass(frozen=True)
class _Capture:
    name: str


@dataclass(frozen=True)
class _Wild:
    """`*`, `?` or `[...]`."""

    text: str


_Piece: TypeAlias = str | _Capture | _Wild
# What lies between two slashes.
_Component: TypeAlias = tuple[_Piece, ...]
_WILD = re.compile(r"(\*+|\?|\[[^\]/]+\])")
_SEPARATOR = re.compile("[/\\\\]" if os.sep == "\\" else "/")
_MOST_LISTED = 10
_ANY_NAME, _ANY_DEPTH = (_Wild("*"),), (_Wild("**"),)


class Match(NamedTuple):
    path: str
    values: Mapping[str, str]
    searched: bool = False


def _components(parts: list[str]) -> list[_Component]:
    components: list[_Component] = [()]
    for at, part in enumerate(parts):
        if at % 2:
            components[-1] += (_Capture(part),)
            continue
        for number, text in enumerate(_SEPARATOR.split(part)):
            components += [()] * (number > 0)
            pieces = enumerate(_WILD.split(text))
            components[-1] += tuple(_Wild(piece) if odd % 2 else piece for odd, piece in pieces if piece)
    return components


class Pattern:
    """An input with wildcards or `{captures}`, to be matched against the files.

    With `images`, a folder is walked, and what a wildcard finds counts only if it is an image.
    """

    def __init__(
        self, template: Template, files: PlannedFiles, *, images: bool, avoid: str | None = None
    ) -> None:
        self.template, self._files, self._images = template, files, images
        self._avoid = files.identities(avoid) if avoid else set()
        first, *rest = template.parts
        first = os.path.expanduser(first)
        self._components = _components([first, *rest])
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
        return self._files.is_folder(path) and not (self._images and _is_first_choice(path))

    def matches(self, values: Mapping[str, str]) -> list[Match]:
        found = list(self._descend(self._start, self._components, values, searched=False))
        if not self._images or not (others := [one.path for one in found if not _is_first_choice(one.path)]):
            return found
        # `**` comes to a series both as a folder and slice by slice.
        folders = set(others)
        others = [
            path
            for path in dict.fromkeys(others)
            if (os.path.dirname(path) or ".") not in folders or not is_dicom_file(path)
        ]
        if first_choice := [one for one in found if _is_first_choice(one.path)]:
            _note_passed_over(self.shown(values), others)
            return first_choice
        taken = set(others)
        return [one for one in found if one.path in taken]

    def is_plain(self, values: Mapping[str, str]) -> bool:
        """Whether these values leave nothing to search for."""
        return all(_is_fixed(piece, values) for component in self._components for piece in component)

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
        known = {name: self.template.value_of(name, values) for name in captures if name in values}
        path = os.path.join(folder, _literal(component, values))
        if known.keys() == {*captures} and self._files.exists(path):
            # A file that has this very name wins over reading the name as a glob.
            yield from self._descend(path, rest, values, searched)
        elif component == _ANY_DEPTH:
            for below in self._folders_below(folder):
                yield from self._descend(below, rest or [_ANY_NAME], values, searched=True)
        else:
            for name, captured in self._search(folder, component, known):
                yield from self._descend(os.path.join(folder, name), rest, {**values, **captured}, True)

    def _search(
        self, folder: str, component: _Component, known: Mapping[str, str]
    ) -> Iterator[tuple[str, dict[str, str]]]:
        """The names that match, each with what it captured."""
        fixed = tuple(takewhile(lambda piece: _is_fixed(piece, known), component))
        if fixed == component:
            return
        expression, names = _expression(component, tuple(known))
        given = "".join(f"{value}\0" for value in known.values())
        # Most names lack the longest fixed text, and that is far quicker to see than a failed match.
        texts = [*known.values(), *(piece for piece in component[len(fixed) :] if isinstance(piece, str))]
        for name in self._entries(folder, _literal(fixed, known), max(texts, key=len, default="")):
            if match := expression.fullmatch(given + name):
                yield name, dict(zip(names, match.groups(), strict=True))

    def _entries(self, folder: str, prefix: str = "", holding: str = "") -> list[str]:
        """The names in a folder, in natural order. Hidden ones count only if `prefix` has their dot."""
        names = [name for name in self._files.listing(folder, prefix) if holding in name]
        skipped = [
            os.path.basename(place)
            for place in self._avoid
            if os.path.dirname(place) == os.path.normcase(self._files.real_folder(folder))
        ]
        kept = (
            name for name in names if (prefix or name[0] != ".") and os.path.normcase(name) not in skipped
        )
        return sorted(kept, key=natural_order)

    def _folders_below(self, folder: str, above: tuple[str, ...] = ()) -> Iterator[str]:
        # Links are followed, since a study often links to its subjects; a loop of them ends here.
        if (real := self._files.identity(folder, follow=True)) not in above:
            yield folder
            for name in self._entries(folder):
                if not _is_first_choice(name) and self._files.is_folder(path := os.path.join(folder, name)):
                    yield from self._folders_below(path, (*above, real))

    def _found(self, path: str, values: Mapping[str, str], searched: bool) -> Iterator[Match]:
        if self._images and not _is_first_choice(path) and self._files.is_folder(path):
            for folder in self._folders_below(path):
                yield from (Match(tidy(image), values, True) for image in self._images_in(folder))
        elif not searched or (_is_image(path) if self._images else not self._files.is_folder(path)):
            yield Match(path, values, searched)

    def _images_in(self, folder: str) -> Iterator[str]:
        """A folder's own images. Its DICOM files make one, which is the folder."""
        unknown = []
        for name in self._entries(folder):
            path = os.path.join(folder, name)
            if _is_first_choice(name):
                yield path
            elif not image_extension(name) or has_dicom_extension(name):
                unknown.append(name)
            elif not self._files.is_folder(path):
                yield path
        if holds_series(folder, unknown):
            yield folder


def _is_image(path: str) -> bool:
    return bool(image_extension(path)) or is_dicom_file(path)


def _is_first_choice(name: str) -> bool:
    return image_extension(name) in FIRST_CHOICE


def _note_passed_over(searched: str, paths: list[str]) -> None:
    more = f" and {len(paths) - _MOST_LISTED} more" * (len(paths) > _MOST_LISTED)
    warn(
        "passed-over",
        f"{searched} has NIfTI, MGH, pictures, TIFF, Zarr or .npy, so other formats are not taken: "
        f"{', '.join(paths[:_MOST_LISTED])}{more}. To warp those too, name them as inputs; or a DICOM "
        "series' slices, by a glob.",
    )


def _is_fixed(piece: _Piece, values: Mapping[str, str]) -> bool:
    return piece.name in values if isinstance(piece, _Capture) else isinstance(piece, str)


def _literal(component: _Component, values: Mapping[str, str]) -> str:
    def text(piece: _Piece) -> str:
        if isinstance(piece, _Capture):
            return values.get(piece.name, f"{{{piece.name}}}")
        return piece.text if isinstance(piece, _Wild) else piece

    return "".join(map(text, component))


@lru_cache(256)
def _expression(component: _Component, known: tuple[str, ...]) -> tuple[re.Pattern[str], list[str]]:
    """What a name must match, and the placeholders that its groups capture.

    The values that are `known` go before the name, each ended by a NUL, so that it is compiled only once.
    """
    pieces, names = [r"([^\0]*)\0"] * len(known), list(known)
    for piece in component:
        if isinstance(piece, _Wild):
            wild = fnmatch.translate(piece.text)[:-2]
            pieces.append(f"(?:{re.escape(piece.text)}|{wild})" if piece.text[0] == "[" else wild)
        elif isinstance(piece, str):
            pieces.append(re.escape(piece))
        elif piece.name in names:
            pieces.append(f"(?:\\{names.index(piece.name) + 1})")
        else:
            names.append(piece.name)
            pieces.append(r"((?i:(?:\.ome)?\.[^.]+(?:\.gz)?))" if piece.name == "ext" else "(.+?)")
    return re.compile("".join(pieces), re.DOTALL), names
