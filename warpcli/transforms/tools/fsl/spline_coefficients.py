"""FNIRT's coefficient files. Their header holds the spline's parameters where a placement would be."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from warpcli.errors import InputError
from warpcli.geometry.field_lookup import Lookup
from warpcli.geometry.grid import show_shape
from warpcli.geometry.matrices import Array, affine, inverse
from warpcli.io.image_files import open_image
from warpcli.runtime.context import dropping_warnings, warn

_HINT = "Expected the file of fnirt --cout, with its header untouched."


@dataclass(frozen=True, eq=False)
class Spline:
    """FNIRT's cubic B-spline and the affine matrix that it is added to.

    `shape` and `voxel_sizes` are those of the registration's target; `knots` is the spacing in its voxels.
    """

    coefficients: Array
    knots: Array
    shape: Array
    voxel_sizes: Array
    source_from_target: Array

    def lookup(self, outside: str) -> Lookup:
        """The map in FSL's millimetres. Its grid is the target's, from the first voxel to the last."""
        index_from_fsl = affine(1 / (self.knots * self.voxel_sizes), 1.0)
        lookup = Lookup.of(self.coefficients, index_from_fsl, outside=outside, spline=True)
        # The spline is added to the affine, not composed with it.
        lookup = replace(lookup, matrix=self.source_from_target)
        if outside == "edge":
            return lookup
        return replace(
            lookup,
            beyond=lookup.beyond @ self.source_from_target,
            low=tuple(1 - 0.5 / self.knots),
            high=tuple(1 + (self.shape - 0.5) / self.knots),
        )

    def warn_of_other_target(self, name: str, shape: Array, voxel_sizes: Array) -> None:
        """Warn if the target's field of view is not the registration's. Another resolution is fine."""
        made_for, given = self.shape * self.voxel_sizes, shape * voxel_sizes
        if (np.abs(made_for - given) > 1.5 * np.maximum(self.voxel_sizes, voxel_sizes)).any():
            sizes = [show_shape([round(mm) for mm in extent]) for extent in (made_for, given)]
            warn(
                "field-grid",
                f"{name} was made for a target of {sizes[0]} mm, but its target here is {sizes[1]} mm. "
                "Name the image that fnirt had as --ref with ,target=IMAGE.",
            )


def _positive(values: Array, what: str, path: Path, *, whole: bool = False) -> Array:
    numbers: Array = np.rint(values) if whole else values
    if not ((numbers > 0) & (numbers < 1e6)).all():
        raise InputError(f"{path} has {values.tolist()} for {what}, which must be positive.", _HINT)
    return numbers


def read_coefficients(path: Path) -> Spline:
    # Taken as a placement, the sform and the qform always disagree.
    with dropping_warnings():
        image = open_image(path)
    header = image.meaning.header
    if (image.frames, image.channels) != (3, 1) or not header["sform_code"]:
        raise InputError(f"{path} is marked as coefficients, but is not X,Y,Z,3 with an sform.", _HINT)

    def numbers(*keys: str) -> Array:
        return np.array([header[key] for key in keys], float)

    knots = _positive(header["pixdim"][1:4].astype(float), "the knot spacing (pixdim)", path, whole=True)
    offset = numbers("qoffset_x", "qoffset_y", "qoffset_z")
    shape = _positive(offset, "the target's shape (qoffset)", path, whole=True)
    parameters = numbers("intent_p1", "intent_p2", "intent_p3")
    voxel_sizes = _positive(parameters, "the target's voxel size (intent_p1 to 3)", path)
    if (knots == 1).any():
        raise InputError(
            f"{path} has a knot spacing of 1, whose other layout warpcli does not implement.",
            hint="Have FSL write a displacement field: fnirtfileutils --withaff.",
        )
    # The knots that reach the last voxel. FNIRT may leave out the very last, which then counts as zero.
    missing = np.ceil((shape - 1) / knots).astype(int) + 3 - image.grid.shape
    if (missing > 1).any():
        raise InputError(
            f"{path} has {show_shape(image.grid.shape)} knots, too few for its target of "
            f"{show_shape(shape.astype(int).tolist())} voxels (qoffset) at its knot spacing (pixdim).",
            _HINT,
        )
    coefficients = np.moveaxis(image.read_all()[..., 0], 0, -1)
    if not np.isfinite(coefficients).all():
        raise InputError(f"{path} holds NaN or infinity.", hint="The registration that made it has failed.")
    padding = [(0, max(0, n)) for n in (*missing[::-1], 0)]
    source_from_target = inverse(header.get_sform(), f"The FLIRT matrix (sform) of {path}")
    return Spline(np.pad(coefficients, padding), knots, shape, voxel_sizes, source_from_target)
