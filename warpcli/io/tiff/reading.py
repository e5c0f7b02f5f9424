"""Open a TIFF as an image: its axes, colours and voxel size. The samples are read later."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import tifffile

from warpcli.geometry.grid import Grid
from warpcli.io.image import Image, Meaning, ReadOptions
from warpcli.io.library_logs import caught_log
from warpcli.io.picture_metadata import stated_dpi, upright_pair
from warpcli.io.read_errors import reading
from warpcli.io.tiff.box_reading import TiffReader
from warpcli.io.tiff.calibration import read_calibration, read_dpi
from warpcli.io.tiff.chunk_index import PageRun, find_runs
from warpcli.io.tiff.colour import read_colour
from warpcli.io.tiff.page_stack import find_stack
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


def _index(path: Path) -> list[PageRun]:
    """Open the file again and find every chunk. This visits each page, so it waits for the first read."""
    with _opened(path) as file:
        return find_runs(path, find_stack(path, file).pages)


def read(path: Path, options: ReadOptions) -> Image:
    with _opened(path) as file:
        stack = find_stack(path, file)
        page = stack.first
        frames, depth, height, width, stored_channels = stack.full_shape
        colour = read_colour(path, page, stored_channels, options.keep_indices)
        orientation = int(page.tags.valueof("Orientation", 1))
        calibration = read_calibration(path, file, page, depth)
        dpi = None if calibration.spacing else stated_dpi(read_dpi(page), orientation)
        reader = TiffReader(path, stack, colour, orientation, partial(_index, path))

    sizes: tuple[int, ...] = upright_pair(width, height, orientation)
    if "z" in stack.axes:
        sizes = (*sizes, depth)
    if calibration.spacing:
        x, y, z = calibration.spacing
        spacing = (*upright_pair(x, y, orientation), z)[: len(sizes)]
        grid = Grid.of_samples(sizes, spacing, calibrated=True)
    else:
        grid = Grid.of_samples(sizes, dpi and [MM_PER["inch"] / dots for dots in dpi])
    return Image(
        name=str(path),
        grid=grid,
        dtype=colour.dtype,
        reader=reader,
        axes=stack.axes + ("c" if colour.channels > 1 and "c" not in stack.axes else ""),
        frames=frames,
        channels=colour.channels,
        meaning=Meaning(
            alpha=colour.alpha,
            complex=colour.stored_type.kind == "c",
            time_step=calibration.time_step if "t" in stack.axes else None,
            palette=colour.palette,
            icc_profile=colour.profile,
            dpi=dpi,
            length_unit=calibration.unit,
        ),
    )
