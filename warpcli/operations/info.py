"""`info`: what a file is, and how warpcli reads it."""

from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

from warpcli import __version__
from warpcli.commands import InfoOptions, Transforms
from warpcli.engines.choose import choose_engine, has_kernels
from warpcli.engines.cuda_devices import cuda_count, name_of
from warpcli.io.dicom.recognising import is_dicom
from warpcli.io.image_files import input_family, open_header
from warpcli.io.picture_folders import holds_only_pictures
from warpcli.io.registry import family_of, is_store
from warpcli.operations.common.command_function import operation
from warpcli.operations.common.describe import describe_image, in_words
from warpcli.operations.common.describe_points import describe_points
from warpcli.operations.common.describe_transform import describe_transform
from warpcli.operations.common.inputs import as_specs
from warpcli.operations.common.result import Result
from warpcli.operations.common.sampling_options import read_options
from warpcli.operations.common.unused_options import note_unused
from warpcli.runtime.machine import usable_cores, usable_memory
from warpcli.runtime.memory import show_size
from warpcli.transforms.files.detect_tool import marked_format
from warpcli.transforms.files.frame_folders import is_frame_folder
from warpcli.transforms.syntax import Transform


@operation
def info(files: Transforms = (), **options: Unpack[InfoOptions]) -> Result:
    """Say what images, transforms and files of points are, and how warpcli reads them.

    Parameters
    ----------
    files : str or path, or a list of them
        A transform is named as for `-t`. With none, the engines and devices at hand are described.

    Returns
    -------
    Result
        `.details` has the facts, and `.text` the same for a reader.

    Examples
    --------
    >>> np.save("picture.npy", np.zeros((40, 60)))
    >>> warpcli.info("picture.npy").details["files"][0]["shape"]
    [60, 40]
    """
    specs = as_specs(files)
    # Among several files, an option may be meant for any one.
    described = [_describe(spec, options, alone=len(specs) == 1) for spec in specs]
    if not described:
        note_unused(options)
        machine = _describe_machine()
        return Result(machine, in_words(machine))
    return Result({"files": described}, "\n\n".join(map(in_words, described)))


def _describe_machine() -> dict[str, Any]:
    devices = ["cpu", *(f"cuda:{n} ({name_of(n)})" for n in range(cuda_count()))]
    default = choose_engine("auto", "auto", None)
    return {
        "version": __version__,
        "engines": ["fused", "torch"] if has_kernels() else ["torch"],
        "devices": devices,
        "default": f"{default.name} on {default.device}",
        "cores": usable_cores(),
        "memory": show_size(usable_memory()),
    }


def _is_image(path: Path) -> bool:
    if is_frame_folder(path):
        return is_dicom(path) or holds_only_pictures(path)
    return not marked_format(path) if family_of(path) or is_store(path) else is_dicom(path)


def _describe(spec: Transform, given: InfoOptions, *, alone: bool) -> dict[str, Any]:
    path, options = spec.path, read_options(given)
    if path and not (spec.format or spec.options) and (described := describe_points(path)):
        if alone:
            note_unused(given)
        return described
    if spec.format or spec.options or not path or not _is_image(path):
        if alone:
            note_unused(given)
        return describe_transform(spec, options)
    options = replace(options, keep_indices=True)
    opened, stored = open_header(path, options), input_family(path).describe(path, options)
    if doubt := opened.unclear_axes(options):
        return {"file": str(path), "kind": "array"} | stored | {"axes": str(doubt)}
    image = opened.with_axes(options)
    if alone:
        note_unused(given, image=image)
    meaning, placement = image.meaning, image.grid.placement
    extras = {
        "sform_code": placement and placement.sform_code,
        "qform_code": placement and placement.qform_code,
        "intent": meaning.intent or None,
        "seconds_per_frame": meaning.time_step,
        "alpha": meaning.alpha or None,
        "palette_colours": None if meaning.palette is None else len(meaning.palette),
        "dpi": meaning.dpi and list(meaning.dpi),
    }
    kind = "series" if image.frames > 1 else "volume" if image.grid.ndim == 3 else "picture"
    found = {key: value for key, value in extras.items() if value is not None}
    return {"file": str(path), "kind": kind} | describe_image(image) | found | stored
