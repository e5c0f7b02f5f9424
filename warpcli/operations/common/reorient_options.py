"""`--reorient` and `--bvecs`: which directions an input holds, and whether they can be turned."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from warpcli.errors import InputError
from warpcli.geometry.grid import Grid
from warpcli.geometry.maps import frame_count
from warpcli.geometry.matrices import Array, is_singular
from warpcli.io.family import TENSOR_INTENT, VECTOR_INTENT
from warpcli.io.image import Image
from warpcli.io.tables.bvecs import bvecs_text, read_bvecs
from warpcli.resample.fields.jacobians import Jacobians
from warpcli.resample.lowering import frame_matrices
from warpcli.resample.reorientation import Turn, with_turned_channels, with_turned_frames
from warpcli.runtime.context import warn
from warpcli.transforms.registry import LAYOUTS
from warpcli.transforms.tool import DirectionLayout

if TYPE_CHECKING:
    from warpcli.operations.common.set_up import ImageJob

_NIFTI_INTENTS = {"tensor": TENSOR_INTENT, "vector": VECTOR_INTENT}
_OF_NRRD = DirectionLayout("ras", "upper triangle")


def _check_components(image: Image, kind: str) -> None:
    ndim = image.grid.ndim
    needed = ndim if kind == "vector" else ndim * (ndim + 1) // 2
    found = image.channels if image.channels > 1 else image.frames
    if found != needed:
        raise InputError(
            f"--reorient {kind} needs {needed} components in {ndim}D, "
            f"but {image.name} has {image.channels} channel(s) and {image.frames} frame(s).",
            hint=f"Give an image of one {kind} for each voxel. For a diffusion series, use --bvecs.",
        )


def _stated_layout(image: Image, kind: str) -> str:
    """The layout of a file that says what it holds."""
    marked = image.meaning.intent == _NIFTI_INTENTS[kind] and image.meaning.header is not None
    # An array has no axes but its own, and a vector's components have only one order.
    if image.channels > 1 and (marked or (kind == "vector" and not image.grid.anatomical)):
        return "nifti"
    raise InputError(
        f"{image.name} does not say how its {kind}s are laid out: "
        f"it is not a NIfTI of five axes with intent {_NIFTI_INTENTS[kind]}.",
        hint="Add --layout fsl, mrtrix or nifti (as ANTs), after the tool that made it.",
    )


def reoriented(warped: Image, job: "ImageJob", method: str, layout: str | None) -> Image:
    """Return `warped` with its vectors or tensors turned as it is read."""
    source, jacobians = job.image, Jacobians(job.locator, job.grid, job.chain.maps).matrices
    kind = method.removesuffix("-ppd")
    _check_components(source, kind)
    if (frame := source.meaning.extras.measurement_frame) and not layout:
        turn = Turn(method, _OF_NRRD, source.grid, warped.grid, frame)
    else:
        turn = Turn(method, LAYOUTS[layout or _stated_layout(source, kind)], source.grid, warped.grid)
    if warped.dtype.kind != "f":
        raise InputError(
            f"--reorient needs a float output, but this one is {warped.dtype}.", hint="Add --dtype float32."
        )
    if source.channels > 1:
        return with_turned_channels(warped, turn, jacobians)
    if frame_count(job.chain.maps) > 1:
        raise InputError(
            f"The frames of {source.name} are the components of one {kind}, but the chain moves each apart.",
            hint="Give one transform for them all.",
        )
    return with_turned_frames(warped, turn, jacobians)


def with_turned_gradients(moved: Image, job: "ImageJob") -> Image:
    """Return the moved image with its header's gradient table turned; if none could be true, with none."""
    table, matrices = np.array(moved.meaning.extras.gradients), frame_matrices(job.chain.maps)
    if matrices is None or any(is_singular(matrix) for matrix in matrices) or job.grid.ndim != 3:
        warn(
            "directions",
            f"The output does not get the gradient table of {job.image.name}, as the chain does not turn "
            "all voxels alike. Fit the tensors first, and warp those with warpcli apply --reorient tensor.",
        )
        table = table[:0]
    else:
        turn = Turn("vector", LAYOUTS["mrtrix"], job.image.grid, job.grid)
        table[:, :3] = turn(table[:, :3], np.array(matrices)[:, :3, :3])
    extras = replace(moved.meaning.extras, gradients=tuple(map(tuple, table.tolist())))
    return replace(moved, meaning=replace(moved.meaning, extras=extras))


def turned_bvecs(path: Path, source: Image, target: Grid, matrices: Sequence[Array] | None) -> str:
    """The text of the `bvec` file for `source` warped onto `target`.

    `matrices` are `source_from_target` in RAS mm, one or one for each frame; None if the chain is not linear.
    """
    if not all(grid.anatomical and grid.ndim == 3 for grid in (source.grid, target)):
        raise InputError(
            f"--bvecs needs volumes that are placed in the scanner, but {source.name} or its target is not.",
            hint="Give the diffusion series and the reference as volumes, such as NIfTI.",
        )
    if matrices is None:
        raise InputError(
            f"The chain is not linear, so it turns the directions of {path} differently in each voxel.",
            hint="Fit the tensors first and warp them with --reorient tensor.",
        )
    if any(is_singular(matrix) for matrix in matrices):
        raise InputError(
            f"The chain flattens space, so the directions of {path} are lost.",
            hint="Check its numbers for a zero scale or a repeated row.",
        )
    vectors = read_bvecs(path)
    if len(vectors) != source.frames:
        raise InputError(
            f"{path} holds {len(vectors)} direction(s), but {source.name} has {source.frames} frame(s).",
            hint="Give the bvec file of this series, with zeros for its unweighted frames.",
        )
    return bvecs_text(
        Turn("vector", LAYOUTS["fsl"], source.grid, target)(vectors, np.array(matrices)[:, :3, :3])
    )
