"""MRtrix's `.mif` and `.mif.gz`: `key: value` lines, then samples whose axes lie in any order and sense."""

import itertools
import math
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from warpcli.errors import InputError
from warpcli.geometry.grid import Grid
from warpcli.geometry.matrices import Array, affine, voxel_sizes
from warpcli.io import stored_values
from warpcli.io.atomic_writes import replacing
from warpcli.io.extras import Extras
from warpcli.io.gzip_streams import is_gzipped, open_stream, write_stream
from warpcli.io.image import Image, Meaning, ReadOptions, WriteOptions
from warpcli.io.read_errors import reading
from warpcli.io.volumes.placement import placement_of
from warpcli.io.volumes.text_headers.encoded_samples import Samples, samples_reader
from warpcli.io.volumes.text_headers.reading import grid_in_space, header_lines, numbers_in
from warpcli.io.volumes.text_headers.writing import (
    ALIGNMENT,
    as_header,
    check_values,
    little_endian,
    show_numbers,
)
from warpcli.io.volumes.voxel_data import VoxelLayout
from warpcli.runtime.context import warn

_MAGIC = "mrtrix image"
_AXES = "xyztc"
_KINDS = {"int": "i", "uint": "u", "float": "f", "cfloat": "c"}
_OF_SAMPLES = ("dim", "vox", "layout", "datatype", "transform", "scaling", "file", "dw_scheme")
# These name the axes of the old grid, or hold directions that are not turned.
_OF_PHASE_ENCODING = ("pe_scheme", "phaseencodingdirection")
_OF_OLD_AXES = ("sliceencodingdirection", "slicetiming", "prior_dw_scheme", "prior_pe_scheme")
_DIRECTIONS = "the directions that its header lists for its frames", "Turn them with mrtransform."


class _Entries(list[tuple[str, str]]):
    """A key comes once for each line of its value."""

    def lines(self, key: str) -> list[str]:
        return [value for own, value in self if own.lower() == key]

    def one(self, key: str, default: str = "") -> str:
        if len(values := set(self.lines(key)) or {default}) > 1 or not (value := values.pop()):
            raise ValueError(f"its header should have one '{key}'")
        return value


def _read_entries(lines: Iterator[str]) -> _Entries:
    if next(lines, "").strip() != _MAGIC:
        raise ValueError("it does not start with an MRtrix header")
    entries = _Entries()
    for line in lines:
        if (text := line.partition("#")[0].strip()) == "END":
            return entries
        key, colon, value = text.partition(":")
        if text and not colon:
            raise ValueError(f"its header has the line {text[:80]!r}, which is no 'key: value'")
        entries += [(key.strip(), value.strip())] * bool(text)
    raise ValueError("its header does not end")


def _stored_type(name: str) -> stored_values.DType:
    parts = re.fullmatch(r"(u?int|c?float)(8|16|32|64)(le|be)?", "uint8" if name == "bit" else name)
    if not parts or (parts[1].endswith("float") and parts[2] == "8"):
        raise ValueError(f"its datatype, {name[:80]!r}, is unknown")
    size = int(parts[2]) // 8 * (2 if parts[1] == "cfloat" else 1)
    return np.dtype(f"{'>' if parts[3] == 'be' else '<'}{_KINDS[parts[1]]}{size}")


def _layout(path: Path, entries: _Entries) -> VoxelLayout:
    sizes = [int(size) for size in entries.one("dim").split(",")]
    strides = entries.one("layout").replace(" ", "").split(",")
    ranks = [abs(int(stride)) for stride in strides]
    if len(set(ranks)) != len(sizes) or len(ranks) != len(sizes):
        raise ValueError("its layout does not give each axis a place of its own")
    if len(sizes) < 2 or any(size != 1 for size in sizes[5:]):
        raise ValueError(f"its dim is {sizes}, but an image has two or three axes, then frames and channels")
    axes = sorted(range(min(5, len(sizes))), key=ranks.__getitem__)
    intercept, slope = numbers_in(entries.one("scaling", "0,1"), "scaling", 2)
    if not (math.isfinite(intercept) and math.isfinite(slope)):
        raise ValueError("its scaling is not finite")
    # MRtrix gives every image three axes.
    in_order = {_AXES[axis]: sizes[axis] for axis in axes} | ({"z": 1} if len(sizes) == 2 else {})
    stored = _stored_type(entries.one("datatype").lower())
    layout = VoxelLayout.in_order(str(path), in_order, stored, (float(slope), float(intercept)))
    return replace(layout, reversed="".join(_AXES[axis] for axis in axes if strides[axis].startswith("-")))


def _grid(path: Path, entries: _Entries, layout: VoxelLayout, spacing: Array) -> Grid:
    sizes, spacing = layout.shape[:3], np.append(spacing, np.nan)[:3]
    # For an axis of one voxel that has no size, MRtrix takes the mean of the others.
    unknown = np.isnan(spacing) & np.equal(sizes, 1)
    if not (spacing[~unknown] > 0).all() or unknown.all():
        raise ValueError("its voxel size is not positive")
    spacing[unknown] = spacing[~unknown].mean()
    rows = [numbers_in(row, "transform", 4) for row in entries.lines("transform")]
    if not rows:
        warn("placement", f"{path} has no transform, so it is taken as RAS about its centre, as MRtrix does.")
        rows = list(affine(np.ones(3), -spacing * (np.array(sizes) - 1) / 2))
    if len(rows) < 3 or any(list(row) != [0, 0, 0, 1] for row in rows[3:]):
        raise ValueError("its transform does not have three rows")
    matrix = np.array(rows[:3])
    grid = grid_in_space(str(path), sizes, matrix[:, :3] * spacing, matrix[:, 3], np.eye(4))
    stored = (("xyz".index(axis), axis in layout.reversed) for axis in layout.order if axis in "xyz")
    return replace(grid, stored_axes=tuple(stored))


def _extras(entries: _Entries, frames: int) -> Extras:
    rows = [row.replace(",", " ").split() for row in entries.lines("dw_scheme")]
    gradients = tuple(tuple(map(float, row[:4])) for row in rows)
    left_behind = [_DIRECTIONS] * bool(entries.lines("directions"))
    if gradients and (len(gradients) != frames or any(len(row) != 4 for row in gradients)):
        gradients = ()
        left_behind.append(
            ("the dw_scheme", "It does not have a row for each frame: repair it with mrconvert.")
        )
    dropped = (*_OF_SAMPLES, *_OF_PHASE_ENCODING, *_OF_OLD_AXES, "directions")
    return Extras(
        gradients=gradients,
        phase_encoding=any(entries.lines(key) for key in _OF_PHASE_ENCODING),
        left_behind=tuple(left_behind),
        verbatim={"mif entries": [(key, value) for key, value in entries if key.lower() not in dropped]},
    )


def _samples(path: Path, entries: _Entries, end: int) -> Samples:
    name, _, start = entries.one("file").partition(" ")
    if name != ".":
        raise InputError(f"{path} keeps its samples in another file.", f"Join them: mrconvert {path} OUT.mif")
    if int(start) < end:
        raise ValueError("its samples would start within its header")
    bits = entries.one("datatype").lower() == "bit"
    return Samples(path, [path], "gzip" if is_gzipped(path) else "raw", skipped=int(start), bits=bits)


def read(path: Path, options: ReadOptions) -> Image:
    with reading(path, "an MRtrix image"), open_stream(path) as stream, np.errstate(all="ignore"):
        entries = _read_entries(header_lines(stream))
        layout = _layout(path, entries)
        spacing = np.array([float(size) for size in entries.one("vox").split(",")])
        grid = _grid(path, entries, layout, spacing)
        reader = samples_reader(_samples(path, entries, stream.tell()), layout)
        timed = "t" in layout.axes and len(spacing) > 3 and 0 < spacing[3] < math.inf
        meaning = Meaning(
            complex=layout.stored.kind == "c",
            time_step=float(spacing[3]) if timed else None,
            extras=_extras(entries, layout.frames),
        )
    return layout.image(str(path), grid, reader, meaning)


def check(path: Path, image: Image) -> None:
    if image.meaning.complex and not stored_values.complex_type(image):
        raise InputError(f"{path} cannot hold complex {image.dtype} values.", hint="Pass --dtype float32.")
    check_values(path, image)


def _type_name(image: Image) -> str:
    kind = "CFloat" if image.meaning.complex else {"i": "Int", "u": "UInt", "f": "Float"}[image.dtype.kind]
    return f"{kind}{8 * image.dtype.itemsize}{'LE' * (image.dtype.itemsize > 1)}"


def _header(image: Image) -> bytes:
    meaning, matrix = image.meaning, placement_of(image.grid).matrix
    sizes = dict(zip("xyz", image.grid.shape, strict=True))
    channels = image.channels > 1 and not meaning.complex
    # As mrconvert has them: colours are a fourth axis, and the vectors of a NIfTI a fifth.
    if image.frames > 1 or (channels and meaning.intent) or (not channels and "t" in image.axes):
        sizes["t"] = image.frames
    if channels:
        sizes["c"] = image.channels
    ranks = sorted(sizes, key="cxyzt".index)
    spacing = [*voxel_sizes(matrix), meaning.time_step or math.nan, math.nan]
    entries = [
        ("dim", show_numbers(sizes.values(), ",")),
        ("vox", show_numbers(spacing[: len(sizes)], ",")),
        ("layout", ",".join(f"+{ranks.index(axis)}" for axis in sizes)),
        ("datatype", _type_name(image)),
        *(("transform", show_numbers(row, ",")) for row in matrix[:3] / (*spacing[:3], 1)),
        *(("dw_scheme", show_numbers(row, ",")) for row in meaning.extras.gradients),
        *meaning.extras.verbatim.get("mif entries", ()),
    ]
    text = as_header([_MAGIC, *(f"{key}: {value}" for key, value in entries)])
    offset = (len(text) + len("file: . 1234567890\nEND\n") + ALIGNMENT) // ALIGNMENT * ALIGNMENT
    return (text + as_header([f"file: . {offset}", "END"])).ljust(offset, b"\0")


def write(path: Path, image: Image, options: WriteOptions) -> None:
    with replacing(path, options.overwrite) as partial:
        write_stream(partial, itertools.chain([_header(image)], little_endian(image)), options)
