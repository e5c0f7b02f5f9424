"""SPM's `NAME.mat` beside an image: the placement of an Analyze image, or of each frame of a NIfTI series."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from nibabel.nifti1 import Nifti1PairHeader
from nibabel.spm2analyze import Spm2AnalyzeHeader

from warpcli.errors import InputError
from warpcli.geometry.grid import in_scanner
from warpcli.geometry.matrices import Array, affine, is_singular, transform
from warpcli.io.image import Image
from warpcli.io.read_errors import reading
from warpcli.io.volumes.placement import write_placement
from warpcli.runtime.context import job_context, warn
from warpcli.runtime.files_read import note_read
from warpcli.runtime.read_cache import cached_per_job

# Room for the matrices of 100,000 frames. A larger file is someone's data under the same name.
_MOST_BYTES = 1 << 24
_SHARED_FIELDS = ("dim", "datatype", "bitpix", "pixdim", "vox_offset", "cal_min", "cal_max", "descrip")
_FROM_1 = affine(1, (1, 1, 1))


class AnalyzeAsNifti(Nifti1PairHeader):
    """An Analyze header's fields, with the forms that its `.mat` gives."""


def sidecar_of(path: Path) -> Path:
    plain = path.with_suffix("") if path.suffix.lower() == ".gz" else path
    return plain.with_suffix(".MAT" if plain.suffix.isupper() else ".mat")


@cached_per_job
def _arrays(sidecar: Path) -> dict[str, Array]:
    """Return `mat` and `M` as `[frame, 4, 4]`, where the file holds them so."""
    # pathlib raises on an overlong name.
    if not os.path.isfile(sidecar) or sidecar.stat().st_size > _MOST_BYTES:  # noqa: PTH113
        return {}
    from warpcli.io.matlab_files import read_arrays

    # Other tools' transforms have such names too, and the job does not depend on those.
    with job_context(files_read=None), reading(sidecar, "a MATLAB file"):
        found = read_arrays(sidecar, ("mat", "M"), _MOST_BYTES)
    matrices = {
        name: np.moveaxis(array.reshape(4, 4, -1), -1, 0)
        for name, array in found.items()
        if array.shape[:2] == (4, 4) and array.size
    }
    if matrices:
        note_read(sidecar)
    return matrices


def analyze_as_nifti(path: Path, block: bytes) -> Any:
    """Return the Analyze header `block` of `path` as a NIfTI header, or refuse one with no `.mat`."""
    sidecar = sidecar_of(path)
    arrays = _arrays(sidecar) if Spm2AnalyzeHeader.may_contain_header(block) else {}
    if not arrays:
        raise InputError(
            f"{path} is not NIfTI. If it is Analyze 7.5, it does not say which side is left.",
            hint=f"Convert it to NIfTI with the tool that made it, or put SPM's {sidecar.name} beside it.",
        )
    if "mat" not in arrays:
        warn(
            "placement",
            f"{sidecar} is SPM99's, and does not say which side is left; x is reversed, as SPM and nibabel "
            "do by default. If that is so for your data, add --ignore placement.",
        )
    matrix = (arrays["mat"][0] if "mat" in arrays else affine((-1, 1, 1)) @ arrays["M"][0]) @ _FROM_1
    if is_singular(matrix):
        raise InputError(
            f"{sidecar} holds a matrix that is singular or not finite.", "Copy or make it again."
        )
    analyze = Spm2AnalyzeHeader(block, check=False)
    header: Any = AnalyzeAsNifti(endianness=analyze.endianness)  # type: ignore[no-untyped-call]
    for field in _SHARED_FIELDS:
        header[field] = analyze[field]
    header.set_slope_inter(*analyze.get_slope_inter())
    write_placement(header, in_scanner(matrix))
    return header


def frame_placements(sidecar: Path, image: Image) -> list[Array] | None:
    """Return each frame's voxel-to-world matrix as SPM has it, or None if the file is not SPM's."""
    if (stated := _arrays(sidecar).get("mat")) is None or not image.grid.placement:
        return None
    # Zeros, or no entry, mean the header's.
    header = image.grid.placement.matrix
    own = [matrix @ _FROM_1 if matrix.any() else header for matrix in stated[: image.frames]]
    return own + [header] * (image.frames - len(own))


@np.errstate(all="ignore")
def warn_of_realignment(
    path: Path, image: Image, transform_files: Sequence[Path], *, first_only: bool = False
) -> None:
    """Warn if SPM would place a frame elsewhere than the header, and no transform sees to it."""
    sidecar, grid, matrices = sidecar_of(path), image.grid, None
    # A file that merely shares the image's name may hold anything.
    with suppress(InputError):
        matrices = frame_placements(sidecar, image)
    if not (matrices and grid.placement) or sidecar.resolve() in map(Path.resolve, transform_files):
        return
    corners = grid.corners()
    here = transform(grid.placement.matrix, corners)
    distances = [
        np.linalg.norm(transform(matrix, corners) - here, axis=1).max()
        for matrix in matrices[: 1 if first_only else None]
    ]
    if (apart := max(distances)) > 0.01 * grid.spacing.min():
        warn(
            "placement",
            f"{path} is placed by its header, but SPM places each frame by {sidecar.name}, up to "
            f"{apart:.3g} mm away. To keep that realignment, start the chain with -t spm:{sidecar}.",
        )
