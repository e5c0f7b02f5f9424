"""The kinds of point file, and which one a file is. This loads no numpy."""

import os
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from warpcli.runtime.lazy_module import LazyFunction

if TYPE_CHECKING:
    from warpcli.io.point_files.point_file import PointFile


class PointKind(NamedTuple):
    """All that the rest of warpcli knows about a kind of point file, before it opens one."""

    name: str
    extensions: tuple[str, ...]
    """In lower case, the longer first."""
    open: "Callable[[Path], PointFile]"
    magic: bytes = b""
    """The pattern of a file's first bytes, for a kind whose names need not have its extension."""
    also_writes: tuple[str, ...] = ()
    """The other extensions that its moved points may be written with."""


def _class(module: str, name: str) -> LazyFunction:
    return LazyFunction(f"{__package__}.{module}", name)


_MARKUPS = rb'(\xef\xbb\xbf)?\s*\{\s*"(@schema"\s*:\s*"[^"]*markups-schema|markups")'
TABLE = PointKind("table of points", (".csv", ".tsv", ".npy"), _class("table", "open_table"))
GIFTI = PointKind("GIFTI surface", (".surf.gii.gz", ".surf.gii", ".gii.gz", ".gii"), _class("gifti", "Gifti"))
POINT_KINDS = [
    TABLE,
    PointKind("Slicer point list", (".fcsv",), _class("fcsv", "Fcsv"), also_writes=TABLE.extensions),
    PointKind("Slicer markups file", (".mrk.json",), _class("markups", "Markups"), _MARKUPS, (".json",)),
    GIFTI,
    PointKind("FreeSurfer surface", (), _class("freesurfer", "FreeSurferSurface"), magic=b"\xff\xff"),
    PointKind(".tck tractogram", (".tck",), _class("tck", "Tck")),
    PointKind(".trk tractogram", (".trk",), _class("trk", "Trk")),
]


def point_extension(path: str | os.PathLike[str]) -> str | None:
    """Return the extension of a point file that a name ends in, in lower case; `.mrk.json` is one."""
    name = os.fspath(path).lower()
    return next((end for kind in POINT_KINDS for end in kind.extensions if name.endswith(end)), None)


def is_table_name(path: Path) -> bool:
    return point_extension(path) in TABLE.extensions


def kind_of(path: Path) -> PointKind | None:
    """The kind that a file's name says or, failing that, its first bytes."""
    if extension := point_extension(path):
        return next(kind for kind in POINT_KINDS if extension in kind.extensions)
    start = b""
    with suppress(OSError, ValueError):
        # A pipe can be read only once.
        if path.is_file():
            with path.open("rb") as file:
                start = file.read(512)
    return next((kind for kind in POINT_KINDS if kind.magic and re.match(kind.magic, start)), None)
