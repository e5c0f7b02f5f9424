"""A small picture of a result, for a pipeline's report."""

from dataclasses import replace

import numpy as np
import PIL.Image

from warpcli.analysis.labels.recognise import looks_like_labels
from warpcli.analysis.preview.colours import ColourScale, overlaid
from warpcli.analysis.preview.edges import Edges
from warpcli.analysis.preview.page_layout import ACROSS, draw_view, joined
from warpcli.analysis.preview.subsampled_copy import Miniature
from warpcli.analysis.preview.views import middle_of, views_of
from warpcli.engines.choose import choose_engine
from warpcli.io.image import Image
from warpcli.resample.locator import Locator

_MARGIN = 11


def _aligned_reference(reference: Image | None, after: Image) -> Image | None:
    """Return the reference whose edges to draw over `after`, or None if their dimensions differ.

    A picture has no place in the world, and its file may have lost its DPI, so the two are taken to span the
    same area.
    """
    if reference is None or reference.grid.ndim != after.grid.ndim:
        return None
    if "plain" in (after.grid.kind, reference.grid.kind):
        return replace(reference, grid=after.grid.resized(reference.grid.shape))
    return reference


@np.errstate(all="ignore")
def thumbnail(after: Image, reference: Image | None, height: int) -> PIL.Image.Image:
    """Three slices, or the picture, under the reference's edges: RGB, and `height` pixels high."""
    locator = Locator(choose_engine("auto", "cpu", 1))
    miniature, edges = Miniature(after).filled(), Edges.of(_aligned_reference(reference, after))
    scale = ColourScale.of([miniature], looks_like_labels(miniature))
    margin = _MARGIN if after.grid.ndim == 3 or after.grid.anatomical else 0
    pictures = []
    for view in views_of(after.grid, middle_of(miniature), height - 2 * margin):
        colours = scale.paint(miniature, view, locator)
        if edges:
            colours = overlaid(colours, scale.edge_colour, 0.8 * edges.opacity(view, locator))
        pictures.append(draw_view(colours, view, margin))
    return joined(pictures, ACROSS, _MARGIN, breadth=height)
