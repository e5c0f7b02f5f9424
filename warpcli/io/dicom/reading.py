"""Open a DICOM series as a volume of real values. Nothing else of its headers is carried."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from warpcli.errors import InputError
from warpcli.geometry.grid import Grid, in_scanner
from warpcli.geometry.matrices import Array
from warpcli.io.dicom.headers import CONVERT, Attributes, Header, unreadable
from warpcli.io.dicom.pixels import Encoding, Frame, find_frames
from warpcli.io.dicom.placement import Slice, place
from warpcli.io.dicom.series import find_series, modality_of
from warpcli.io.extras import Extras
from warpcli.io.image import Image, Meaning, ReadOptions
from warpcli.io.slice_reader import SliceReader
from warpcli.runtime.read_cache import once_per_job

_UNSCALED = 1.0, 0.0


class _Plane(NamedTuple):
    slice: Slice
    frame: Frame
    scaling: tuple[float, float]


def _series(path: Path, options: ReadOptions) -> list[Header]:
    return once_per_job((find_series, path, options.series), partial(find_series, path, options.series))


def read(path: Path, options: ReadOptions) -> Image:
    planes = [plane for header in _series(path, options) for plane in _planes_of(header)]
    _require_alike(path, planes)
    order, matrix = place(path, [plane.slice for plane in planes])
    planes, encoding = [planes[at] for at in order], planes[0].frame.encoding
    shape, dtype = (encoding.columns, encoding.rows, len(planes)), _real_type(path, planes)
    in_parts = not any(plane.frame.encoding.codec for plane in planes)
    return Image(
        name=str(path),
        grid=Grid(shape, matrix, 3, "anatomical", in_scanner(matrix), converter="dcm2niix"),
        dtype=dtype,
        reader=SliceReader(path, shape, encoding.channels, dtype, partial(_rows, planes, dtype), in_parts),
        axes="xyz" if encoding.channels == 1 else "xyzc",
        channels=encoding.channels,
        meaning=Meaning(extras=Extras(inverted=encoding.model == "MONOCHROME1")),
    )


def describe(path: Path, options: ReadOptions) -> dict[str, Any]:
    first, *others = _series(path, options)
    facts = {
        "format": "DICOM",
        "modality": modality_of(first),
        "series": first.label("SeriesNumber"),
        "dicom_files": len(others) + 1,
        "compression": find_frames(first)[0].encoding.codec or None,
    }
    return {key: value for key, value in facts.items() if value is not None}


def _planes_of(header: Header) -> list[_Plane]:
    path = header.path
    if "MOSAIC" in header.text("ImageType"):
        raise InputError(f"{path} is a Siemens mosaic, with a volume's slices tiled in one picture.", CONVERT)
    if header.has("ModalityLUTSequence"):
        raise InputError(f"{path} gives its real values by a table, which warpcli does not apply.", CONVERT)
    frames = find_frames(header)
    if len(frames) == 1:
        names, offsets = [path.name], None
    else:
        names = [f"frame {number} of {path.name}" for number in range(1, len(frames) + 1)]
        offsets = header.numbers("GridFrameOffsetVector", len(frames))
    return [
        _Plane(Slice(name, own, offsets[at] - offsets[0] if offsets else 0.0), frames[at], _scaling(own))
        for at, (name, own) in enumerate(zip(names, header.of_frames(len(frames)), strict=True))
    ]


def _scaling(attributes: Attributes) -> tuple[float, float]:
    slope, intercept = attributes.number("RescaleSlope"), attributes.number("RescaleIntercept")
    if slope is None and intercept is None:
        return attributes.number("DoseGridScaling") or 1.0, 0.0
    if not slope or intercept is None:
        raise unreadable(attributes.path, "its Rescale Slope is 0, or it or its intercept is missing")
    return slope, intercept


def _require_alike(path: Path, planes: Sequence[_Plane]) -> None:
    def traits(plane: _Plane) -> dict[str, Any]:
        encoding = plane.frame.encoding
        return {
            "size": encoding.shape,
            "colour model": encoding.model == "MONOCHROME1",
            "kind of value": plane.slice.attributes.has("RescaleSlope"),
        }

    first = traits(planes[0])
    for plane in planes[1:]:
        for trait in (trait for trait, value in traits(plane).items() if value != first[trait]):
            raise InputError(
                f"{path} is not one volume: {plane.slice.name} has another {trait} than "
                f"{planes[0].slice.name}.",
                hint=f"If one is a localizer or a screenshot, move it away. {CONVERT}",
            )


def _stored_range(encoding: Encoding) -> Array:
    low = -(1 << encoding.bits - 1) if encoding.stored.kind == "i" else 0
    return np.array([low, low + (1 << encoding.bits) - 1], float)


def _real_type(path: Path, planes: Sequence[_Plane]) -> np.dtype[Any]:
    """The stored type if nothing is scaled; int16 if that holds every possible value; else float32."""
    kinds = {(plane.frame.encoding, plane.scaling) for plane in planes}
    stored = np.result_type(*{encoding.stored.newbyteorder("=") for encoding, _ in kinds})
    if stored.kind == "f" or all(scaling == _UNSCALED for _, scaling in kinds):
        return stored
    ends = np.array([_stored_range(encoding) * slope + intercept for encoding, (slope, intercept) in kinds])
    if np.abs(ends).max() > np.finfo(np.float32).max:
        raise unreadable(path, "its Rescale Slope is absurd")
    whole = all(number.is_integer() for _, scaling in kinds for number in scaling)
    return np.dtype(np.int16 if whole and ends.min() >= -(1 << 15) and ends.max() < 1 << 15 else np.float32)


def _rows(planes: Sequence[_Plane], dtype: np.dtype[Any], z: int, rows: slice) -> Array:
    stored, (slope, intercept) = planes[z].frame.read(rows), planes[z].scaling
    if (slope, intercept) == _UNSCALED:
        return stored.astype(dtype, copy=False)
    if dtype.kind == "f":
        # In float64, so that an intercept cannot cancel the digits.
        return np.asarray(stored * np.float64(slope) + intercept, dtype)
    # The result fits, so it does not matter if a step on the way wraps around.
    wrapped_slope, wrapped_intercept = np.array([slope, intercept], np.int64).astype(dtype)
    values = stored.astype(dtype)
    values *= wrapped_slope
    values += wrapped_intercept
    return values
