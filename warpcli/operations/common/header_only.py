"""`--header-only`: move an image's grid by its chain, so that every voxel stays as it is stored."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from warpcli.commands.parsing import flag_of
from warpcli.errors import InputError
from warpcli.geometry.grid import Grid, Placement
from warpcli.geometry.grid_steps import grid_options_in
from warpcli.geometry.maps import entry_count
from warpcli.geometry.matrices import LPS_FROM_RAS, Array, inverse, is_affine
from warpcli.io.image import Image
from warpcli.io.image_files import require_family
from warpcli.resample.lowering import as_matrix, lower
from warpcli.runtime.context import warn
from warpcli.transforms.chain import Chain

_RESAMPLE = "Leave out --header-only, to resample the image."
_SCANNER = 1


def refuse_other_options(options: Mapping[str, Any]) -> None:
    for key in grid_options_in(options):
        raise InputError(
            f"--header-only keeps the input's voxels, but {flag_of(key)} asks for another grid.",
            hint="Leave out one of the two, or make the grid in a second command.",
        )


def _refuse_new_values(image: Image, chain: Chain, options: Mapping[str, Any]) -> None:
    if options["modulate"] or chain.modulates:
        raise InputError("--header-only keeps every value, but modulating changes them.", _RESAMPLE)
    if options["dtype"] and np.dtype(options["dtype"]) != image.dtype:
        raise InputError(
            f"--header-only keeps every value, but --dtype converts them from {image.dtype}.",
            hint="Leave out one of the two, or convert the values in a second command.",
        )


def _one_affine(chain: Chain) -> Array:
    """Return the chain as `source_from_target`."""
    for axis in ("frame", "slice", "channel"):
        if entry_count(chain.maps, axis) > 1:
            raise InputError(f"A header holds one matrix, but the chain has one for each {axis}.", _RESAMPLE)
    matrix = as_matrix(lower([np.eye(4), *chain.maps]))
    if matrix is not None and is_affine(matrix):
        return matrix
    culprits = (link.spec.name for link in chain.links if as_matrix(lower([np.eye(4), *link.maps])) is None)
    what = f"{next(culprits, 'the chain')} is a field" if matrix is None else "the chain is a homography"
    raise InputError(f"--header-only needs an affine chain, but {what}.", _RESAMPLE)


def _moved_placement(image: Image, target: Grid | None, target_from_source: Array) -> Placement | None:
    grid = image.grid
    if not (own := grid.placement):
        return None
    # A 2D header also says where in space its plane lies.
    keeps_plane = grid.ndim == 2 and not grid.unplaced
    if keeps_plane and not np.allclose(own.matrix[:2, :2], grid.world_from_index[:2, :2]):
        raise InputError(
            f"{image.name} is a slice that stands on its edge, so its header cannot take a 2D transform.",
            _RESAMPLE,
        )
    matrix = target_from_source @ (own.matrix if keeps_plane else grid.world_from_index)
    # The codes name the space that the image has come to. With none, no reader would heed the matrix.
    space = target.placement if target and target.placement and not target.unplaced else own
    sform_code = space.sform_code or space.qform_code or _SCANNER
    return Placement(matrix, matrix, sform_code, space.qform_code, own.unit)


def moved_grid(image: Image, chain: Chain, options: Mapping[str, Any]) -> Grid:
    """Return the grid on which the chain leaves each of the image's voxels where it is stored."""
    if not (image.grid.anatomical or image.grid.units):
        raise InputError(
            f"--header-only moves a placement, but {image.name} has no header that places it in the world.",
            _RESAMPLE,
        )
    _refuse_new_values(image, chain, options)
    target_from_source = inverse(_one_affine(chain), "The chain")
    return replace(
        image.grid,
        world_from_index=target_from_source @ image.grid.world_from_index,
        placement=_moved_placement(image, chain.target, target_from_source),
    )


def require_place_kept(path: Path | None, image: Image) -> None:
    """Refuse an output that would lose the only thing that the job changes."""
    if path is None:
        return
    family = require_family(path)
    if family.holds_only_values or "place" not in family.keeps(path, image):
        raise InputError(
            f"--header-only moves a placement, which the header of {path} cannot hold.", hint="Write NIfTI."
        )
    if family.is_store and image.grid.oblique:
        raise InputError(
            f"--header-only makes the grid oblique, which the header of {path} cannot say.",
            hint="Write NIfTI, or leave out --header-only.",
        )
    grid = image.grid
    # The store's writer says so of a volume, whose axes may run any way.
    if family.is_store and not grid.anatomical:
        axes = (LPS_FROM_RAS @ grid.world_from_index)[: grid.ndim, : grid.ndim] / grid.spacing[: grid.ndim]
        if not np.array_equal(axes.round(), np.eye(grid.ndim)):
            warn(
                "viewers",
                f"{path} is mirrored or turned only by its axes' 'orientation', which a viewer that knows "
                "only scale and translation passes over. Leave out --header-only, to move the samples.",
            )
