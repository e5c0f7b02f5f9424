"""The maps that every transform is made of. Each pulls: it takes a target's point to the source's.

A sequence of maps is in the order in which a point meets them.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from warpcli.geometry.grid import Shape, as_shape
from warpcli.geometry.matrices import Array, inverse

_BLANK = np.full((4, 4), np.nan)


@dataclass(frozen=True, eq=False)
class Lookup:
    """A map through a field of vectors, `[z, y, x, component]` in float32 or float64.

    With `u = index_from_point p`, and `v` that index clamped to the field, `p` goes to

        matrix p + from_vector field(v) + from_excess (u - v)    where low <= u < high,
        beyond p                                                 elsewhere (NaN is blank).

    Axis flips, units, and absolute or relative vectors are all in these matrices, so a field is never
    rewritten. Between its nodes it is linear, or with `spline` a cubic B-spline's coefficients.
    """

    field: Array
    index_from_point: Array
    matrix: Array
    from_vector: Array
    from_excess: Array
    beyond: Array
    low: tuple[float, ...]
    high: tuple[float, ...]
    spline: bool = False
    origin: Shape = (0, 0, 0)
    """Where `field` starts, if it is only the window of a field that the points meet."""

    @staticmethod
    def of(
        field: Array,
        index_from_point: Array,
        *,
        outside: str,
        absolute: bool = False,
        margin: float = 0.5,
        spline: bool = False,
    ) -> "Lookup":
        """Vectors in the points' own space. `outside` sets in `margin` nodes past the outermost."""
        if field.dtype not in (np.float32, np.float64):
            field = field.astype(np.float32 if field.itemsize <= 2 else np.float64)
        ndim = field.shape[-1]
        low, high = [-np.inf] * 3, [np.inf] * 3
        if outside != "edge":
            low[:ndim] = [-margin] * ndim
            # With no margin, the last node itself is still inside.
            high[:ndim] = [n - 1 + (margin or 1e-9) for n in field.shape[2::-1][:ndim]]
        return Lookup(
            field,
            index_from_point,
            matrix=np.diag([0.0, 0, 0, 1]) if absolute else np.eye(4),
            from_vector=np.eye(3),
            # Past its edge, a field of positions goes on with the displacement that it has there.
            from_excess=np.linalg.pinv(index_from_point[:3, :3]) if absolute else np.zeros((3, 3)),
            beyond=_BLANK if outside == "fill" else np.eye(4),
            low=tuple(low),
            high=tuple(high),
            spline=spline,
        )

    @property
    def shape(self) -> Shape:
        return as_shape(self.field.shape[2::-1])

    def after(self, matrix: Array) -> "Lookup":
        """One map for an affine `matrix` and then this."""
        return replace(
            self,
            index_from_point=self.index_from_point @ matrix,
            matrix=self.matrix @ matrix,
            beyond=self.beyond @ matrix,
        )

    def then(self, matrix: Array) -> "Lookup":
        """One map for this and then an affine `matrix`."""
        linear = matrix[:3, :3]
        return replace(
            self,
            matrix=matrix @ self.matrix,
            from_vector=linear @ self.from_vector,
            from_excess=linear @ self.from_excess,
            beyond=matrix @ self.beyond,
        )


@dataclass(frozen=True, eq=False)
class Inverse:
    """A lookup the other way. It stays a symbol until positions are needed, so that two inversions cancel."""

    lookup: Lookup
    name: str


@dataclass(frozen=True, eq=False)
class PerFrame:
    """Other maps for each frame of a series."""

    entries: Sequence[Sequence["Map"]]
    name: str


Map: TypeAlias = Array | Lookup | Inverse | PerFrame


def for_frames(entries: Sequence[Sequence[Map]], name: str) -> list[Map]:
    """A single entry serves every frame."""
    return list(entries[0]) if len(entries) == 1 else [PerFrame(entries, name)]


def inverted(maps: Sequence[Map], name: str) -> list[Map]:
    """The maps that undo these; `name` is for messages."""

    def invert(step: Map) -> Map:
        if isinstance(step, Lookup):
            return Inverse(step, name)
        if isinstance(step, Inverse):
            return step.lookup
        if isinstance(step, PerFrame):
            return PerFrame([inverted(entry, name) for entry in step.entries], step.name)
        return inverse(step, name)

    return [invert(step) for step in reversed(maps)]


def frame_count(maps: Sequence[Map]) -> int:
    """How many frames the maps tell apart."""
    return max((len(step.entries) for step in maps if isinstance(step, PerFrame)), default=1)


def of_frame(maps: Sequence[Map], frame: int) -> list[Map]:
    chosen: list[Map] = []
    for step in maps:
        chosen += step.entries[frame] if isinstance(step, PerFrame) else [step]
    return chosen
