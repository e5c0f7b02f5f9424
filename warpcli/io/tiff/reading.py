"""Open a TIFF as an image: its axes, colours and voxel size. The samples are read later."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import tifffile

from warpcli.geometry.grid import Grid
from warpcli.io import raster
from warpcli.io.image import Image, Meaning, ReadOptions
from warpcli.io.library_logs import caught_log
from warpcli.io.read_errors import reading
from warpcli.io.tiff.boxes import TiffReader
from warpcli.io.tiff.calibration import read_calibration, read_dpi
from warpcli.io.tiff.chunks import Run, find_runs
from warpcli.io.tiff.colour import read_colour
from warpcli.io.tiff.layout import find_layout
from warpcli.io.units import MM_PER
from warpcli.runtime.context import warn


@contextmanager
def _opened(path: Path) -> Iterator[tifffile.TiffFile]:
    """Open a file, and fail where tifffile would log an error and go on with the pages that it found."""
    with caught_log("tifffile") as complaints, reading(path, "a TIFF"), tifffile.TiffFile(path) as file:
        if not len(file.pages):
            raise ValueError("it has no pages")
        _raise_errors(complaints)
        yield file
        _raise_errors(complaints)
    for record in complaints:
        warn(f"{path}: {_wording(record)}")


def _raise_errors(complaints: list[logging.LogRecord]) -> None:
    # Raising from the filter itself would not do: tifffile catches exceptions around much of its logging.
    for record in complaints:
        # Newer versions only warn of a tag that is cut off, which may be the one that holds the axes.
        if record.levelno >= logging.ERROR or "raised TiffFileError" in record.getMessage():
            raise ValueError(_wording(record))


def _wording(record: logging.LogRecord) -> str:
    """Return a message without the `<tifffile.TiffPages @8>` that it starts with."""
    return record.getMessage().split("> ", 1)[-1]


def _index(path: Path) -> list[Run]:
    with _opened(path) as file:
        return find_runs(path, find_layout(path, file).pages)


def read(path: Path, options: ReadOptions) -> Image:
    with _opened(path) as file:
        layout = find_layout(path, file)
        page = layout.first
        frames, depth, height, width, stored_channels = layout.full_shape
        colour = read_colour(path, page, stored_channels, options.keep_indices)
        orientation = int(page.tags.valueof("Orientation", 1))
        calibration = read_calibration(path, file, page, depth)
        dpi = None if calibration.spacing else raster.stated_dpi(read_dpi(page), orientation)
        reader = TiffReader(path, layout, colour, orientation, partial(_index, path))

    sizes: tuple[int, ...] = raster.upright_pair(width, height, orientation)
    if "z" in layout.axes:
        sizes = (*sizes, depth)
    if calibration.spacing:
        x, y, z = calibration.spacing
        spacing = (*raster.upright_pair(x, y, orientation), z)[: len(sizes)]
        grid = Grid.of_samples(sizes, spacing, calibrated=True)
    else:
        grid = Grid.of_samples(sizes, dpi and [MM_PER["inch"] / dots for dots in dpi])
    return Image(
        name=str(path),
        grid=grid,
        dtype=colour.dtype,
        reader=reader,
        axes=layout.axes + ("c" if colour.channels > 1 and "c" not in layout.axes else ""),
        frames=frames,
        channels=colour.channels,
        meaning=Meaning(
            alpha=colour.alpha,
            complex=colour.stored_type.kind == "c",
            time_step=calibration.time_step if "t" in layout.axes else None,
            palette=colour.palette,
            icc_profile=colour.profile,
            dpi=dpi,
            length_unit=calibration.unit,
        ),
    )
