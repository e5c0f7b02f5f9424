"""How well two images line up, whatever their contrasts."""

import math

import numpy as np

from warpcli.geometry.grid import Box
from warpcli.geometry.matrices import Array
from warpcli.io.image import Image

BINS = 32
# With fewer, the joint histogram is too sparse to tell dependence from chance.
FEWEST_SAMPLES = 64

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
    return shared_information(_subsample(a), reference)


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
    return len(known) >= FEWEST_SAMPLES and bool(known.min() < known.max())


def binned(values: Array, bins: int) -> Array:
    """Each value's bin; -1 for NaN. A few hot samples do not squeeze the rest into one bin."""
    known = np.isfinite(values)
    if not has_contrast(values):
        return np.where(known, 0, -1)
    low, high = np.percentile(values[known], (0.5, 99.5))
    if low == high:
        low, high = values[known].min(), values[known].max()
    scaled = np.clip((values - low) / (high - low) * bins, 0, bins - 1)
    return np.where(known, scaled, -1).astype(np.intp)


def _entropy(counts: Array) -> float:
    """With Miller and Madow's correction, without which few samples look related."""
    counts = counts[counts > 0]
    shares = counts / counts.sum()
    return float(-(shares * np.log(shares)).sum() + (len(counts) - 1) / (2 * counts.sum()))


def shared_information(a: Array, b: Array) -> float:
    """Twice the mutual information over the sum of the entropies, for samples of `a` at those of `b`.

    Where `a` is NaN it tells nothing of `b`, so a close match on a sliver of overlap scores little.
    """
    a, b = a[np.isfinite(b)], b[np.isfinite(b)]
    overlap = np.isfinite(a)
    if (count := int(overlap.sum())) < FEWEST_SAMPLES:
        return 0.0
    bins = min(BINS, max(2, math.isqrt(count // 8)))
    of_a, of_b = binned(a, bins)[overlap], binned(b, bins)
    own_a, own_b = _entropy(np.bincount(of_a)), _entropy(np.bincount(of_b[overlap]))
    mutual = own_a + own_b - _entropy(np.bincount(of_a * bins + of_b[overlap]))
    total = own_a + _entropy(np.bincount(of_b))
    return min(1.0, max(0.0, 2 * mutual * count / len(b) / total)) if total else 0.0
