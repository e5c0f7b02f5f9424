"""Open a job's image, its reference and its transforms, and settle which of an array's axes are space."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from warpcli.analysis.checks.order import check_order
from warpcli.commands import Transforms
from warpcli.errors import InputError
from warpcli.geometry.grid import Grid
from warpcli.geometry.grid_steps import axes_counted, grid_options_in, resampling_steps
from warpcli.geometry.maps import frame_count
from warpcli.io.arrays.in_memory import MOST_PICTURE_CHANNELS
from warpcli.io.file_names import is_path
from warpcli.io.image import Image, ReadOptions
from warpcli.io.image_files import open_header
from warpcli.io.registry import family_of
from warpcli.operations.common.entry_counts import check_frames, check_slices, refuse_per_channel
from warpcli.runtime.context import job_context
from warpcli.runtime.limits import check_links
from warpcli.runtime.memory import Share, room_for
from warpcli.runtime.read_cache import once_per_worker
from warpcli.runtime.threads import Background
from warpcli.transforms.binding import bind
from warpcli.transforms.chain import Chain, Unbound, likely_ndim
from warpcli.transforms.link import Link, ReadContext
from warpcli.transforms.planar_links import moves_planes, on_planes, with_slices_of
from warpcli.transforms.reading import read_link
from warpcli.transforms.syntax import Transform, parse_transform


def as_specs(transforms: Transforms | None) -> list[Transform]:
    if transforms is None:
        return []
    given = transforms if isinstance(transforms, list | tuple) else [transforms]
    check_links(len(given))
    return [parse_transform(text) for text in given]


def as_path(name: str | os.PathLike[str] | None) -> Path | None:
    return None if name is None else Path(name)


def open_grid(image: Any, options: ReadOptions) -> Grid | None:
    """Return the grid of an image whose samples are not needed, or None if there is no image."""

    def read() -> Grid:
        return open_reference(image, replace(options, grid_only=True)).grid

    if is_path(image):
        return once_per_worker((os.fspath(image), options), read)
    return None if image is None else read()


def open_link(spec: Transform, context: ReadContext) -> Link:
    read = partial(read_link, spec, context)
    # Each subject's own `source=` does not make a shared file another.
    key = str(replace(spec, source=None, target=None)), spec.target is None, context
    return once_per_worker(key, read) if spec.path else read()


def open_reference(image: Any, options: ReadOptions) -> Image:
    """Open an image that is not the input, heeding `--channels` only if its axes are otherwise in doubt."""
    opened = open_header(image, options)
    if options.channels:
        # Strict, so that a warning about the axes counts as a refusal does.
        with suppress(InputError), job_context(strict=True, ignored=()):
            unheeded = opened.with_axes(replace(options, channels=None))
            # More channels than `--channels` would give, and than any picture has, are likelier a width.
            if (
                unheeded.channels <= MOST_PICTURE_CHANNELS
                or unheeded.channels <= opened.with_axes(options).channels
            ):
                return unheeded
    return opened.with_axes(options)


def unbound(specs: Sequence[Transform], links: Sequence[Link], options: ReadOptions) -> list[Unbound]:
    """Pair each link with the grids that it names, opening the images of `source=` and `target=`."""
    result = []
    for spec, link in zip(specs, links, strict=True):
        source = link.source or open_grid(spec.source, options)
        target = link.target or open_grid(spec.target, options)
        result.append(Unbound(spec, link, *((target, source) if spec.invert else (source, target))))
    return result


def open_inputs(
    image: Any,
    specs: Sequence[Transform],
    reference: Any,
    options: ReadOptions,
    align_corners: bool,
    ndim_hint: int | None = None,
    prefetch: bool = False,
) -> tuple[Image, list[Unbound], Grid | None]:
    """Return the image, the links, and the reference's grid.

    Where `options` do not tell an array's channel axis from z, `ndim_hint` does, or else the transforms.
    """
    asked = options.ndim
    if any(spec.per == "slice" for spec in specs):
        # Only so has a bare array slices.
        asked, options = 2, replace(options, ndim=3)
    opened = open_header(image, options)
    presumed = None if opened.unclear_axes(options) else opened.with_axes(options)
    # Of a chunked image, the job may turn out to need only a part.
    if presumed and prefetch and not presumed.is_chunked and presumed.frame_bytes <= room_for(Share.PREFETCH):
        # The image inflates while the transforms are read. Its reader keeps the frame, or fails again.
        Background(presumed.read)
    anatomical, ndim = (presumed.grid.anatomical, presumed.grid.ndim) if presumed else (False, ndim_hint)
    links = [
        open_link(spec, ReadContext(anatomical, 2 if asked == 2 else ndim, align_corners)) for spec in specs
    ]
    if presumed is None:
        options = replace(options, ndim=ndim_hint or likely_ndim(links))
    elif options.ndim is None and ndim == 3 and likely_ndim([link for link in links if link.ndim]) == 2:
        # Four axes are a volume with channels, unless the transforms make them a batch of pictures.
        options = replace(options, ndim=2)
    settled = opened.with_axes(options)
    if is_path(image) and (family := family_of(Path(image))) and family.check_beside:
        family.check_beside(Path(image), settled, [spec.path for spec in specs if spec.path])
    grids = replace(options, ndim=settled.grid.ndim, level=0, series=None)
    pairs, end = unbound(specs, links, grids), open_grid(reference, grids)
    if any(link.tool.placing == "as ITK" for link in links):
        # For the whole job, so that its points and Jacobians are in ITK's world too.
        settled, end = replace(settled, grid=settled.grid.at_origin()), end and end.at_origin()
    by_planes = moves_planes(pairs, settled.grid, end, asked)
    if by_planes != settled.grid.by_planes:
        settled = replace(settled, grid=replace(settled.grid, by_planes=by_planes))
    if by_planes:
        pairs = [on_planes(pair, settled.grid) for pair in pairs]
        end = end and with_slices_of(settled.grid, end)
    return settled, pairs, end


def read_links(specs: Sequence[Transform], ndim: int | None, align_corners: bool = False) -> list[Link]:
    """Read links for a job with no image. Where no grid says, 2D is a picture and 3D a volume."""
    named = [image for spec in specs for image in (spec.source, spec.target) if image is not None]
    if named and open_header(named[0], reading := ReadOptions(ndim, grid_only=True)).unclear_axes(reading):
        return [open_link(spec, ReadContext(False, ndim, align_corners)) for spec in specs]
    grid = open_grid(named[0], ReadOptions(ndim)) if named else None
    context = ReadContext(grid.anatomical, grid.ndim) if grid else ReadContext(ndim != 2, ndim)
    links = [open_link(spec, replace(context, align_corners=align_corners)) for spec in specs]
    if not (grid or ndim or any(link.source or link.target for link in links)) and likely_ndim(links) == 2:
        return read_links(specs, 2, align_corners)
    return links


def named_target(options: Mapping[str, Any]) -> Any:
    """The image that a command with both `-r` and `--target` was given by either."""
    if options["reference"] is not None and options["target"] is not None:
        raise InputError("Here -r is another name for --target.", hint="Give only one of them.")
    return options["target"] if options["reference"] is None else options["reference"]


def open_chain(
    transforms: Transforms, options: Mapping[str, Any], *, source_is_target: bool = False
) -> Chain:
    """Open, bind and check a chain, for a job whose `source` and `target` lend only their grids.

    With `source_is_target`, a chain whose start nothing names starts on the grid on which it ends.
    """
    specs, source, target = as_specs(transforms), options["source"], options["target"]
    ndim, align_corners = options["ndim"], options["align_corners"]
    if not specs and (source is None or (target is None and not grid_options_in(options))):
        or_source = ", or name with --source the image whose grid changes" * bool(grid_options_in(options))
        raise InputError("There is no transform.", hint=f"Give one or more with -t{or_source}.")
    reading, counted = ReadOptions(ndim), axes_counted(options)
    start = end = None
    if source is not None:
        image, links, end = open_inputs(source, specs, target, reading, align_corners, counted)
        start = image.grid
    elif target is not None:
        image, links, _ = open_inputs(target, specs, None, reading, align_corners, counted)
        end = image.grid
    else:
        read = read_links(specs, ndim, align_corners)
        links = unbound(specs, read, ReadOptions(ndim or likely_ndim(read)))
    if source_is_target and not (start or links[0].start):
        start = end or links[-1].end
    chain = bind(links, start, end, resampling_steps(options, start or links[0].start), (source, target))
    check_frames(chain.maps, frame_count(chain.maps), "another link")
    check_slices(chain.maps, start or end, "the image")
    refuse_per_channel(chain.maps, "this command moves no channels")
    check_order(chain.links)
    return chain
