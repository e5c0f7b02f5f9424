"""Every way in which a transform might be meant."""

from dataclasses import replace
from itertools import compress, product
from typing import Any

from warpcli.transforms.frame_folders import frame_files, is_frame_folder
from warpcli.transforms.marks import marked_format, no_transform
from warpcli.transforms.syntax import Transform

NORMALISED = ("theta", "grid")
"""The formats that `--align-corners` changes."""
ON_GRIDS = (*NORMALISED, "pixel", "fsl", "afni")
"""The formats whose numbers mean another map between other grids."""

_ORDER: dict[str, Any] = {"order": "zyx"}
_LAYOUT = _ORDER | {"components": "first"}
# The formats that a file can be in without saying so, and the options that each may need.
_UNMARKED: dict[str, dict[str, Any]] = {
    "fsl": {"absolute": True},
    "niftyreg": {},
    "mrtrix": {},
    "afni": {},
    "theta": _ORDER,
    "grid": _LAYOUT,
    "pixel": _LAYOUT | {"absolute": True},
    "world": _LAYOUT | {"absolute": True},
    "itk": {},
    "freesurfer": {},
    "spm": {},
}


def readings(spec: Transform) -> list[Transform]:
    """The plainest come first. Readers refuse most of them; what `spec` states, but for `invert`, is kept."""
    mark = _mark(spec)
    stated = spec.format or mark
    found = []
    for name in [stated] if stated else _UNMARKED:
        options = {} if mark else _UNMARKED.get(name, {})
        unstated = [item for item in options.items() if item[0] not in spec.options]
        for invert, *chosen in product((False, True), repeat=1 + len(unstated)):
            found.append(replace(spec, format=name, invert=invert, **dict(compress(unstated, chosen))))
    return sorted(found, key=lambda reading: len(reading.options))


def _mark(spec: Transform) -> str | None:
    if spec.path is None:
        return None
    path = frame_files(spec.path)[0] if is_frame_folder(spec.path) else spec.path
    mark = marked_format(path)
    if not mark and (refusal := no_transform(spec.name, path)):
        raise refusal
    return mark
