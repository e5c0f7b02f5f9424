"""Tell from their values whether an image's volumes are the components of tensors, vectors or harmonics."""

from collections.abc import Iterator
from itertools import islice
from typing import Literal, NamedTuple

import numpy as np

from warpcli.analysis.sampled_slices import occupied_box, sample_slices
from warpcli.geometry.grid import Box
from warpcli.geometry.matrices import Array
from warpcli.io.image import Image, SequentialReader
from warpcli.resample.reorientation import tensor_entries
from warpcli.transforms.registry import LAYOUTS

# Even orders, from 4 to 16.
_HARMONIC_COUNTS = (15, 28, 45, 66, 91, 120, 153)
_MOST_PEAKS = 10
_COMPONENTS_READ = 6
_FEWEST_VOXELS = 12
_MOST_VOXELS = 4096


class Directed(NamedTuple):
    kind: Literal["tensor", "vector", "peaks", "harmonics"]
    layouts: tuple[str, ...] = ()
    """For tensors, the choices of `--layout` that have their order."""


def guess_directed(image: Image) -> Directed | None:
    """Judge an image whose frames, or else its channels, may be components."""
    count, ndim = image.frames * image.channels, image.grid.ndim
    harmonics = ndim == 3 and count in _HARMONIC_COUNTS
    vectors = count == ndim or (ndim == 3 and count % 3 == 0 and count <= 3 * _MOST_PEAKS)
    if not (harmonics or vectors):
        return None
    if isinstance(image.reader, SequentialReader):
        # Else the job would inflate them again.
        image.reader.keep_first(_COMPONENTS_READ)
    components = _components(image)
    planes = [next(components)]
    # A small mask, such as one tract's, can lie between the slices.
    if np.count_nonzero(planes[0]) < 8 * _FEWEST_VOXELS and (region := occupied_box(image)):
        components = _components(image, region)
        planes = [next(components)]
    if count != 6 and not harmonics and planes[0].min() >= 0 and planes[0].max() > 1.01:
        return None
    planes.append(next(components))
    if count > 6 and _repeats(*planes):
        return None
    values = np.stack([*planes, *islice(components, _COMPONENTS_READ - 2)], axis=-1)
    voxels = _held(values)
    if len(voxels) < _FEWEST_VOXELS:
        return None
    if count == 6 and (layouts := _tensor_layouts(values)):
        return Directed("tensor", layouts)
    if harmonics and _are_harmonics(voxels):
        return Directed("harmonics")
    first = values[..., :ndim]
    if vectors and (_are_unit(_held(first)) or _flip_at_random(first) or (count > 3 and _are_peaks(voxels))):
        return Directed("vector" if count == ndim else "peaks")
    return None


def _components(image: Image, region: Box | None = None) -> Iterator[Array]:
    """Yield some whole rows of each component as `[slice, y, x]`, with 0 for what is not finite."""
    for frame in range(image.frames):
        block = sample_slices(image, frame, region)
        # Only rows are left out, as neighbours along x are compared.
        rows = block[:, :: max(1, block[..., 0].size // (2 * _MOST_VOXELS))].astype(float)
        yield from np.moveaxis(np.where(np.abs(rows) < 1e30, rows, 0), -1, 0)


def _held(values: Array) -> Array:
    """The voxels that are not masked out, as `[voxel, component]`."""
    voxels: Array = values[values.any(-1)]
    return voxels[:: 1 + len(voxels) // _MOST_VOXELS]


def _length(vectors: Array) -> Array:
    return np.asarray(np.sqrt(np.einsum("...i,...i", vectors, vectors)))


def _repeats(first: Array, second: Array) -> bool:
    """Whether two volumes are as alike as two frames of a series."""
    return bool(np.abs(second - first).sum() < 0.3 * np.abs(first).sum())


def _tensor_layouts(values: Array) -> tuple[str, ...]:
    _, height, width, _ = values.shape
    # A fit without a mask is noise outside the head.
    middle = values[:, height // 3 : height - height // 3, width // 3 : width - width // 3]
    voxels, inner = _held(values), _held(middle)
    found = []
    for name, layout in LAYOUTS.items():
        entries = tensor_entries(layout, 3)
        # xx, yy, zz, then yz, xz, xy.
        order = sorted(range(6), key=lambda at: _rank(*entries[at]))
        share = _tensor_share(voxels[:, order])
        if share > 0.6 or (share > 0.1 and _tensor_share(inner[:, order]) > 0.85):
            found.append(name)
    return tuple(found)


def _rank(row: int, column: int) -> int:
    return row if row == column else 6 - row - column


def _tensor_share(voxels: Array) -> float:
    """The share of `[voxel, (xx, yy, zz, yz, xz, xy)]` that is positive definite, and like a tensor."""
    xx, yy, zz, yz, xz, xy = voxels.T
    determinant = xx * yy * zz + 2 * xy * xz * yz - xx * yz**2 - yy * xz**2 - zz * xy**2
    definite = voxels[(xx > 0) & (xx * yy > xy**2) & (determinant > 0)]
    if len(definite) < _FEWEST_VOXELS:
        return 0
    diagonal, others = definite[:, :3], definite[:, 3:]
    size = diagonal.mean(1)
    shaped = (diagonal.min(1) > 0.05 * size) & (np.abs(others).mean(1) < 0.7 * size)
    # Six echoes of a decay are positive definite too, but never negative, nor diffusivities in mm^2/s.
    signed = (others < 0).mean() > 0.05 or not others.any() or 1e-4 < size.mean() < 4e-3
    return len(definite) / len(voxels) if signed and shaped.mean() > 0.6 else 0


def _are_harmonics(voxels: Array) -> bool:
    """The mean is positive, and the five terms of order 2 take both signs."""
    mean, terms = voxels[:, 0], voxels[:, 1:]
    if (mean > 0).mean() < 0.9:
        return False
    # The noise around an unmasked series takes both signs too, so only the bright voxels count.
    bright = mean >= 0.999 * mean[mean > 0].mean()
    terms, mean = terms[bright], mean[bright]
    # A single sharp lobe has a ratio of sqrt(5).
    ratio = _length(terms).sum() / mean.sum()
    return bool(0.03 < ratio < 3 and 0.15 < (terms < 0).sum() / np.count_nonzero(terms) < 0.85)


def _are_unit(vectors: Array) -> bool:
    if len(vectors) < _FEWEST_VOXELS:
        return False
    length = _length(vectors)
    # An earlier interpolation shortens some. Fractions have length 1 where one of them is all there is.
    unit = np.abs(length - 1) < 0.01
    oblique = unit & ((vectors.min(1) < -0.05) | (vectors.sum(1) > 1.15))
    return bool(unit.mean() > 0.6 and oblique.mean() > 0.2 and (length > 1.05).mean() < 0.01)


def _flip_at_random(vectors: Array) -> bool:
    """Whether neighbours lie along one line but often point opposite ways, as scaled eigenvectors do."""
    length = _length(vectors)
    both = (length[..., 1:] > 0) & (length[..., :-1] > 0)
    if both.sum() < 8 * _FEWEST_VOXELS:
        return False
    units = vectors / np.where(length > 0, length, 1)[..., None]
    left, right = units[..., :-1, :][both], units[..., 1:, :][both]
    cosines = np.einsum("ij,ij->i", left, right)
    # Maps that are nearly copies of each other all lie along one line, and so do thresholded ones locally.
    varied = np.linalg.eigvalsh(left.T @ left / len(left))[-2] > 0.15 and (left != 0).mean() > 0.95
    lined_up = np.abs(cosines) > (0.9 if vectors.shape[-1] == 3 else 0.98)
    return bool(varied and lined_up.mean() > 0.5 and (cosines[lined_up] < 0).mean() > 0.05)


def _are_peaks(voxels: Array) -> bool:
    """Whether two triples of signed values are each present or absent as a whole, the longer one first."""
    first, second = voxels[:, :3], voxels[:, 3:]
    if ((first < 0).mean(0) > 0.05).sum() < 2 or (_length(first) >= _length(second)).mean() < 0.99:
        return False
    present = np.count_nonzero(second, axis=1)
    if (first != 0).mean() < 0.95 or (present % 3 > 0).mean() > 0.05:
        return False
    # Principal components come in order too, but only where the later ones are far smaller.
    return bool((present == 0).mean() > 0.02 or _length(second).sum() > 0.25 * _length(first).sum())
