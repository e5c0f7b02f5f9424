"""`antsApplyTransforms`: a warped image, or its transforms collapsed into a field or a matrix."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from warpcli.geometry.grid import Box
from warpcli.geometry.maps import as_map, frame_count
from warpcli.geometry.matrices import LPS_FROM_RAS, Array
from warpcli.io.family import DISPLACEMENT_INTENT, TENSOR_INTENT, VECTOR_INTENT
from warpcli.io.image import Computed, Image, Meaning
from warpcli.io.registry import is_volume
from warpcli.io.volume_marks import volume_marks
from warpcli.operations.common.inputs import as_specs, read_links
from warpcli.other_tools import ants_images
from warpcli.other_tools.ants_arguments import AntsCall, read_call
from warpcli.other_tools.equivalent import Equivalent, refusal
from warpcli.other_tools.resampling import Resampling, one_frame
from warpcli.resample.lowering import frame_matrices, lower
from warpcli.resample.tiles import filled_by_tiles
from warpcli.transforms.chain import Chain

_DIRECTIONS: dict[str, dict[str, str]] = {
    "vector": {"reorient": "vector", "layout": "nifti"},
    "physical-vector": {"reorient": "vector", "layout": "lps"},
    "tensor": {"reorient": "tensor-ppd", "layout": "nifti"},
}


def run(words: Sequence[str], dry_run: bool) -> list[Equivalent]:
    call = read_call(words)
    for file, _ in call.transforms:
        _require_transform_file(file)
    write = {"image": _write_image, "field": _write_field}.get(call.writes, _write_matrix)
    return [write(call, dry_run)]


def _texts(transforms: Sequence[tuple[str, bool]]) -> list[str]:
    return [f"itk:{file}{',invert' * inverted}" for file, inverted in transforms]


def _identity(ndim: int) -> list[str]:
    return [f"translate:{','.join('0' * ndim)}"]


def _threads() -> dict[str, Any]:
    """Schedulers and nipype hold ANTs to a number of cores by this variable."""
    count = os.environ.get("ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS", "")
    return {"threads": int(count)} if count.isdecimal() and int(count) else {}


def _require_transform_file(file: str) -> None:
    if file.lower().endswith(".xfm"):
        raise refusal(f"-t {file}", "warpcli reads it as MINC's tools do, and does not match ANTs on it")
    if not is_volume(Path(file)):
        return
    ants_images.require_known_format("-t", file)
    shape, intent, *_ = volume_marks(Path(file))
    is_field = len(shape) == 5 and intent in (DISPLACEMENT_INTENT, VECTOR_INTENT)
    if file.lower().endswith((".nii", ".nii.gz")) and not is_field:
        raise refusal(
            f"-t {file}",
            "it lacks the five axes and the vector intent of an ITK field",
            "Rewrite it with warpcli convert --to itk.",
        )


def _require_read_alike(chain: Chain) -> None:
    """Refuse the links to which ANTs gives another meaning, or none."""
    for spec, link, _, _, maps in chain.links:
        argument = f"-t {spec.name}"
        if frame_count(maps) > 1:
            raise refusal(argument, "it holds a transform for each frame", "Use warpcli apply.")
        if spec.invert and frame_matrices(maps) is None:
            raise refusal(f"-t [{spec.name},1]", "ANTs inverts no field", "Give the inverse field's file.")
        if link.target and ants_images.placed_as_itk(argument, link.target) is not link.target:
            raise refusal(argument, "its sform, qform and pixdim disagree")
        if any((lookup := as_map(part).as_lookup) and np.isnan(lookup.field.min()) for part in maps):
            raise refusal(argument, "it holds NaN, which ANTs reads as no displacement")


def _of_image_type(image: Image, call: AntsCall) -> Image:
    """Return the input as `-e` has ANTs read it, or refuse one that is not of that type."""
    kind, intent = call.image_type, image.meaning.intent
    # In NIfTI, only the intent tells ITK components from a fifth axis.
    vectors = image.frames == 1 and (intent == VECTOR_INTENT or image.meaning.header is None)
    fits = {
        "scalar": image.frames == image.channels == 1,
        "time-series": image.channels == 1 and call.ndim == 3,
        "multichannel": vectors,
        "five-dimensional": image.frames == 1 and not intent and image.axes.endswith("ztc"),
        "vector": vectors and image.channels == call.ndim,
        "physical-vector": vectors and image.channels == call.ndim,
        "tensor": (image.frames, image.channels, intent) == (1, 6, TENSOR_INTENT),
    }
    if not fits[kind]:
        raise refusal(
            f"-e {kind}",
            f"{image.name} has {image.frames} frame(s), {image.channels} component(s) and intent {intent}",
            "Give the -e that suits it, such as -e 3 for a series.",
        )
    if call.time_index is not None and call.time_index >= image.frames:
        hint = "Count from 0."
        raise refusal(f"--time-index {call.time_index}", f"{image.name} has {image.frames} frame(s)", hint)
    if call.time_index is not None or kind == "scalar":
        return one_frame(image, call.time_index or 0) if "t" in image.axes else image
    return replace(image, axes="xyzt") if kind == "time-series" else image


def _open_reference(call: AntsCall, differences: list[str]) -> Image:
    reference = ants_images.open_as_ants("-r", str(call.reference), call.ndim, differences)
    if reference.frames > 1:
        raise refusal(
            f"-r {call.reference}",
            "it is a series, of which ANTs drops the orientation",
            "Give one of its frames.",
        )
    return reference


def _write_image(call: AntsCall, dry_run: bool) -> Equivalent:
    ants_images.require_known_format("-o", call.output)
    options: dict[str, Any] = {
        "reference": call.reference,
        "interp": call.interp,
        "padding": "cutoff",
        "dtype": call.dtype,
    }
    options |= ({"fill": call.fill} if call.fill else {}) | _DIRECTIONS.get(call.image_type, {})
    files = [str(call.input), call.output]
    if call.image_type != "scalar":
        ants_images.require_same_axes(call.image_type, files)
    equivalent = Equivalent("apply", files, _texts(call.transforms), options | _threads())
    differences = equivalent.differences
    stored = ants_images.open_as_ants("-i", files[0], call.ndim, differences)
    image = _of_image_type(stored, call)
    if call.image_type == "scalar" and image.axes != stored.axes:
        differences.append("ANTs drops the input's fourth axis, of one frame.")
    image, reference = ants_images.with_finite_values(image, differences), _open_reference(call, differences)
    if call.fill and call.image_type.endswith("vector"):
        raise refusal(f"-f {call.fill:g}", "warpcli matches ANTs on vectors only with a default of 0")
    if image.frames == 1 and image.axes == "xyzt":
        differences.append("ANTs writes a fourth axis, even of one frame.")
    if call.time_index is not None:
        differences.append(f"ANTs warps only frame {call.time_index}, counted from 0.")
    if not (
        call.transforms or image.grid.anatomical or np.allclose(image.grid.spacing, reference.grid.spacing)
    ):
        raise refusal("-t identity", "ANTs would match these pictures by their DPI")

    resampling = Resampling(equivalent, image, reference, dry_run)
    job = resampling.job
    _require_read_alike(job.chain)
    if call.image_type in _DIRECTIONS and frame_matrices(job.chain.maps) is None:
        raise refusal(
            f"-e {call.image_type}",
            "ANTs turns directions by an approximation of a field's Jacobian",
            "warpcli apply --reorient uses the true one.",
        )
    resampling.check()
    if call.image_type == "tensor":
        differences.append("ANTs interpolates the tensors' logarithms, and mends negative eigenvalues.")
        resampling.write(_warped_tensors(resampling, call))
    else:
        resampling.write(resampling.warped(job))
    if dry_run and image.dtype.kind == "f":
        # Only its values tell whether the plain command is exact.
        for frame in range(image.frames):
            image.read(frame)
    return equivalent


def _warped_tensors(resampling: Resampling, call: AntsCall) -> Image:
    if call.dtype != call.real_type or call.fill < 0:
        raise refusal("-e tensor", "it goes with neither -u nor a negative -f", "Leave that out.")
    job = resampling.job
    fill = ants_images.isotropic(np.log(call.fill) if call.fill else 0)
    job = job._replace(image=ants_images.log_tensors(job.image, call.fill))
    return ants_images.exp_tensors(resampling.warped(job, fill=fill.tolist(), dtype="float64"), call.dtype)


def _write_field(call: AntsCall, dry_run: bool) -> Equivalent:
    ants_images.require_known_format("-o", call.output)
    options = {"to": "itk", "field": True, "target": call.reference} | _threads()
    texts = _texts(call.transforms)
    equivalent = Equivalent("convert", [call.output], texts or _identity(call.ndim), options)
    if call.real_type == "float64":
        equivalent.differences.append("ANTs writes the field as float64, not float32.")
    reference = _open_reference(call, equivalent.differences)
    # `convert` holds a field in float32, so it is made here as the image that it is.
    unread = replace(reference, reader=Computed(lambda *_: np.empty(0)))
    as_image = Equivalent("apply", [reference.name, call.output], texts, _threads())
    resampling = Resampling(as_image, unread, reference, dry_run)
    _, chain, grid, locator = resampling.job
    _require_read_alike(chain)
    ends = [lower([grid.world_from_index, *maps, LPS_FROM_RAS]) for maps in (chain.maps, ())]

    def displacements(tile: Box) -> Array:
        return (locator.locate(ends[0], tile) - locator.locate(ends[1], tile))[..., : grid.ndim]

    def read(frame: int, box: Box) -> Array:
        block = np.empty((*box.shape[::-1], grid.ndim), call.real_type)
        return filled_by_tiles(locator.engine, box, block, displacements)

    dtype, meaning = np.dtype(call.real_type), Meaning(intent=VECTOR_INTENT)
    resampling.write(Image(call.output, grid, dtype, Computed(read), "xyztc", 1, grid.ndim, meaning))
    return equivalent


def _write_matrix(call: AntsCall, dry_run: bool) -> Equivalent:
    from warpcli.operations.convert import convert

    transforms = call.transforms
    if call.writes == "inverse matrix":
        transforms = [(file, not inverted) for file, inverted in transforms[::-1]]
    texts = _texts(transforms) or _identity(call.ndim)
    for text, link in zip(texts, read_links(as_specs(texts), call.ndim), strict=True):
        if "outside" in link.options or link.kind.endswith("transforms"):
            raise refusal("-o Linear[...]", f"{text} is not one linear transform", "Write a field instead.")
    convert(call.output, texts, to="itk", ndim=call.ndim, overwrite=True, dry_run=dry_run)
    return Equivalent("convert", [call.output], texts, {"to": "itk", "ndim": call.ndim})
