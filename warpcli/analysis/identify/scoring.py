"""Score how well a map lines two images up, on small grey copies of them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import combinations

import numpy as np

from warpcli.analysis.alignment import brightness, has_contrast, shared_information
from warpcli.engines.interface import KERNELS
from warpcli.errors import InputError
from warpcli.geometry.grid import Grid, as_shape
from warpcli.geometry.maps import MapLike, as_map, inverted
from warpcli.geometry.matrices import Array, affine, transform
from warpcli.io.image import Image
from warpcli.resample.at_points import located, within
from warpcli.resample.interpolation import Interpolator, Sampling
from warpcli.resample.locator import Locator
from warpcli.resample.warped_image import Warp

# By dimension: the samples of a small copy, and the cells to an axis by which its coverage is counted.
_SAMPLES, _CELLS = {2: 1 << 18, 3: 1 << 20}, {2: 48, 3: 12}
_POINTS = 1 << 15
# In samples of the image. Headers in float32 and matrices in six digits stay well below this.
_SAME = 0.02
# In radians, and as a share of the overlap's radius: about 3 degrees and 5 mm on a head.
_NUDGE = 0.05

_FLOAT = np.dtype(np.float32)


class SmallGreyCopy:
    """A small grey copy of one frame, read by the indices of the image itself."""

    def __init__(self, image: Image, frame: int, locator: Locator) -> None:
        self.grid = image.grid
        small = image.grid.resized(_small_shape(image.grid))
        self.sample_size = small.spacing
        shrinking = Sampling(
            KERNELS["linear"],
            "border",
            np.zeros(image.channels),
            _FLOAT,
            antialias=True,
            alpha=image.meaning.alpha,
        )
        grey = brightness(
            image, Warp(image, small, [], shrinking, locator, silent=True).read(frame, small.box)
        )
        if not has_contrast(grey):
            raise InputError(
                f"{image.name} is blank or tiny, so nothing can be lined up with it.",
                hint="Give the two images that were registered, not only their grids.",
            )
        # NaN is how many tools mask the background.
        block = np.nan_to_num(grey, nan=np.nanmin(grey)).astype(_FLOAT)[..., None]
        reading = Sampling(KERNELS["linear"], "border", np.zeros(1), _FLOAT)
        self._interpolator = Interpolator(locator.engine, reading, reading.padded(block, small))
        self._small_from_index = small.index_from_world @ image.grid.world_from_index
        # On a lattice, the map that lands on samples would be the only one that interpolation does not blur.
        self.points = np.random.default_rng(0).random((_POINTS, 3)) * np.subtract(image.grid.shape, 1)

    def at(self, indices: Array) -> Array:
        values = np.empty((1, 1, len(indices), 1), _FLOAT)
        if len(indices):
            self._interpolator.sample([self._small_from_index], indices[None, None], values)
        return values.ravel()

    def share_reached(self, indices: Array) -> float:
        cells = np.minimum(self.grid.shape, _CELLS[self.grid.ndim])
        reached = np.zeros(cells, bool)
        cell = ((indices + 0.5) / self.grid.shape * cells).astype(int).clip(0, cells - 1)
        reached[tuple(cell.T)] = True
        return float(reached.mean())


def _small_shape(grid: Grid) -> tuple[int, int, int]:
    """Return the shape of a small copy. The finest axes shrink first, so that thick slices stay apart."""
    size = grid.spacing[: grid.ndim].min()
    while True:
        shape = np.ceil(grid.shape * np.minimum(grid.spacing / size, 1))
        if shape.prod() <= _SAMPLES[grid.ndim]:
            return as_shape(shape)
        size *= 1.1


@dataclass(frozen=True, eq=False)
class Trial:
    """One map, tried on two images: the `indices` of `end` to which it takes the points of `start`."""

    start: SmallGreyCopy
    end: SmallGreyCopy
    indices: Array
    locate: Callable[[Array], Array]
    """Takes any other indices of `start` to those of `end`."""

    @staticmethod
    def of(
        maps: Sequence[MapLike], source: SmallGreyCopy, target: SmallGreyCopy, locator: Locator
    ) -> "Trial":
        """`maps` go from the target's world to the source's."""
        start, end = target, source
        if any(as_map(part).undoes for part in maps):
            # The score is the same from either side, and a misread field is slow or impossible to invert.
            start, end, maps = source, target, inverted(maps, "The transform")
        steps = [start.grid.world_from_index, *maps, end.grid.index_from_world]
        locate = partial(located, locator, steps)
        return Trial(start, end, locate(start.points), locate)

    @cached_property
    def score(self) -> float:
        """The normalised mutual information in the overlap, times the share that the overlap has.

        That share is of whichever image lies more within the other, so a slab or a crop loses nothing.
        """
        inside = within(self.indices, self.end.grid)
        share = max(float(inside.mean()), self.end.share_reached(self.indices[inside]))
        return share * self._information(self.start.points, inside)

    def _information(self, points: Array, inside: Array) -> float:
        return shared_information(self.start.at(points[inside]), self.end.at(self.indices[inside]))

    def nudged(self) -> list[float]:
        """The information left after each small shift and turn, as a share of this map's own."""
        grid, points, inside = self.start.grid, self.start.points, within(self.indices, self.end.grid)
        shares = []
        for nudge in _nudges(grid, points[inside]):
            moved = transform(nudge, points)
            both = inside & within(moved, grid)
            if own := self._information(points, both):
                shares.append(self._information(moved, both) / own)
        return shares

    def same_as(self, other: "Trial") -> bool:
        """Whether two maps agree wherever neither is blank. Tools differ in their rule for a field's rim."""
        if self.start is not other.start:
            return False
        gaps = np.abs(self.indices - other.indices).max(axis=1)
        known = np.isfinite(gaps)
        either = np.isfinite(self.indices[:, 0]) | np.isfinite(other.indices[:, 0])
        return bool(2 * known.sum() > either.sum() and gaps[known].max() <= _SAME)


def _nudges(grid: Grid, points: Array) -> list[Array]:
    """Shifts along, and turns about, the axes of a grid, as matrices on its indices."""
    centre, mm_from_index = points.mean(axis=0), affine(grid.spacing)
    radius = np.linalg.norm(points.std(axis=0) * grid.spacing)
    mm_from_index[:3, 3] = -centre * grid.spacing
    axes = np.flatnonzero(np.array(grid.shape) > 1)
    nudges = []
    for step in (-_NUDGE, _NUDGE):
        nudges += [affine(shift=np.eye(3)[axis] * step * radius) for axis in axes]
        for plane in combinations(axes, 2):
            nudges.append(np.eye(4))
            nudges[-1][np.ix_(plane, plane)] = [[np.cos(step), -np.sin(step)], [np.sin(step), np.cos(step)]]
    return [np.linalg.solve(mm_from_index, nudge @ mm_from_index) for nudge in nudges]
