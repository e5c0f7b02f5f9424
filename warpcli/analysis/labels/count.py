"""List the ids of a label map, and find how much of each lies within a job's output."""

from collections.abc import Callable, Sequence

import numpy as np

from warpcli.analysis.checks.checked_job import CheckedJob
from warpcli.analysis.labels.read_rows import scanned
from warpcli.geometry.maps import of_frame
from warpcli.geometry.matrices import Array, inverse, is_singular, transform
from warpcli.io.image import Image
from warpcli.io.memory_maps import copied_out
from warpcli.resample.at_points import located, within

_RUNS_KEPT = 8
_ROUNDS = 12


def distinct(values: Array) -> Array:
    """The finite values, sorted, each once. A plain `np.unique` would import `numpy.ma`, which is slow."""
    found = np.unique(values, return_counts=True)[0]
    return np.asarray(found[np.isfinite(found)])


def among(values: Array, ids: Array) -> Array:
    """Which values are in the sorted `ids`."""
    if not len(ids):
        return np.zeros(len(values), bool)
    found: Array = ids[np.searchsorted(ids, values).clip(max=len(ids) - 1)] == values
    return found


def ids_in(block: Array) -> Array:
    """The ids of a block. Only a sample that differs from its earlier neighbours can hold a new one."""
    block = block.squeeze(-1)
    block = block.transpose(np.argsort(np.abs(block.strides))[::-1])
    flat = block.reshape(-1)
    new = np.ones(len(flat), bool)
    np.not_equal(flat[1:], flat[:-1], out=new[1:])
    new[block.shape[2] :] &= flat[block.shape[2] :] != flat[: -block.shape[2]]
    return distinct(flat[new])


def all_ids(image: Image) -> Array:
    return distinct(np.concatenate([ids_in(copied_out(block)) for _, block in scanned(image)]))


def shares_in_view(job: CheckedJob, ids: Array, image: Image | None = None) -> Array:
    """For each of the input's sorted `ids`, about how much of it lies in the output's field of view.

    They are looked for in `image`, a channel or frame of the input, or else in its first frame.
    """
    which, middles, sizes = _some_runs(image or job.image, lambda values: among(values, ids))
    which = np.searchsorted(ids, which)
    inside = np.bincount(which, sizes * _in_view(job, middles), len(ids))
    shares: Array = inside / np.bincount(which, sizes, len(ids))
    return shares


def _some_runs(image: Image, wanted: Callable[[Array], Array]) -> Sequence[Array]:
    """A few runs along x of each wanted id: their ids, middles, and the samples that each stands for."""
    found = []
    for box, block in scanned(image):
        flat = copied_out(block).reshape(-1)
        new = np.ones(len(flat), bool)
        np.not_equal(flat[1:], flat[:-1], out=new[1:])
        new[:: box.shape[0]] = True
        starts = np.flatnonzero(new)
        lengths, kept = np.diff(starts, append=len(flat)), np.flatnonzero(wanted(flat[starts]))
        kept = kept[np.argsort(flat[starts[kept]], kind="stable")]
        _, firsts, counts = np.unique(flat[starts[kept]], return_index=True, return_counts=True)
        strides = np.repeat(-(-counts // _RUNS_KEPT), counts)
        chosen = (np.arange(len(kept)) - np.repeat(firsts, counts)) % strides == strides // 2
        starts, lengths = starts[kept[chosen]], lengths[kept[chosen]]
        middles = np.stack(np.unravel_index(starts, box.shape[::-1])[::-1], axis=-1, dtype=float) + box.start
        middles[:, 0] += (lengths - 1) / 2
        found.append((flat[starts], middles, lengths * strides[chosen]))
    return [np.concatenate(part) for part in zip(*found, strict=True)]


def _in_view(job: CheckedJob, indices: Array) -> Array:
    """Whether these indices of the input land on the output."""
    summary = job.summary
    matrix = summary.matrix if summary.exact is None else summary.exact
    if is_singular(matrix):
        return np.zeros(len(indices), bool)
    target_from_source = inverse(matrix)
    landed = transform(target_from_source, indices)
    if summary.exact is not None:
        return within(landed, job.grid)
    # A few steps from the fitted matrix cost far less than a field's inverse, and need not be exact.
    maps = [job.grid.world_from_index, *of_frame(job.chain.maps, 0), job.image.grid.index_from_world]
    for _ in range(_ROUNDS):
        step = (indices - located(job.locator, maps, landed)) @ target_from_source[:3, :3].T
        landed = landed + 0.7 * np.nan_to_num(step).clip(-1e6, 1e6)
    found: Array = within(landed, job.grid) & (np.abs(step) < 0.5).all(axis=1)
    return found


def listed(ids: Array) -> str:
    """The first few ids, as text. Under a slope they are whole only nearly."""
    return ", ".join(str(round(value)) for value in ids[:6].tolist()) + ", ..." * (len(ids) > 6)
