"""Warn of the difference between what a reader found and what a writer keeps."""

import re
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

import numpy as np

from warpcli.geometry.grid import Grid
from warpcli.geometry.matrices import affine, transform
from warpcli.io.extras import Extras
from warpcli.io.family import Family
from warpcli.io.image import Image
from warpcli.runtime.context import warn


class _Loss(NamedTuple):
    warning: str
    what: str
    way_out: str

    def message(self, path: Path, image: Image) -> str:
        return f"{path} cannot keep {self.what} of {image.name}. {self.way_out}"


_NOTE = "left-out"
_NUMBERED = re.compile(r"(Channel[ :_]?\d+(:\d+)?)?")
_OMERO_GREY = 128, 128, 128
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
    "plane_labels": _Loss(
        _NOTE, "ImageJ's labels of single planes", "Only a .tif of a 2D image keeps them, as slices may move."
    ),
    "gradients": _Loss(
        "directions",
        "the gradient table",
        "Write .mif or .nrrd; or save the input's as FSL's files, and give those to --bvecs.",
    ),
    "phase_encoding": _Loss(_NOTE, "the phase encoding", "It is true only of the grid that was acquired."),
    "measurement_frame": _Loss(
        "directions", "the measurement frame and the order of the components", "Write .nrrd."
    ),
    "segments": _Loss("metadata", "the segments' names and colours", "Write .seg.nrrd."),
    "label_table": _Loss(_NOTE, "FreeSurfer's colour table", "Write .mgz."),
}
# By the names of the fields of `Meaning`.
_OF_COLOURS = {
    "icc_profile": _Loss(_NOTE, "the ICC profile", "Write a .png or a .tif."),
    "palette": _Loss(_NOTE, "the palette", "It holds the indices; a .png or a .tif keeps their colours."),
}
_OF_GRID = {
    "place": _Loss(
        "metadata",
        "the translation or orientation of its grid, so the two will not line up",
        "NIfTI keeps any place, and .ome.zarr one that is not oblique.",
    ),
    "stated_origin": _Loss("metadata", "the origin that a TIFF gave its grid", "Write a .tif."),
}
_OF_SIZE = {
    "voxel_size": "Write a .tif, NIfTI or .ome.zarr.",
    "png_scale": "A .png or NIfTI keeps the size in a PNG's sCAL chunk.",
}
OF_GRID = (*_OF_GRID, *_OF_SIZE)


def warn_of_losses(path: Path, image: Image, family: Family) -> None:
    """Warn once for each thing that the image has and `path` will not.

    Whoever asks for a bare array expects only values, so all but the way to real ones is then a note.
    """
    kept, bare, placeable = family.keeps(path, image), family.holds_only_values, family.holds_voxel_size

    def say(name: str, message: str) -> None:
        warn(_NOTE if bare and name in ("metadata", "colours", "directions") else name, message)

    extras, grid = image.meaning.extras, image.grid
    for name, loss in _found(image).items():
        if name not in kept:
            say(_NOTE if _is_routine(name, extras) else loss.warning, loss.message(path, image))
    for name, loss in _OF_GRID.items():
        if name not in kept and (_has_place(grid) if name == "place" else grid.stated_origin):
            # A PNG or JPEG is asked for in order to be looked at, and nobody expects it to lie anywhere.
            expected = not extras.measures_job and (placeable or name != "place")
            message = f"{path} holds the image, but not {loss.what}. {loss.way_out}"
            say(loss.warning if expected else _NOTE, message)
    if (size := _kind_of_voxel_size(image)) and size not in kept:
        say(_NOTE, f"{path} holds the image, but not its voxel size. {_OF_SIZE[size]}")
    for what, way_out in extras.left_behind:
        say("metadata", f"{path} does not get {what} of {image.name}. {way_out}")
    if extras.history and not bare:
        warn("history", f"{path} does not get the record of how {image.name} was made, from its header.")


def note_late_losses(path: Path, image: Image, kept: Collection[str]) -> None:
    """Name what lies behind a gzipped file's samples, and so is found only once they have been read."""
    if image.meaning.extras.label_table and "label_table" not in kept:
        warn(_NOTE, _OF_VALUES["label_table"].message(path, image))


def _found(image: Image) -> dict[str, _Loss]:
    meaning, extras = image.meaning, image.meaning.extras
    # 0 is a no-data value like any other.
    found = {n: loss for n, loss in _OF_VALUES.items() if (v := getattr(extras, n)) or isinstance(v, float)}
    found |= {name: loss for name, loss in _OF_COLOURS.items() if getattr(meaning, name) is not None}
    if extras.verbatim.get("imagej tables"):
        # ImageJ's palette is its lookup table, which has a warning of its own.
        found.pop("palette", None)
    return found


def _is_routine(name: str, extras: Extras) -> bool:
    """Whether an entry holds only what programs write when nobody has chosen anything."""
    if name == "channel_names":
        return all(_NUMBERED.fullmatch(channel) for channel in extras.channel_names)
    if name == "channel_colours":
        return set(extras.channel_colours) == {_OMERO_GREY}
    return name == "afni_attributes" and not extras.afni_names


def _kind_of_voxel_size(image: Image) -> str:
    """Empty if there is none to keep: a size of 1 is what a file with none is read as."""
    grid = image.grid
    if np.allclose(grid.spacing[: grid.ndim], 1):
        return ""
    if grid.kind != "plain":
        return "voxel_size"
    return "png_scale" if image.meaning.extras.verbatim.get("png scale") else ""


def _has_place(grid: Grid) -> bool:
    """Whether a file put the grid over half a voxel from where a picture lies: at 0, and along LPS."""
    if not (grid.units or grid.anatomical) or grid.unplaced:
        return False
    stack, corners = Grid.of_samples(grid.sizes, list(grid.spacing[: grid.ndim])), grid.corners()
    # Whoever crops knows that the result starts elsewhere.
    uncropped = affine(shift=np.negative(grid.window_shift or 0)) @ grid.world_from_index
    moved = transform(stack.index_from_world @ uncropped, corners)
    return bool(np.abs(moved - corners).max() > 0.5 + 1e-6)
