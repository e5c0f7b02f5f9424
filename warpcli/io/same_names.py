"""Tell whether two paths name one file, also on a file system that ignores case, as macOS and Windows do."""

import os
import unicodedata
from contextlib import suppress
from pathlib import Path


def folded(name: str) -> str:
    """Return what all the spellings of a name share. macOS also ignores how accents are encoded."""
    return name.lower() if name.isascii() else unicodedata.normalize("NFD", name.casefold())


def _ignores_case(folder: Path) -> bool:
    """Look a name in the folder up in the other case. With none to try, the folder above answers."""
    for place in (folder, *folder.parents):
        with suppress(OSError):
            names = {entry.name for entry in os.scandir(place)}
            for name in names:
                if name.isascii() and (other := name.swapcase()) != name:
                    return other not in names and os.path.lexists(place / other)
    return False


def _is_same_name(first: Path, second: Path) -> bool:
    """Whether writing one would replace the other. Their folders must be real; neither need exist."""
    if folded(str(first)) != folded(str(second)):
        return False
    return all(
        ours.name == theirs.name or _ignores_case(ours.parent)
        for ours, theirs in zip((first, *first.parents), (second, *second.parents), strict=True)
    )


def covers(outer: Path, inner: Path) -> bool:
    """Whether `inner` is `outer` or lies within it, as an array does in a store."""
    return _is_same_name(outer, Path(*inner.parts[: len(outer.parts)]))


class Spellings:
    """Gives one spelling for each file. It asks the file system only where two paths fold alike."""

    def __init__(self) -> None:
        self._first: dict[int, str] = {}
        self._others: dict[int, list[str]] = {}

    def of(self, path: str) -> str:
        """Return the first path that was given for the same file. Its folder must be real."""
        # A hash, since a run may name a million files.
        key = hash(folded(path))
        if (first := self._first.setdefault(key, path)) == path:
            return path
        others = self._others.setdefault(key, [])
        for known in (first, *others):
            if known == path or _is_same_name(Path(known), Path(path)):
                return known
        others.append(path)
        return path
