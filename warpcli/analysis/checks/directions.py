"""Warn where vectors, tensors or gradient directions are moved but not turned."""

from pathlib import Path

from warpcli.analysis.checks.checked_job import CheckedJob
from warpcli.io.file_names import split_extension
from warpcli.runtime.context import warn

_DIRECTED_INTENTS = {1005: "tensor", 1006: "vector", 1007: "vector"}


def check(job: CheckedJob) -> None:
    image, summary, options = job.image, job.summary, job.options
    kind = _DIRECTED_INTENTS.get(image.meaning.intent)
    if kind and image.frames * image.channels > 1 and not options["reorient"] and summary.turns:
        warn(
            "directions",
            f"{image.name} holds {kind}s, which are moved but not turned. Add --reorient {kind}.",
        )
    if image.frames > 1 and image.grid.anatomical and not (options["bvecs"] or options["reorient"]):
        stem, path = split_extension(image.name)[0], Path(image.name)
        # FSL's own tools name them data.nii.gz and bvecs.
        beside = [
            f"{stem}.bvec",
            f"{stem}.bvecs",
            *[str(path.with_name("bvecs"))] * (Path(stem).name == "data"),
        ]
        if (found := next((name for name in beside if Path(name).is_file()), None)) and summary.turns:
            warn(
                "directions",
                f"{image.name} is turned, but its gradient directions are not. Add --bvecs {found} OUT.bvec.",
            )
