"""Say when an option that the caller gave has no effect on this job.

A value that agrees with what happens anyway, such as `--ndim 3` on a volume, is not remarked on.
"""

from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from warpcli.analysis.checks.ndim_mismatch import warned_of_axes
from warpcli.commands.parsing import flag_of
from warpcli.engines.interface import KERNELS
from warpcli.geometry.grid import Grid
from warpcli.geometry.grid_steps import WINDOW_OPTIONS
from warpcli.geometry.maps import MapLike, as_map, of_frame
from warpcli.geometry.matrices import is_affine
from warpcli.io.arrays.in_memory import ArrayMeaning, BareArray
from warpcli.io.dicom.recognising import is_dicom
from warpcli.io.image import Image, ReadOptions
from warpcli.io.image_files import open_header
from warpcli.io.registry import FAMILY_OF, family_of, writer_heeds
from warpcli.runtime.context import current_job, warn
from warpcli.transforms.chain import Chain
from warpcli.transforms.planar_links import is_solid
from warpcli.transforms.registry import FORMATS

# A larger field is taken to hold a NaN, rather than read to find out.
_MOST_VALUES_SEARCHED = 1 << 24
_ASKS_FOR_NOTHING = (None, False, "auto", (0,))


class _Job(NamedTuple):
    options: Mapping[str, Any]
    output: Path | None
    image: Image | None
    chain: Chain | None
    formats: Collection[str]
    """Those of the transforms that it reads or writes."""

    @property
    def ndim(self) -> int | None:
        if self.image:
            return self.image.grid.ndim
        return self.chain.stated_ndim if self.chain else None


def _may_be_blank(part: MapLike) -> bool:
    if (matrix := as_map(part).as_matrix) is not None:
        return not is_affine(matrix)
    lookup = as_map(part).as_lookup
    if (
        lookup is None
        or not isinstance(lookup.field, np.ndarray)
        or lookup.field.size > _MOST_VALUES_SEARCHED
    ):
        return True
    return not (np.isfinite(lookup.beyond).all() and np.isfinite(lookup.field).all())


def _fill(job: _Job) -> str | None:
    if job.options.get("onto"):
        return "under --onto, a cell with no point keeps the reference's value. Give one of the two"
    if (padding := job.options.get("padding", "zeros")) in ("zeros", "cutoff"):
        return None
    # A blank takes the fill under any padding.
    if job.chain and any(map(_may_be_blank, of_frame(job.chain.maps, 0))):
        return None
    return f"the padding is {padding}, which continues the image itself. To use the fill, add -p zeros"


def _ties(job: _Job) -> str | None:
    kernel = job.options["interp"]
    return None if kernel == "nearest" else f"only -i nearest rounds positions, and the kernel is {kernel}"


def _antialias(job: _Job) -> str | None:
    kernel = job.options["interp"]
    return f"{kernel} copies values, and is never filtered" if KERNELS[kernel].copies else None


def _clip(job: _Job) -> str | None:
    kernel = job.options["interp"]
    return f"{kernel} never leaves the input's range" if KERNELS[kernel].taps <= 2 else None


def _align_corners(job: _Job) -> str | None:
    normalised = any(FORMATS[name].coordinates == "normalised" for name in job.formats)
    if normalised or job.options.get("padding") == "reflection":
        return None
    return (
        "it places only a theta, a grid and -p reflection, and the job has none. A new shape keeps the edges"
    )


def _encoding(option: str) -> Callable[[_Job], str | None]:
    def why(job: _Job) -> str | None:
        if writer_heeds(job.output, option):
            return None
        heeding = " ".join(extension for extension in FAMILY_OF if writer_heeds(extension, option))
        return f"it is for the outputs {heeding}, and this one is {job.output or 'an array in memory'}"

    return why


def _ndim(job: _Job) -> str | None:
    grid = job.image.grid if job.image else job.chain and (job.chain.source or job.chain.target)
    if job.ndim in (None, job.options["ndim"]) or (grid and grid.by_planes):
        return None
    for bound in job.chain.links if job.chain and job.ndim == 3 else ():
        if is_solid(bound.link):
            return f"{bound.spec.name} is 3D, and so the whole chain is"
    name = job.image.name if job.image else "the job"
    return f"it settles the axes of a bare array, and {name} is {job.ndim}D"


def _has_channels_to_place(image: Any, ndim: int) -> bool:
    opened = open_header(image, ReadOptions(grid_only=True))
    return isinstance(opened, BareArray) and opened.array.ndim > ndim


def _channels(job: _Job) -> str | None:
    if (image := job.image) is None:
        return "it is for an image. For a field, add ,components=first to the transform"
    ndim, family = image.grid.ndim, family_of(job.output)
    side = "first" if image.axes.lstrip("t").startswith("c") else "last"
    in_an_array = isinstance(image.meaning, ArrayMeaning) or (family and family.holds_bare_arrays)
    if (len(image.axes) > ndim and in_an_array) or ("c" in image.axes and side == job.options["channels"]):
        return None
    named = [job.options.get("reference")]
    for spec, link, *_ in job.chain.links if job.chain else ():
        named += [None if link.source else spec.source, None if link.target else spec.target]
    if any(other is not None and _has_channels_to_place(other, ndim) for other in named):
        return None
    return f"it places the channels of a bare array, and {image.name} has the axes {image.axes}"


def _level(job: _Job) -> str | None:
    return None if job.image else "it picks a level of an image, and none is read"


def _series(job: _Job) -> str | None:
    if job.image and is_dicom(Path(job.image.name)):
        return None
    return f"it picks a DICOM series, and {f'{job.image.name} is none' if job.image else 'none is read'}"


def _column(job: _Job) -> str | None:
    if job.options.get("values") is not None:
        return "the values are those of --values. Give one of the two"
    # `scatter` reads the column, and has no chain.
    if job.chain and job.output and job.output.suffix.lower() == ".npy":
        return f"the columns of {job.output} have no names. Write a .csv"
    return None


def _new_grid(job: _Job) -> str | None:
    if job.chain and not (job.chain.target or job.image):
        return "nothing names the output's grid. Give -r, or --source"
    # Only `points` has both units and an output grid.
    if "voxel" not in job.options or job.options["voxel"] or job.chain is None:
        return None
    grid = job.chain.target
    in_mm = job.options["lps"] or (grid and grid.anatomical)
    return "points in mm are the same on any grid. For indices into it, add --voxel" if in_mm else None


def _resampling(job: _Job) -> str | None:
    links = job.chain.links if job.chain else ()
    return None if links and links[-1].link.follows_shape else _new_grid(job)


def _unless_header_only(why: Callable[[_Job], str | None]) -> Callable[[_Job], str | None]:
    return lambda job: "--header-only interpolates nothing" if job.options.get("header_only") else why(job)


WHY_UNUSED: dict[str, Callable[[_Job], str | None]] = {
    "interp": _unless_header_only(lambda job: None),
    "padding": _unless_header_only(lambda job: None),
    "fill": _unless_header_only(_fill),
    "ties": _unless_header_only(_ties),
    "antialias": _unless_header_only(_antialias),
    "clip": _unless_header_only(_clip),
    "align_corners": _align_corners,
    "quality": _encoding("quality"),
    "compression": _encoding("compression"),
    "ndim": _ndim,
    "channels": _channels,
    "level": _level,
    "series": _series,
    "column": _column,
    **dict.fromkeys(("orient", "deoblique", "fit", *WINDOW_OPTIONS), _new_grid),
    "shape": _resampling,
    "spacing": _resampling,
}
"""For each option that some jobs accept and do not use: the reason, or None if this job uses it."""


def _asks_for_something(value: Any) -> bool:
    # A mask may be an array, which cannot be compared.
    return not (isinstance(value, int | str | tuple | None) and value in _ASKS_FOR_NOTHING)


def note_unused(
    options: Mapping[str, Any],
    output: Path | None = None,
    image: Image | None = None,
    chain: Chain | None = None,
    grid: Grid | None = None,
    formats: Collection[str | None] = (),
) -> None:
    """Give a note for each option of the command, and of its links, that has no effect.

    `grid` is the output's, if the chain does not end on it. `formats` are in use besides the chain's.
    """
    context, links = current_job(), chain.links if chain else ()
    job = _Job(options, output, image, chain, [*filter(None, formats), *(link.link.format for link in links)])
    chosen = {*context.options_given} - {*context.options_inherited}
    if chain and options.get("ndim") and warned_of_axes(options["ndim"], chain, grid or chain.target, image):
        chosen.discard("ndim")
    for name, why in WHY_UNUSED.items():
        if name in chosen and _asks_for_something(options[name]) and (reason := why(job)):
            warn("unused", f"{flag_of(name)} has no effect: {reason}.")
    links_have_options = any(link.spec.options.keys() - {"invert"} for link in links)
    if chain and links_have_options and "transform" not in context.options_inherited:
        from warpcli.operations.common.unused_link_options import note_unused_in_links

        note_unused_in_links(chain, options)
