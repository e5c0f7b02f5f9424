"""FreeSurfer's MGH and MGZ: a big-endian header, the samples, then a footer with TR, TE and the like."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from nibabel.freesurfer.mghformat import DATA_OFFSET, MGHHeader, footer_dtype, header_dtype

from warpcli.errors import InputError
from warpcli.geometry.grid import in_scanner
from warpcli.geometry.matrices import Array, transform, voxel_sizes
from warpcli.io.atomic_writes import replacing
from warpcli.io.extras import Extras
from warpcli.io.gzip_streams import is_gzipped, open_stream, write_stream
from warpcli.io.image import Image, Meaning, Reader, ReadOptions, WriteOptions
from warpcli.io.parallel_deflate import Bytes
from warpcli.io.read_errors import reading
from warpcli.io.volumes.mgh_tags import colour_table
from warpcli.io.volumes.placement import placed_grid, placement_of, warn_if_unplaced
from warpcli.io.volumes.voxel_data import FOOTER_BYTES, VoxelLayout, file_reader, planar_bytes
from warpcli.runtime.read_cache import cached_per_job

_WHAT = "an MGH volume"
_TYPES = ("uint8", "int16", "uint16", "int32", "float32")
_CORONAL_AXES = ((-1, 0, 0), (0, 0, -1), (0, 1, 0))
_FOOTER_FIELDS = footer_dtype.names or ()


@cached_per_job
def read_header(path: Path) -> Any:
    """Return the header without its footer, which lies beyond the samples."""
    with reading(path, _WHAT), open_stream(path) as stream:
        block = stream.read(DATA_OFFSET)
        # The last byte of the first field is the version; FreeSurfer puts an intent in the others.
        if len(block) < DATA_OFFSET or block[3] != 1:
            raise ValueError("it does not start with an MGH header")
        header = MGHHeader(block[: header_dtype.itemsize], check=False)
        if np.frombuffer(block, header_dtype, 1)["goodRASFlag"][0] <= 0:
            # FreeSurfer then takes it for coronal. nibabel's stand-in runs the other way along two axes.
            header["delta"], header["Mdc"], header["Pxyz_c"] = 1, _CORONAL_AXES, 0
        return header


def _take_footer(header: Any, extras: Extras, block: bytes) -> None:
    # The footer is optional, and so is each of its fields.
    values = np.frombuffer(block.ljust(footer_dtype.itemsize, b"\0"), footer_dtype, 1)[0]
    for field in _FOOTER_FIELDS:
        header[field] = values[field]
    extras.label_table[:] = colour_table(block[footer_dtype.itemsize :])


def read(path: Path, options: ReadOptions) -> Image:
    header, extras = read_header(path), Extras()
    with reading(path, _WHAT):
        sizes = tuple(header["dims"].tolist())
        try:
            stored = header.get_data_dtype()
        except KeyError:
            raise ValueError(f"its type of value, {header['type']}, is unknown") from None
        layout = VoxelLayout.checked(str(path), sizes[:3] if sizes[3] == 1 else sizes, stored, None)
        reader = file_reader(path, DATA_OFFSET, layout, partial(_take_footer, header, extras))
        # A series needs its TR now. A lone gzipped volume gets its footer when its samples are read.
        if layout.frames > 1 or not is_gzipped(path):
            with open_stream(path) as stream:
                stream.seek(DATA_OFFSET + layout.bytes)
                _take_footer(header, extras, stream.read(FOOTER_BYTES))
    with np.errstate(all="ignore"):
        image = described(str(path), header, layout, reader, header.get_affine())
    return replace(image, meaning=replace(image.meaning, extras=extras))


def described(name: str, header: Any, layout: VoxelLayout, reader: Reader, matrix: Array) -> Image:
    """The image that lies at `matrix` in scanner space; `header` is an MGH header or None."""
    grid = placed_grid(name, layout.shape[:3], in_scanner(np.asarray(matrix, float)))
    milliseconds = float(header["tr"]) if header is not None and "t" in layout.axes else 0
    meaning = Meaning(
        complex=layout.stored.kind == "c",
        time_step=milliseconds / 1000 if 0 < milliseconds < math.inf else None,
        header=header,
    )
    return layout.image(name, grid, reader, meaning)


def check(path: Path, image: Image) -> None:
    if image.meaning.complex:
        raise InputError(f"{path} cannot hold complex values, with any --dtype.", hint="Write NIfTI instead.")
    if image.dtype.name not in _TYPES:
        raise InputError(
            f"{path} cannot hold {image.dtype} values.",
            hint=f"Pass --dtype with one of {', '.join(_TYPES)}, or write NIfTI.",
        )
    if image.frames > 1 and image.channels > 1:
        raise InputError(
            f"{path} cannot hold both {image.frames} frames and {image.channels} channels.",
            hint="Write NIfTI instead.",
        )
    warn_if_unplaced(path, image.grid)


def write(path: Path, image: Image, options: WriteOptions) -> None:
    with replacing(path, options.overwrite) as hidden:
        write_stream(hidden, _content(image), options)


def _content(image: Image) -> Iterator[Bytes]:
    matrix = placement_of(image.grid).matrix
    header = MGHHeader()
    header["dims"] = (*image.grid.shape, image.frames * image.channels)
    header.set_data_dtype(image.dtype)
    header["delta"] = voxel_sizes(matrix)
    header["Mdc"] = (matrix[:3, :3] / voxel_sizes(matrix)).T
    header["Pxyz_c"] = transform(matrix, np.divide(image.grid.shape, 2))
    yield header.binaryblock[: header_dtype.itemsize].ljust(DATA_OFFSET, b"\0")
    yield from planar_bytes(image, image.dtype.newbyteorder(">"))

    # Only now has a gzipped input been read as far as its own footer.
    if isinstance(image.meaning.header, MGHHeader):
        for field in ("tr", "flip_angle", "te", "ti"):
            header[field] = image.meaning.header[field]
    if image.meaning.time_step is not None:
        header["tr"] = image.meaning.time_step * 1000
    header["fov"] = (voxel_sizes(matrix) * image.grid.shape).max()
    yield header.binaryblock[header_dtype.itemsize :] + image.meaning.extras.label_table
