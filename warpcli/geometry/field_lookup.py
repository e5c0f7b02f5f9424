"""The map that reads a field of vectors: displacements, positions, or a B-spline's coefficients."""

from dataclasses import dataclass, replace

import numpy as np

from warpcli.geometry.grid import Grid, Shape, as_shape
from warpcli.geometry.maps import Map, MapLocator, snap
from warpcli.geometry.matrices import Array, affine, inverse

_BLANK = np.full((4, 4), np.nan)


@dataclass(frozen=True, eq=False)
class Lookup(Map):
    """A map through a field of vectors, `[z, y, x, component]` in float32 or float64.

    With `u = index_from_point p`, and `v` that index clamped to the field, `p` goes to

        matrix p + from_vector field(v) + from_excess (u - v)    where low <= u < high,
        beyond p                                                 elsewhere (NaN is blank).

    Axis flips, units, and absolute or relative vectors are all in these matrices, so a field is never
    rewritten. Between its nodes it is linear, or with `spline` a cubic B-spline's coefficients. A field of
    fewer than three components has zeros for the others.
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
    added_knots: int = 0
    """Knots that a reader added on each side of a spline. A fold among those is not the file's."""

    @staticmethod
    def of(
        field: Array,
        index_from_point: Array,
        *,
        outside: str | None,
        absolute: bool = False,
        margin: float = 0.5,
        spline: bool = False,
    ) -> "Lookup":
        """The map of displacements, or with `absolute` of positions, in the points' own space.

        The rule `outside` (`identity`, `fill`, or by default `edge`) starts `margin` nodes past the last.
        """
        if field.dtype not in (np.float32, np.float64):
            field = field.astype(np.float32 if field.itemsize <= 2 else np.float64)
        ndim = field.shape[-1]
        low, high = [-np.inf] * 3, [np.inf] * 3
        if outside not in ("edge", None):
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

    def move(self, points: Array, locator: MapLocator) -> Array:
        return locator.locate([self], points)

    @property
    def as_lookup(self) -> "Lookup":
        return self

    @property
    def nodes(self) -> Grid:
        """A grid of the indices at which to examine the field: its nodes, or twice as many for a spline."""
        if not self.spline:
            return Grid.in_world(self.shape, np.eye(4))
        shape = np.array(self.shape)
        margin = (shape >= 3) * (1 + self.added_knots)
        return Grid.in_world(list((shape - 1 - 2 * margin) * 2 + 1), affine(0.5, margin))

    @property
    def domain(self) -> Grid:
        return Grid.in_world(self.nodes.shape, inverse(self.index_from_point) @ self.nodes.world_from_index)

    def snapped(self) -> "Lookup":
        return replace(self, matrix=snap(self.matrix), from_vector=snap(self.from_vector))

    def unbounded(self) -> "Lookup":
        """The same map under the rule `edge`."""
        return replace(self, low=(-np.inf,) * 3, high=(np.inf,) * 3)

    def thickened(self) -> "Lookup":
        thin = np.equal(self.shape, 1)
        if np.isinf(self.low)[thin].all():
            return self
        low, high = np.where(thin, -np.inf, self.low), np.where(thin, np.inf, self.high)
        return replace(self, low=tuple(low), high=tuple(high))
