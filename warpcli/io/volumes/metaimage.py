"""ITK's MetaImage: `Key = value` lines, then the samples (`.mha`) or the name of their file (`.mhd`)."""

import math
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from warpcli.errors import InputError
from warpcli.geometry.matrices import LPS_FROM_RAS, Array
from warpcli.io.extras import Extras
from warpcli.io.family import VECTOR_INTENT
from warpcli.io.image import Image, Meaning, ReadOptions, WriteOptions
from warpcli.io.read_errors import reading
from warpcli.io.volumes.text_headers.encoded_samples import Encoding, Samples, samples_reader
from warpcli.io.volumes.text_headers.reading import (
    grid_in_space,
    header_lines,
    named_files,
    numbers_in,
    warn_of_unit,
)
from warpcli.io.volumes.text_headers.writing import (
    as_header,
    check_for_itk,
    little_endian,
    show_numbers,
    write_with_header,
)
from warpcli.io.volumes.voxel_data import VoxelLayout
from warpcli.runtime.context import warn

# A long has four bytes on every machine. Of two names for a type, the later is written.
_TYPES = {
    "MET_CHAR": "i1", "MET_UCHAR": "u1", "MET_SHORT": "i2", "MET_USHORT": "u2", "MET_LONG": "i4",
    "MET_ULONG": "u4", "MET_INT": "i4", "MET_UINT": "u4", "MET_LONG_LONG": "i8", "MET_ULONG_LONG": "u8",
    "MET_FLOAT": "f4", "MET_DOUBLE": "f8",
}  # fmt: skip
_SYNONYMS = {
    "Position": "Offset", "Origin": "Offset", "Rotation": "TransformMatrix", "Orientation": "TransformMatrix",
    "ElementByteOrderMSB": "BinaryDataByteOrderMSB",
}  # fmt: skip
_LAST_KEY = "ElementDataFile"
_GRADIENTS = "the gradient table (DWMRI keys)", "Give the series as NRRD."


class _Entries(dict[str, str]):
    def __missing__(self, key: str) -> str:
        raise ValueError(f"its header has no {key}")

    def numbers(self, key: str, default: Array) -> Array:
        return numbers_in(self[key], key, default.size).reshape(default.shape) if key in self else default

    def flag(self, key: str, default: bool = False) -> bool:
        if (text := self.get(key, str(default)).lower()) not in ("true", "t", "1", "false", "f", "0"):
            raise ValueError(f"its {key} is {text[:80]!r}, and neither True nor False")
        return text[0] in "t1"

    def second_opinion(self, key: str, value: str) -> bool:
        """Whether `key` was given before, as something else."""
        before, now = (text.lower().split() for text in (self.get(key, value), value))
        return before != now and (key not in _SYNONYMS.values() or _as_numbers(before) != _as_numbers(now))


def _as_numbers(words: list[str]) -> list[float]:
    return [float({"true": "1", "false": "0"}.get(word, word)) for word in words]


def _read_entries(lines: Iterator[str]) -> _Entries:
    entries = _Entries()
    for line in filter(str.strip, lines):
        if not (parts := re.fullmatch(r"([^=:]*)[=:](.*)", line)):
            raise ValueError("it does not start with a whole MetaImage header")
        key, value = _SYNONYMS.get(parts[1].strip(), parts[1].strip()), parts[2].strip()
        if key.startswith(("Element", "Binary", "Dim", "Offset", "Transform")) and entries.second_opinion(
            key, value
        ):
            raise ValueError(f"its header gives two values for {key}")
        entries[key] = value
        if key == _LAST_KEY:
            break
    return entries


def _layout(path: Path, entries: _Entries) -> VoxelLayout:
    if (kind := entries.get("ObjectType", "Image")) != "Image":
        raise ValueError(f"it holds a {kind[:80]!r}, and not an image")
    sizes = [int(size) for size in entries["DimSize"].split()]
    if len(sizes) != int(entries["NDims"]) or not 2 <= len(sizes) <= 4:
        raise ValueError(
            f"its NDims is {entries['NDims']} and its DimSize {sizes}, but an image has 2 to 4 axes"
        )
    if (code := _TYPES.get(entries["ElementType"].removesuffix("_ARRAY"))) is None:
        raise ValueError(f"its ElementType, {entries['ElementType'][:80]!r}, is unknown")
    stored = np.dtype(code).newbyteorder(">" if entries.flag("BinaryDataByteOrderMSB") else "<")
    channels = int(entries.get("ElementNumberOfChannels", 1))
    first = {} if channels == 1 else {"c": channels}
    return VoxelLayout.in_order(str(path), first | dict(zip("xyzt", sizes, strict=False)), stored)


def _samples(path: Path, entries: _Entries, end: int, listed: Iterator[str]) -> Samples:
    local = entries[_LAST_KEY].lower() == "local"
    files = [path] if local else named_files(path, entries[_LAST_KEY], listed)
    encoding: Encoding = "zlib" if entries.flag("CompressedData") else "raw"
    offset = int(entries.get("HeaderSize", 0))
    if offset < (-1 if encoding == "raw" else 0):
        raise ValueError(f"its HeaderSize is {offset}")
    return Samples(
        path, files, encoding if entries.flag("BinaryData", True) else "text", offset or end * local
    )


def read(path: Path, options: ReadOptions) -> Image:
    with reading(path, "a MetaImage"), path.open("rb") as file:
        entries = _read_entries(lines := header_lines(file))
        layout = _layout(path, entries)
        count = int(entries["NDims"])
        ndim = min(3, count)
        spacing = entries.numbers(
            "ElementSpacing" if "ElementSpacing" in entries else "ElementSize", np.ones(count)
        )
        with np.errstate(all="ignore"):
            steps = entries.numbers("TransformMatrix", np.eye(count)).T * spacing
        if steps[ndim:, :ndim].any() or steps[:ndim, ndim:].any():
            raise ValueError("its TransformMatrix mixes space with the fourth axis")
        origin = entries.numbers("Offset", np.zeros(count))
        grid = grid_in_space(str(path), layout.shape[:ndim], steps[:, :ndim], origin)
        reader = samples_reader(_samples(path, entries, file.tell(), lines), layout)
        slope = entries.numbers("ElementToIntensityFunctionSlope", np.ones(1))
        intercept = entries.numbers("ElementToIntensityFunctionOffset", np.zeros(1))
    warn_of_unit(path, entries.get("DistanceUnits", ""))
    if slope[0] != 1 or intercept[0]:
        warn(
            "calibration",
            f"{path} states a slope or an offset for its values, which ITK and warpcli do not apply.",
        )
    meaning = Meaning(
        intent=VECTOR_INTENT * (layout.channels == ndim and layout.dtype.kind == "f"),
        time_step=float(spacing[3]) if count == 4 and 0 < spacing[3] < math.inf else None,
        extras=Extras(left_behind=(_GRADIENTS,) * ("DWMRI_b-value" in entries)),
    )
    return layout.image(str(path), grid, reader, meaning)


def check(path: Path, image: Image) -> None:
    if image.meaning.complex:
        raise InputError(f"{path} cannot hold complex values, with any --dtype.", hint="Write NRRD or NIfTI.")
    check_for_itk(path, image)


def write(path: Path, image: Image, options: WriteOptions) -> None:
    grid, series = image.grid, image.frames > 1
    count, ndim = (4, 3) if series else (grid.ndim, grid.ndim)
    lps_from_index = LPS_FROM_RAS @ grid.world_from_index
    spacing = np.append(grid.spacing, image.meaning.time_step or 1)[:count]
    directions = np.eye(count)
    directions[:ndim, :ndim] = lps_from_index[:ndim, :ndim] / spacing[:ndim]
    names = {np.dtype(code): name for name, code in _TYPES.items()}
    compressed = bool(options.compression)

    def header(data_file: str | None, size: int, padding: int) -> bytes:
        entries = {
            "ObjectType": "Image",
            "NDims": f"{count}{' ' * padding}",
            "BinaryData": True,
            "BinaryDataByteOrderMSB": False,
            "CompressedData": compressed,
            **({"CompressedDataSize": size} if compressed else {}),
            "TransformMatrix": show_numbers(directions.T.ravel()),
            "Offset": show_numbers([*lps_from_index[:ndim, 3], 0][:count]),
            "ElementSpacing": show_numbers(spacing),
            "DimSize": show_numbers((*grid.shape, image.frames)[:count]),
            **({"ElementNumberOfChannels": image.channels} if image.channels > 1 else {}),
            "ElementType": names[image.dtype],
            _LAST_KEY: data_file or "LOCAL",
        }
        return as_header(f"{key} = {value}" for key, value in entries.items())

    body = little_endian(image)
    write_with_header(path, header, body, "zlib" if compressed else None, options)
