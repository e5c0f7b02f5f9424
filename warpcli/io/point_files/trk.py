"""TrackVis' `.trk`: a header with a grid, then each streamline's length, points with scalars, and properties.

nibabel gives the header's layout and meaning. The streamlines are found in blocks of words, which is several
times faster than its reader, and checks each length against the file before allocating it.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from nibabel.orientations import aff2axcodes
from nibabel.streamlines.trk import get_affine_trackvis_to_rasmm, header_2_dtype

from warpcli.errors import InputError
from warpcli.geometry.grid import Grid, show_shape
from warpcli.geometry.matrices import RAS_FROM_LPS, Array, inverse, is_affine, is_singular, transform
from warpcli.io.point_files.point_file import Motion, as_float32
from warpcli.io.point_files.tractogram import Tractogram, points_in_a_block
from warpcli.io.read_errors import reading
from warpcli.runtime.context import warn

_HEADER_BYTES = header_2_dtype.itemsize


def _read_header(path: Path) -> Array:
    with path.open("rb") as file:
        raw = file.read(_HEADER_BYTES)
    if len(raw) < _HEADER_BYTES or not raw.startswith(b"TRACK"):
        raise ValueError("it does not start with a whole TrackVis header")
    for order in ("<", ">"):
        header = np.frombuffer(bytearray(raw), header_2_dtype.newbyteorder(order)).reshape(())
        if header["hdr_size"] == _HEADER_BYTES and header["version"] in (1, 2, 3):
            return header
    raise ValueError("its header's size or version is unknown")


def _world_from_stored(path: Path, header: Array) -> Array:
    """Fill in what an old header leaves out as nibabel does, with a warning."""
    header = header.copy()
    if header["version"] == 1 or header["voxel_to_rasmm"][3, 3] == 0:
        header["voxel_to_rasmm"] = np.eye(4)
        warn("placement", f"{path} does not place its grid (vox_to_ras), so voxels are taken for RAS mm.")
    if not header["voxel_order"].item():
        header["voxel_order"] = b"LPS"
        warn("placement", f"{path} has no voxel_order, so it is taken for LPS, as in TrackVis.")
    matrix, sizes = header["voxel_to_rasmm"], header["voxel_sizes"]
    with np.errstate(all="ignore"):
        if not (np.isfinite(matrix).all() and is_affine(matrix)) or is_singular(matrix.astype(float)):
            raise ValueError("its vox_to_ras places no grid")
        world_from_stored = get_affine_trackvis_to_rasmm(header).astype(float)
        if not ((sizes > 0).all() and np.isfinite(sizes).all() and np.isfinite(world_from_stored).all()):
            raise ValueError("its voxel sizes are not positive numbers")
    return np.asarray(world_from_stored)


def _on_grid(header: Array, grid: Grid) -> Array:
    if max(grid.shape) > np.iinfo(np.int16).max:
        raise InputError(
            f"A .trk cannot hold a grid of {show_shape(grid.shape)}.", "Give a coarser --target."
        )
    header = header.copy()
    header["dimensions"], header["voxel_sizes"] = grid.shape, grid.spacing
    header["voxel_to_rasmm"] = grid.world_from_index
    header["voxel_order"] = "".join(aff2axcodes(header["voxel_to_rasmm"])).encode()
    header["version"] = max(2, header["version"])
    if header["image_orientation_patient"].any():
        directions = (RAS_FROM_LPS @ grid.world_from_index)[:3, :3] / grid.spacing
        header["image_orientation_patient"] = directions.T[:2].ravel()
    return header


class Trk(Tractogram):
    holds_grid = True

    def __init__(self, path: Path) -> None:
        self._header = header = _read_header(path)
        self._world_from_stored = _world_from_stored(path, header)
        self._float = header["voxel_sizes"].dtype
        scalars, self._properties, streamlines = (
            int(header[f"nb_{name}"])
            for name in ("scalars_per_point", "properties_per_streamline", "streamlines")
        )
        if min(scalars, self._properties, streamlines) < 0:
            raise ValueError("its header has a negative count")
        self._width = 3 + scalars
        self._words, left_over = divmod(path.stat().st_size - _HEADER_BYTES, 4)
        self.count = (self._words - streamlines * (1 + self._properties)) // self._width
        if left_over or self.count < 0:
            raise ValueError(f"it is too short for its {streamlines:,} streamlines, or ends within a number")
        super().__init__(path, streamlines)

    def _whole_streamlines(self, words: Array, left: int) -> tuple[list[int], int]:
        """Return where each whole streamline starts and the last ends, and where the next one would end."""
        lengths = words.view(self._header["hdr_size"].dtype).astype(np.int32, copy=False).view(np.int32).data
        starts, end, width, fixed, held = [0], 0, self._width, 1 + self._properties, len(words)
        while end < held:
            length = lengths[end]
            end += length * width + fixed
            if length < 0 or end > left:
                raise ValueError(f"a streamline claims {length:,} points, which it does not hold")
            if end <= held:
                starts.append(end)
        return starts, end

    def _blocks(self) -> Iterator[tuple[Array, Array, Array]]:
        """Yield the words of whole streamlines, the place of each coordinate in them, and points in RAS."""
        done, streamlines, step = 0, 0, 3 * points_in_a_block()
        with reading(self.path, "a .trk tractogram"), self.path.open("rb") as file:
            wanted = step
            while left := self._words - done:
                file.seek(_HEADER_BYTES + 4 * done)
                words = np.empty(min(wanted, left), self._float)
                if file.readinto(words.data) < words.nbytes:
                    raise ValueError("it was cut short")
                starts, next_end = self._whole_streamlines(words, left)
                # One streamline may be longer than a block.
                wanted = step if starts[-1] else next_end
                fixed = 1 + self._properties
                lengths = (np.diff(starts) - fixed) // self._width
                others = np.repeat(np.arange(len(lengths)) * fixed + 1, lengths)
                places = (np.arange(len(others)) * self._width + others)[:, None] + np.arange(3)
                if not np.isfinite(stored := words[places]).all():
                    raise ValueError("a point within a streamline is not finite")
                done, streamlines = done + starts[-1], streamlines + len(lengths)
                yield words[: starts[-1]], places, transform(self._world_from_stored, stored)
            self.check_count(streamlines)

    def parts(self) -> Iterator[Array]:
        return (points for _, _, points in self._blocks())

    def write_bytes(self, file: BinaryIO, motion: Motion) -> None:
        assert motion.target
        header = _on_grid(self._header, motion.target)
        stored_from_world = inverse(get_affine_trackvis_to_rasmm(header).astype(float), "The target's grid")
        file.write(header.tobytes())
        for words, places, points in self._blocks():
            words[places] = as_float32(transform(stored_from_world, motion.move(points)), self.name)
            file.write(words.data)
        if 0 < header["nb_streamlines"] < self.streamlines:
            header["nb_streamlines"] = self.streamlines
            file.seek(0)
            file.write(header.tobytes())

    def describe(self) -> dict[str, Any]:
        return super().describe() | {
            "scalars_per_point": self._width - 3,
            "properties_per_streamline": self._properties,
            "grid": show_shape(self._header["dimensions"].tolist()),
        }
