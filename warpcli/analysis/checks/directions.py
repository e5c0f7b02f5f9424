"""Warn where vectors, tensors, harmonics or gradient directions are moved but not turned."""

from pathlib import Path

import numpy as np

from warpcli.analysis.checks.checked_job import CheckedJob
from warpcli.geometry.maps import frame_count
from warpcli.io.family import DISPLACEMENT_INTENT, TENSOR_INTENT, VECTOR_INTENT
from warpcli.io.file_names import split_extension
from warpcli.io.image import Image
from warpcli.resample.lowering import frame_matrices
from warpcli.runtime.context import warn
from warpcli.transforms.registry import LAYOUTS

_DIRECTED_INTENTS = {TENSOR_INTENT: "tensor", DISPLACEMENT_INTENT: "vector", VECTOR_INTENT: "vector"}


def check(job: CheckedJob) -> None:
    image, options = job.image, job.options
    if image.frames * image.channels == 1 or options.get("reorient"):
        return
    extras = image.meaning.extras
    in_frame = extras.measurement_frame and ("tensor" if image.frames * image.channels > 3 else "vector")
    if kind := in_frame or _DIRECTED_INTENTS.get(image.meaning.intent):
        if _turns(job):
            warn(
                "directions",
                f"{image.name} holds {kind}s, which are moved but not turned. "
                f"{_how_to_add(job)} --reorient {kind}.",
            )
    elif options.get("bvecs"):
        return
    elif found := _bvecs_beside(image):
        if _changes_bvecs(job):
            way_out = (
                f"{_how_to_add(job)} --bvecs {found} OUT.bvec."
                if _is_linear(job)
                else "The chain is not linear, so no bvec file could hold them: fit the tensors first, "
                "and warp those with warpcli apply --reorient tensor."
            )
            warn("directions", f"{image.name} is turned, but its gradient directions are not. {way_out}")
    elif not extras.gradients and _may_hold_components(job) and _turns(job):
        _check_values(job)


def _is_linear(job: CheckedJob) -> bool:
    return frame_matrices(job.chain.maps) is not None


def _pushes_through_field(job: CheckedJob) -> bool:
    """Whether it is a `splat` through a field, which `job.summary` would invert and the job need not."""
    return job.command == "splat" and not _is_linear(job)


def _turns(job: CheckedJob) -> bool:
    return _pushes_through_field(job) or job.summary.turns


def _changes_bvecs(job: CheckedJob) -> bool:
    """Whether FSL's b-vectors change. They stay if the voxels' axes turn with the head, or only x flips."""
    return _pushes_through_field(job) or (job.summary.turns and _turns_tensors(job, "fsl"))


def _how_to_add(job: CheckedJob) -> str:
    """The start of a sentence that advises an option which only `apply` has."""
    return "Add" if job.command == "apply" else "Use warpcli apply with"


def _bvecs_beside(image: Image) -> str | None:
    if image.frames == 1 or not image.grid.anatomical:
        return None
    stem, path = split_extension(image.name)[0], Path(image.name)
    # FSL's own tools name them data.nii.gz and bvecs.
    beside = [f"{stem}.bvec", f"{stem}.bvecs", *[str(path.with_name("bvecs"))] * (Path(stem).name == "data")]
    return next((name for name in beside if Path(name).is_file()), None)


def _may_hold_components(job: CheckedJob) -> bool:
    image = job.image
    plain = image.dtype.kind == "f" and not (image.meaning.complex or image.meaning.alpha)
    # Frames that each have their own transform are moments in time.
    together = 1 in (image.frames, image.channels) and frame_count(job.chain.maps) == 1
    return plain and together and not job.options["dry_run"]


def _check_values(job: CheckedJob) -> None:
    from warpcli.analysis.vector_tensor_detection import guess_directed

    if not (guess := guess_directed(job.image)):
        return
    if guess.kind == "harmonics":
        # MRtrix counts them along the world's axes, whichever way the voxels are stored.
        if not (_pushes_through_field(job) or job.summary.turns_in_world):
            return
        held = "spherical harmonics (FODs)"
        way_out = (
            "warpcli cannot turn them: use MRtrix's mrtransform -reorient_fod yes, "
            "with the transform from warpcli convert --to mrtrix."
        )
    elif guess.kind == "tensor":
        if not (_pushes_through_field(job) or any(_turns_tensors(job, name) for name in guess.layouts)):
            return
        held = "tensors"
        layouts = " or ".join(guess.layouts)
        way_out = f"{_how_to_add(job)} --reorient tensor --layout {layouts}, which their order suggests."
    else:
        held = "vectors" if guess.kind == "vector" else "several vectors (peaks) in each voxel"
        start = _how_to_add(job) if guess.kind == "vector" else "Warp each three volumes apart, with apply"
        way_out = f"{start} --reorient vector, and the --layout of the tool that made them."
    warn("directions", f"{job.image.name} seems to hold {held}, which are moved but not turned. {way_out}")


def _turns_tensors(job: CheckedJob, layout: str) -> bool:
    """Whether `--reorient` would change them. A grid with other axes does so in only some layouts."""
    from warpcli.resample.reorientation import Turn

    summary = job.summary
    turned = Turn("vector", LAYOUTS[layout], job.image.grid, job.grid)(np.eye(3), summary.in_world)
    return summary.exact is None or summary.is_turn(turned)
