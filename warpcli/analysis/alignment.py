"""Score how well two images line up, whatever their contrasts, by normalised mutual information."""

import math

import numpy as np

from warpcli.geometry.grid import Box
from warpcli.geometry.matrices import Array
from warpcli.io.image import Image

_BINS = 32
# With fewer, the joint histogram is too sparse to tell dependence from chance.
_FEWEST_SAMPLES = 64

_SLICES, _SAMPLES = 8, 1 << 15


def alignment(a: Image, b: Image) -> float | None:
    """The normalised mutual information of `a` and its reference `b`: 0 if unrelated, 1 if identical.

    It is taken from a few slices of the first frames. None where the sizes differ, or where the reference
    is too small or too flat to line anything up with.
    """
    if a.grid.sizes != b.grid.sizes:
        return None
    reference = _subsample(b)
    if not has_contrast(reference):
        return None
    values = _subsample(a)
    overlap = np.isfinite(values) & np.isfinite(reference)
    # A close match on a sliver of the reference is worth little.
    share = overlap.sum() / np.isfinite(reference).sum()
    return float(share * shared_information(values[overlap], reference[overlap]))


def _subsample(image: Image) -> Array:
    nx, ny, nz = image.grid.shape
    count = min(nz, _SLICES)
    step = math.ceil(math.sqrt(nx * ny * count / _SAMPLES))
    boxes = [Box((0, 0, (2 * n + 1) * nz // (2 * count)), (nx, ny, 1)) for n in range(count)]
    return np.concatenate([brightness(image, image.read(0, box)[:, ::step, ::step]).ravel() for box in boxes])


@np.errstate(all="ignore")
def brightness(image: Image, block: Array) -> Array:
    """One float for each sample of `[..., channel]`, NaN where it has no value."""
    values = block.astype(np.float64)
    if image.meaning.alpha:
        values = values[..., :-1] * values[..., -1:]
    grey = np.linalg.norm(values, axis=-1) if image.meaning.complex else values.mean(axis=-1)
    return np.where(np.isfinite(grey), grey, np.nan)


def has_contrast(values: Array) -> bool:
    known = values[np.isfinite(values)]
    return len(known) >= _FEWEST_SAMPLES and bool(known.min() < known.max())


def _binned(values: Array, bins: int) -> Array:
    # A few hot samples must not squeeze the rest into one bin.
    low, high = np.percentile(values, (0.5, 99.5))
    if low == high:
        low, high = values.min(), values.max()
    return np.asarray(np.clip((values - low) / (high - low) * bins, 0, bins - 1), np.intp)


def _entropy(bins: Array) -> float:
    """With Miller and Madow's correction, without which few samples look related."""
    counts = np.bincount(bins)
    shares = counts[counts > 0] / len(bins)
    return float(-(shares * np.log(shares)).sum() + (len(shares) - 1) / (2 * len(bins)))


def shared_information(a: Array, b: Array) -> float:
    """Twice the mutual information of paired, finite samples, over the sum of their entropies."""
    if not (has_contrast(a) and has_contrast(b)):
        return 0.0
    bins = min(_BINS, math.isqrt(len(a) // 8))
    of_a, of_b = _binned(a, bins), _binned(b, bins)
    return max(0.0, 2 - 2 * _entropy(of_a * bins + of_b) / (_entropy(of_a) + _entropy(of_b)))
