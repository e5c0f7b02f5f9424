"""The mean of a series over its frames, or of a stack over its planes, in which drift shows as blur."""

import threading
from dataclasses import replace

import numpy as np

from warpcli.analysis.preview.subsampled_copy import Subsampling
from warpcli.geometry.grid import Box, Shape
from warpcli.geometry.matrices import Array, affine
from warpcli.io.image import SLAB_BYTES, ArrayReader, Image, Reader, SequentialReader, row_bands
from warpcli.runtime.plurals import counted

# The longest side is the first of these that keeps no more samples than a cube of the last.
_SIDES = (768, 512, 256, 128)
_NOTHING = np.empty((0, 2, 3), int), 0


class RunningMean:
    """Adds up every n-th sample of the blocks that are read through `watched`.

    Blocks may come in any order, overlap or come twice: each sample counts once.
    """

    def __init__(self, image: Image, over_planes: bool) -> None:
        self._full, grid = image, image.grid
        self.over_planes = over_planes and grid.shape[2] > 1
        sizes = grid.shape[: 2 if over_planes else 3]
        longest = next(side for side in _SIDES if np.minimum(sizes, side).prod() <= _SIDES[-1] ** 3)
        self._kept = Subsampling(image, (longest, longest, grid.shape[2] if over_planes else longest))
        nx, ny, nz = self._kept.grid.shape
        self._counts = np.zeros((1 if over_planes else nz, ny, nx), np.int32)
        self._sums = np.zeros((*self._counts.shape, len(self._kept.channels)))
        # For each frame, the corners of the blocks that were added, and how many samples they held.
        self._added: dict[int, tuple[Array, int]] = {}
        self._whole_frames: set[int] = set()
        self._lock = threading.Lock()

    @property
    def watched(self) -> Image:
        """The same image, whose blocks are added as they go by."""
        reader = self._full.reader
        watcher = _SequentialWatcher if isinstance(reader, SequentialReader) else Watcher
        return replace(self._full, reader=watcher(reader, self))

    @property
    def words(self) -> str:
        frames, planes = self._full.frames, self._full.grid.shape[2]
        over = [counted(planes, "plane")] * self.over_planes + [counted(frames, "frame")] * (frames > 1)
        return f"mean of {' and '.join(over)}"

    @property
    def has_gaps(self) -> bool:
        """Whether a part was never read, as under a crop."""
        return not self._counts.all()

    def add(self, frame: int, box: Box, block: Array) -> None:
        if (found := self._kept.within(box)) is None:
            return
        place, given = found
        with self._lock, np.errstate(all="ignore"):
            if (earlier := self._overlaps(frame, place)) is None:
                return
            added = 0
            # Plane by plane, since a block may be a whole stack.
            for z, plane in enumerate(block[given]):
                new = np.ones(plane.shape[:2], bool)
                for (x0, y0, z0), (x1, y1, z1) in earlier:
                    new[y0:y1, x0:x1] &= not z0 <= z < z1
                values = plane[..., self._kept.channels]
                if self._full.meaning.complex:
                    # The phase may differ between frames.
                    values = np.hypot(values[..., :1], values[..., 1:]) * [1, 0]
                _, rows, columns = place.slices
                at = 0 if self.over_planes else place.start[2] + z, rows, columns
                self._sums[at] += values if new.all() else np.where(new[..., None], values, 0)
                self._counts[at] += new
                added += int(np.count_nonzero(new))
            if added:
                self._note(frame, place, added)

    def _overlaps(self, frame: int, place: Box) -> Array | None:
        """The corners, within a block, of its parts that were added before. None if the whole frame was."""
        if frame in self._whole_frames:
            return None
        corners = (self._added.get(frame, _NOTHING)[0] - place.start).clip(0, place.shape)
        return np.asarray(corners[(corners[:, 0] < corners[:, 1]).all(1)])

    def _note(self, frame: int, place: Box, added: int) -> None:
        corners, count = self._added.pop(frame, _NOTHING)
        if count + added == self._kept.grid.box.size:
            self._whole_frames.add(frame)
        else:
            own = [[place.start, np.add(place.start, place.shape)]]
            self._added[frame] = np.concatenate([corners, own]), count + added

    def read_all(self, block: Shape | None = None) -> None:
        """Read an image that nothing else in this process does, by blocks of that shape or else by slabs."""
        image, grid = self.watched, self._full.grid
        rows = SLAB_BYTES * grid.shape[1] * grid.shape[2] // image.frame_bytes
        for frame in range(image.frames):
            for box in grid.box.tiles(block) if block else row_bands(grid.shape, rows):
                image.read(frame, box)

    def image(self) -> Image:
        """The mean so far, which is NaN where nothing was read. That of planes lies on the middle one."""
        grid = self._kept.grid
        if self.over_planes:
            grid = grid.regridded((*grid.shape[:2], 1), affine(shift=(0, 0, grid.shape[2] // 2)))
        with np.errstate(all="ignore"):
            mean = self._sums / self._counts[..., None]
        reader = ArrayReader(mean[None])
        return replace(
            self._full, grid=grid, dtype=mean.dtype, reader=reader, frames=1, channels=mean.shape[3]
        )


class Watcher:
    """A reader that passes another's blocks on, and adds them to `mean`."""

    def __init__(self, reader: Reader, mean: RunningMean) -> None:
        self._reader, self.mean = reader, mean

    def read(self, frame: int, box: Box) -> Array:
        block = self._reader.read(frame, box)
        self.mean.add(frame, box, block)
        return block


class _SequentialWatcher(Watcher):
    """Stays a `SequentialReader`, so that a gzipped file is still copied to scratch where that is needed."""

    @property
    def _file(self) -> SequentialReader:
        assert isinstance(self._reader, SequentialReader)
        return self._reader

    def scratch_copy(self) -> Reader:
        return Watcher(self._file.scratch_copy(), self.mean)

    def never_refusing(self) -> Reader:
        return _SequentialWatcher(self._file.never_refusing(), self.mean)

    def keep_first(self, frames: int) -> None:
        self._file.keep_first(frames)
