"""Read a folder of 2D pictures, in natural order, as a stack `[z, y, x]`."""

from dataclasses import replace
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

from warpcli.errors import InputError
from warpcli.geometry.grid import Box, Grid, as_shape, show_shape
from warpcli.geometry.matrices import Array
from warpcli.io.family import Family
from warpcli.io.file_names import natural_order
from warpcli.io.folders import visible_files
from warpcli.io.image import Image, ReadOptions
from warpcli.io.pictures import PICTURES
from warpcli.io.registry import family_of
from warpcli.io.slice_reader import SliceReader
from warpcli.io.tiff import TIFF
from warpcli.io.units import LONG_NAMES, MM_PER
from warpcli.runtime.context import warn

_AS_MANY = "To warp each by itself, use warpcli batch."


def holds_only_pictures(folder: Path) -> bool:
    """Whether it holds pictures, and no other image. Files that are no images do not count."""
    families = list(filter(None, map(family_of, visible_files(folder))))
    return bool(families) and all(family in (PICTURES, TIFF) for family in families)


def _pictures_in(folder: Path) -> list[Path]:
    return list(filter(family_of, visible_files(folder)))


def _open(path: Path, options: ReadOptions) -> Image:
    family = family_of(path)
    assert family
    return family.read(path, options).with_axes(options)


def _traits(picture: Image) -> dict[str, str]:
    grid = picture.grid
    size = "x".join(f"{mm:.4g}" for mm in grid.spacing[:2])
    return {
        "size": show_shape(grid.shape[:2]),
        "type": picture.dtype.name,
        "number of channels": str(picture.channels),
        "pixel size": f"{size} mm" if grid.kind == "calibrated" else "none",
    }


def _palette_of(picture: Image) -> bytes | None:
    return None if picture.meaning.palette is None else picture.meaning.palette.tobytes()


def read(folder: Path, options: ReadOptions) -> Image:
    paths = _pictures_in(folder)
    first = _open(paths[0], options)
    expected = _traits(first)
    for path in paths:
        picture = _open(path, options)
        if picture.frames > 1 or picture.grid.shape[2] > 1:
            raise InputError(
                f"{folder} is a folder, but no stack: {path.name} is not one 2D picture.", _AS_MANY
            )
        if options.keep_indices and _palette_of(picture) != _palette_of(first):
            # An index would stand for another colour in each slice.
            return read(folder, replace(options, keep_indices=False))
        for trait, value in _traits(picture).items():
            if value != expected[trait]:
                raise InputError(
                    f"{folder} is a folder, but no stack: {path.name} has another {trait} than "
                    f"{paths[0].name} ({value}, not {expected[trait]}).",
                    hint=f"Move away what is no slice of it. {_AS_MANY}",
                )
    _warn_of_gap(folder, paths)
    shape = as_shape((*first.grid.shape[:2], len(paths)))
    # One of the pictures' own unit, as in ImageJ.
    depth = MM_PER[LONG_NAMES[first.meaning.length_unit or "mm"]]
    if calibrated := first.grid.kind == "calibrated":
        warn("calibration", f"{folder} gives no distance between its slices, so it is taken as {depth:g} mm.")
    grid = Grid.of_samples(shape, (*first.grid.spacing[:2], depth), calibrated=calibrated)
    extras = replace(first.meaning.extras, plane_labels=())
    return Image(
        name=str(folder),
        grid=replace(grid, placed_by=first.grid.placed_by, stated_unit=first.grid.stated_unit),
        dtype=first.dtype,
        reader=SliceReader(folder, shape, first.channels, first.dtype, partial(_rows, paths, options), False),
        axes="zyx" if first.channels == 1 else "zyxc",
        channels=first.channels,
        meaning=replace(first.meaning, extras=extras),
    )


def _rows(paths: list[Path], options: ReadOptions, z: int, rows: slice) -> Array:
    # Opened anew, since an open picture holds on to its samples.
    picture = _open(paths[z], options)
    box = Box((0, rows.start, 0), (picture.grid.shape[0], rows.stop - rows.start, 1))
    band: Array = picture.read(0, box)[0]
    return band


def _warn_of_gap(folder: Path, paths: list[Path]) -> None:
    """Look for a jump in names that differ in one number, and otherwise count in even steps."""
    keys: list[list[Any]] = [natural_order(path.name) for path in paths]
    varying = [column for column in zip(*keys, strict=False) if len(set(column)) > 1]
    if len(varying) != 1 or not isinstance(varying[0][0], int):
        return
    steps = [after - before for before, after in pairwise(varying[0])]
    if (least := min(steps)) < max(steps) and 2 * steps.count(least) >= len(steps):
        at = next(at for at, step in enumerate(steps) if step > least)
        warn(
            "missing",
            f"{folder} has no slice between {paths[at].name} and {paths[at + 1].name}, so those after it lie "
            "too near. Copy the whole stack again.",
        )


def describe(folder: Path, options: ReadOptions) -> dict[str, Any]:
    paths = _pictures_in(folder)
    return {"first_slice": paths[0].name, "last_slice": paths[-1].name}


PICTURE_FOLDER = Family((), read, None, describe=describe)
