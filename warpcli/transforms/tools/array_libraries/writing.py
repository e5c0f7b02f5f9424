"""Write a chain as `theta`, `grid`, `pixel` or `world`."""

import json

import numpy as np

from warpcli.errors import InputError
from warpcli.geometry.grid import Grid
from warpcli.geometry.matrices import Array, extract, inverse
from warpcli.io.arrays.npy import save_array, save_parts
from warpcli.io.registry import family_of
from warpcli.transforms.export import Export, matrix_text
from warpcli.transforms.files.fields import write_field_volume
from warpcli.transforms.tools.array_libraries.coordinates import (
    indexed_as_nibabel,
    reversed_axes,
    space_from_world,
)
from warpcli.transforms.tools.array_libraries.flo_files import write_flo


def check_export(export: Export) -> None:
    name = export.path.name.lower()
    flow = export.format == "pixel" and export.ndim == 2 and not export.absolute
    allowed = (".npy", ".nii", ".nii.gz", *[".flo"] * flow)
    if export.field:
        if not name.endswith(allowed):
            hint = f"End its name in {' or '.join(allowed)}."
            raise InputError(f"{export.path} cannot hold this field.", hint)
        return
    if not name.endswith(".npy") and (family_of(export.path) or name.endswith((".flo", ".npz"))):
        raise InputError(
            f"The chain is a matrix, which {export.path} cannot hold.",
            hint="End its name in .txt, .csv, .json or .npy; or add --field.",
        )
    stacks = name.endswith((".npy", ".json")) or (export.ndim == 3 and export.format != "theta")
    if len(export.matrices) > 1 and not stacks:
        raise InputError(
            f"Plain text cannot tell {len(export.matrices)} such matrices apart.",
            hint="End the name in .npy or .json.",
        )


def _without_dpi(grid: Grid | None) -> Array:
    """Return the matrix that undoes a picture's DPI, since `world` counts in samples on a picture."""
    if grid is None or grid.kind != "plain":
        return np.eye(4)
    return np.asarray(Grid.of_samples(grid.sizes).world_from_index @ grid.index_from_world)


def _spaces(export: Export) -> tuple[Array, Array]:
    """From the world to the format's coordinates, at the source and at the target."""
    name, align, ends = export.format, export.context.align_corners, export.ends
    if name == "world":
        grids = ends.assumed["source"], ends.assumed["target"]
        if any(grid and grid.anatomical for grid in grids):
            return np.eye(4), np.eye(4)
        return _without_dpi(grids[0]), _without_dpi(grids[1] or grids[0])
    return space_from_world(name, ends.source, align), space_from_world(name, ends.target, align)


def write_matrix(export: Export) -> None:
    at_source, at_target = _spaces(export)
    theta, ndim = export.format == "theta", export.ndim
    matrices = []
    for source_from_target in export.matrices:
        pull = at_source @ source_from_target @ inverse(at_target)
        matrix = pull if theta else inverse(pull, "The chain")
        matrix = extract(reversed_axes(matrix, ndim) if export.order == "zyx" else matrix, ndim)
        matrices.append(matrix[:-1] if theta else matrix / (matrix[-1, -1] or 1))
    suffix, stacked = export.path.suffix.lower(), np.array(matrices)
    array = stacked if len(matrices) > 1 else stacked[0]
    if suffix == ".npy":
        # `affine_grid` wants the batch axis.
        save_array(export.path, stacked if theta else array, export.options.overwrite)
    elif suffix == ".json":
        export.write_text(json.dumps(array.tolist()) + "\n")
    else:
        text = matrix_text(np.concatenate(matrices))
        export.write_text(text.replace(" ", ",") if suffix == ".csv" else text)


def write_field(export: Export) -> None:
    at_source, at_target = _spaces(export)
    name, ndim = export.format, export.ndim
    origin = None if export.absolute or name == "grid" else at_target
    step = -1 if export.order == "zyx" else 1
    fields = (export.vectors(at_source, origin, frame)[..., ::step] for frame in range(export.frames))
    suffix, sizes = export.path.suffix.lower(), export.ends.target.shape[:ndim]
    if suffix == ".flo":
        write_flo(export.path, next(fields), export.options.overwrite)
    elif suffix == ".npy":
        x_first = indexed_as_nibabel(name, export.context, export.order)
        batch = [export.frames] if name == "grid" or export.frames > 1 else []
        shape = (*batch, *(sizes if x_first else sizes[::-1]), export.ends.target.ndim)
        parts = (field.swapaxes(3 - ndim, 2) if x_first else field for field in fields)
        save_parts(export.path, parts, np.dtype(np.float32), shape, export.options.overwrite)
    else:
        write_field_volume(export, next(fields), five_axes=False)
