"""Where positions go under lowered steps."""

import threading
from collections.abc import Sequence
from typing import Any

import numpy as np

from warpcli.engines.interface import Engine, EngineMap, Where
from warpcli.geometry.grid import Box
from warpcli.geometry.maps import Inverse, Lookup, Map
from warpcli.geometry.matrices import Array
from warpcli.resample.fields.field_windows import is_large, with_field_windows
from warpcli.resample.fields.inversion import Inverter


class Locator:
    """An engine's `locate`, and the inverses of fields, which no engine knows."""

    def __init__(self, engine: Engine) -> None:
        self.engine = with_field_windows(engine)
        self._inverters: dict[Lookup, Inverter] = {}
        self._lock = threading.Lock()

    def _inverter(self, step: Inverse) -> Inverter:
        with self._lock:
            if step.lookup not in self._inverters:
                self._inverters[step.lookup] = Inverter(self.engine, step)
            return self._inverters[step.lookup]

    def for_engine(self, lowered: Sequence[Map], where: Where) -> tuple[list[EngineMap], Where]:
        """Return the steps and positions as an engine can take them."""
        plain: list[EngineMap] = []
        for step in lowered:
            if isinstance(step, Inverse):
                where, plain = self._inverter(step)(self.engine.locate(plain, where)), []
            else:
                assert isinstance(step, np.ndarray | Lookup)
                plain.append(step)
                if is_large(step):
                    where, plain = self.engine.locate(plain, where), []
        return plain, where

    def locate(self, lowered: Sequence[Map], where: Where) -> Array:
        plain, start = self.for_engine(lowered, where)
        return (
            self.engine.locate(plain, start) if plain or isinstance(start, Box) or start is where else start
        )

    def report(self) -> dict[str, Any]:
        """How well the fields were inverted so far, for a job's details."""
        if not (inverters := self._inverters.values()):
            return {}
        return {
            "inversion": {
                "residual_voxels": float(f"{max(inverter.residual for inverter in inverters):.2g}"),
                "folded_share": max(inverter.folded for inverter in inverters),
                "unsolved_positions": sum(inverter.unsolved for inverter in inverters),
            }
        }
