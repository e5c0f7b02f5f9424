"""The option `velocity`: any tool's displacement field, read as a stationary velocity."""

from dataclasses import replace
from functools import partial

import numpy as np

from warpcli.errors import InputError
from warpcli.geometry.grid import Grid
from warpcli.geometry.maps import Map
from warpcli.geometry.matrices import inverse
from warpcli.transforms.computed_fields.recipe import (
    ComputedField,
    recipe_for,
    shape_only,
    with_fields_changed,
)
from warpcli.transforms.link import Link
from warpcli.transforms.syntax import Transform

_DEFAULT_STEPS = 7


def as_velocity(link: Link, spec: Transform) -> Link:
    """Integrate the link's field in its tool's own coordinates, which the link then converts as before."""
    steps = _DEFAULT_STEPS if spec.steps is None else spec.steps

    def integrated(part: Map) -> Map:
        given = part.as_lookup
        if given is None or given.spline or not np.allclose(given.matrix, np.eye(4), rtol=0, atol=1e-9):
            raise InputError(
                f"{spec.name} holds a {link.format} {link.kind}, but 'velocity' is for displacements.",
                hint="Leave that option out, or check the file.",
            )
        sizes = given.shape[: given.field.shape[-1]]
        nodes = Grid.in_world(sizes, inverse(given.index_from_point, f"The grid of {spec.name}"))
        recipe = replace(recipe_for(given, nodes), steps=steps)
        return ComputedField.of(recipe, replace(given, field=shape_only(nodes), matrix=np.eye(4)), spec.name)

    change = partial(with_fields_changed, change=integrated)
    kind = f"{link.kind}, integrated as a velocity in {steps} steps"
    return replace(link, kind=kind, maps=lambda ends: change(link.maps(ends)))
