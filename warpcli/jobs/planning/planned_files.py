"""A cached view of the file system for planning, which includes the outputs that are yet to be written."""

import os
from bisect import bisect_left
from collections import defaultdict

from warpcli.io.file_names import split_path
from warpcli.io.folders import cannot_list

_NOT_NAMES = ("", ".", "..")


class PlannedFiles:
    """The disk, with the outputs of earlier steps as if they were already on it."""

    def __init__(self) -> None:
        self._planned: defaultdict[str, set[str]] = defaultdict(set)
        self._real: dict[str, str] = {}
        self._listings: dict[str, list[str]] = {}

    def real_folder(self, folder: str) -> str:
        """As `realpath`, which would look at every parent again for each subject."""
        if (real := self._real.get(folder)) is None:
            parent, name = split_path(folder)
            if name in _NOT_NAMES or os.name == "nt" or os.path.islink(folder):
                real = os.path.realpath(folder or ".")
            else:
                real = os.path.join(self.real_folder(parent), name)
            self._real[folder] = real
        return real

    def identity(self, path: str, *, follow: bool = False) -> str:
        """The canonical form of a path. `follow` resolves a final link, as reading does but not writing."""
        folder, name = split_path(path)
        if name in _NOT_NAMES or (follow and os.path.islink(path)):
            return os.path.normcase(self.real_folder(path))
        return os.path.normcase(f"{self.real_folder(folder).rstrip(os.sep)}{os.sep}{name}")

    def identities(self, path: str) -> set[str]:
        """The canonical form of a path, and for a link also that of its target."""
        own = self.identity(path)
        return {own, self.identity(path, follow=True)} if os.path.islink(path) else {own}

    def plan(self, identity: str) -> None:
        """Count an output, and the folders above it, as existing from now on."""
        folder, name = os.path.split(identity)
        while name and name not in self._planned[folder]:
            self._planned[folder].add(name)
            # Listing the folder anew for each step would take time by the square of the steps.
            if (names := self._listings.get(folder)) is not None:
                at = bisect_left(names, name)
                if names[at : at + 1] != [name]:
                    names.insert(at, name)
            folder, name = os.path.split(folder)

    def exists(self, path: str) -> bool:
        if os.path.lexists(path):
            return True
        if not self._planned:
            return False
        folder, name = split_path(self.identity(path))
        return name in self._planned.get(folder, ())

    def is_folder(self, path: str) -> bool:
        return os.path.isdir(path or ".") or (bool(self._planned) and self.identity(path) in self._planned)

    def listing(self, folder: str, prefix: str = "") -> list[str]:
        """The names that start with `prefix`. Each row of a table may search one large folder."""
        real = os.path.normcase(self.real_folder(folder))
        if (names := self._listings.get(real)) is None:
            names = self._listings[real] = sorted({*_names_in(folder), *self._planned.get(real, ())})
        return names[bisect_left(names, prefix) : bisect_left(names, prefix + chr(0x10FFFF))]


def _names_in(folder: str) -> list[str]:
    try:
        return os.listdir(folder or ".")
    except (FileNotFoundError, NotADirectoryError):
        return []
    except OSError as error:
        # Skipping it would silently leave out its inputs.
        raise cannot_list(folder, error) from None
