"""The name of every warning, as `--ignore` takes it. `docs/warnings.md` says when each is given."""

import re

WARNINGS = (
    # Likely mistakes in the job.
    "overlap",
    "order",
    "labels",
    "lost-labels",
    "directions",
    "shrinking",
    "fill",
    "nan",
    "no-data",
    "saturation",
    "spacing",
    "shape",
    "axes",
    "voxel-size",
    # Doubts about a transform.
    "convention",
    "field-grid",
    "folding",
    "inversion",
    "export",
    # Doubts about a file, and what an output cannot hold.
    "placement",
    "calibration",
    "damage",
    "metadata",
    "colours",
    "memory",
    # Points and slices.
    "outside",
    "missing",
    # Batches and pipelines.
    "table",
    "interpolated-twice",
)
"""The result may be wrong, or something is lost. `--strict` stops the job."""

NOTES = (
    "unused",
    "sheared",
    "viewers",
    "history",
    "left-out",
    "passed-over",
    "environment",
    "unfinished",
    "failed",
)
"""The values and their places are right. `--strict` lets these pass."""

_NAME_AT_END = re.compile(r"\[([a-z-]+)\]$")


def name_of(message: str) -> str:
    """The name with which a warning's text ends. It is empty in records that warpcli 0.1 wrote."""
    found = _NAME_AT_END.search(message)
    return found[1] if found else ""


def is_note(message: str) -> bool:
    return name_of(message) in NOTES
