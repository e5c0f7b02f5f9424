"""Open a TIFF as an image: its axes, colours and voxel size. The samples are read later."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from warpcli.geometry.grid import Grid
from warpcli.io.image import Image, Meaning, ReadOptions
from warpcli.io.picture_metadata import stated_dpi, upright_pair
from warpcli.io.tiff.box_reading import TiffReader
from warpcli.io.tiff.calibration import read_calibration, read_dpi, spacing_in_itk
from warpcli.io.tiff.colour import read_colour
from warpcli.io.tiff.found_extras import read_extras
from warpcli.io.tiff.page_stack import find_stack, open_tiff
from warpcli.io.units import MM_PER


def read(path: Path, options: ReadOptions) -> Image:
    with open_tiff(path) as file:
        stack = find_stack(path, file)
        page = stack.first
        frames, depth, height, width, stored_channels = stack.full_shape
        imagej = file.imagej_metadata if file.series[0].kind != "ome" else None
        colour = read_colour(path, page, stored_channels, options.keep_indices, imagej)
        orientation = int(page.tags.valueof("Orientation", 1))
        calibration = read_calibration(path, file, page, depth)
        dpi = None if calibration.spacing else stated_dpi(read_dpi(page), orientation)
        in_itk = spacing_in_itk(page)
        reader = TiffReader(path, stack, colour, orientation)
        sizes: tuple[int, ...] = upright_pair(width, height, orientation)
        if "z" in stack.axes:
            sizes = (*sizes, depth)
        if calibration.spacing:
            x, y, z = calibration.spacing
            spacing = (*upright_pair(x, y, orientation), z)[: len(sizes)]
            grid = replace(Grid.of_samples(sizes, spacing, calibrated=True), stated_unit=calibration.unit)
        else:
            grid = Grid.of_samples(sizes, dpi and [MM_PER["inch"] / dots for dots in dpi])
        extras, grid = read_extras(file, page, grid, colour.channels)
    # ITK mirrors a picture as its orientation says, but never swaps its axes.
    if orientation in (5, 6, 7, 8):
        grid = replace(grid, placed_by=f"the orientation tag of {path}")
    elif not np.allclose(grid.spacing[: grid.ndim], in_itk[: grid.ndim], rtol=1e-4, atol=0):
        grid = replace(grid, placed_by=f"the voxel size of {path}")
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
            extras=extras,
        ),
    )
