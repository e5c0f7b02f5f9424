"""The NIfTI extension in which FreeSurfer says what a warp holds: big-endian tags, each with its length."""

import struct
from collections.abc import Iterator
from pathlib import Path

from warpcli.errors import InputError
from warpcli.geometry.grid import Grid
from warpcli.io.read_errors import reading
from warpcli.io.volume_marks import volume_marks
from warpcli.transforms.tools.freesurfer import FREESURFER_EXTENSION
from warpcli.transforms.tools.freesurfer.lta import grid_rows

_START = struct.pack(">cHB", b">", 3, 1)  # The byte order, "a warp", and the version.
_TAG = struct.Struct(">iq")
_GRIDS, _MEANING, _END = 10, 13, -1
_RAS_DISPLACEMENTS = 3
_OTHER_MEANINGS = {0: "positions in voxels", 1: "displacements in voxels", 2: "positions in RAS"}


def _tags(content: bytes) -> Iterator[tuple[int, bytes]]:
    at = len(_START)
    while at + _TAG.size <= len(content):
        tag, length = _TAG.unpack_from(content, at)
        at += _TAG.size
        if tag in (0, _END):
            return
        if length < 0:
            raise ValueError(f"tag {tag} of its header extension has a negative length")
        # nibabel strips the zeros at an extension's end.
        yield tag, content[at : at + length].ljust(8, b"\0")
        at += length


def require_ras_displacements(path: Path) -> None:
    """Refuse a warp whose tags say that it holds anything else. Early SynthMorph warps have no tags."""
    with reading(path, "a FreeSurfer warp"):
        stated = [
            struct.unpack_from(">ii", data)
            for code, content in volume_marks(path).extensions
            if code == FREESURFER_EXTENSION
            for tag, data in _tags(content)
            if tag == _MEANING
        ]
    for meaning, spacing in stated:
        if meaning != _RAS_DISPLACEMENTS:
            holds = _OTHER_MEANINGS.get(meaning, f"vectors of the unknown kind {meaning}")
        elif spacing != 1:
            holds = f"a node for every {spacing} voxels"
        else:
            continue
        raise InputError(
            f"{path} is a FreeSurfer warp with {holds}, which warpcli does not implement.",
            hint="Expected a displacement in RAS at every voxel; mri_warp_convert can write that.",
        )


def _grid_bytes(grid: Grid, valid: bool) -> bytes:
    # The last number is the length of a file name.
    return struct.pack(">4i15fi", valid, *grid.shape, *grid_rows(grid)[1:].ravel(), 0)


def warp_extension(source: Grid | None, target: Grid) -> tuple[int, bytes]:
    """Return the extension's code and content, for displacements in RAS."""
    tags = {
        _GRIDS: _grid_bytes(source or target, source is not None) + _grid_bytes(target, True),
        _MEANING: struct.pack(">iif", _RAS_DISPLACEMENTS, 1, 0.0),
        # Something must end the data that is not a zero, which readers take for padding.
        _END: b"*",
    }
    return FREESURFER_EXTENSION, _START + b"".join(
        _TAG.pack(tag, len(data)) + data for tag, data in tags.items()
    )
