"""OpenCV's models of a lens, on the plane at distance 1 from the camera. They leave z alone."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from warpcli.geometry.grid import Grid
from warpcli.geometry.maps import Map, MapLocator
from warpcli.geometry.matrices import Array

# On that plane: a millionth of a pixel at a focal length of 1000.
_SOLVED = 1e-9
_DIFFERENCE = 1e-7
_NEWTON_STEPS = 12
_RADII = 4096


@dataclass(frozen=True, eq=False)
class Distortion(Map):
    """Takes an ideal pinhole's point to where the lens puts it."""

    coefficients: Array
    """k1, k2, k3, k4 of a fisheye; else k1, k2, p1, p2, k3, k4, k5, k6, s1, s2, s3, s4."""
    fisheye: bool
    picture: Grid | None
    name: str

    def _magnification(self, square: Array) -> Array:
        """The radial part, from the squared distance to the axis."""
        if self.fisheye:
            radius = np.sqrt(np.maximum(square, 1e-300))
            angle = np.arctan(radius)
            return np.asarray(np.polyval([*self.coefficients[::-1], 1], angle * angle) * angle / radius)
        above, below = ([*self.coefficients[places], 1] for places in ([4, 1, 0], [7, 6, 5]))
        return np.asarray(np.polyval(above, square) / np.polyval(below, square))

    def distorted(self, x: Array, y: Array) -> tuple[Array, Array]:
        square = x * x + y * y
        factor = self._magnification(square)
        if self.fisheye:
            return x * factor, y * factor
        p1, p2, s1, s2, s3, s4 = self.coefficients[[2, 3, 8, 9, 10, 11]]
        factor += 2 * (p1 * y + p2 * x)
        return x * factor + square * (p2 + s1 + s2 * square), y * factor + square * (p1 + s3 + s4 * square)

    @cached_property
    def radii(self) -> tuple[Array, Array]:
        """Distances from the axis, ideal and distorted, as far out as the model does not turn back."""
        ideal = np.tan(np.linspace(0, np.pi / 2, _RADII, endpoint=False))
        seen = ideal * self._magnification(ideal * ideal)
        count = 1 + int(np.append(np.diff(seen) > 0, False).argmin())
        return ideal[:count], seen[:count]

    @np.errstate(all="ignore")
    def move(self, points: Array, locator: MapLocator) -> Array:
        return np.stack([*self.distorted(points[..., 0], points[..., 1]), points[..., 2]], axis=-1)

    def inverted(self, name: str) -> "Undistortion":
        return Undistortion(self, name)

    @property
    def kinks(self) -> Array:
        return np.empty((0, 3))

    @property
    def domain(self) -> Grid | None:
        return self.picture


@dataclass(frozen=True, eq=False)
class Undistortion(Map):
    """Takes a point of the picture to the ideal one; blank if the lens puts no ray there.

    A polynomial turns back beyond the field that it was fitted to, so a general solver would find false rays.
    """

    forward: Distortion
    name: str

    @np.errstate(all="ignore")
    def move(self, points: Array, locator: MapLocator) -> Array:
        goals, out = points.reshape(-1, 3), np.full((points.size // 3, 3), np.nan)
        (ideal, seen), distorted = self.forward.radii, self.forward.distorted
        radius = np.maximum(np.hypot(goals[:, 0], goals[:, 1]), 1e-300)
        x, y = goals[:, :2].T * (np.interp(radius, seen, ideal) / radius)
        left = np.arange(len(goals))
        for _ in range(_NEWTON_STEPS):
            u, v = distorted(x, y)
            miss_u, miss_v = u - goals[left, 0], v - goals[left, 1]
            misses = np.abs(miss_u) + np.abs(miss_v)
            done = (misses <= _SOLVED) & (x * x + y * y <= ideal[-1] ** 2)
            out[left[done]] = np.column_stack([x[done], y[done], goals[left[done], 2]])
            if not (going := misses > _SOLVED).any():
                break
            left, x, y, u, v, miss_u, miss_v = (part[going] for part in (left, x, y, u, v, miss_u, miss_v))
            (ux, vx), (uy, vy) = (
                np.subtract(near, (u, v)) / _DIFFERENCE
                for near in (distorted(x + _DIFFERENCE, y), distorted(x, y + _DIFFERENCE))
            )
            determinant = ux * vy - uy * vx
            x, y = (
                x - (vy * miss_u - uy * miss_v) / determinant,
                y - (ux * miss_v - vx * miss_u) / determinant,
            )
        return out.reshape(points.shape)

    def inverted(self, name: str) -> Distortion:
        return self.forward

    @property
    def undoes(self) -> Distortion:
        return self.forward

    @property
    def kinks(self) -> Array:
        return self.forward.kinks
