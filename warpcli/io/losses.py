"""Warn of the difference between what a reader found and what a writer keeps."""

from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

import numpy as np

from warpcli.geometry.grid import Grid
from warpcli.geometry.matrices import transform
from warpcli.io.image import Image
from warpcli.runtime.context import warn


class _Loss(NamedTuple):
    warning: str
    what: str
    way_out: str


_AS_TIFF = "Write a .tif of uint8, uint16 or float32."
# By the names of the fields of `Extras`, which are also those that `Family.keeps` returns.
_OF_VALUES = {
    "channel_names": _Loss("metadata", "the channel names", "Write .ome.tif or .ome.zarr."),
    "channel_colours": _Loss("colours", "the channels' colours", "Write .ome.tif or .ome.zarr."),
    "lookup_tables": _Loss("colours", "the lookup table", _AS_TIFF),
    "inverted": _Loss("colours", "the inverted lookup table", _AS_TIFF),
    "value_curve": _Loss(
        "calibration",
        "the calibration curve from stored values to real values",
        "Write a .tif of the input's type.",
    ),
    "value_unit": _Loss("metadata", "the value unit", _AS_TIFF),
    "gamma": _Loss("colours", "the gamma and primaries (gAMA, cHRM, cICP)", "Write a .png."),
    "no_data": _Loss("metadata", "the no-data value", "Write a .tif of the input's type."),
    "afni_attributes": _Loss("metadata", "the labels and history in the AFNI extension", "Write NIfTI."),
}
_OF_GRID = {
    "place": _Loss(
        "metadata",
        "the translation or orientation of its grid, so the two will not line up",
        "NIfTI keeps any place, and .ome.zarr one that is not oblique.",
    ),
    "stated_origin": _Loss("metadata", "the origin that a TIFF gave its grid", "Write a .tif."),
}
EVERYTHING = (*_OF_VALUES, *_OF_GRID, "left_behind")


def warn_of_losses(path: Path, image: Image, kept: Collection[str]) -> None:
    """Warn once for each thing that the image has and `path` will not."""
    extras, grid = image.meaning.extras, image.grid
    # 0 is a no-data value like any other.
    found = [name for name in _OF_VALUES if (value := getattr(extras, name)) or isinstance(value, float)]
    for loss in (_OF_VALUES[name] for name in found if name not in kept):
        warn(loss.warning, f"{path} cannot keep {loss.what} of {image.name}. {loss.way_out}")
    for name, loss in _OF_GRID.items():
        if name not in kept and (_has_place(grid) if name == "place" else grid.stated_origin):
            warn(loss.warning, f"{path} holds the image, but not {loss.what}. {loss.way_out}")
    for what, way_out in () if "left_behind" in kept else extras.left_behind:
        warn("metadata", f"{path} does not get {what} of {image.name}. {way_out}")
    if extras.history and "left_behind" not in kept:
        warn("history", f"{path} does not get the comments or FreeSurfer tags in the header of {image.name}.")


def _has_place(grid: Grid) -> bool:
    """Whether a file put the grid over half a voxel from where a picture lies: at 0, and along LPS."""
    if not (grid.units or grid.anatomical) or grid.unplaced:
        return False
    stack, corners = Grid.of_samples(grid.sizes, list(grid.spacing[: grid.ndim])), grid.corners()
    moved = transform(stack.index_from_world @ grid.world_from_index, corners)
    return bool(np.abs(moved - corners).max() > 0.5 + 1e-6)
