"""The option `resize`: a flow in samples that covers its target's field of view at another size."""

from dataclasses import replace

import numpy as np

from warpcli.geometry.field_lookup import Lookup
from warpcli.geometry.grid import Grid
from warpcli.geometry.maps import Map, MapLike
from warpcli.runtime.context import warn
from warpcli.transforms.computed_fields.recipe import (
    ComputedField,
    recipe_for,
    shape_only,
    with_fields_changed,
)
from warpcli.transforms.link import Ends, Link
from warpcli.transforms.syntax import Transform


def as_resized(link: Link, spec: Transform) -> Link:
    """Lay the link's flow on its target, else on its source, whatever grid the flow's own header states."""

    def maps(ends: Ends) -> list[MapLike]:
        target = ends.target
        if link.target:
            _warn_of_other_axes(spec, link.target, target)

        def resized(part: Map) -> Map:
            if isinstance(part, Lookup):
                recipe = recipe_for(part, Grid.in_world(part.shape[: target.ndim], np.eye(4)))
            else:
                assert isinstance(part, ComputedField)
                recipe = part.recipe
            lookup = Lookup.of(shape_only(target), np.eye(4), outside=spec.outside)
            return ComputedField.of(replace(recipe, resized_to=target.shape), lookup, spec.name)

        return with_fields_changed(link.maps(ends), resized)

    return replace(
        link,
        kind=f"{link.kind}, resized",
        maps=maps,
        target=None,
        place=lambda source, target: target or source,
    )


def _warn_of_other_axes(spec: Transform, own: Grid, target: Grid) -> None:
    """Networks save a flow under a stock header, or their image's unscaled, so only the directions tell."""
    stock = own.unplaced or np.array_equal(own.world_from_index, np.eye(4))
    steps = (target.index_from_world @ own.world_from_index)[:3, :3]
    alike = (steps.diagonal() > np.abs(steps).sum(0) / 2).all()
    if own.anatomical and target.anatomical and not (stock or alike):
        warn(
            "field-grid",
            f"{spec.name} is resized along its target's axes, but by its header its own run another way. "
            "Name the image that it was made for with ,target=IMAGE.",
        )
