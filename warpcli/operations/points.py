"""`points`: move points the way the image moves."""

from collections.abc import Sequence
from functools import partial
from typing import Any, Unpack

import numpy as np

from warpcli.commands import FileName, PointsOptions, Transforms
from warpcli.commands.parsing import flag_of
from warpcli.errors import InputError
from warpcli.geometry.grid_steps import grid_options_in
from warpcli.geometry.maps import as_map, entry_count
from warpcli.geometry.matrices import inverse
from warpcli.io.arrays.in_memory import BareArray
from warpcli.io.atomic_writes import check_output
from warpcli.io.image import ReadOptions
from warpcli.io.image_files import open_header
from warpcli.io.point_files.opening import open_point_file, stored_positions
from warpcli.io.point_files.point_file import PointFile
from warpcli.io.tables.points import PointSpace
from warpcli.operations.common.command_function import operation
from warpcli.operations.common.describe import describe_job, grid_in_words, in_words
from warpcli.operations.common.inputs import as_path, as_specs, named_target, open_chain, read_links
from warpcli.operations.common.output_grid import with_output_grid
from warpcli.operations.common.point_motion import ChainMotion
from warpcli.operations.common.point_units import (
    check_own_space,
    check_stated_units,
    point_space,
    positions_in,
)
from warpcli.operations.common.result import Result
from warpcli.operations.common.sampling_options import locator_for
from warpcli.operations.common.unused_options import note_unused
from warpcli.resample import cpu_time
from warpcli.resample.locator import Locator
from warpcli.transforms.chain import Chain
from warpcli.transforms.registry import FORMATS
from warpcli.transforms.syntax import Transform

_NAME_THE_SOURCE = "Name the image that the points lie on with --source"


@operation
def points(
    points: Any,
    transforms: Transforms = (),
    output: FileName | None = None,
    **options: Unpack[PointsOptions],
) -> Result:
    """Move points of the source image to where `apply` puts them with the same transforms.

    Parameters
    ----------
    points : path or array
        A table, an `.npy` file, or `(N, d)` rows of x, y[, z]: RAS mm on a volume, pixels on a picture.
        Or a file that states its own coordinates: Slicer's markups, a surface or a tractogram.
    transforms : str, path or Transform, or a list of them
        In the order that the image travels. A string is the text of `-t`.
    output : path, optional
        The file to write, of the same kind as `points`. Without it, the result is held in memory.

    Returns
    -------
    Result
        `.data` is the moved points, `(N, d)`.

    Examples
    --------
    >>> warpcli.points([[1, 2, 3]], "translate:10,0,0").data.tolist()
    [[11.0, 2.0, 3.0]]
    """
    if path := as_path(output):
        check_output(path, options["overwrite"] or options["dry_run"])
    given = open_point_file(points, moved_to=path)
    if given.space:
        check_own_space(given.name, given.space, options)
        # Such a file is in millimetres on any image.
        options["lps"], options["voxel"] = True, False
    options["target"] = named_target(options)
    chain = _open_chain(as_specs(transforms), given.ndim, options)
    ndim = 2 if given.ndim == 2 and _needs_no_z(chain, options) else chain.stated_ndim or given.ndim
    if ndim != given.ndim:
        positions_in(given.points(), ndim, "the chain with its images")
    _refuse_frames(chain)
    locator = locator_for(options, cpu_time.to_move(given.count, chain.onwards))
    if given.holds_grid and chain.target:
        # It is written in the target's voxels, so the options of that grid act on it.
        options["lps"], options["voxel"] = False, True
    note_unused(options, path, chain=chain)
    if not _writes_millimetres(chain, options):
        # With a locator of its own, so that the outline of `--fit` does not count among the points.
        chain = with_output_grid(chain, options, Locator(locator.engine))
    source, target = _spaces(given, chain, ndim, options)
    if path:
        given.check_output(path, chain.target)
    maps = [source.world_from_point, *chain.onwards, inverse(target.world_from_point)]
    details = {
        "input": given.name,
        "input_units": source.units,
        **describe_job(chain, locator),
        "output": path and str(path),
        "output_units": target.units,
        "points": given.count,
    }
    if grid_options_in(options) and not _writes_millimetres(chain, options):
        details["output_grid"] = grid_in_words(chain.target)
    if options["dry_run"]:
        return Result(details, in_words(details))
    motion = ChainMotion(given, path, maps, locator, ndim, chain.target)
    moved = given.write(path, motion, options["overwrite"]) if path else given.moved(motion)
    read_back = partial(stored_positions, path.absolute()) if path and moved is None else None
    return Result(details | motion.details(), output=path, rows=moved, read_rows=read_back)


def _needs_no_z(chain: Chain, options: PointsOptions) -> bool:
    """Whether every slice moves alike, and points count in its samples."""
    grids = (chain.source or chain.target, chain.target or chain.source)
    in_samples = all(grid and grid.by_planes and (options["voxel"] or not grid.anatomical) for grid in grids)
    return in_samples and not options["lps"] and entry_count(chain.maps, "slice") == 1


def _names_an_image(specs: Sequence[Transform], options: PointsOptions) -> bool:
    named = [options["source"], options["target"], *(end for s in specs for end in (s.source, s.target))]
    return any(image is not None for image in named)


def _open_chain(specs: Sequence[Transform], ndim: int, options: PointsOptions) -> Chain:
    source = options["source"]
    if specs and not _names_an_image(specs, options):
        if in_samples := _ndim_in_samples(specs, ndim, options):
            _require_no_size(specs[-1], options)
            # No link asks for the image's size, so any array stands in for it.
            source, ndim = np.zeros((1,) * in_samples), in_samples
        elif _needs_an_image(specs[0], ndim):
            raise InputError(
                f"What {specs[0].name} does to a point depends on the image, and none is named.",
                hint=f"{_NAME_THE_SOURCE}.",
            )
    elif options["ndim"] == 2 and _names_its_axes(options["target"] if source is None else source):
        # As in `apply`, each plane then moves within itself, and the points keep their z.
        ndim = 2
    return open_chain(specs, {**options, "source": source, "ndim": ndim})


def _names_its_axes(image: Any) -> bool:
    """Whether it is no bare array, whose dimension is that of the points."""
    return image is not None and not isinstance(open_header(image, ReadOptions(grid_only=True)), BareArray)


def _require_no_size(last: Transform, options: PointsOptions) -> None:
    """Refuse the grid options under which a point's place depends on the size of its image."""
    needless = {"margin"}
    if _coordinates(last) == "samples":
        # The grid of --shape is all that a last pixel matrix refers to, as OpenCV's dsize is.
        needless |= {"shape", "spacing"}
        if last.size or (options["shape"] and "auto" not in options["shape"]):
            needless |= {"crop", "canvas"}
    for name in grid_options_in(options):
        if name not in needless:
            raise InputError(
                f"Under {flag_of(name)}, a point's place depends on the image, and none is named.",
                hint=f"{_NAME_THE_SOURCE}.",
            )


def _writes_millimetres(chain: Chain, options: PointsOptions) -> bool:
    """Whether the points are then the same on any output grid."""
    target = chain.target or chain.source
    return options["lps"] or target is None or (target.anatomical and not options["voxel"])


def _needs_an_image(first: Transform, ndim: int) -> bool:
    coordinates = _coordinates(first)
    in_mm_on_volumes = coordinates == "points" or first.center
    return (
        ndim == 2 if in_mm_on_volumes else coordinates in ("centred", "normalised", "samples", "calibrated")
    )


def _coordinates(spec: Transform) -> str:
    return FORMATS[spec.format].coordinates if spec.format else "tool"


def _ndim_in_samples(specs: Sequence[Transform], ndim: int, options: PointsOptions) -> int | None:
    """The chain's dimension, if it and the points are in samples whichever image they are for."""
    # On a NIfTI, a shift is in mm even where the points are in voxels.
    in_samples = {"samples"} if options["voxel"] else {"samples", "points"}
    if options["lps"] or not in_samples.issuperset(map(_coordinates, specs)):
        return None
    links = read_links(specs, ndim)
    ndim = next(filter(None, (link.ndim for link in links)), ndim)
    for_any_size = all(link.kind == "matrix" or link.needs_no_size for link in links)
    return ndim if (ndim == 2 or options["voxel"]) and for_any_size else None


def _spaces(
    given: PointFile, chain: Chain, ndim: int, options: PointsOptions
) -> tuple[PointSpace, PointSpace]:
    """The units in which points are read, and those in which they are written."""
    if given.space:
        return given.space, given.space
    lps, voxel = options["lps"], options["voxel"]
    if voxel and not lps:
        for side, grid in (("source", chain.source), ("target", chain.target)):
            if grid is None:
                raise InputError(
                    f"--voxel counts in the voxels of the {side} image, and nothing names it.",
                    hint=f"Name it with --{side}.",
                )
    elif not lps and not _units_are_known(chain, ndim, options):
        raise InputError(
            "The points could be in a picture's pixels or in a NIfTI's RAS mm, which give different results.",
            hint=f"{_NAME_THE_SOURCE}, or pass --lps if they are in ITK's own coordinates.",
        )
    source = point_space(chain.source, lps=lps, voxel=voxel)
    check_stated_units(given.points(), source)
    return source, point_space(chain.target or chain.source, lps=lps, voxel=voxel)


def _units_are_known(chain: Chain, ndim: int, options: PointsOptions) -> bool:
    if ndim == 2 and not _names_an_image([link.spec for link in chain.links], options):
        # Other tools keep a picture's transform in the same files as a 2D NIfTI's.
        return all(link.link.tool.coordinates in ("samples", "points") for link in chain.links)
    return chain.source is not None or all(grid.anatomical for grid in chain.grids)


def _refuse_frames(chain: Chain) -> None:
    for part in map(as_map, chain.maps):
        if (count := part.entry_count("frame")) > 1:
            raise InputError(
                f"{part.name} holds {count} transforms, one for each frame, but points have no frame.",
                hint="Give only the transform of the frame in which the points were marked.",
            )
