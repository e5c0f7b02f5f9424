"""Move a grid's indices through a chain's maps, under autograd.

Points are `[entry, axis, *shape]`, x first. They have one entry until a map tells the entries apart.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from warpcli.engines.interface import KERNELS, NODE_TOLERANCE, PaddedImage
from warpcli.geometry.field_lookup import Lookup
from warpcli.geometry.grid import Grid
from warpcli.geometry.maps import Map, MapLike, frame_count, of_frame
from warpcli.geometry.matrices import Array, extract, is_affine
from warpcli.nn import by_taps
from warpcli.nn.by_torch import with_derivatives
from warpcli.nn.interpolation import weigh
from warpcli.nn.prefilter import resized
from warpcli.nn.tensor_links import TensorLinks, TensorMatrices
from warpcli.nn.tensors import all_finite, needs_gradient, per_row
from warpcli.resample.locator import Locator
from warpcli.resample.lowering import frame_matrices, lower
from warpcli.transforms.computed_fields.recipe import ComputedField, Recipe, shape_only

# Of a voxel: the step of the central differences through a map that has no formula in torch.
_STEP = 1e-3


class _MovedOnHost(torch.autograd.Function):
    """A map that moves NumPy's points itself. Its derivatives are central differences."""

    @staticmethod
    def forward(ctx: Any, points: Tensor, move: Any, step: float) -> Tensor:
        ctx.save_for_backward(points)
        ctx.move, ctx.step = move, step
        rows = points.detach().movedim(1, -1).double().cpu().numpy()
        in_space = np.zeros((1, rows.size // rows.shape[-1] // rows.shape[-2], rows.shape[-2], 3))
        in_space[..., : rows.shape[-1]] = rows.reshape(*in_space.shape[:3], -1)
        moved = move(in_space)[..., : rows.shape[-1]].reshape(rows.shape)
        return points.new_tensor(moved).movedim(-1, 1).contiguous()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        (points,), columns = ctx.saved_tensors, []
        for unit in np.eye(points.shape[1]):
            step = per_row(points, unit * ctx.step)
            ahead, behind = (_MovedOnHost.apply(points + way, ctx.move, ctx.step) for way in (step, -step))
            columns.append((gradient * (ahead - behind).nan_to_num(0, 0, 0)).sum(1) / (2 * ctx.step))
        return torch.stack(columns, 1), None, None


class Positions:
    """Works out where one call's output grid reads, on `like`'s device and in its type."""

    def __init__(self, grid: Grid, links: TensorLinks, locator: Locator, like: Tensor) -> None:
        self._grid, self._links, self._locator, self._like = grid, links, locator, like
        self._ndim = grid.ndim
        self._blank: Tensor | None = None
        self._computed: dict[int, Tensor] = {}

    def through(self, maps: Sequence[MapLike]) -> Tensor:
        """Return where maps from the grid's world take its samples. A blank is NaN."""
        self._blank = None
        points = self._moved([self._grid.world_from_index, *self._links.exchanged(maps)], None)
        return points if self._blank is None else torch.where(self._blank, np.nan, points)

    def _set_aside(self, blank: Tensor) -> None:
        """Blanks travel beside the points, since a NaN among those would reach the gradient of a matrix."""
        self._blank = blank if self._blank is None else self._blank | blank

    def _finite(self, points: Tensor) -> Tensor:
        if all_finite(points):
            return points
        self._set_aside(blank := ~points.isfinite().all(1, keepdim=True))
        return points.masked_fill(blank, 0)

    def _moved(self, maps: Sequence[MapLike], points: Tensor | None) -> Tensor:
        """None stands for the grid's own indices, which a matrix needs only axis by axis."""
        pending: TensorMatrices | None = None
        for part in lower(maps):
            if own := self._matrices_of(part):
                pending = own if pending is None else _product(own, pending)
                continue
            if pending:
                points, pending = self._projected(pending, points), None
            if frame_count([part]) > 1:
                points = self._by_entry(part, points)
            elif lookup := self._lookup_of(part):
                points = self._looked_up(lookup, points)
            else:
                points = self._by_host(part, self._spelt_out(points))
        return self._projected(pending, points) if pending else self._spelt_out(points)

    def _tensor(self, matrices: Sequence[Array]) -> Tensor:
        own = np.array([extract(matrix, self._ndim) for matrix in matrices])
        return self._like.new_tensor(own, dtype=torch.float64)

    def _matrices_of(self, part: Map) -> TensorMatrices | None:
        if isinstance(part, TensorMatrices):
            return part
        found = [part.as_matrix] if part.as_matrix is not None else None
        found = found or (frame_matrices([part]) if frame_count([part]) > 1 else None)
        return TensorMatrices(self._tensor(found), not all(map(is_affine, found))) if found else None

    def _times(self, rows: Tensor, points: Tensor | None) -> Tensor:
        """Multiply points by `[entry, row, column]`. It is no matrix product, which autocast would round."""
        columns = rows.to(self._like.dtype)[(..., *[None] * self._ndim)].unbind(2)
        total = columns[-1]
        for axis in reversed(range(self._ndim)):
            if points is None:
                along = torch.arange(self._grid.shape[axis], dtype=total.dtype, device=total.device)
                total = total + columns[axis] * along.reshape(-1, *[1] * axis)
            else:
                total = total.addcmul(columns[axis], points[:, axis, None])
        return total

    def _affine(self, matrix: Array, points: Tensor | None) -> Tensor:
        return self._times(self._tensor([matrix])[:, :-1], points)

    def _spelt_out(self, points: Tensor | None) -> Tensor:
        return self._affine(np.eye(4), None) if points is None else points

    def _projected(self, by: TensorMatrices, points: Tensor | None) -> Tensor:
        if not by.projective:
            return self._times(by.matrices[:, :-1], points)
        moved = self._times(by.matrices, points)
        self._set_aside(horizon := moved[:, -1:] == 0)
        return moved[:, :-1] / moved[:, -1:].masked_fill(horizon, 1)

    def _linear(self, matrix: Array, vectors: Tensor) -> Tensor:
        block = matrix[: self._ndim, : self._ndim]
        if np.array_equal(block, np.eye(self._ndim)):
            return vectors
        if np.array_equal(block, np.diag(block.diagonal())):
            return vectors * per_row(vectors, block.diagonal())
        return self._times(vectors.new_tensor(np.pad(block, ((0, 0), (0, 1)))[None]), vectors)

    def _by_entry(self, part: Map, points: Tensor | None) -> Tensor:
        before, moved, blanks = self._blank, [], []
        for entry in range(frame_count([part])):
            self._blank = None
            own = None if points is None else points[entry % len(points), None]
            moved.append(self._moved(of_frame([part], entry), own))
            none = torch.zeros_like(moved[-1][:, :1], dtype=torch.bool)
            blanks.append(none if self._blank is None else none | self._blank)
        self._blank = before
        self._set_aside(torch.cat(blanks))
        return torch.cat(moved)

    def _lookup_of(self, part: Map) -> Lookup | None:
        """The lookup that a map is, if it can be read here. A computed field is computed now, in torch."""
        lookup = part.outline if isinstance(part, ComputedField) else part.as_lookup
        if not lookup or lookup.field.shape[-1] != self._ndim or (self._ndim == 2 and lookup.shape[2] > 1):
            return None
        if isinstance(part, ComputedField) and id(lookup.field) not in self._computed:
            self._computed[id(lookup.field)] = self._displacements(part.recipe)
        return lookup

    def _displacements(self, recipe: Recipe) -> Tensor:
        """`Recipe.displacements`, as `[entry, component, *size]`."""
        on_nodes = Positions(recipe.nodes, self._links, self._locator, self._like)
        moves, indices = on_nodes.through([recipe.vectors]) * recipe.scale, on_nodes.through([])
        last = per_row(indices, np.subtract(recipe.nodes.sizes, 1))
        linear = Lookup.of(shape_only(recipe.nodes), np.eye(4), outside="edge")
        for _ in range(recipe.steps or 0):
            reached = (indices + moves.nan_to_num(0, 0, 0)).clamp(torch.zeros_like(last), last)
            further, blank = _vectors_at(moves, reached, linear)
            moves = moves + (further if blank is None else further.masked_fill(blank, np.nan))
        if recipe.resized_to is None:
            return moves
        sizes, mode = recipe.resized_to[: self._ndim], "bilinear" if self._ndim == 2 else "trilinear"
        resized_moves = torch.nn.functional.interpolate(moves, sizes[::-1], mode=mode, align_corners=False)
        return resized_moves * per_row(moves, np.divide(sizes, recipe.nodes.sizes))

    def _tensor_of(self, lookup: Lookup) -> Tensor | None:
        return self._computed.get(id(lookup.field), self._links.field_of(lookup))

    def _field(self, lookup: Lookup) -> Tensor:
        """Return `[entry, component, *size]`."""
        if (field := self._tensor_of(lookup)) is None:
            planes = np.array(np.moveaxis(np.asarray(lookup.field), -1, 0), order="C")
            field = torch.from_numpy(planes.reshape(1, self._ndim, *lookup.shape[: self._ndim][::-1]))
        return field.to(self._like.device, self._like.dtype)

    def _looked_up(self, lookup: Lookup, points: Tensor | None) -> Tensor:
        """The formula of `Lookup`."""
        field, ndim = self._field(lookup), self._ndim
        own_nodes = points is None and lookup.shape == self._grid.shape and not lookup.spline
        if own_nodes and np.allclose(lookup.index_from_point, np.eye(4), rtol=0, atol=1e-9):
            moved = self._linear(lookup.from_vector, self._finite(field))
            return moved + self._affine(lookup.matrix, None) if lookup.matrix[:ndim].any() else moved
        index = self._affine(lookup.index_from_point, points)
        last = np.subtract(lookup.shape[:ndim], 1)
        margin = (last >= 2) * lookup.spline
        local = index - per_row(index, lookup.origin[:ndim])
        nodes = local.clamp(per_row(index, margin), per_row(index, last - margin))
        vectors, blank = _vectors_at(field, nodes, lookup)
        moved = self._affine(lookup.matrix, points) + self._linear(lookup.from_vector, vectors)
        if lookup.from_excess.any():
            moved = moved + self._linear(lookup.from_excess, local - nodes)
        if np.isfinite(lookup.low).any():
            index = _on_nodes(index)
            within = (index >= per_row(index, lookup.low[:ndim])) & (
                index < per_row(index, lookup.high[:ndim])
            )
            inside = within.all(1, keepdim=True)
            blank = None if blank is None else blank & inside
            if np.isfinite(lookup.beyond).all():
                moved = torch.where(inside, moved, self._affine(lookup.beyond, points))
            else:
                self._set_aside(~inside)
        if blank is not None:
            self._set_aside(blank)
        return moved

    def _by_host(self, part: Map, points: Tensor) -> Tensor:
        move, step = partial(self._locator.locate, [part]), _STEP * float(self._grid.spacing.min())
        if not (lookup := self._lookup_of(part.undoes) if part.undoes else None):
            return self._finite(_MovedOnHost.apply(points, move, step))
        solved = self._finite(_MovedOnHost.apply(points.detach(), move, step))
        field = self._tensor_of(lookup)
        if needs_gradient(points) or (field is not None and needs_gradient(field)):
            return self._with_implicit_derivatives(lookup, solved, points)
        return solved

    def _with_implicit_derivatives(self, forward: Lookup, solved: Tensor, points: Tensor) -> Tensor:
        """Give the points that `forward` takes to `points` their derivatives, without solving again.

        Each of Newton's steps from the solution moves nothing, and makes one more order of derivative exact.
        """
        blank, start = self._blank, solved.detach().requires_grad_()
        moved = self._looked_up(forward, start)
        rows = [torch.autograd.grad(axis.sum(), start, retain_graph=True)[0] for axis in moved.unbind(1)]
        jacobians = torch.stack(rows, 1).movedim((1, 2), (-2, -1))
        inverses = torch.linalg.inv_ex(jacobians)[0].nan_to_num(0, 0, 0).movedim((-2, -1), (1, 2))
        for _ in range(2):
            miss = self._looked_up(forward, solved) - points
            solved = solved - (inverses * with_derivatives(torch.zeros_like(miss), miss)[:, None]).sum(2)
        self._blank = blank
        return solved


def _product(second: TensorMatrices, first: TensorMatrices) -> TensorMatrices:
    # In float64, which autocast and TF32 leave alone.
    return TensorMatrices(second.matrices @ first.matrices, first.projective or second.projective)


def _on_nodes(index: Tensor) -> Tensor:
    """Move indices that miss a node only by rounding onto it, as the engines do."""
    index = index.detach()
    return torch.where((index - index.round()).abs() <= NODE_TOLERANCE, index.round(), index)


def _vectors_at(field: Tensor, nodes: Tensor, lookup: Lookup) -> tuple[Tensor, Tensor | None]:
    """Return a field's vectors at fractional indices, and which of them weigh one that is not finite."""
    ndim, kernel = field.shape[1], KERNELS["bspline3" if lookup.spline else "linear"]
    padded = PaddedImage(np.empty(0), lookup.shape, ndim, kernel, "border", np.zeros(1))
    padded, blank = resized(padded, list(lookup.shape)), None
    field = field.expand(max(len(field), len(nodes)), *[-1] * (ndim + 1))
    if not all_finite(field):
        missing = ~field.isfinite().all(1, keepdim=True)
        blank = by_taps.gather(missing.to(field.dtype), _on_nodes(nodes), padded) > 1e-12
        field = field.masked_fill(missing, 0)
    return weigh(field, nodes, padded), blank
