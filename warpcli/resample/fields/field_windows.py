"""Move positions through a field that is too large to hold, reading only the nodes that they meet."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from warpcli.engines.interface import FAR, NODE_TOLERANCE, Engine, Where, block_shape
from warpcli.geometry.field_lookup import Lookup
from warpcli.geometry.grid import Box, as_shape
from warpcli.geometry.maps import MapLike, as_map
from warpcli.geometry.matrices import Array, transform
from warpcli.io.field_arrays import is_read_in_windows
from warpcli.io.memory_maps import copied_out
from warpcli.runtime.memory import Share

# A position this near a node reads only that node, however an engine rounds. One node more on each side
# would make a tile of the field's own grid decode 27 chunks for its one.
_ON_NODE = NODE_TOLERANCE / 2
_USUAL_CHUNK_SIDE = 64
# Fields of fewer bytes are not worth their windows.
_ALWAYS_HELD = 1 << 20


def is_large(part: MapLike) -> bool:
    """Whether a map is a field that is too large to hold."""
    return (lookup := as_map(part).as_lookup) is not None and is_read_in_windows(lookup.field)


def need_windows(engine: Engine, maps: Sequence[MapLike]) -> list[bool]:
    """Which maps are fields to read in windows: large ones, and those past the engine's room for copies."""
    room, found = max(_ALWAYS_HELD, engine.room(Share.FIELD)), []
    for part in maps:
        lookup = as_map(part).as_lookup
        size = lookup.field.nbytes if lookup and engine.copies_fields else 0
        found.append(size > room or is_large(part))
        room -= 0 if found[-1] else size
    return found


def bounds(where: Where, matrix: Array | None = None) -> Array:
    """The lowest and highest coordinates as `[2, 3]`, after an affine `matrix`. NaN if all are blank."""
    if isinstance(where, Box):
        ends = np.array([where.start, np.add(where.start, where.shape) - 1], float)
    else:
        # Row against row first, which is vectorised.
        rows = where.reshape(-1, where.shape[2] * 3)
        ends = np.array([way.reduce(way.reduce(rows).reshape(-1, 3)) for way in (np.fmin, np.fmax)]).clip(
            -FAR, FAR
        )
    if matrix is None:
        return ends
    corners = transform(matrix, list(itertools.product(*ends.T)))
    return np.array([corners.min(0), corners.max(0)])


def locate_in_windows(engine: Engine, lookup: Lookup, where: Where) -> Array:
    """Move positions through a large field, halving them until the window that they need fits in memory."""
    if 0 in block_shape(where):
        return np.empty((*block_shape(where), 3))
    low, high = np.nan_to_num(bounds(where, lookup.index_from_point))
    # A spline is clamped a knot further in, and reads a knot further out.
    reach, last = 3 * lookup.spline, np.subtract(lookup.shape, 1)
    first = np.clip(np.floor(low + _ON_NODE) - reach, 0, np.maximum(last - reach, 0))
    end = np.clip(np.ceil(high - _ON_NODE) + reach, np.minimum(last, reach), last)
    window = Box(as_shape(first), as_shape(end - first + 1))
    size = window.size * lookup.field.shape[-1] * lookup.field.dtype.itemsize
    fits = size <= engine.room(Share.FIELD) // (2 * engine.workers)
    # Points that lie far apart would pay for every chunk between them.
    sparse = math.prod(-(-n // _USUAL_CHUNK_SIDE) for n in window.shape) > math.prod(block_shape(where))
    if (fits and not sparse) or (high - low).max() < 4:
        part = replace(lookup, field=copied_out(lookup.field[window.slices]), origin=window.start)
        return engine.locate([part], where)
    out = np.empty((*block_shape(where), 3))
    if isinstance(where, Box):
        for half in where.halves():
            out[half.within(where).slices] = locate_in_windows(engine, lookup, half)
        return out
    points = where.reshape(-1, 3)
    order = np.argsort(points[:, np.nanargmax(np.ptp(bounds(where), axis=0))])
    for half_of in np.array_split(order, 2):
        out.reshape(-1, 3)[half_of] = locate_in_windows(engine, lookup, points[half_of][None, None])[0, 0]
    return out
