"""Open a job's image, its reference and its transforms."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from warpcli.commands import Transforms
from warpcli.errors import InputError
from warpcli.formats.link import Context, Link
from warpcli.formats.read import read_link
from warpcli.geometry.grid import Grid
from warpcli.geometry.maps import Map, PerFrame
from warpcli.io.arrays import AmbiguousAxes
from warpcli.io.files import open_image
from warpcli.io.image import Image, ReadOptions
from warpcli.resample.chain import Unbound
from warpcli.spec import Transform, parse_transform
from warpcli.threads import Background


@dataclass(frozen=True)
class Inputs:
    image: Image
    links: Sequence[Unbound]
    reference: Grid | None


def as_specs(transforms: Transforms | None) -> list[Transform]:
    if transforms is None:
        return []
    return [
        parse_transform(text)
        for text in (transforms if isinstance(transforms, list | tuple) else [transforms])
    ]


def as_path(name: str | os.PathLike[str] | None) -> Path | None:
    return None if name is None else Path(name)


def open_grid(image: Any, options: ReadOptions) -> Grid | None:
    """The grid of an image that lends only that. As an array, its channels do not matter."""
    if image is None:
        return None
    try:
        return open_image(image, replace(options, channels=None)).grid
    except InputError:
        if options.channels is None:
            raise
        return open_image(image, options).grid


def unbound(specs: Sequence[Transform], links: Sequence[Link], options: ReadOptions) -> list[Unbound]:
    result = []
    for spec, link in zip(specs, links, strict=True):
        source = link.source or open_grid(spec.source, options)
        target = link.target or open_grid(spec.target, options)
        result.append(Unbound(spec, link, *((target, source) if spec.invert else (source, target))))
    return result


def likely_ndim(links: Sequence[Link]) -> int | None:
    said = [link.ndim for link in links] + [link.likely_ndim for link in links]
    return next(filter(None, said), None)


def open_inputs(
    image: Any,
    specs: Sequence[Transform],
    reference: Any,
    options: ReadOptions,
    *,
    align_corners: bool = False,
    ndim_hint: int | None = None,
    prefetch: bool = False,
) -> Inputs:
    """`ndim_hint` tells an array's channel axis from z where `options` do not."""
    try:
        opened = open_image(image, options)
    except AmbiguousAxes:
        links = [read_link(spec, Context(False, ndim_hint, align_corners)) for spec in specs]
        opened = open_image(image, replace(options, ndim=ndim_hint or likely_ndim(links)))
    else:
        if prefetch:
            # The image inflates while the transforms are read. Its store keeps the frame, or fails again.
            Background(opened.read)
        context = Context(opened.grid.anatomical, opened.grid.ndim, align_corners)
        links = [read_link(spec, context) for spec in specs]
        if options.ndim is None and likely_ndim([link for link in links if link.ndim]) == 2:
            # Four axes are a volume with channels, unless the transforms make them a batch of pictures.
            opened = open_image(image, replace(options, ndim=2)) if opened.grid.ndim == 3 else opened
    grids = replace(options, ndim=opened.grid.ndim)
    return Inputs(opened, unbound(specs, links, grids), open_grid(reference, grids))


def check_frames(maps: Sequence[Map], frames: int, name: str) -> None:
    for step in maps:
        if isinstance(step, PerFrame) and len(step.entries) != frames:
            raise InputError(
                f"{step.name} holds {len(step.entries)} transforms, one for each frame, "
                f"but {name} has {frames} frame{'s' * (frames > 1)}.",
                hint="Give one for each frame, or a single one for them all.",
            )
