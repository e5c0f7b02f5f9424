"""Merge sorted runs of rows, through scratch files, into one array that is sorted and has no duplicates."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np

from warpcli.geometry.matrices import Array
from warpcli.io.scratch_files import ScratchFile
from warpcli.io.stored_values import raw_bytes

Keys: TypeAlias = Callable[[Array], tuple[Array, Array]]
"""Gives the major and the minor key of each row. Rows that agree in both are duplicates."""

# How many runs are merged at once. More would mean shorter reads and more open files.
_WAYS = 8
# A row in its buffer, and the copies and keys that are made as it is sorted.
_ROW_BYTES = 256


class _Run:
    """Rows in a scratch file, to be taken once and in order."""

    def __init__(self, parts: Iterable[Array], empty: Array) -> None:
        self.file, self.left, self._offset, self._empty = ScratchFile(), 0, 0, empty
        for part in parts:
            self.file.write(raw_bytes(part, empty.dtype))
            self.left += len(part)

    def take(self, count: int) -> Array:
        count, width = min(count, self.left), self._empty.shape[1]
        raw = self.file.read(self._offset, count * width * self._empty.itemsize)
        self._offset, self.left = self._offset + len(raw), self.left - count
        return np.frombuffer(raw, self._empty.dtype).reshape(count, width)


def merged(runs: Iterable[Array], width: int, dtype: np.dtype[Any], keys: Keys, room: int) -> Array:
    """Return the distinct rows of one or more runs, mapped. Each run is sorted, distinct and not empty."""
    empty = np.empty((0, width), dtype)

    def joined(some: Sequence[_Run]) -> _Run:
        return some[0] if len(some) == 1 else _Run(_in_order(some, keys, room), empty)

    # Runs of like length are merged as they come, so that few files are open.
    levels: defaultdict[int, list[_Run]] = defaultdict(list)
    for run in (_Run([rows], empty) for rows in runs):
        levels[level := 0].append(run)
        while len(levels[level]) == _WAYS:
            levels[level + 1].append(joined(levels.pop(level)))
            level += 1
    whole = joined([run for some in levels.values() for run in some])
    return whole.file.mapped().view(dtype).reshape(-1, width)


def _in_order(runs: Sequence[_Run], keys: Keys, room: int) -> Iterator[Array]:
    step = max(1, room // (_ROW_BYTES * len(runs)))
    held = [run.take(step) for run in runs]
    while any(map(len, held)):
        rows = np.concatenate(held)
        major, minor = keys(rows)
        # Every row that is still to be read comes after the earliest of the buffers' last rows.
        ends = np.cumsum([len(part) for part in held])
        last = min(
            (major[end - 1], minor[end - 1]) for end, part in zip(ends, held, strict=True) if len(part)
        )
        ready = (major < last[0]) | ((major == last[0]) & (minor <= last[1]))
        order = np.flatnonzero(ready)
        order = order[np.lexsort((minor[order], major[order]))]
        major, minor = major[order], minor[order]
        yield rows[order[np.concatenate([[True], (major[1:] != major[:-1]) | (minor[1:] != minor[:-1])])]]
        used = [int(np.count_nonzero(part)) for part in np.split(ready, ends[:-1])]
        held = [
            np.concatenate([part[n:], run.take(n)]) for part, n, run in zip(held, used, runs, strict=True)
        ]
    for run in runs:
        run.file.close()
