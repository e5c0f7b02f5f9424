"""Downsample one level of a pyramid to the next. Arrays are `[z, y, x, channel]`; steps are (x, y, z)."""

from itertools import combinations, product

import numpy as np

from warpcli.geometry.grid import Shape
from warpcli.geometry.matrices import Array


def _fine_samples(block: Array, step: Shape) -> list[Array]:
    """For each place within a coarse voxel, the samples there. At an odd edge the last ones count twice."""
    excess = [(0, -n % count) for n, count in zip(block.shape, (*step[::-1], 1), strict=True)]
    if any(after for _, after in excess):
        block = np.pad(block, excess, mode="edge")
    nx, ny, nz = step
    return [block[z::nz, y::ny, x::nx] for z, y, x in product(range(nz), range(ny), range(nx))]


def commonest(block: Array, step: Shape) -> Array:
    """Return the most frequent of the fine values in each coarse voxel; in a tie, the first."""
    fine = np.stack(_fine_samples(block, step))
    votes = np.zeros(fine.shape[:-1], np.uint8)
    for one, other in combinations(range(len(fine)), 2):
        votes[one] += (fine[one] == fine[other]).all(-1)
    chosen: Array = np.take_along_axis(fine, votes.argmax(0)[None, ..., None], 0)[0]
    return chosen


def _summed(block: Array, step: Shape, dtype: type[np.floating]) -> Array:
    # An axis at a time, z first, which leaves least to the strided pass along x.
    for along in ((1, 1, step[2]), (1, step[1], 1), (step[0], 1, 1)):
        first, *others = _fine_samples(block, along)
        block = np.add(first, others[0], dtype=dtype) if others else first
    return block


def averaged(block: Array, step: Shape, alpha: bool) -> Array:
    """Return the rounded mean in each coarse voxel. With `alpha`, colours are weighted by opacity."""
    dtype, wide = block.dtype, np.float32 if block.dtype.itemsize <= 2 else np.float64
    with np.errstate(all="ignore"):
        sums = _summed(block, step, wide)
        mean = sums / wide(np.prod(step))
        if alpha:
            weighed = _summed(np.multiply(block[..., :-1], block[..., -1:], dtype=wide), step, wide)
            np.divide(weighed, sums[..., -1:], out=mean[..., :-1], where=sums[..., -1:] > 0)
    if dtype.kind != "f":
        # The largest 64-bit integers round up to a float that is out of their range.
        mean = np.minimum(np.rint(mean), np.nextafter(wide(np.iinfo(dtype).max + 1), 0))
    return np.asarray(mean, dtype)
