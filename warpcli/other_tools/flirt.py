"""`flirt`, where it only applies a matrix."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from itertools import islice
from typing import Any

import numpy as np

from warpcli.geometry.grid import Grid, as_shape
from warpcli.geometry.maps import frame_count
from warpcli.geometry.matrices import Array, affine
from warpcli.io.image import Computed, Image
from warpcli.other_tools import fsl_habits as fsl
from warpcli.other_tools.equivalent import (
    Equivalent,
    chosen,
    help_refusal,
    number,
    refusal,
    required,
    unknown,
)
from warpcli.other_tools.resampling import Resampling, one_frame

# How many values each argument takes.
_APPLYING = {
    **dict.fromkeys(("-applyxfm", "-usesqform", "-noresampblur", "-2D", "-v"), 0),
    **dict.fromkeys(("-in", "-ref", "-out", "-omat", "-init", "-applyisoxfm", "-interp", "-datatype"), 1),
    **dict.fromkeys(("-paddingsize", "-setbackground", "-verbose"), 1),
}
# flirt reads these only for its search, or for a kernel that is refused.
_IDLE = {
    **dict.fromkeys(("-nosearch", "-noresample", "-forcescaling", "-noclamp"), 0),
    **dict.fromkeys(("-cost", "-searchcost", "-anglerep", "-bins", "-dof", "-minsampling", "-schedule"), 1),
    **dict.fromkeys(("-coarsesearch", "-finesearch", "-bbrtype", "-bbrslope"), 1),
    **dict.fromkeys(("-sincwidth", "-sincwindow"), 1),
    **dict.fromkeys(("-searchrx", "-searchry", "-searchrz"), 2),
}
_REFUSED = {
    **dict.fromkeys(("-refweight", "-inweight", "-wmseg", "-wmcoords", "-wmnorms"), "it is for registering"),
    **dict.fromkeys(("-fieldmap", "-fieldmapmask", "-pedir", "-echospacing"), "it is for flirt's unwarping"),
    **dict.fromkeys(("-displayinit", "-printinit", "-i"), "it is for flirt's own messages"),
}
_ALIASES = {"-o": "-out", "-applynonisoxfm": "-applyxfm"}
_KERNELS = {"trilinear": "linear", "nearestneighbour": "nearest", "spline": "bspline3"}
_LEAST_INTEGER_RANGE = 1.5
# flirt's Gaussian has a sigma of 0.85 half voxels of the reference, and is left out below half a voxel.
_LEAST_BLURRED = 1 / 0.85


def _read_arguments(words: Sequence[str]) -> dict[str, str]:
    given, rest = {}, filter(None, words)
    for word in rest:
        name = _ALIASES.get(word, word)
        if name in ("-help", "-version"):
            raise help_refusal(name)
        if name in _REFUSED:
            raise refusal(name, _REFUSED[name])
        if (count := (_APPLYING | _IDLE).get(name)) is None:
            raise unknown(word, "flirt")
        if len(values := list(islice(rest, count))) < count:
            raise refusal(word, "it lacks a value", "Give one.")
        given[name] = " ".join(values)
        if name == "-applyxfm":
            given.pop("-applyisoxfm", None)
    if not given.keys() & {"-applyxfm", "-applyisoxfm"}:
        searching = " ".join(["flirt", *(name for name in given if name in _IDLE or name == "-omat")])
        raise refusal(
            f"{searching} without -applyxfm", "it would register, and warpcli only applies a matrix"
        )
    return given


def _isotropic(grid: Grid, size: float) -> Grid:
    """The grid of `-applyisoxfm`. Counts round down, in float32 as flirt's do, and its first voxel stays."""
    if size <= 0:
        raise refusal(f"-applyisoxfm {size:g}", "a voxel's size is positive", "Give it in mm.")
    steps = np.float32(size) / fsl.pixdim(grid)
    shape = as_shape((np.array(grid.shape, np.float32) / steps).clip(1))
    steps = size / fsl.pixdim(grid).astype(float)
    first = grid.shape[0] - 1 - (shape[0] - 1) * steps[0] if grid.right_handed else 0
    return grid.regridded(shape, affine(steps, (first, 0, 0)))


def _background(image: Image) -> float:
    """flirt's estimate: the tenth percentile of the two outermost layers of voxels."""
    inner, faces = image.read()[..., 0], list[Array]()
    for _ in range(3):
        depth = min(2, len(inner) - 1)
        stop = max(depth, len(inner) - depth)
        faces += [inner[:depth].ravel(), inner[stop:].ravel()]
        inner = np.moveaxis(inner[depth:stop], 0, -1)
        if not inner.size:
            break
    values = np.concatenate(faces) if image.grid.box.size > 1 else inner.ravel()
    return float(np.partition(values, len(values) // 10)[len(values) // 10])


def _margin(given: dict[str, str], interp: str) -> float:
    margin = max(number("-paddingsize", given.get("-paddingsize", "0")), float("-2D" in given))
    if margin > (0 if interp == "bspline3" else 1):
        argument = f"-paddingsize {given['-paddingsize']}" if "-paddingsize" in given else "-2D"
        raise refusal(argument, "warpcli matches flirt only one voxel past the edge, and not with spline")
    if number("-paddingsize", given.get("-paddingsize", "0")) < 0:
        raise refusal(f"-paddingsize {given['-paddingsize']}", "it is negative")
    return margin


def _frame_by_frame(image: Image, warp_frame: Callable[[Image], Image]) -> Image:
    """Warp a series whose frames each have their own background."""
    warped = lru_cache(1)(lambda frame: warp_frame(one_frame(image, frame)))
    reader = Computed(lambda frame, box: warped(frame).read(0, box))
    return replace(warped(0), frames=image.frames, axes=image.axes, reader=reader)


def _write_image(
    given: dict[str, str], transforms: list[str], image: Image, target: Image, dry_run: bool
) -> Equivalent:
    interp = chosen("-interp", given.get("-interp", "trilinear"), _KERNELS)
    forced = chosen("-datatype", given["-datatype"], fsl.DTYPES) if "-datatype" in given else None
    margin, stated = _margin(given, interp), "-setbackground" in given
    if "-applyisoxfm" in given:
        target = replace(target, grid=_isotropic(target.grid, number("-applyisoxfm", given["-applyisoxfm"])))
    shrinks = fsl.pixdim(target.grid).min() / fsl.pixdim(image.grid).min()
    if shrinks >= _LEAST_BLURRED and interp != "nearest" and "-noresampblur" not in given:
        raise refusal(
            "flirt without -noresampblur",
            f"it would blur the input, which it shrinks {shrinks:.3g}-fold",
            "Add -noresampblur, or run flirt itself.",
        )
    options = {"reference": target.name, "interp": interp, "padding": "cutoff", "dtype": forced}
    equivalent = Equivalent("apply", [image.name, fsl.output_name(given["-out"])], transforms, options)
    differences = equivalent.differences
    differences.append(f"flirt gives the fill from {margin:g} voxels past the last one's centre, not 0.5.")
    resampling = Resampling(equivalent, image, target, dry_run)
    if frame_count(resampling.job.chain.maps) > 1:
        raise refusal(f"-init {given['-init']}", "it holds several matrices", "Use applywarp --premat.")
    fill = number("-setbackground", given["-setbackground"]) if stated else _background(one_frame(image, 0))
    # Past the edge flirt repeats it, unless it is told the background.
    padding = "cutoff" if not margin else "zeros" if stated else "border"

    def warp(frames: Image, fill: float) -> Image:
        job = resampling.job._replace(image=frames)
        return fsl.with_fsls_edge(resampling, job, interp == "nearest", margin, fill=fill, padding=padding)

    equivalent.options["fill"] = fill
    resampling.check()
    if stated or image.frames == 1:
        warped = warp(image, fill)
    else:
        differences.append("flirt estimates the fill anew for each frame.")
        warped = _frame_by_frame(image, lambda frame: warp(frame, _background(frame)))
    result = fsl.in_fsls_type(warped, image, forced, partial(fsl.spans, least=_LEAST_INTEGER_RANGE))
    equivalent.options["dtype"] = result.dtype.name
    resampling.write(result)
    if "-applyisoxfm" in given:
        equivalent.options["spacing"] = float(given["-applyisoxfm"])
        differences.append("flirt rounds the counts down and keeps its first voxel; --spacing, the centre.")
    return equivalent


def _write_matrix(name: str, transforms: list[str], image: Image, target: Image, dry_run: bool) -> Equivalent:
    """With no search, `-omat` gets the matrix that was applied."""
    from warpcli.operations.convert import convert

    # The open images, since the files may have been replaced by now.
    ends: dict[str, Any] = {"source": image, "target": target}
    convert(name, transforms, to="fsl", **ends, overwrite=True, dry_run=dry_run)
    return Equivalent(
        "convert", [name], transforms, {"to": "fsl", "source": image.name, "target": target.name}
    )


def run(words: Sequence[str], dry_run: bool) -> list[Equivalent]:
    given = _read_arguments(words)
    if "-omat" not in given:
        required(given, "-out")
    input, reference = (fsl.find_image(flag, required(given, flag)) for flag in ("-in", "-ref"))
    image, target = fsl.open_pair(("-in", "-ref"), input, reference)
    if "-init" in given:
        transforms = [f"fsl:{fsl.matrix_file('-init', given['-init'])}"]
    else:
        by_headers = "-usesqform" in given and not (image.grid.unplaced or target.grid.unplaced)
        transforms = [] if by_headers else [fsl.IDENTITY]
    done = []
    if "-out" in given:
        if "-omat" in given:
            # The image may replace the input, after which the call could not be handed on.
            _write_matrix(given["-omat"], transforms, image, target, dry_run=True)
        done.append(_write_image(given, transforms, image, target, dry_run))
    if "-omat" in given:
        done.append(_write_matrix(given["-omat"], transforms, image, target, dry_run))
    if idle := [name for name in given if name in _IDLE]:
        done[-1].differences.append(f"With no search, these do nothing in flirt either: {' '.join(idle)}.")
    return done
