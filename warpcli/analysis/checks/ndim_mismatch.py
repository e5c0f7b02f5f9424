"""`--ndim` on an image that names its own axes, where the job then does other than was asked."""

import numpy as np

from warpcli.geometry.grid import Grid
from warpcli.geometry.matrices import Array, is_affine
from warpcli.geometry.planes import slice_read
from warpcli.io.image import Image
from warpcli.resample.lowering import frame_matrices
from warpcli.runtime.context import current_job, warn
from warpcli.transforms.chain import Chain
from warpcli.transforms.planar_links import is_solid

_SAMPLES = 1e-3


def _moves_z(chain: Chain, source: Grid) -> bool:
    """Whether the reference's planes lie between the input's. A z in `--shape` or `--spacing` is meant."""
    target = chain.unresampled or source
    return slice_read([target.world_from_index, *chain.maps, source.index_from_world]) is None


def _magnifies(matrix: Array) -> bool:
    """Whether it scales x and y alike, as one number for all axes does."""
    sizes = np.linalg.svd(matrix[:2, :2], compute_uv=False)
    return is_affine(matrix) and abs(sizes[0] / sizes[1] - 1) < 0.05 and abs(sizes[0] - 1) > _SAMPLES


def warned_of_axes(ndim: int, chain: Chain, target: Grid | None, image: Image | None) -> bool:
    """Warn if `ndim` is not the job's dimension and the result differs for that. Return whether it does."""
    source, job = chain.source, current_job()
    if source is None or target is None or source.ndim == ndim:
        return False
    per_axis = any(bound.link.ndim for bound in chain.links)
    # A transform of the image's own dimension says more about one job than an option for many does.
    if per_axis and "ndim" in job.options_inherited:
        return False
    matrices = frame_matrices([target.world_from_index, *chain.maps, source.index_from_world])
    name = image.name if image else "the image"
    if ndim == 2 and not any(is_solid(bound.link) for bound in chain.links) and _moves_z(chain, source):
        warn(
            "axes",
            f"--ndim 2 leaves z alone, but the reference has other slices than {name}, "
            "so z is resampled too. To keep the planes, give a 2D reference or a two-number --shape.",
        )
        return True
    is_series = image is not None and image.frames > 1 and "shape" not in job.options_given
    if ndim == 3 and is_series and not per_axis and matrices and _magnifies(matrices[0]):
        warn(
            "axes",
            f"--ndim 3 is only for a bare array: {name} names its planes as frames, "
            "so only x and y are scaled. Save it with a z axis, or as .npy.",
        )
        return True
    return False
