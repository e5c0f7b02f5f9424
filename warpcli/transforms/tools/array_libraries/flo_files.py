"""Middlebury's `.flo`: a mark, the width and the height, then a 2D optical flow in float32."""

from pathlib import Path

import numpy as np

from warpcli.geometry.matrices import Array
from warpcli.io.atomic_writes import replacing
from warpcli.io.image import SLAB_BYTES
from warpcli.io.memory_maps import pieces_of
from warpcli.io.read_errors import reading

_MAGIC = 202021.25
# Any number above the first means that the flow is unknown there.
_LARGEST, _UNKNOWN = 1e9, 1e10


def read_flo(path: Path) -> Array:
    """Return the flow as `[y, x, 2]`, with NaN where it is unknown."""
    with reading(path, "a .flo file"):
        words = np.fromfile(path, "<f4")
        width, height = map(int, words[1:3].view("<i4"))
        if words[0] != _MAGIC or min(width, height) < 1 or len(words) != 3 + 2 * width * height:
            raise ValueError("its header does not match its content")
    flow = words[3:].reshape(height, width, 2)
    flow[np.abs(flow) > _LARGEST] = np.nan
    return flow


def write_flo(path: Path, flow: Array, overwrite: bool) -> None:
    """Write a `[1, y, x, 2]` flow, which may be mapped from a file."""
    with replacing(path, overwrite) as partial, partial.open("wb") as file:
        file.write(np.array(_MAGIC, "<f4").tobytes() + np.array(flow.shape[2:0:-1], "<i4").tobytes())
        for piece in pieces_of(flow, SLAB_BYTES):
            file.write(np.nan_to_num(piece, nan=_UNKNOWN).astype("<f4").tobytes())
