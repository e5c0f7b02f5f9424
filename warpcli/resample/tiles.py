"""The one tile loop. Positions come from global indices, so the tiling changes no value."""

from collections.abc import Callable, Iterator
from functools import partial

from warpcli.engines.interface import Engine
from warpcli.geometry.grid import Box, Shape
from warpcli.geometry.matrices import Array
from warpcli.runtime.memory import Share, room_for
from warpcli.runtime.threads import run_all

# Rows that lie side by side read the same cache lines, however the warp turns them.
_DEPTH = 16
_SMALLEST = 1 << 12
# A few arrays of positions.
POSITION_BYTES = 64


def tile_shape(box: Box, size: int) -> Shape:
    nx, ny, nz = box.shape
    width = min(nx, size)
    depth = min(nz, max(1, min(_DEPTH, size // width), size // (width * ny)))
    height = max(1, size // (width * depth))
    return width, height if height < _DEPTH else height - height % _DEPTH, depth


def _compact_tiles(box: Box, size: int) -> Iterator[Box]:
    """In the order of repeated halving, in which neighbours follow each other and share cached chunks."""
    if box.size <= size:
        yield box
    else:
        for half in box.halves():
            yield from _compact_tiles(half, size)


def _attempt(work: Callable[[Box], object], tile: Box) -> None:
    # Not a closure: one that calls itself is a cycle, which would keep every output block until a collection.
    try:
        work(tile)
        return
    except MemoryError:
        if tile.size <= _SMALLEST:
            raise
    for half in tile.tiles(tile_shape(tile, tile.size // 2)):
        _attempt(work, half)


def for_each_tile(engine: Engine, box: Box, work: Callable[[Box], object], *, windows: int = 0) -> None:
    """Cover `box` with tiles that suit the engine, halving any for which the memory does not suffice.

    Tiles that read windows are near cubes, whose windows are small however they are turned. `windows` is
    then the bytes that each of their positions takes.
    """
    if box.size <= _SMALLEST:
        work(box)
        return
    room = max(_SMALLEST, room_for(Share.TILES) // (engine.workers * (windows or POSITION_BYTES)))
    size = min(engine.tile_size * (8 if windows else 1), room)
    if windows:
        size = min(size, max(_SMALLEST, box.size // (2 * engine.workers)))
        run_all(partial(_attempt, work), list(_compact_tiles(box, size)), engine.workers)
        return
    if engine.workers > 1:
        # Several tiles for each thread, so that none waits long for the last.
        size = min(size, max(4 * _SMALLEST, box.size // (4 * engine.workers)))
    run_all(partial(_attempt, work), list(box.tiles(tile_shape(box, size))), engine.workers)


def filled_by_tiles(engine: Engine, box: Box, out: Array, compute: Callable[[Box], Array]) -> Array:
    """Return `out`, a `[z, y, x, ...]` array for `box`, with each tile's part set to what `compute` gives."""

    def fill(tile: Box) -> None:
        out[tile.within(box).slices] = compute(tile)

    for_each_tile(engine, box, fill)
    return out
