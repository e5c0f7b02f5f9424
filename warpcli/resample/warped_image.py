"""A warped image, computed block by block as it is read."""

import threading
import weakref
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import product

import numpy as np

from warpcli.engines.dtypes import sum_type
from warpcli.engines.interface import KERNELS, NoRoomForImage
from warpcli.geometry.field_lookup import Lookup
from warpcli.geometry.grid import Box, Grid, as_shape
from warpcli.geometry.maps import Map, MapLike, Matrix, as_map, entry_count, frame_count, merged, of_frame
from warpcli.geometry.matrices import Array
from warpcli.io.image import SLAB_BYTES, Image
from warpcli.io.memory_maps import copied_out
from warpcli.resample.fields.field_windows import need_windows
from warpcli.resample.fields.finite_differences import coverage_widths
from warpcli.resample.frame_groups import FrameGroups
from warpcli.resample.input_windows import WindowInterpolator, fits_whole, voxel_bytes
from warpcli.resample.interpolation import Interpolator, Sampling
from warpcli.resample.locator import Locator
from warpcli.resample.lowering import as_affine, as_matrix, frame_affines, lower
from warpcli.resample.part_in_view import part_in_view
from warpcli.resample.planes_and_channels import Fill, in_parts
from warpcli.resample.separable import is_separable
from warpcli.resample.small_frames import warped_at_once
from warpcli.resample.tabulation import tabulated
from warpcli.resample.tiles import POSITION_BYTES, filled_by_tiles, for_each_tile
from warpcli.resample.whole_voxels import Copier, WholeMove
from warpcli.runtime.memory import Share, room_for
from warpcli.runtime.progress import Progress
from warpcli.runtime.threads import Background

# A rotation's rows have length 1 only up to the rounding of a float32 header.
NO_SHRINKING = 1 + 1e-5

# What is left for a widened kernel to do once the image has been shrunk axis by axis.
_AFTER_SHRINKING = 2

# The bytes of a frame that takes as long to decode as a thread does to start.
_WORTH_A_THREAD = 1 << 16


class _Frame:
    """One frame's maps and interpolator, which all its tiles share."""

    def __init__(self, warp: "Warp", index: int) -> None:
        self.index = index
        # A cycle would keep the samples of each plane of a stack until a collection.
        self._warp: Warp = weakref.proxy(warp)
        image, sampling = warp.image, warp.sampling
        self._antialias = sampling.antialias and not sampling.kernel.copies
        self._lowered = warp.lowered(index)
        if self._antialias and (shrunk := self._shrunk(image)) is not image:
            maps = of_frame(warp.index_maps, index)
            self._lowered = lower([*maps, shrunk.grid.index_from_world @ image.grid.world_from_index])
            image = shrunk
        self._widths = None
        if (matrix := as_affine(self._lowered)) is not None:
            if self._antialias:
                self._widths = _real_widths(np.linalg.norm(matrix[:3, :3], axis=1))
            self._antialias = False
            if self._widths is None and all(map(float.is_integer, matrix.ravel().tolist())):
                # Every position is a sample, which any kernel gives back as it is.
                sampling = replace(sampling, kernel=KERNELS["nearest"])
        self._image, self._sampling = image, sampling
        self._interpolator: Interpolator | WindowInterpolator
        self._copier = self._copier_for(matrix) if image is warp.image else None
        if self._copier:
            return
        as_given = image is warp.image and sampling is warp.sampling
        fits = warp.fits if as_given else fits_whole(warp.locator.engine, image, voxel_bytes(image, sampling))
        if not fits or (warp.reads_part and image is warp.image):
            self._interpolator = self._in_windows()
        else:
            block = warp.samples(index) if image is warp.image else image.read(index)
            self._interpolator = Interpolator(
                warp.locator.engine, sampling, sampling.padded(block, image.grid)
            )

    def _in_windows(self) -> WindowInterpolator:
        warp, image, matrix = self._warp, self._image, as_affine(self._lowered)
        # The input's samples to each position. A field is taken to keep volumes.
        each = warp.grid.spacing.prod() / image.grid.spacing.prod()
        needed = warp.grid.box.size * max(1, each if matrix is None else abs(np.linalg.det(matrix)))
        return WindowInterpolator(warp.locator.engine, self._sampling, image, self.index, needed)

    @property
    def windows(self) -> int:
        """The bytes that a position takes, if tiles read windows; else 0."""
        locator = self._warp.locator
        fields = need_windows(locator.engine, [part.worked_out(locator) for part in self._lowered])
        # Of a copy too: near cubes stay in the processor's cache however their axes are permuted.
        if not (self._copier or isinstance(self._interpolator, WindowInterpolator) or any(fields)):
            return 0
        # A matrix needs no array of positions, only a window of about twice the tile.
        is_matrix = as_affine(self._lowered) is not None
        return 2 * voxel_bytes(self._image, self._sampling) if is_matrix else POSITION_BYTES

    def _copier_for(self, matrix: Array | None) -> Copier | None:
        """Return what copies this frame, if only whole voxels move and all else is the fill."""
        warp, image, frame = self._warp, self._warp.image, self.index
        if not (move := WholeMove.of_matrix(matrix)):
            return None
        shape, box = image.grid.shape, warp.grid.box
        if warp.sampling.padding not in ("zeros", "cutoff") and move.covered(box, shape) != box:
            return None
        if warp.fits and not warp.reads_part:
            block = warp.samples(frame)
            return Copier(move, shape, lambda part: block[part.slices], warp.sampling.fill)
        image = image.for_any_order()
        return Copier(move, shape, lambda part: copied_out(image.read(frame, part)), warp.sampling.fill)

    def _shrunk(self, image: Image) -> Image:
        """Shrink the input axis by axis by as much as every position does, since a wide kernel is slow."""
        warp, matrix = self._warp, as_affine(self._lowered)
        if matrix is not None and is_separable(matrix):
            return image
        spots = product(*(np.unique(np.linspace(0, n - 1, 3, dtype=int)) for n in warp.grid.shape))
        widths = [
            coverage_widths(warp.locator, self._lowered, warp.grid, Box(as_shape(spot), (1, 1, 1)))
            for spot in spots
        ]
        factor = np.maximum(np.min(widths, axis=0).ravel() / _AFTER_SHRINKING, 1)
        shape = as_shape(np.ceil(image.grid.shape / factor).clip(1))
        if shape == image.grid.shape:
            return image
        padding = "border" if warp.sampling.padding in ("zeros", "cutoff") else warp.sampling.padding
        sampling = replace(
            warp.sampling, kernel=KERNELS["linear"], padding=padding, dtype=sum_type(image.dtype), clip=False
        )
        return Warp(image, image.grid.resized(shape), [], sampling, warp.locator, silent=True).as_image()

    def fill(self, tile: Box, out: Array) -> None:
        if self._copier:
            self._copier.fill(tile, out)
            return
        locator, widths = self._warp.locator, self._widths
        if self._antialias:
            widths = _real_widths(coverage_widths(locator, self._lowered, self._warp.grid, tile))
        try:
            self._interpolator.sample(*locator.for_engine(self._lowered, tile), out, widths)
            return
        except NoRoomForImage:
            # Another process has taken memory that the GPU had free.
            if isinstance(self._interpolator, WindowInterpolator):
                raise
            self._interpolator = self._in_windows()
        self.fill(tile, out)


def _real_widths(widths: Array) -> Array | None:
    shrinks = widths > NO_SHRINKING
    return np.where(shrinks, widths, 1) if shrinks.any() else None


def with_shared_positions(maps: Sequence[MapLike], grid: Grid, locator: Locator) -> Sequence[MapLike]:
    """Replace the maps that all frames share, at the start of a chain, by one field of their positions.

    `maps` start from the grid's indices. Each frame then reads that one field, whatever the maps cost.
    """
    count = next((at for at, part in enumerate(maps) if frame_count([part]) > 1), len(maps))
    shared = lower(maps[:count])
    if as_matrix(shared) is not None or grid.box.size * 24 > room_for(Share.SHARED_POSITIONS):
        return maps
    positions = np.moveaxis(np.empty((3, *grid.shape[::-1])), 0, -1)
    filled_by_tiles(locator.engine, grid.box, positions, partial(locator.locate, shared))
    return [Lookup.of(positions, np.eye(4), outside="edge", absolute=True), *maps[count:]]


class Warp:
    """The reader of `image` warped onto `grid`. `maps` go from that grid's world to the image's."""

    def __init__(
        self,
        image: Image,
        grid: Grid,
        maps: Sequence[MapLike],
        sampling: Sampling,
        locator: Locator,
        *,
        silent: bool = False,
    ) -> None:
        in_view = part_in_view(image, grid, maps, locator)
        self.image, self.reads_part = image.for_part(in_view) if in_view else image, bool(in_view)
        self.grid, self.sampling, self.locator = grid, sampling, locator
        self.maps, self.unshared_maps = maps, [grid.world_from_index, *maps, image.grid.index_from_world]
        self._progress = Progress(grid.box.size * image.frames, silent=silent)
        self._frame: _Frame | None = None
        alike = not sampling.alpha and frame_count(maps) == entry_count(maps, "channel") == 1
        self._groups = None
        if alike and not in_view and image.frames > 1:
            # A GPU would wait while a group is read.
            costly = locator.engine.device == "cpu" and any(as_map(part).as_matrix is None for part in maps)
            self._groups = FrameGroups(image, grid, costly_positions=costly)
        self._lock = threading.Lock()
        self._ahead: tuple[int, Background[Array]] | None = None

    @cached_property
    def index_maps(self) -> Sequence[MapLike]:
        """From the output's indices to the input's."""
        shares = self.image.frames > 1 and not self._in_parts
        maps = tabulated(self.unshared_maps, self.grid, self.locator)
        return with_shared_positions(maps, self.grid, self.locator) if shares else maps

    @cached_property
    def _in_parts(self) -> Fill | None:
        return in_parts(self)

    def part(self, image: Image, grid: Grid, maps: Sequence[MapLike], sampling: Sampling) -> "Warp":
        """A warp that does some of this one's work."""
        part = Warp(image, grid, maps, sampling, self.locator, silent=True)
        part.reads_part = self.reads_part
        return part

    @cached_property
    def fits(self) -> bool:
        """Whether a frame of the input may be held whole."""
        return fits_whole(self.locator.engine, self.image, voxel_bytes(self.image, self.sampling))

    @cached_property
    def _merged(self) -> list[Map]:
        return merged(self.index_maps)

    @cached_property
    def _affines(self) -> Array | None:
        return frame_affines(self.index_maps) if frame_count(self.index_maps) > 1 else None

    def lowered(self, frame: int) -> list[Map]:
        if self._affines is None:
            return lower(of_frame(self._merged, frame))
        return [Matrix(self._affines[frame])]

    def samples(self, frame: int) -> Array:
        """Return a frame of the input, and start decoding the next, for which a GPU would otherwise wait."""
        index, ahead = self._ahead or (None, None)
        block = ahead.result() if ahead and index == frame else self.image.read(frame)
        following = frame + 1 < self.image.frames and self.image.frame_bytes >= _WORTH_A_THREAD
        self._ahead = (frame + 1, Background(partial(self.image.read, frame + 1))) if following else None
        return block

    def as_image(self) -> Image:
        # A thin slab, once turned, needs a window many times its size.
        slab_bytes = min(SLAB_BYTES, room_for(Share.SLAB)) if self.fits else room_for(Share.SLAB)
        return replace(
            self.image, grid=self.grid, dtype=self.sampling.dtype, reader=self, slab_bytes=slab_bytes
        )

    def _warp_together(self, frames: Image) -> Array:
        """Warp an image whose channels are those of several of this one's frames, into a plane for each."""
        sampling = replace(self.sampling, fill=np.resize(self.sampling.fill, frames.channels))
        warp = self.part(frames, self.grid, self.maps, sampling)
        warp.index_maps = self.index_maps
        planes = np.empty((frames.channels, *self.grid.shape[::-1]), sampling.dtype)
        warp.fill(0, self.grid.box, np.moveaxis(planes, 0, 3))
        return planes

    def read_at_once(self) -> Array | None:
        return None if self._in_parts or self._affines is None else warped_at_once(self, self._affines)

    def read(self, frame: int, box: Box) -> Array:
        block = self._groups.read(frame, box, self.samples, self._warp_together) if self._groups else None
        if block is not None:
            self._progress.advance(box.size)
            return block
        out = np.empty((*box.shape[::-1], self.image.channels), self.sampling.dtype)
        self.fill(frame, box, out)
        return out

    def fill(self, frame: int, box: Box, out: Array) -> None:
        """Compute a block into `out`, which is `[z, y, x, channel]`."""
        if self._in_parts:
            self._in_parts(frame, box, out)
            self._progress.advance(box.size)
            return
        with self._lock:
            if self._frame is None or self._frame.index != frame:
                # Let go of the last frame before the next is read.
                self._frame = None
                self._frame = _Frame(self, frame)
            current = self._frame

        def fill(tile: Box) -> None:
            current.fill(tile, out[tile.within(box).slices])
            self._progress.advance(tile.size)

        for_each_tile(self.locator.engine, box, fill, windows=current.windows)
