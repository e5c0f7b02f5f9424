"""Turn MRtrix's matrices and warps into pull maps in RAS mm, and back."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from warpcli.errors import InputError
from warpcli.geometry.field_lookup import Lookup
from warpcli.geometry.grid import show_shape
from warpcli.io.image_files import require_family
from warpcli.io.registry import is_volume
from warpcli.io.volume_marks import volume_marks
from warpcli.runtime.context import warn
from warpcli.transforms.export import Export, write_text_matrix
from warpcli.transforms.files.fields import keeps_shape, looks_relative, read_field_volume, write_field_volume
from warpcli.transforms.files.matrices import SHAPES_3D, read_text_matrix
from warpcli.transforms.link import Link, ReadContext, constant_maps
from warpcli.transforms.syntax import Transform


def read(spec: Transform, context: ReadContext) -> Link:
    if spec.path and is_volume(spec.path):
        return _read_field(spec, spec.path, context)
    return read_text_matrix(spec, SHAPES_3D)


def _require_deformation(path: Path) -> None:
    shape = volume_marks(path).shape
    if shape[3:] == (3, 4):
        raise InputError(
            f"{path} holds the four warps to a midway space of mrregister -nl_warp_full, "
            "which warpcli does not read.",
            hint=f"Make one deformation of them: warpconvert {path} warpfull2deformation -template FIXED "
            "-from 1 warp.nii.gz",
        )
    if shape[3:] != (3,):
        raise InputError(
            f"{path} is {show_shape(shape)}, but an MRtrix deformation is X,Y,Z,3.",
            hint="Give the file of mrregister -nl_warp, or name the tool that made this one.",
        )


def _read_field(spec: Transform, path: Path, context: ReadContext) -> Link:
    _require_deformation(path)
    field, grid = read_field_volume(path, context)
    # A .mif is taken for MRtrix's with no word from the user. Any other is believed if it merely scales.
    unasked = require_family(path).fields_of == "mrtrix"
    if not spec.absolute and looks_relative(field, grid) and (unasked or not keeps_shape(field, grid)):
        warn(
            "convention",
            f"{path} is read as positions, as mrtransform reads it, but looks like displacements. For those, "
            f"give world:{path}; if it does hold positions, add ,absolute.",
        )
    lookup = Lookup.of(field, grid.index_from_world, outside=spec.outside, absolute=True)
    if spec.outside == "fill":
        # In the outer half voxel MRtrix keeps the edge's position, not its displacement. Across a single
        # slice that would flatten space, and leave neither an inverse nor a Jacobian.
        lookup = replace(lookup, from_excess=lookup.from_excess * np.equal(grid.shape, 1))
    options = {"outside", "absolute"}
    return Link("mrtrix", "deformation field", constant_maps([lookup]), 3, target=grid, options=options)


write_matrix = write_text_matrix


def write_field(export: Export) -> None:
    write_field_volume(export, export.vectors(np.eye(4), None), five_axes=False)
