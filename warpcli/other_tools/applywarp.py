"""`applywarp`: a matrix, FNIRT's field or coefficients, and another matrix."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from warpcli.geometry.field_lookup import Lookup
from warpcli.geometry.grid import Box
from warpcli.geometry.maps import as_map
from warpcli.geometry.matrices import Array, affine
from warpcli.io.image import Image, Reader
from warpcli.io.volume_marks import volume_marks
from warpcli.operations.common.inputs import as_specs, open_link
from warpcli.operations.common.set_up import ImageJob
from warpcli.other_tools import fsl_habits as fsl
from warpcli.other_tools.equivalent import Equivalent, chosen, help_refusal, refusal, required, unknown
from warpcli.other_tools.resampling import Resampling, derived
from warpcli.resample.lowering import lower
from warpcli.resample.tiles import filled_by_tiles
from warpcli.resample.value_range import value_range
from warpcli.runtime.context import collecting_warnings
from warpcli.runtime.warning_names import name_of
from warpcli.transforms.link import ReadContext

_SHORT_NAMES = {
    "-i": "--in",
    "-r": "--ref",
    "-o": "--out",
    "-w": "--warp",
    "-d": "--datatype",
    "-m": "--mask",
    "-s": "--super",
    "-v": "--verbose",
    "-h": "--help",
}
_WITH_VALUES = (
    *("--in", "--ref", "--out", "--warp", "--datatype", "--mask"),
    *("--premat", "--postmat", "--interp", "--paddingsize"),
)
_SWITCHES = ("--abs", "--rel", "--usesqform", "--verbose")
_KERNELS = {"trilinear": "linear", "nn": "nearest", "spline": "bspline3"}
_FIELD_INTENT, _COEFFICIENTS_INTENT = 2006, 2007
_LEAST_INTEGER_RANGE = 100


def _read_arguments(words: Sequence[str]) -> dict[str, str]:
    given, rest = {}, iter(words)
    for word in rest:
        flag, equals, value = word.partition("=")
        name = _SHORT_NAMES.get(flag, flag)
        if name == "--help":
            raise help_refusal(flag)
        if name in ("--super", "--superlevel"):
            raise refusal(word if flag == name else f"{word} ({name})", "warpcli does not supersample")
        if name in _WITH_VALUES:
            given[name] = value if equals else next(rest, "")
            required(given, name)
        elif name in _SWITCHES and not equals:
            given[name] = name
        else:
            raise unknown(word, "applywarp")
    if (size := given.get("--paddingsize", "0")) != "0":
        raise refusal(f"--paddingsize={size}", "warpcli does not widen applywarp's mask of the input")
    if "--abs" in given and "--rel" in given:
        raise refusal("--abs", "--rel is given too", "Keep one of them.")
    if "--usesqform" in given and given.keys() & {"--warp", "--premat", "--postmat"}:
        raise refusal("--usesqform", "a warp or a matrix is given too")
    return given


def _holds_positions(warp: str, given: dict[str, str]) -> bool:
    """Whether applywarp reads the field as positions. FNIRT's own intents overrule `--abs`.

    With neither `--abs` nor `--rel` it guesses from the values, as the `convention` warning does.
    """
    if "--rel" in given or volume_marks(Path(warp)).intent in (_FIELD_INTENT, _COEFFICIENTS_INTENT):
        return False
    if "--abs" in given:
        return True
    with collecting_warnings() as doubts:
        open_link(as_specs(f"fsl:{warp}")[0], ReadContext(True, 3))
    return "convention" in map(name_of, doubts)


def _transforms(given: dict[str, str], input: str, reference: str) -> list[str]:
    """Return the texts of `-t`. FSL's millimetres pass unchanged, so any grid can stand between two links."""
    before, after = (
        [f"fsl:{fsl.matrix_file(flag, given[flag])}"] if flag in given else []
        for flag in ("--premat", "--postmat")
    )
    if "--warp" not in given:
        texts = [f"{text},target={input}" for text in before] + after if before and after else before + after
        return texts or ([] if "--usesqform" in given else [fsl.IDENTITY])
    warp = fsl.find_image("--warp", given["--warp"])
    fsl.require_fsls_own("--warp", warp)
    text = f"fsl:{warp}{',absolute' * _holds_positions(warp, given)}"
    if volume_marks(Path(warp)).intent == _COEFFICIENTS_INTENT:
        text += f",target={reference}" * bool(after)
    elif not (
        after or fsl.open_volume("--warp", warp).grid.same_as(fsl.open_volume("--ref", reference).grid)
    ):
        # applywarp matches the field to the reference by those millimetres, and not by their headers.
        after = [fsl.IDENTITY]
    return [*(f"{matrix},target={input}" for matrix in before), text, *after]


def _with_spline_as_field(job: ImageJob, has_postmat: bool, differences: list[str]) -> ImageJob:
    """applywarp evaluates coefficients on the grid that FNIRT had, and is linear between those voxels."""
    grid = next((each.link.stand_in for each in job.chain.links if "spline" in each.link.kind), None)
    same_grid = grid and grid.shape == job.grid.shape and np.allclose(grid.spacing, fsl.pixdim(job.grid))
    if grid is None or (same_grid and not has_postmat):
        return job
    differences.append("applywarp evaluates the spline on FNIRT's own grid, and interpolates that linearly.")

    def as_field(spline: Lookup) -> Lookup:
        positions = np.moveaxis(np.empty((3, *grid.shape[::-1]), np.float32), 0, -1)
        locate = partial(job.locator.locate, lower([affine(grid.spacing), spline]))
        filled_by_tiles(job.locator.engine, grid.box, positions, locate)
        return Lookup.of(positions, affine(1 / grid.spacing), outside="fill", absolute=True, margin=0)

    maps = [as_field(lookup) if (lookup := as_map(part).as_lookup) else part for part in job.chain.maps]
    return job._replace(chain=replace(job.chain, maps=maps))


def _masked(warped: Image, name: str) -> Image:
    """Multiply by the mask's values, voxel by voxel in FSL's order."""
    mask = fsl.open_volume("--mask", fsl.find_image("--mask", name))
    if mask.grid.shape != warped.grid.shape:
        raise refusal(f"--mask={name}", "it has another size than --ref", "Resample it onto that.")
    weights = mask.read()[:, :, :: 1 if mask.grid.right_handed == warped.grid.right_handed else -1]

    def read(reader: Reader, frame: int, box: Box) -> Array:
        return np.asarray(reader.read(frame, box) * weights[box.slices].astype(warped.dtype))

    return derived(warped, read)


def _is_wide(result: Image) -> bool:
    if result.frames <= 10:
        return fsl.spans(result, _LEAST_INTEGER_RANGE)
    # Of a longer series, applywarp looks at the first frame's top and the second's bottom.
    return bool(value_range(result, 0)[1] - value_range(result, 1)[0] >= _LEAST_INTEGER_RANGE)


def run(words: Sequence[str], dry_run: bool) -> list[Equivalent]:
    given = _read_arguments(words)
    interp = chosen("--interp", given.get("--interp", "trilinear"), _KERNELS)
    forced = chosen("--datatype", given["--datatype"], fsl.DTYPES) if "--datatype" in given else None
    input, reference = (fsl.find_image(flag, required(given, flag)) for flag in ("--in", "--ref"))
    files = [input, fsl.output_name(required(given, "--out"))]
    options = {"reference": reference, "interp": interp, "padding": "cutoff", "dtype": forced}
    equivalent = Equivalent("apply", files, _transforms(given, input, reference), options)
    if "--warp" in given:
        equivalent.options["ignore"] = ["convention", "field-grid"]
    equivalent.differences.append("applywarp gives 0 past the last voxel's centre, half a voxel sooner.")

    image, target = fsl.open_pair(("--in", "--ref"), input, reference)
    resampling = Resampling(equivalent, image, target, dry_run)
    resampling.check()
    job = _with_spline_as_field(resampling.job, "--postmat" in given, equivalent.differences)
    warped = fsl.with_fsls_edge(resampling, job, interp == "nearest")
    if "--mask" in given:
        equivalent.differences.append("applywarp then multiplies by --mask.")
        warped = _masked(warped, given["--mask"])
    result = fsl.in_fsls_type(warped, image, forced, _is_wide)
    equivalent.options["dtype"] = result.dtype.name
    resampling.write(result)
    return [equivalent]
