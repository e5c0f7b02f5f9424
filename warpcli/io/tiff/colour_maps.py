"""Between a TIFF's `ColorMap` tag, which has 16 bits, and a `(3, N)` table of 8."""

import numpy as np

from warpcli.geometry.matrices import Array


def table_of(colormap: Array) -> Array:
    # Some writers fill only the lower 8 bits; libtiff reads those the same way.
    return (colormap >> 8 if colormap.max() > 255 else colormap).astype(np.uint8)


def colormap_of(table: Array) -> Array:
    return table.astype(np.uint16) * 257
