"""List every way in which a transform might be meant: each format, direction and option that could fit."""

from dataclasses import replace
from itertools import compress, product

from warpcli.transforms.files.detect_tool import marked_format, no_transform
from warpcli.transforms.files.frame_folders import frame_files, is_frame_folder
from warpcli.transforms.registry import FORMATS
from warpcli.transforms.syntax import Transform


def readings(spec: Transform) -> list[Transform]:
    """Return the candidate readings of a transform, those with the fewest options first.

    What `spec` states is kept, except `invert`. The tools' readers will refuse most of the candidates.
    """
    mark = _mark(spec)
    stated = spec.format or mark
    found = []
    for name in [stated] if stated else [name for name, tool in FORMATS.items() if tool.unmarked_in]:
        options = {} if mark else FORMATS[name].options_to_try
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
