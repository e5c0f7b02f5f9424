"""Where positions go under lowered steps."""

from collections.abc import Sequence

import numpy as np

from warpcli.engines.plan import Engine, Step, Where
from warpcli.errors import InputError
from warpcli.geometry.maps import Inverse, Lookup, Map
from warpcli.geometry.matrices import Array


class Locator:
    def __init__(self, engine: Engine) -> None:
        self.engine = engine

    def for_engine(self, steps: Sequence[Map], where: Where) -> tuple[list[Step], Where]:
        """Return the steps and positions as an engine can take them."""
        plain: list[Step] = []
        for step in steps:
            if isinstance(step, Inverse):
                raise InputError(
                    f"{step.name} is a field, which cannot be inverted.", "Use its inverse file."
                )
            assert isinstance(step, np.ndarray | Lookup)
            plain.append(step)
        return plain, where

    def locate(self, steps: Sequence[Map], where: Where) -> Array:
        return self.engine.locate(*self.for_engine(steps, where))
