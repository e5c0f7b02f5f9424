"""AFNI's datasets: a text file of attributes, `.HEAD`, and its sub-bricks one after another, `.BRIK`."""

import math
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from nibabel.brikhead import parse_AFNI_header

from warpcli.errors import InputError
from warpcli.geometry.grid import SCANNER, Box, in_scanner
from warpcli.geometry.matrices import LPS_FROM_RAS, Array, affine
from warpcli.io import stored_values
from warpcli.io.file_names import header_of
from warpcli.io.gzip_streams import is_gzipped
from warpcli.io.image import Image, Meaning, Reader, ReadOptions
from warpcli.io.read_errors import reading
from warpcli.io.volumes.extensions import extras_of_afni
from warpcli.io.volumes.placement import placed_grid
from warpcli.io.volumes.voxel_data import GzipReader, VoxelLayout, file_reader
from warpcli.runtime.read_cache import cached_per_job

_WHAT = "an AFNI dataset"
# By BRICK_TYPES. nibabel lacks three of them, and takes the complex one for twice its size.
_TYPES: dict[int, Any] = {0: "u1", 1: "i2", 2: "i4", 3: "f4", 4: "f8", 5: "c8", 6: [(c, "u1") for c in "RGB"]}
_BYTE_ORDERS: dict[str, Any] = {"LSB_FIRST": "<", "MSB_FIRST": ">"}
# By the third of TAXIS_NUMS.
_SECONDS_PER_UNIT = {77001: 0.001, 77002: 1.0}
_TALAIRACH, _MNI, _OTHER_TEMPLATE = 3, 4, 2


@cached_per_job
def attributes(path: Path) -> dict[str, Any]:
    """Return each attribute of the HEAD as text, or as an array of numbers."""
    head = Path(header_of(str(path)))
    with reading(head, _WHAT), head.open(encoding="latin-1") as file:
        found = parse_AFNI_header(file)
    return {name: value if isinstance(value, str) else np.atleast_1d(value) for name, value in found.items()}


def read(path: Path, options: ReadOptions) -> Image:
    head, found = Path(header_of(str(path))), attributes(path)
    with reading(head, _WHAT), np.errstate(all="ignore"):
        if missing := {"DATASET_RANK", "DATASET_DIMENSIONS"} - set(found):
            raise ValueError(f"it has no {min(missing)}")
        count, sizes = int(found["DATASET_RANK"][1]), tuple(map(int, found["DATASET_DIMENSIONS"][:3]))
        layout = VoxelLayout.checked(
            str(path), (*sizes, count) if count != 1 else sizes, _type(head, found), None
        )
        code = _space_code(found)
        placement = replace(in_scanner(_world_from_index(found)), sform_code=code, qform_code=code)
        factors = found.get("BRICK_FLOAT_FACS", np.zeros(1))
        if factors.any() and not (len(factors) == count and np.isfinite(factors).all()):
            raise ValueError(f"BRICK_FLOAT_FACS is not one number for each of its {count} sub-bricks")
        meaning = Meaning(
            complex=layout.stored.kind == "c", time_step=_time_step(found), extras=extras_of_afni(found)
        )
        grid = placed_grid(str(path), sizes, placement)
    samples = _samples_file(head)
    reader, dtype = file_reader(samples, 0, layout, partial(_refuse_surplus, samples)), layout.dtype
    if not is_gzipped(samples):
        _refuse_surplus(samples, samples.stat().st_size > layout.bytes)
    if factors.any():
        scaled: Any = _ScaledStream if isinstance(reader, GzipReader) else _ScaledBySubBrick
        reader, dtype = scaled(str(path), reader, factors), np.dtype(np.float32)
    return Image(str(path), grid, dtype, reader, layout.axes, layout.frames, layout.channels, meaning)


def _samples_file(head: Path) -> Path:
    """Find the BRIK as AFNI does, which prefers the one that is not compressed."""
    plain = head.with_suffix(".BRIK" if head.suffix.isupper() else ".brik")
    found = [name for end in ("", ".gz", ".bz2", ".Z") if (name := Path(f"{plain}{end}")).exists()]
    if not found:
        raise InputError(f"{head} has no {plain.name} beside it.", "Copy the HEAD and the BRIK together.")
    if found[0].suffix in (".bz2", ".Z"):
        raise InputError(
            f"{found[0]} is compressed, and not by gzip.", "Unpack it, with bunzip2 or uncompress."
        )
    return found[0]


def _refuse_surplus(samples: Path, surplus: object) -> None:
    """A BRIK holds nothing but samples, so a surplus means that the HEAD is not its own."""
    if surplus:
        raise InputError(f"{samples} holds more than its HEAD says.", "Copy the HEAD and the BRIK together.")


def _type(head: Path, found: dict[str, Any]) -> stored_values.DType:
    codes = set(found.get("BRICK_TYPES", [1]))
    if len(codes) != 1:
        raise InputError(
            f"{head} has sub-bricks of different types.",
            hint=f"Give them one type: 3dcalc -a {head} -expr a -datum float -prefix floats.nii.gz",
        )
    order = found.get("BYTEORDER_STRING", "LSB_FIRST")
    if (code := codes.pop()) not in _TYPES or order not in _BYTE_ORDERS:
        raise ValueError("its type of value or its byte order is unknown")
    stored: stored_values.DType = np.dtype(_TYPES[code]).newbyteorder(_BYTE_ORDERS[order])
    return stored


def _world_from_index(found: dict[str, Any]) -> Array:
    if "IJK_TO_DICOM_REAL" in found:
        rows = found["IJK_TO_DICOM_REAL"].reshape(3, 4)
        return np.asarray(LPS_FROM_RAS @ affine(rows[:, :3], rows[:, 3]))
    # Older datasets are never oblique. Each axis runs along one of LPS, and ORIGIN is in the axes' order.
    along = np.eye(3)[:, found["ORIENT_SPECIFIC"][:3] // 2]
    return np.asarray(LPS_FROM_RAS @ affine(along * found["DELTA"][:3], along @ found["ORIGIN"][:3]))


def _space_code(found: dict[str, Any]) -> int:
    """Return NIfTI's code of the dataset's space."""
    in_template = found.get("SCENE_DATA", [0])[0] == 2
    space = found.get("TEMPLATE_SPACE", "TLRC" if in_template else "ORIG")
    if space in ("ORIG", "ACPC"):
        return SCANNER
    return (
        _MNI
        if space.startswith("MNI")
        else _TALAIRACH
        if space.startswith(("TLRC", "TT_"))
        else _OTHER_TEMPLATE
    )


def _time_step(found: dict[str, Any]) -> float | None:
    if not {"TAXIS_NUMS", "TAXIS_FLOATS"} <= set(found):
        return None
    step = float(found["TAXIS_FLOATS"][1]) * _SECONDS_PER_UNIT.get(found["TAXIS_NUMS"][2], 0)
    return step if 0 < step < math.inf else None


@dataclass(frozen=True)
class _ScaledBySubBrick:
    name: str
    stored: Reader
    factors: Array
    """0 stands for 1."""

    def read(self, frame: int, box: Box) -> Array:
        scaling = float(self.factors[frame]) or 1.0, 0.0
        return stored_values.real_values(self.name, self.stored.read(frame, box), scaling)


@dataclass(frozen=True)
class _ScaledStream(_ScaledBySubBrick):
    """The same for a gzipped BRIK, which is a `SequentialReader`."""

    stored: GzipReader

    def scratch_copy(self) -> Reader:
        return _ScaledBySubBrick(self.name, self.stored.scratch_copy(), self.factors)

    def never_refusing(self) -> Reader:
        return _ScaledBySubBrick(self.name, self.stored.never_refusing(), self.factors)

    def keep_first(self, frames: int) -> None:
        self.stored.keep_first(frames)
