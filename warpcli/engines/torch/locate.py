"""Move positions through maps, on torch. Positions are float64 `[position, 3]`."""

import weakref
from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import product
from operator import add, mul, or_
from types import SimpleNamespace

import numpy as np
import torch
from torch import Tensor

from warpcli.engines.interface import KERNELS, NODE_TOLERANCE, EngineMap, Where
from warpcli.engines.weights import taps
from warpcli.geometry.field_lookup import Lookup
from warpcli.geometry.grid import Box
from warpcli.geometry.matrices import Array, is_affine

# A field stays on its device for as long as its array lives, so frames and jobs share one upload.
_fields: dict[tuple[int, torch.device], Tensor] = {}


def upload(array: Array, device: torch.device) -> Tensor:
    """Return an array as a tensor on `device`. On the CPU the two may share memory."""
    flat = np.require(array, requirements=["C", "A"]).reshape(-1)
    # Torch warns of a read-only array, such as a mapped file. Nothing here writes to one: no need to copy.
    interface = flat.__array_interface__ | {"data": (flat.ctypes.data, False)}
    writable = np.asarray(SimpleNamespace(__array_interface__=interface, owner=flat))
    return torch.from_numpy(writable).to(device).view(array.shape)


def combine_taps(axes: Sequence[Sequence[tuple[Tensor, ...]]]) -> Iterator[list[Tensor]]:
    """Yield each combination of one tap from every axis, as a single tap.

    A tap is `(offset, weight)` or `(offset, weight, outside)`, with one value of each for every position.
    Offsets add, weights multiply, and a combination is outside the image if any of its taps is.
    """
    for chosen in product(*axes):
        yield list(map(reduce, (add, mul, or_), zip(*chosen, strict=True)))


def _field_on(field: Array, device: torch.device) -> Tensor:
    key = (id(field), device)
    if key not in _fields:
        # On the CPU a copy, since a tensor that shared the array's memory would keep it alive.
        _fields[key] = upload(field.copy() if device.type == "cpu" else field, device).flatten(0, 2)
        weakref.finalize(field, _fields.pop, key, None)
    return _fields[key]


def forget_fields() -> None:
    """Free the memory of the fields that were uploaded. Those still in use are uploaded again."""
    _fields.clear()


def _products(matrix: Array, x: Tensor, y: Tensor, z: Tensor) -> Tensor:
    """Return `[row, ...]`: a matrix's rows times coordinates, plus its fourth column if it has one.

    A matrix product's digits would depend on how many points there are.
    """
    columns = upload(matrix.T, x.device).view(*matrix.T.shape, *[1] * x.ndim)
    moved = columns[2] * z + columns[3] if len(columns) == 4 else columns[2] * z
    return moved + columns[1] * y + columns[0] * x


def _apply(matrix: Array, points: Tensor) -> Tensor:
    return _products(matrix, *points.unbind(1)).T


def apply_to_box(matrix: Array, box: Box, device: torch.device) -> Tensor:
    """Multiply a box's indices by the rows of a matrix. Only the last sum has a term for every position."""
    z, y, x = (torch.arange(s.start, s.stop, dtype=torch.float64, device=device) for s in box.slices)
    return _products(matrix, x.view(1, 1, -1), y.view(1, -1, 1), z.view(-1, 1, 1)).flatten(1).T


def _field_at(lookup: Lookup, nodes: Tensor) -> Tensor:
    """Interpolate a lookup's field at fractional indices of its nodes."""
    field = _field_on(lookup.field, nodes.device)
    kernel = KERNELS["bspline3" if lookup.spline else "linear"]
    axes, stride = [], 1
    for axis, n in enumerate(lookup.shape):
        indices, weights = taps(torch, kernel, nodes[:, axis])
        # Most fields are read at their nodes, where all but one tap weigh nothing.
        used = [k for k in range(kernel.taps) if weights[:, k].any()]
        axes.append([(indices[:, k].clip(0, n - 1) * stride, weights[:, k, None]) for k in used])
        stride *= n
    vectors = nodes.new_zeros(len(nodes), 3)
    for offset, weight in combine_taps(axes):
        vectors[:, : field.shape[1]] += torch.where(weight != 0, weight * field[offset], 0)
    return vectors


def _apply_lookup(lookup: Lookup, points: Tensor) -> Tensor:
    index = _apply(lookup.index_from_point[:3], points)
    index = torch.where((index - index.round()).abs() <= NODE_TOLERANCE, index.round(), index)
    last = index.new_tensor(lookup.shape) - 1
    margin = (last >= 2) * float(lookup.spline)
    local = index - index.new_tensor(lookup.origin)
    nodes = local.nan_to_num().clamp(margin.double(), last - margin)
    within = (
        _apply(lookup.matrix[:3], points)
        + _apply(lookup.from_vector, _field_at(lookup, nodes))
        + _apply(lookup.from_excess, local - nodes)
    )
    inside = (index >= index.new_tensor(lookup.low)) & (index < index.new_tensor(lookup.high))
    return torch.where(inside.all(1, keepdim=True), within, _apply(lookup.beyond[:3], points))


def locate(maps: Sequence[EngineMap], where: Where, device: torch.device) -> Tensor:
    if isinstance(where, Box):
        first = np.eye(4)
        if maps and not isinstance(maps[0], Lookup) and is_affine(maps[0]):
            first, maps = maps[0], maps[1:]
        points = apply_to_box(first[:3], where, device)
    else:
        points = upload(where, device).view(-1, 3)
    for engine_map in maps:
        if isinstance(engine_map, Lookup):
            points = _apply_lookup(engine_map, points)
        elif is_affine(engine_map):
            points = _apply(engine_map[:3], points)
        else:
            points = _apply(engine_map[:3], points) / _apply(engine_map[3:], points)
    return points
