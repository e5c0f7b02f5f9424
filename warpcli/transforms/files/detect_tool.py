"""Tell which tool wrote a file by its marks: its header, first lines or suffix.

A file with no mark is refused, since a guess would risk a silently wrong image.
"""

import re
import shlex
from pathlib import Path

import numpy as np

from warpcli.errors import InputError
from warpcli.io.hdf5 import attribute, is_hdf5, open_hdf5
from warpcli.io.read_errors import first_bytes
from warpcli.io.registry import family_of, is_store, is_volume
from warpcli.io.volume_marks import volume_marks
from warpcli.runtime.read_cache import cached_per_job
from warpcli.transforms.registry import FORMATS, formats_where
from warpcli.transforms.tool import FileMarks, Tool


@cached_per_job
def marked_format(path: Path) -> str | None:
    """The format that a file says it is in; None for a bare matrix, an unmarked field or an image."""
    marks = _marks_of(path)
    tools = sorted(FORMATS.values(), key=lambda tool: tool.shares_marks)
    return next((tool.name for tool in tools if tool.recognises(marks)), None)


def implied_format(path: Path) -> str | None:
    """The format of a transform that was given with none: by its marks, else by its family of images."""
    family = family_of(path)
    return marked_format(path) or (family.fields_of if family else None) or None


def _marks_of(path: Path) -> FileMarks:
    if is_volume(path):
        return _marks_of_volume(path)
    if is_store(path):
        return FileMarks()
    start = first_bytes(path)
    if family_of(path):
        return FileMarks()
    if not is_hdf5(start):
        return FileMarks(path.suffix.lower(), start)
    with open_hdf5(path, "an HDF5 file") as file:
        stated = attribute(file, "Format")
        return FileMarks(hdf5_format=None if np.ndim(stated) else stated, hdf5_groups=tuple(file))


def _marks_of_volume(path: Path) -> FileMarks:
    shape, intent, intent_name, _, extensions = volume_marks(path)
    # Tools copy their marks to the images that they save, so only the shape of a field counts.
    if shape[3:] not in ((3,), (1, 3)) and shape[2:] != (1, 1, 2):
        return FileMarks()
    return FileMarks(intent=intent, intent_name=intent_name, five_axes=len(shape) == 5, extensions=extensions)


def refuse_wrong_file(path: Path, tool: Tool) -> None:
    """Refuse a file that is given as `tool`'s, but is of a kind that is not read, or is another tool's."""
    if tool.unread and re.search(tool.unread.pattern, path.name):
        what, hint = tool.unread.what.format(path=path), tool.unread.hint.format(path=path)
        raise InputError(f"{path} {what}, which warpcli does not read.", hint)
    mark = marked_format(path)
    if mark not in (None, tool.name) and not (is_volume(path) and mark in tool.also_reads):
        raise InputError(
            f"{path} is given as {tool.name}, but the file itself says that it is {mark}.",
            hint=f"Leave the format out, or write {mark}:{path}.",
        )


def _kind_of_file(path: Path | None) -> str:
    if path is None or path.suffix.lower() in (".npy", ".npz"):
        return "array"
    return "volume" if is_volume(path) else "store" if is_store(path) else "text"


def matlab_refusal(path: Path) -> InputError | None:
    """Return the error for a file in MATLAB's own format, which shares `.mat` with FLIRT and ITK."""
    if not re.match(rb"MATLAB \d\.\d MAT-file", first_bytes(path)):
        return None
    return InputError(
        f"{path} is a binary MATLAB file, and not a matrix in text.",
        hint="Save the matrix as text, with save('matrix.txt', 'M', '-ascii', '-double'), and give that.",
    )


def no_transform(name: str, path: Path | None) -> InputError | None:
    """Return the error for an unmarked file that cannot be a transform in any format; else None."""
    if (family := family_of(path)) and not family.holds_transforms:
        return InputError(f"{name} is an image, not a transform.", hint="To land on its grid, pass it to -r.")
    if path and is_volume(path) and len(shape := volume_marks(path).shape) == 3 and min(shape) > 3:
        return InputError(
            f"{name} has one value a voxel, so it is no displacement field.",
            hint=f"A B0 map in Hz is fieldmap:{path}. To land on an image's grid, pass it to -r.",
        )
    if not path or is_volume(path) or is_store(path):
        return None
    if is_hdf5(first_bytes(path)):
        return InputError(
            f"{name} is an HDF5 file, but neither itk nor x5.",
            hint="Expected a /TransformGroup, or the attribute Format = X5. Save an array as .npy.",
        )
    return matlab_refusal(path)


def unmarked_refusal(name: str, path: Path | None, folder: Path | None = None) -> InputError:
    """Return the error for a transform that was given with no format, and does not state its own."""
    given = folder or path or "NUMBERS"
    candidates = formats_where(lambda tool: _kind_of_file(path) in tool.unmarked_in)
    is_table = path and path.suffix.lower() in (".csv", ".tsv")
    shifts = f"A table of shifts is translate:{given}. " if is_table else ""
    return no_transform(name, path) or InputError(
        f"{name} does not say which convention it is in; it could be {candidates}.",
        hint=f"Name the one that it was made in: -t FORMAT:{given}. {shifts}"
        f"To find it: warpcli identify {shlex.quote(str(given))} --source MOVING --target FIXED",
    )
