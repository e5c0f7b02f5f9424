"""Find where maps take positions, on an engine, whichever kinds the maps are of."""

import threading
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from warpcli.engines.interface import Engine, EngineMap, Where
from warpcli.geometry.grid import Box
from warpcli.geometry.maps import Inverse, MapLike, as_map
from warpcli.geometry.matrices import Array
from warpcli.resample.fields.field_windows import locate_in_windows, need_windows
from warpcli.resample.tiles import filled_by_tiles

if TYPE_CHECKING:
    from warpcli.resample.fields.inversion import Inverter


class Locator:
    """Hands matrices and lookups to the engine, and lets every other kind of map move the points itself."""

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self._inverters: dict[int, Inverter] = {}
        self._lock = threading.Lock()

    def solve(self, inverse: Inverse, points: Array) -> Array:
        """Return the points that `inverse.forward` takes to these."""
        from warpcli.resample.fields.inversion import FieldInverter, PointInverter

        with self._lock:
            if (key := id(inverse.forward)) not in self._inverters:
                self._inverters[key] = (
                    FieldInverter(self, lookup, inverse)
                    if (lookup := inverse.forward.worked_out(self).as_lookup)
                    else PointInverter(self, inverse)
                )
        return self._inverters[key](points)

    def for_engine(self, maps: Sequence[MapLike], where: Where) -> tuple[list[EngineMap], Where]:
        """Do here what the engine cannot. Return the maps that are left for it, and where those start."""
        left: list[EngineMap] = []
        parts = [as_map(part).worked_out(self) for part in maps]
        for part, in_windows in zip(parts, need_windows(self.engine, parts), strict=True):
            if isinstance(where, Box) and not left and (lookup := part.on_box(where)):
                left.append(lookup)
            elif (own := part.as_lookup or part.as_matrix) is None:
                where, left = part.move(self.engine.locate(left, where), self), []
            elif (lookup := part.as_lookup) and in_windows:
                start = self.engine.locate(left, where) if left else where
                where, left = locate_in_windows(self.engine, lookup, start), []
            else:
                left.append(own)
        return left, where

    def locate(self, maps: Sequence[MapLike], where: Where) -> Array:
        """Return where the maps take a block of indices or an array of points, as `[z, y, x, 3]`."""
        left, start = self.for_engine(maps, where)
        return self.engine.locate(left, start) if left or isinstance(start, Box) or start is where else start

    def filled(self, box: Box, out: Array, compute: Callable[[Box], Array]) -> Array:
        """Return `out`, an array for `box`, with each tile's part set to what `compute` gives."""
        return filled_by_tiles(self.engine, box, out, compute)

    def report(self) -> dict[str, Any]:
        """How well the fields were inverted so far, for a job's details."""
        if not (inverters := self._inverters.values()):
            return {}
        return {
            "inversion": {
                "residual_voxels": float(f"{max(inverter.residual for inverter in inverters):.2g}"),
                "folded_share": max(inverter.folded for inverter in inverters),
                "gap_positions": sum(inverter.in_gap for inverter in inverters),
                "unsolved_positions": sum(inverter.unsolved for inverter in inverters),
            }
        }
