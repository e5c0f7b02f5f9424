"""MRtrix's `.tck`: a text header, then rows of x, y, z. NaN ends each streamline, and infinity the file.

The header is copied, so its timestamp still matches any `.tsf`. nibabel makes an object of each streamline,
which is several times slower, and cannot write a header whose command history has a colon.
"""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import numpy as np

from warpcli.geometry.matrices import Array
from warpcli.io.point_files.point_file import Motion, as_float32
from warpcli.io.point_files.tractogram import Tractogram, points_in_a_block
from warpcli.io.read_errors import reading

_TYPES = {b"float32le": "<f4", b"float32be": ">f4", b"float64le": "<f8", b"float64be": ">f8"}
_LONGEST_HEADER = 1 << 22


def _read_header(file: BinaryIO) -> tuple[dict[bytes, bytes], int]:
    """Return the header's fields, and where its text ends."""
    if not file.readline(64).startswith(b"mrtrix tracks"):
        raise ValueError("it does not start with 'mrtrix tracks'")
    fields: dict[bytes, bytes] = {}
    while line := file.readline(_LONGEST_HEADER - file.tell()):
        if line.strip() == b"END":
            return fields, file.tell()
        key, _, value = line.lower().partition(b":")
        fields[key.strip()] = value.strip()
    raise ValueError("its header has no END")


class Tck(Tractogram):
    def __init__(self, path: Path) -> None:
        with path.open("rb") as file:
            fields, text_end = _read_header(file)
            if fields.get(b"datatype") not in _TYPES:
                raise ValueError("its datatype is not Float32 or Float64, with LE or BE")
            self._dtype = np.dtype(_TYPES[fields[b"datatype"]])
            size, row_bytes = path.stat().st_size, 3 * self._dtype.itemsize
            place = re.fullmatch(rb"\.\s+(\d+)", fields.get(b"file", b""))
            if not place or not text_end <= int(place[1]) <= min(size, _LONGEST_HEADER):
                raise ValueError("its line 'file:' does not say where in it the points start")
            file.seek(0)
            self._header = file.read(int(place[1]))
            self._rows, left_over = divmod(size - len(self._header) - row_bytes, row_bytes)
            file.seek(max(0, size - row_bytes))
            self._end = file.read(row_bytes)
        if self._rows < 0 or left_over or not np.isinf(np.frombuffer(self._end, self._dtype)).all():
            raise ValueError("it stops before the mark that ends its streamlines")
        if not (count := fields.get(b"count", b"0")).isdigit() or int(count) > self._rows:
            raise ValueError(f"its count is not a number of streamlines that {size:,} bytes can hold")
        super().__init__(path, int(count))
        self.count = self._rows - self.streamlines

    def _blocks(self) -> Iterator[tuple[Array, Array, Array]]:
        """Yield rows, which of them are points, and those points."""
        streamlines, ended, step = 0, True, points_in_a_block()
        with reading(self.path, "a .tck tractogram"), self.path.open("rb") as file:
            file.seek(len(self._header))
            for start in range(0, self._rows, step):
                rows = np.empty((min(step, self._rows - start), 3), self._dtype)
                if file.readinto(rows.data) < rows.nbytes:
                    raise ValueError("it was cut short")
                are_points = ~np.isnan(rows[:, 0])
                points = self._as_items(rows)[are_points].view(self._dtype).reshape(-1, 3)
                if not np.isfinite(points).all():
                    raise ValueError("a point within a streamline is not finite")
                streamlines, ended = streamlines + len(rows) - len(points), not are_points[-1]
                yield rows, are_points, points
            if not ended:
                raise ValueError("its last streamline has no end")
            self.check_count(streamlines)

    def _as_items(self, rows: Array) -> Array:
        """A mask picks whole rows many times faster when each is one item."""
        return rows.view(f"V{3 * self._dtype.itemsize}")[:, 0]

    def parts(self) -> Iterator[Array]:
        return (points.astype(float) for _, _, points in self._blocks())

    def write_bytes(self, file: BinaryIO, motion: Motion) -> None:
        file.write(self._header)
        for rows, are_points, points in self._blocks():
            moved = motion.move(points.astype(float))
            stored = as_float32(moved, self.name) if self._dtype.itemsize == 4 else moved
            self._as_items(rows)[are_points] = self._as_items(np.ascontiguousarray(stored, self._dtype))
            file.write(rows.data)
        file.write(self._end)
