"""Read any box of a TIFF, turned upright and converted to the colours that it displays."""

import math
import threading
from pathlib import Path

import numpy as np

from warpcli.geometry.grid import Box
from warpcli.geometry.matrices import Array
from warpcli.io.picture_metadata import mirrored_axes, upright, upright_pair
from warpcli.io.read_errors import reading, require_memory_to_decode
from warpcli.io.stored_values import reordered
from warpcli.io.tiff.chunk_index import find_runs
from warpcli.io.tiff.colour import Colour
from warpcli.io.tiff.page_stack import PageStack, find_stack, open_tiff
from warpcli.io.tiff.plane_reading import PlaneReader
from warpcli.runtime.context import warn
from warpcli.runtime.memory import budget, show_size


class TiffReader:
    def __init__(self, path: Path, stack: PageStack, colour: Colour, orientation: int) -> None:
        self._path, self._colour, self._orientation = path, colour, orientation
        self._sizes = dict(zip("tzyxc", stack.full_shape, strict=True))
        self._outer, self._inner = stack.plane_axes()
        self._lock = threading.Lock()
        self._planes: PlaneReader | None = None

    def read(self, frame: int, box: Box) -> Array:
        spans = self._stored_spans(frame, box)
        self._require_room(box.size * self._pixel_bytes)
        outer = [spans[axis] for axis in self._outer]
        inner = [spans[axis] if axis else range(1) for axis in self._inner]
        numbers = np.zeros(1, np.int64)
        for axis in self._outer:
            numbers = (numbers[:, None] * self._sizes[axis] + np.asarray(spans[axis])).ravel()
        stored = np.empty((len(numbers), *map(len, inner)), self._colour.stored_type)
        whole = all(len(spans[axis]) == size for axis, size in self._sizes.items() if axis != "t")
        with reading(self._path, "a TIFF"):
            self._plane_reader().fill(numbers, inner, stored, once=whole and "t" not in self._inner)
        axes = self._outer + "".join(self._inner)
        stored = stored.reshape([*map(len, outer), *(len(spans[axis]) for axis in self._inner if axis)])
        return upright(self._colour.convert(reordered(stored, axes, "zyxc")), self._orientation)

    def for_part(self, box: Box) -> "TiffReader":
        return self

    @property
    def _pixel_bytes(self) -> int:
        return self._sizes["c"] * self._colour.stored_type.itemsize + self._colour.working_bytes

    def _require_room(self, size: int) -> None:
        x, y = upright_pair(self._sizes["x"], self._sizes["y"], self._orientation)
        require_memory_to_decode(self._path, (x, y, self._sizes["z"])[: 2 + (self._sizes["z"] > 1)], size)

    def _stored_spans(self, frame: int, box: Box) -> dict[str, range]:
        """Undo `upright`."""
        z, y, x = (range(part.start, part.stop) for part in box.slices)
        x, y = upright_pair(x, y, self._orientation)
        spans = {"t": range(frame, frame + 1), "z": z, "y": y, "x": x, "c": range(self._sizes["c"])}
        for axis in mirrored_axes(self._orientation):
            spans[axis] = range(self._sizes[axis] - spans[axis].stop, self._sizes[axis] - spans[axis].start)
        return spans

    def _plane_reader(self) -> PlaneReader:
        """Find every chunk. That visits each page, so it waits until samples are wanted."""
        with self._lock:
            if self._planes is None:
                with open_tiff(self._path) as file:
                    runs = find_runs(self._path, find_stack(self._path, file).pages)
                planes = PlaneReader(self._path, runs)
                if len(planes) != (needed := math.prod(self._sizes[axis] for axis in self._outer)):
                    raise ValueError(f"it describes {needed} planes, but holds {len(planes)}")
                self._require_room(planes.largest_chunk)
                if planes.largest_chunk > budget():
                    warn(
                        "memory",
                        f"{self._path} has strips or tiles of {show_size(planes.largest_chunk)}, which can "
                        "only be decoded whole, beyond --memory. Save it with smaller ones.",
                    )
                self._planes = planes
            return self._planes
