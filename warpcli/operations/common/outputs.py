"""Hand an image over: to a file, to memory, or only in words."""

import math
import shutil
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from warpcli.commands import EncodeOptions
from warpcli.errors import InputError
from warpcli.geometry.grid import show_shape
from warpcli.geometry.matrices import Array
from warpcli.io.arrays.in_memory import to_array
from warpcli.io.image import Image, ReadOptions, WriteOptions
from warpcli.io.image_files import check_writable, open_image, write_image
from warpcli.io.registry import family_of, is_store_name
from warpcli.io.zarr.layout import Layout
from warpcli.operations.common.describe import describe_image, in_words
from warpcli.operations.common.result import Result
from warpcli.runtime.machine import usable_cores
from warpcli.runtime.memory import require_memory, show_size

# An output that the disk could not hold even if it shrank this much comes from a mistake.
_LIKELY_RATIO = 100

Write = Callable[[Path, Image, WriteOptions], None]


def refuse_store_options(output: Path | None, options: Mapping[str, Any]) -> None:
    """For an output that is not a Zarr store."""
    asked = {"--levels": (options["levels"] or 1) > 1, "--resume": options.get("resume")}
    for flag, is_given in (asked | {"--scheduler": options.get("scheduler")}).items():
        if is_given:
            raise InputError(
                f"{flag} needs a Zarr output, which {output or 'an array in memory'} is not.",
                hint=f"End the output's name in .ome.zarr, or leave out {flag}.",
            )


def encoding_for(options: EncodeOptions, threads: int | None, channels: str | None) -> WriteOptions:
    return WriteOptions(
        options["overwrite"],
        options["quality"],
        options["compression"],
        threads or usable_cores(),
        channels,
        options["levels"],
        labels=options.get("interp") in ("nearest", "label"),
    )


def _require_room(image: Image, output: Path | None) -> None:
    what = f"An output of {show_shape(image.grid.sizes)} {image.dtype}"
    smaller = "Ask for a smaller grid: check --shape, --spacing, --fit and the transforms' units."
    size = image.frame_bytes * image.frames
    if output is None or (family := family_of(output)) is None or family.written_whole:
        require_memory(size, what, smaller)
        return
    require_memory(size // math.prod(image.grid.shape[1:]) // image.frames, f"One row of {output}", smaller)
    if size > 1 << 30:
        raw = output.suffix.lower() in family.uncompressed
        free = shutil.disk_usage(next(folder for folder in output.absolute().parents if folder.exists())).free
        if size > free * (1 if raw else _LIKELY_RATIO):
            raise InputError(
                f"{what} is {show_size(size)}, but the disk has {show_size(free)} free.", smaller
            )


def _read_back(image: Image, output: Path, channels: str | None) -> Array:
    first = image.axes.lstrip("t").startswith("c") or channels == "first"
    options = ReadOptions(image.grid.ndim, "first" if first else "last", image.meaning.palette is not None)
    written = open_image(output, options)
    alike = (written.frames, written.channels) == (image.frames, image.channels)
    return to_array(replace(written, axes=image.axes) if alike else written)


def deliver(
    image: Image,
    output: Path | None,
    options: EncodeOptions,
    details: dict[str, Any],
    threads: int | None,
    channels: str | None = None,
    write: Write = write_image,
) -> Result:
    if is_store_name(output):
        details["levels"] = len(Layout.of(image, options["levels"]).factors)
    else:
        refuse_store_options(output, options)
    if output:
        check_writable(output, image, options["overwrite"] or options["dry_run"])
    _require_room(image, output)
    details |= {"output": output and str(output)} | describe_image(image)
    if options["dry_run"]:
        return Result(details, in_words(details), grid=image.grid)
    if output is None:
        array = to_array(image)
        return Result(details, grid=image.grid, load=lambda: array)
    write(output, image, encoding_for(options, threads, channels))
    # Only the description is kept: the store would hold on to the input and the fields.
    shell = replace(image, reader=None)  # type: ignore[arg-type]
    return Result(details, output=output, grid=image.grid, load=lambda: _read_back(shell, output, channels))
