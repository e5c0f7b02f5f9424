"""A deformation, shown by what it does to a square grid laid over the source."""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import PIL.Image

from warpcli.analysis.preview.views import View
from warpcli.errors import InputError
from warpcli.geometry.grid import Grid, as_shape
from warpcli.geometry.maps import of_frame
from warpcli.geometry.matrices import Array, affine
from warpcli.resample.locator import Locator
from warpcli.resample.lowering import lower
from warpcli.runtime.context import dropping_warnings
from warpcli.transforms.chain import Chain

# In pixels: between the positions that are worked out, and the least between two lines.
_STRIDE, _CELL = 3, 14


class Mesh(NamedTuple):
    opacities: list[Array]
    """The lines on each view."""
    cell: str
    """The size of a square in the source."""


def _positions(view: View, chain: Chain, source: Grid, locator: Locator) -> Array:
    """Where a view's pixels come from, as `[axis, y, x]`: in mm, or in a picture's own samples."""
    width, height, _ = view.grid.shape
    # One more on each side, so that enlarging bends no line at the rim.
    counts = [-(-size // _STRIDE) + 2 for size in (width, height)]
    start = -(_STRIDE + 1) / 2
    coarse = view.grid.regridded(as_shape(counts), affine([_STRIDE, _STRIDE, 1], [start, start, 0]))
    units = source.index_from_world if source.kind == "plain" else np.eye(4)
    found = locator.locate(lower([coarse.world_from_index, *of_frame(chain.maps, 0), units]), coarse.box)[0]
    box = (1, 1, 1 + width / _STRIDE, 1 + height / _STRIDE)
    planes = (PIL.Image.fromarray(found[..., axis].astype(np.float32)) for axis in range(source.ndim))
    return np.array([plane.resize((width, height), PIL.Image.Resampling.BILINEAR, box) for plane in planes])


def _typical(slopes: Array, view: View) -> float:
    known = slopes[view.inside & np.isfinite(slopes)]
    return float(np.median(known[::7])) if len(known) else 0.0


def _crossing(positions: Array, view: View) -> list[tuple[Array, Array]]:
    """The two coordinates that change most across a view, each with its change per pixel."""
    pairs = [(plane, np.hypot(*np.gradient(plane))) for plane in positions]
    return sorted(pairs, key=lambda pair: _typical(pair[1], view))[-2:]


def _rounded_up(length: float) -> float:
    decade = 10.0 ** np.floor(np.log10(length))
    return float(decade * next(step for step in (1, 2, 2.5, 5, 10) if step * decade >= length))


def _lines(plane: Array, slope: Array, cell: float) -> Array:
    distance = np.abs((plane + cell / 2) % cell - cell / 2) / slope
    return np.nan_to_num(1.05 - distance).clip(0, 1)


def mesh_on(views: Sequence[View], chain: Chain, source: Grid, locator: Locator) -> Mesh | None:
    """None if there is no transform, or it has no pull map, as a field that is only pushed may not."""
    if not chain.links:
        return None
    # What inverting a field for the drawing meets is no fault of the job's, and stays out of its report.
    locator = Locator(locator.engine)
    with suppress(InputError), dropping_warnings():
        crossing = [_crossing(_positions(view, chain, source, locator), view) for view in views]
        steepest = max(_typical(pairs[-1][1], view) for pairs, view in zip(crossing, views, strict=True))
        if steepest > 0:
            cell = _rounded_up(_CELL * steepest)
            opacities = [np.maximum(*(_lines(*pair, cell) for pair in pairs)) for pairs in crossing]
            return Mesh(opacities, f"{cell:g} {'px' if source.kind == 'plain' else 'mm'}")
    return None
