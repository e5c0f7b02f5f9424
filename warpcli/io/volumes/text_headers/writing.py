"""Check and write a text header and its samples, as one file or as a pair."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO, Literal

import numpy as np

from warpcli.errors import InputError
from warpcli.geometry.grid import Box
from warpcli.geometry.matrices import Array
from warpcli.io import stored_values
from warpcli.io.atomic_writes import replacing, replacing_pair
from warpcli.io.family import DISPLACEMENT_INTENT
from warpcli.io.file_names import DETACHED_HEADERS, data_files_of
from warpcli.io.gzip_streams import write_deflated
from warpcli.io.image import Computed, Image, WriteOptions
from warpcli.io.parallel_deflate import Bytes
from warpcli.io.volumes.placement import warn_if_unplaced
from warpcli.runtime.context import current_job, warn

# Samples that start at a multiple of this can be mapped as they are.
ALIGNMENT = 16


def as_header(lines: Iterable[str]) -> bytes:
    return "".join(f"{line}\n" for line in lines).encode("utf-8", "surrogateescape")


def show_numbers(numbers: Iterable[float], between: str = " ") -> str:
    """With enough digits to read the same numbers back."""
    return between.join(repr(float(number) + 0.0).removesuffix(".0") for number in numbers)


def frames_as_channels(image: Image) -> Image:
    """Return an image of one channel with its frames side by side in each voxel."""

    def read(_: int, box: Box) -> Array:
        return np.concatenate([image.read(frame, box) for frame in range(image.frames)], axis=-1)

    return (
        image if image.frames == 1 else replace(image, reader=Computed(read), frames=1, channels=image.frames)
    )


def little_endian(image: Image) -> Iterator[memoryview]:
    return stored_values.interleaved_bytes(image, image.dtype.newbyteorder("<"))


def check_values(path: Path, image: Image) -> None:
    if image.dtype.kind not in "iuf" or image.dtype == np.float16:
        raise InputError(f"{path} cannot hold {image.dtype} values.", hint="Pass --dtype float32.")
    warn_if_unplaced(path, image.grid)


def check_for_itk(path: Path, image: Image) -> None:
    """The checks that NRRD and MetaImage share."""
    check_values(path, image)
    if image.meaning.intent == DISPLACEMENT_INTENT:
        warn(
            "convention",
            f"The vectors of {image.name} are RAS, but ITK takes those of {path} for LPS. "
            "If it is a transform, rewrite it with warpcli convert --to itk.",
        )
    if data_files_of(path.name) and re.search(r"[%\r\n]", path.name):
        raise InputError(
            f"{path} would name its data file with a % or a line end, which its readers misread.",
            hint="Choose another name.",
        )


def _refuse_data_of_another(path: Path, data: Path) -> None:
    """Not even `--overwrite` may leave another header with this image's samples."""
    if not os.path.lexists(data):
        return
    watch = current_job().watch
    read = {os.path.realpath(name) for name in list(watch.inputs)} if watch else set()
    others = [path.with_suffix(suffix) for suffix in DETACHED_HEADERS if suffix != path.suffix.lower()]
    named = any(other.is_file() and os.fsencode(data.name) in other.read_bytes() for other in others)
    if named or (os.path.realpath(data) in read and os.path.realpath(path) not in read):
        raise InputError(
            f"{path} would keep its samples in {data}, which holds those of another image.",
            hint="Give the output another name or folder.",
        )


def write_with_header(
    path: Path,
    header: Callable[[str | None, int, int], bytes],
    body: Iterable[Bytes],
    wrapper: Literal["gzip", "zlib"] | None,
    options: WriteOptions,
    growth: int = 0,
) -> None:
    """Write the samples and then the header, which can so tell of them.

    `header` takes the name of the data file (None if there is only one file), the bytes that the samples
    took, and how many bytes to pad itself by. It may grow by `growth` bytes as the samples go by.
    """

    def write_body(file: BinaryIO) -> int:
        start = file.tell()
        if wrapper:
            write_deflated(file, body, options, wrapper)
        else:
            file.writelines(body)
        return file.tell() - start

    if names := data_files_of(path.name):
        data = path.with_name(names[bool(wrapper)])
        _refuse_data_of_another(path, data)
        with replacing_pair(path, data, options.overwrite) as (partial, partial_data):
            with partial_data.open("wb") as file:
                size = write_body(file)
            # Readers take these beginnings for keywords, or strip them.
            name = f"./{data.name}" if re.match(r"(?i)list|local|[\s=:]", data.name) else data.name
            partial.write_bytes(header(name, size, 0))
        return
    room = -(-(len(header(None, 1 << 63, 0)) + growth) // ALIGNMENT) * ALIGNMENT
    with replacing(path, options.overwrite) as partial, partial.open("wb") as file:
        file.seek(room)
        size = write_body(file)
        file.seek(0)
        file.write(header(None, size, room - len(header(None, size, 0))))
