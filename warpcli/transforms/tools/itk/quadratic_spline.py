"""The older `BSplineDeformableTransform` in 2D. Its file states no order, and ANTs reads it as quadratic."""

from dataclasses import dataclass

import numpy as np

from warpcli.geometry.maps import Map, MapLocator
from warpcli.geometry.matrices import Array, transform


@dataclass(frozen=True, eq=False)
class QuadraticSpline(Map):
    """Displaces x and y. Where a point lacks three knots along an axis, nothing moves."""

    knots: Array
    """`[y, x, component]`."""
    index_from_point: Array
    name: str

    def move(self, points: Array, locator: MapLocator) -> Array:
        index = transform(self.index_from_point, points)[..., :2]
        inside = ((index >= 0.5) & (index < np.subtract(self.knots.shape[1::-1], 1.5))).all(-1)
        nearest = np.floor(index[inside] + 0.5).astype(int)
        offset = index[inside] - nearest
        weights = {-1: (0.5 - offset) ** 2 / 2, 0: 0.75 - offset**2, 1: (0.5 + offset) ** 2 / 2}
        moved = points.copy()
        moved[inside, :2] += sum(
            along_x[:, :1] * along_y[:, 1:] * self.knots[nearest[:, 1] + y, nearest[:, 0] + x]
            for x, along_x in weights.items()
            for y, along_y in weights.items()
        )
        return moved
