"""Which format a file is in, where the file itself says so. A guess would be a silently wrong image."""

import re
import shlex
from pathlib import Path
from typing import Any

from warpcli.errors import InputError
from warpcli.io.hdf5 import attribute, open_hdf5
from warpcli.io.image_files import volume_header
from warpcli.io.read_errors import first_bytes, reading
from warpcli.io.registry import family_of, is_store, is_volume
from warpcli.transforms.syntax import Transform
from warpcli.transforms.tools.itk.file_formats import TEXT_MARK, is_hdf5, is_matlab

DISPLACEMENT_INTENT, VECTOR_INTENT = 1006, 1007

_FNIRT_INTENTS = range(2006, 2010)
AFNI_EXTENSION, FREESURFER_EXTENSION = 4, 14
_BY_INTENT_NAME = {b"NREG_TRANS": "niftyreg", b"Mapping": "spm"}
_TEXT_MARKS = {
    "itk": rf"^[ \t]*{TEXT_MARK}",
    "freesurfer": r"^[ \t]*nxforms[ \t]*=",
    # Newer versions sort their keys, which can put Transform beyond the bytes that are looked at.
    "elastix": r"^[ \t]*\((Transform|FixedImageDimension|HowToCombineTransforms)[ \t]",
}


def marked_format(path: Path) -> str | None:
    """The format that a file says it is in; None for a bare matrix, an unmarked field or an image."""
    if is_volume(path):
        return nifti_mark(path)
    if is_store(path):
        return None
    start = first_bytes(path)
    if family_of(path):
        return None
    if path.suffix.lower() == ".flo":
        return "pixel"
    if is_hdf5(start):
        return _hdf5_mark(path)
    if is_matlab(start):
        return "itk"
    text = start.decode("utf-8-sig", "replace")
    return next((name for name, mark in _TEXT_MARKS.items() if re.search(mark, text, re.MULTILINE)), None)


def _hdf5_mark(path: Path) -> str | None:
    with open_hdf5(path, "an HDF5 file") as file:
        # X5 comes first: one of its layouts has a TransformGroup too.
        if attribute(file, "Format") in ("X5", b"X5"):
            return "x5"
        return "itk" if "TransformGroup" in file else None


def nifti_mark(path: Path) -> str | None:
    """The format whose field a volume's header says that it is."""
    from nibabel import Nifti1Header

    header = volume_header(path)
    if not isinstance(header, Nifti1Header):
        return None
    with reading(path, "a NIfTI volume"):
        return _header_mark(header)


def _header_mark(header: Any) -> str | None:
    shape = header.get_data_shape()
    # Tools copy their marks to the images that they save, so only the shape of a field counts.
    if shape[3:] not in ((3,), (1, 3)) and shape[2:] != (1, 1, 2):
        return None
    intent, name = int(header["intent_code"]), header["intent_name"].item().partition(b"\0")[0]
    extensions = [(extension.get_code(), extension) for extension in header.extensions]
    if intent == VECTOR_INTENT and len(shape) == 5:
        return _BY_INTENT_NAME.get(name, "itk")
    if intent == DISPLACEMENT_INTENT and any(code == FREESURFER_EXTENSION for code, _ in extensions):
        return "freesurfer"
    if intent in _FNIRT_INTENTS:
        return "fsl"
    if any(code == AFNI_EXTENSION and b"x_delta~y_delta" in text.content for code, text in extensions):
        return "afni"
    return None


def require_mark(spec: Transform, path: Path) -> None:
    """Refuse a file of any kind that says it is in another format than `spec` names."""
    mark = marked_format(path)
    # ITK reads FreeSurfer's fields as FreeSurfer does.
    if mark in (None, spec.format) or (is_volume(path) and (mark, spec.format) == ("freesurfer", "itk")):
        return
    raise InputError(
        f"{path} is given as {spec.format}, but the file itself says that it is {mark}.",
        hint=f"Leave the format out, or write {mark}:{path}.",
    )


def _candidates(path: Path | None) -> str:
    if path is None:
        return "theta, pixel or world"
    if is_volume(path):
        return "fsl, mrtrix, itk, afni, freesurfer, pixel, world or grid"
    if is_store(path):
        return "grid, pixel or world"
    if path.suffix.lower() in (".npy", ".npz"):
        return "theta, grid, pixel or world"
    return "fsl, niftyreg, mrtrix, afni, theta, pixel or world"


def no_transform(name: str, path: Path | None) -> InputError | None:
    """The refusal of an unmarked file that no format would read."""
    if (family := family_of(path)) and not family.holds_transforms:
        return InputError(f"{name} is an image, not a transform.", hint="To land on its grid, pass it to -r.")
    if path and not (is_volume(path) or is_store(path)) and is_hdf5(first_bytes(path)):
        return InputError(
            f"{name} is an HDF5 file, but neither itk nor x5.",
            hint="Expected a /TransformGroup, or the attribute Format = X5. Save an array as .npy.",
        )
    return None


def refuse_unmarked(name: str, path: Path | None, folder: Path | None = None) -> InputError:
    given = folder or path or "NUMBERS"
    return no_transform(name, path) or InputError(
        f"{name} does not say which convention it is in; it could be {_candidates(path)}.",
        hint=f"Name the one that it was made in: -t FORMAT:{given}. "
        f"To find it: warpcli identify {shlex.quote(str(given))} --source MOVING --target FIXED",
    )
