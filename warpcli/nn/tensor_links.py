"""The links of a chain whose numbers are tensors.

A chain is read and bound as for `apply`, which settles its grids and checks it. Each such link's own matrix
or field is then exchanged for its tensor, and the conversions on both sides of it stay.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from warpcli.errors import InputError
from warpcli.geometry.field_lookup import Lookup
from warpcli.geometry.maps import Map, MapLike, MapLocator, as_map, frame_count, of_frame
from warpcli.geometry.matrices import Array
from warpcli.io.arrays.in_memory import as_numpy
from warpcli.nn.tensors import needs_gradient, numpy_type, require_tensor
from warpcli.transforms.chain import Bound, Chain
from warpcli.transforms.computed_fields.recipe import ComputedField
from warpcli.transforms.registry import FORMATS, formats_where
from warpcli.transforms.syntax import Transform
from warpcli.transforms.tool import Tool

# The options whose effect on a tensor is followed here, or for a computed field in `positions.py`.
_FOLLOWED = {"invert", "absolute", "modulate", "source", "target", "outside", "order", "components", "size"}
_FOLLOWED |= {"velocity", "steps", "resize"}


@dataclass(frozen=True, eq=False)
class TensorMatrices(Map):
    """A homogeneous matrix for each entry, or one for all, as float64 `[entry, ndim + 1, ndim + 1]`."""

    matrices: Tensor
    projective: bool

    def move(self, points: Array, locator: MapLocator) -> Array:
        raise TypeError("a tensor's matrices move only tensors")


def stand_in(given: Any) -> Any:
    """Return an array in place of a tensor of which only the shape matters, so that nothing is fetched."""
    if not isinstance(given, Tensor):
        return given
    return np.broadcast_to(np.zeros((), numpy_type(given.dtype)), tuple(given.shape))


def _takes_tensors(tool: Tool) -> bool:
    return tool.coordinates in ("normalised", "samples", "world") and "array" in tool.unmarked_in


def _is_followed(spec: Transform) -> bool:
    """Whether the link's tensor can stay one. If it cannot, and needs a gradient, it is refused."""
    if not isinstance(spec.data, Tensor) or spec.format is None:
        return False
    require_tensor(spec.name, spec.data)
    known, others = _takes_tensors(FORMATS[spec.format]), sorted(spec.options.keys() - _FOLLOWED)
    if needs_gradient(spec.data) and (others or not known):
        raise InputError(
            f"No gradient can reach {spec.name}{f' through the option {others[0]}' if known else ''}.",
            hint="Call .detach() on it, or "
            + ("leave that option out." if known else f"give it as {formats_where(_takes_tensors)}."),
        )
    return known and not others


def for_reading(spec: Transform, ndim: int, needs_values: bool) -> Transform:
    """Return the link as it is to be read: a field by its shape alone, unless its values are needed."""
    data = spec.data
    if _is_followed(spec):
        # A velocity is inverted by its sign, and any other field by solving.
        needs_values = needs_values or (spec.invert and not spec.velocity)
        if data.ndim == ndim + 2 and not needs_values:
            data = stand_in(data[:1].float() if not data.is_floating_point() else data[:1])
        elif data.ndim > 2 and max(data.shape[-2:]) > ndim + 1 and not needs_values:
            data = stand_in(data)
        else:
            data = as_numpy(data)
    return replace(spec, data=data, source=stand_in(spec.source), target=stand_in(spec.target))


def _as_matrices(spec: Transform, bound: Bound, numbers: Tensor, ndim: int) -> TensorMatrices:
    """Do to the numbers what their reader does, which has already refused those that make no matrix."""
    if numbers.ndim == 2:
        numbers = numbers.unflatten(0, (-1, min(len(numbers), numbers.shape[1])))
    own = numbers.shape[2] - 1
    rows = numbers.double()
    projective = bound.link.tool.coordinates == "samples" and rows.shape[1:] == (3, 3)
    if not projective:
        last = rows.new_tensor([0] * own + [1]).expand(len(rows), 1, -1)
        rows = torch.cat([rows[:, :own], last], 1)
    axes = list(range(own))[:: -1 if spec.order == "zyx" else 1][:ndim]
    if axes != list(range(own)):
        rows = rows[:, [*axes, own]][:, :, [*axes, own]]
    pulls = (bound.link.tool.coordinates == "normalised") != spec.invert
    return TensorMatrices(rows if pulls else torch.linalg.inv(rows), projective)


def _as_field(spec: Transform, axes: str, numbers: Tensor) -> Tensor:
    """Return `[entry, component, *size]`, with x's component first."""
    if "t" not in axes:
        numbers, axes = numbers[None], "t" + axes
    field = numbers.permute([axes.index(axis) for axis in "tczyx" if axis in axes])
    return field.flip(1) if spec.order == "zyx" else field


class TensorLinks:
    """What a bound chain's tensors stand for. `specs` are its links as the caller gave them."""

    def __init__(self, specs: Sequence[Transform], chain: Chain, image: Tensor) -> None:
        self._matrices: dict[int, TensorMatrices] = {}
        self._fields: dict[int, Tensor] = {}
        for spec, bound in zip(specs, chain.links, strict=True):
            if not _is_followed(spec):
                continue
            # Conversions to the link's own coordinates and back lie evenly on both sides.
            own, numbers = bound.maps[len(bound.maps) // 2], spec.data.to(image.device)
            if not bound.link.array_axes:
                self._matrices[id(own)] = _as_matrices(spec, bound, numbers, image.ndim - 2)
                continue
            field = _as_field(spec, bound.link.array_axes, numbers)
            if len(field) not in (1, len(image)):
                raise InputError(
                    f"{spec.name} holds {len(field)} fields, but the input's N is {len(image)}.",
                    hint="Give one for each of its N entries, or a single one for them all.",
                )
            count = frame_count([own])
            for entry, part in enumerate(field.split(1) if count > 1 else [field]):
                (read,) = map(as_map, of_frame([own], entry))
                read = read.undoes or read
                lookup = read.recipe.vectors if isinstance(read, ComputedField) else read.as_lookup
                assert lookup
                self._fields[id(lookup.field)] = part

    def exchanged(self, maps: Sequence[MapLike]) -> list[MapLike]:
        """The chain's maps, with the tensors in place of their matrices."""
        return [self._matrices.get(id(part), part) for part in maps]

    def field_of(self, lookup: Lookup) -> Tensor | None:
        """The tensor that a lookup's field stands for, whatever matrices were merged into the lookup."""
        return self._fields.get(id(lookup.field))
