"""A result at a glance, for a report."""

from dataclasses import replace

import numpy as np
import PIL.Image

from warpcli.analysis.label_maps import looks_like_labels
from warpcli.analysis.preview.colours import Tones, overlaid
from warpcli.analysis.preview.edges import Edges
from warpcli.analysis.preview.lettering import side_by_side, tile
from warpcli.analysis.preview.miniature import Miniature
from warpcli.analysis.preview.views import middle_of, views_of
from warpcli.engines.choose import choose_engine
from warpcli.io.image import Image
from warpcli.resample.locator import Locator

_MARGIN = 11


def _laid_on(reference: Image | None, after: Image) -> Image | None:
    """A picture has no place in the world, and its file may have lost its DPI: it spans its reference."""
    if reference is None or reference.grid.ndim != after.grid.ndim:
        return None
    if "plain" in (after.grid.kind, reference.grid.kind):
        return replace(reference, grid=after.grid.resized(reference.grid.shape))
    return reference


@np.errstate(all="ignore")
def thumbnail(after: Image, reference: Image | None, height: int) -> PIL.Image.Image:
    """Three slices, or the picture, under the reference's edges: RGB, and `height` pixels high."""
    locator = Locator(choose_engine("auto", "cpu", 1))
    small, edges = Miniature(after).filled(), Edges.of(_laid_on(reference, after))
    tones = Tones.of([small], looks_like_labels(small))
    margin = _MARGIN if after.grid.ndim == 3 or after.grid.anatomical else 0
    tiles = []
    for view in views_of(after.grid, middle_of(small), height - 2 * margin):
        colours = tones.paint(small, view, locator)
        if edges:
            colours = overlaid(colours, tones.edge, 0.8 * edges.opacity(view, locator))
        tiles.append(tile(colours, view, margin))
    return side_by_side(tiles, height, _MARGIN)
