"""What FSL's programs share: file names without extensions, their edge, and their choice of a type."""

import os
import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from warpcli.engines.dtypes import cast, sum_type
from warpcli.errors import InputError
from warpcli.geometry.field_lookup import Lookup
from warpcli.geometry.grid import Box, Grid
from warpcli.geometry.maps import MapLike
from warpcli.geometry.matrices import affine, voxel_sizes
from warpcli.io.image import Image
from warpcli.io.image_files import open_image
from warpcli.io.volumes.placement import placement_of
from warpcli.operations.common.set_up import ImageJob
from warpcli.other_tools.equivalent import chosen, refusal
from warpcli.other_tools.resampling import Resampling, with_values
from warpcli.resample.value_range import value_range
from warpcli.transforms.files.detect_tool import marked_format

IDENTITY = "fsl:1,0,0,0;0,1,0,0;0,0,1,0;0,0,0,1"
DTYPES = {"char": "uint8", "short": "int16", "int": "int32", "float": "float32", "double": "float64"}

_EXTENSION = re.compile(r"\.(nii|hdr|img)(\.gz)?$")
_OUTPUT_TYPES = {"NIFTI_GZ": ".nii.gz", "NIFTI": ".nii", "NIFTI_PAIR": ".hdr", "NIFTI_PAIR_GZ": ".hdr.gz"}
# In voxels: float32 headers and matrices leave a position on the last voxel this far off it.
_ROUNDING = 1e-4


def find_image(flag: str, name: str) -> str:
    """Return the file that FSL means by a name, which may lack its extension or have another."""
    if _EXTENSION.search(name) and Path(name).is_file():
        return name
    stem = _EXTENSION.sub("", name)
    found = [stem + extension for extension in _OUTPUT_TYPES.values() if Path(stem + extension).is_file()]
    if not found:
        raise InputError(f"{flag} {name} names no NIfTI image.", hint="Check the name and its folder.")
    if len(found) > 1:
        raise InputError(f"{flag} {name} could be {' or '.join(found)}.", hint="Give its extension.")
    return found[0]


def matrix_file(flag: str, name: str) -> str:
    if not Path(name).is_file():
        raise InputError(f"{flag} {name} is not a file.", hint="Check the name and its folder.")
    require_fsls_own(flag, name)
    return name


def require_fsls_own(flag: str, name: str) -> None:
    """Refuse another tool's transform. The usual hint, to name its format, is of no use on FSL's line."""
    if (mark := marked_format(Path(name))) not in (None, "fsl"):
        hint = f"Use warpcli apply with -t {name}, or write it for FSL with warpcli convert --to fsl."
        raise refusal(f"{flag} {name}", f"the file itself says that it is {mark}, not fsl", hint)


def output_name(name: str) -> str:
    """`$FSLOUTPUTTYPE` replaces any extension that the name has."""
    if not (kind := os.environ.get("FSLOUTPUTTYPE")):
        return name if _EXTENSION.search(name) else f"{name}.nii.gz"
    return _EXTENSION.sub("", name) + chosen("FSLOUTPUTTYPE", kind, _OUTPUT_TYPES)


def open_volume(flag: str, name: str) -> Image:
    image = open_image(Path(name))
    if image.channels > 1 or image.grid.ndim != 3 or image.grid.placed_by:
        raise refusal(f"{flag} {name}", "warpcli matches FSL only on NIfTI volumes and series of real values")
    return image


def open_pair(flags: tuple[str, str], input: str, reference: str) -> tuple[Image, Image]:
    image, target = open_volume(flags[0], input), open_volume(flags[1], reference)
    if target.grid.unplaced and not image.grid.unplaced:
        raise refusal(f"{flags[1]} {reference}", "it has neither an sform nor a qform")
    return image, target


def pixdim(grid: Grid) -> np.ndarray:
    return voxel_sizes(placement_of(grid).qform).astype(np.float32)


def with_fsls_edge(
    resampling: Resampling, job: ImageJob, nearest: bool, margin: float = 0.0, **changes: Any
) -> Image:
    """Return the result as floats, with the fill from `margin` voxels past the last one's centre."""
    grid, reach = job.image.grid, margin + _ROUNDING
    in_voxels: list[MapLike] = []
    if margin:
        # A cutoff lies no further out than half a voxel, so a map makes these positions blank.
        unmoved = Lookup.of(np.zeros((1, 1, 1, 3), np.float32), np.eye(4), outside="fill")
        in_voxels.append(replace(unmoved, low=(-reach,) * 3, high=tuple(n - 1 + reach for n in grid.shape)))
    if nearest and grid.right_handed:
        # FSL rounds halves up, but counts such an image's first axis from its other end.
        in_voxels.append(affine(shift=(-1e-6, 0, 0)))
    if in_voxels:
        maps = [*job.chain.maps, grid.index_from_world, *in_voxels, grid.world_from_index]
        job = job._replace(chain=replace(job.chain, maps=maps))
    return resampling.cut_off(job, _ROUNDING, dtype=sum_type(job.image.dtype), **changes)


def spans(image: Image, least: float) -> bool:
    """Whether the greatest value is this far above the least. Most images show that in their middle slice."""
    nx, ny, nz = image.grid.shape
    if np.ptp(image.read(0, Box((0, 0, nz // 2), (nx, ny, 1)))) >= least:
        return True
    extremes: list[np.ndarray] = []
    for frame in range(image.frames):
        extremes += value_range(image, frame)
        if np.ptp(extremes) >= least:
            return True
    return False


def in_fsls_type(result: Image, input: Image, forced: str | None, is_wide: Callable[[Image], bool]) -> Image:
    """Return a float result in the input's type, unless that is an integer and its range is not wide."""
    dtype = np.dtype(forced or (input.dtype if input.dtype.kind == "f" or is_wide(result) else "float32"))
    return replace(with_values(result, lambda block: cast(block, dtype)), dtype=dtype)
