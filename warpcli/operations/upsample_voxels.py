"""`upsample-voxels`: grow a sparse voxel list onto a finer lattice."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any, Unpack

import numpy as np

from warpcli.commands import FileName, UpsampleOptions
from warpcli.engines.interface import Engine
from warpcli.errors import InputError
from warpcli.geometry.matrices import Array
from warpcli.io.long_arrays import POINT_BYTES, pieces, room_for_rows
from warpcli.io.memory_maps import copied_out
from warpcli.io.scratch_files import scratch_shortage
from warpcli.io.sorted_runs import merged
from warpcli.io.tables.points import check_points_output
from warpcli.io.tables.voxel_lists import open_voxels, write_voxels
from warpcli.operations.common.command_function import operation
from warpcli.operations.common.describe import in_words
from warpcli.operations.common.inputs import as_path
from warpcli.operations.common.result import Result
from warpcli.operations.common.sampling_options import locator_for
from warpcli.resample import cpu_time
from warpcli.runtime.context import warn
from warpcli.runtime.memory import Share, require_memory, room_for

# A voxel is sorted as one number, whose digits are its batch, x, y and z.
_KEYS = 2**63 - 1
# A child's key, and at worst a row for it.
_CHILD_BYTES = 48


@operation
def upsample_voxels(
    voxels: Any, output: FileName | None = None, **options: Unpack[UpsampleOptions]
) -> Result:
    """Grow a sparse list of voxels onto a finer lattice, as TorchSparse's generative convolution does.

    Parameters
    ----------
    voxels : path or array
        A CSV or `.npy` file, or `(N, 4)` rows of batch, x, y, z.
    output : path, optional
        The file to write, whose extension picks its format. Without it, the result is held in memory.

    Returns
    -------
    Result
        `.data` is the fine voxels as `(M, 4)` rows, unique and sorted.

    Examples
    --------
    >>> warpcli.upsample_voxels([[0, 1, 1, 1]], range=8).data.shape
    (8, 4)
    """
    path = as_path(output)
    if options["range"] is None:
        raise InputError("upsample-voxels needs the size of the fine lattice.", hint="Give --range X,Y,Z.")
    given: dict[str, Any] = dict(options)
    stride, kernel, size = (
        np.broadcast_to(given[key], 3).tolist() for key in ("stride", "kernel_size", "range")
    )
    if math.prod(size) > _KEYS:
        raise InputError("--range has more than 2^63 cells.", hint="Give the lattice's real size.")
    if path:
        check_points_output(path, options["overwrite"] or options["dry_run"])
    rows, name = open_voxels(voxels)
    engine = locator_for(options, cpu_time.to_upsample(len(rows) * math.prod(kernel))).engine
    details = {"input": name, "voxels": len(rows), "stride": stride, "kernel_size": kernel, "range": size}
    details |= {"engine": engine.name, "device": engine.device, "output": path and str(path)}
    if options["dry_run"]:
        return Result(details, in_words(details))
    step = _voxels_at_once(rows, math.prod(kernel))
    require_memory(
        step * math.prod(kernel) * _CHILD_BYTES, f"Upsampling {name}", "Use a smaller --kernel-size."
    )
    strays = largest = 0
    for (part,) in pieces(rows):
        # The last child along an axis is the largest, so the others need not be made.
        centres = [_centres(part[:, 1 + a], stride[a], kernel[a], size[a]) for a in range(3)]
        outside = [(at < 0) | (at >= n) for at, n in zip(centres, size, strict=True)]
        strays += int(np.count_nonzero(np.any(outside, axis=0)))
        for at, k, n in zip(centres, kernel, size, strict=True):
            largest = max(largest, min(int(at.max()) + k // 2, n - 1))
    if strays:
        warn(
            "outside",
            f"{strays} of {len(rows)} voxels lie outside --range, and are clamped to its edge. "
            "Check --range.",
        )
    if largest > _largest_index(rows.dtype):
        raise InputError(
            f"The fine indices do not fit {rows.dtype}, the type of {name}.", "Store it as int64."
        )

    def grown(start: int) -> Array:
        part = copied_out(rows[start : start + step])
        children = [_children(part[:, 1 + a], stride[a], kernel[a], size[a]) for a in range(3)]
        return _unique_rows(engine, part[:, 0], children, size)

    if step < len(rows):
        runs = map(grown, range(0, len(rows), step))
        fine = merged(runs, 4, rows.dtype, partial(_batch_and_cell, size), _room() // 2)
    else:
        fine = grown(0)
    if path:
        write_voxels(path, fine, options["overwrite"])
    return Result(details | {"children": len(fine)}, output=path, rows=fine)


def _room() -> int:
    return max(room_for_rows(), room_for(Share.CHILDREN))


def _voxels_at_once(rows: Array, children: int) -> int:
    """As many voxels as fit the budget with their children; or all, if there is no room for the runs."""
    step = max(1, _room() // (children * _CHILD_BYTES + POINT_BYTES))
    # The runs, and what they are merged into.
    if step >= len(rows) or scratch_shortage(2 * rows.nbytes * children):
        return len(rows)
    # The latest run is still held while the next is made.
    return max(1, step // 2)


def _batch_and_cell(size: Sequence[int], rows: Array) -> tuple[Array, Array]:
    x, y, z = rows[:, 1:].astype(np.int64).T
    return rows[:, 0], (x * size[1] + y) * size[2] + z


def _largest_index(dtype: np.dtype[Any]) -> int:
    """Beyond this a float skips whole numbers, so that neighbours would merge."""
    return 1 << (int(np.finfo(dtype).nmant) + 1) if dtype.kind == "f" else int(np.iinfo(dtype).max)


def _centres(parents: Array, stride: int, kernel: int, size: int) -> Array:
    """Along one axis: the parents' own fine indices."""
    # Clipped first, so that a wild index cannot overflow.
    return np.asarray(parents.astype(float).clip(-kernel - 1, size + kernel).astype(np.int64) * stride)


def _children(parents: Array, stride: int, kernel: int, size: int) -> Array:
    """Along one axis: `[voxel, kernel]` fine indices."""
    offsets = np.arange(-((kernel - 1) // 2), kernel // 2 + 1)
    return np.asarray((_centres(parents, stride, kernel, size)[:, None] + offsets).clip(0, size - 1))


def _unique_rows(engine: Engine, batch: Array, children: Sequence[Array], size: Sequence[int]) -> Array:
    names, ranks = np.unique(batch, return_inverse=True)
    at_once = _KEYS // math.prod(size)
    order = np.argsort(ranks, kind="stable")
    groups = np.split(order, np.searchsorted(ranks[order], range(at_once, len(names), at_once)))
    parts = []
    for first, group in zip(range(0, len(names), at_once), groups, strict=False):
        keys = ranks[group] - first
        for along, n in zip(children, size, strict=True):
            keys = keys.reshape(len(group), -1, 1) * n + along[group, None]
        keys = engine.unique(keys.ravel())
        part = np.empty((len(keys), 4), batch.dtype)
        for axis in (3, 2, 1):
            higher = keys // size[axis - 1]
            part[:, axis], keys = keys - higher * size[axis - 1], higher
        part[:, 0] = names[first + keys]
        parts.append(part)
    return parts[0] if len(parts) == 1 else np.concatenate([np.empty((0, 4), batch.dtype), *parts])
