"""List what a TIFF says besides its samples and voxel size, whoever wrote it."""

import math
from dataclasses import replace

from tifffile import TiffFile, TiffPage

from warpcli.geometry.grid import Grid
from warpcli.io.extras import Extras
from warpcli.io.tiff import imagej, ome_channels, origin
from warpcli.io.tiff.calibration import number

GDAL_NODATA = 42113
# The scale, the tie points and the matrix, of which a GeoTIFF has one or two.
_GEOREFERENCE_TAGS = (33550, 33922, 34264)


def read_extras(file: TiffFile, page: TiffPage, grid: Grid, channels: int) -> tuple[Extras, Grid]:
    """Return the extras, and the grid with the origin that the file states."""
    extras, left = Extras(), []
    if file.series[0].kind == "ome":
        from xml.etree import ElementTree

        root = ElementTree.fromstring(file.ome_metadata or "")
        if (pixels := root.find(".//{*}Pixels")) is not None:
            extras, placed = ome_channels.read_extras(pixels, channels), origin.with_ome_origin(grid, pixels)
            grid = placed or grid
            left += [("the stage position", "It needs a unit of length, and a voxel size.")] * (not placed)
        if root.find("{*}ROI") is not None:
            left.append(("the regions of interest", "Move their points with warpcli points."))
    elif entries := file.imagej_metadata:
        extras, grid = imagej.read_extras(entries, page, channels), origin.with_imagej_origin(grid, entries)
    if any(code in page.tags for code in _GEOREFERENCE_TAGS):
        left.append(("the GeoTIFF georeferencing", "gdalwarp keeps a map's place on Earth."))
    stated = str(page.tags.valueof(GDAL_NODATA, "")).strip().lower()
    no_data = None if math.isnan(value := number(stated)) and "nan" not in stated else value
    verbatim = {**extras.verbatim, "tiff": True}
    return replace(extras, no_data=no_data, left_behind=(*extras.left_behind, *left), verbatim=verbatim), grid
