"""Tell a label map, whose values name regions, from an image of intensities."""

import numpy as np

from warpcli.geometry.grid import Box
from warpcli.geometry.matrices import Array
from warpcli.io.image import LABEL_INTENTS, Image
from warpcli.io.memory_maps import copied_out

_SIDE, _ROWS = 1024, 24


def _some_rows(image: Image) -> Array:
    """Rows from the middle of three slices, as `[row, x, channel]`."""
    nx, ny, nz = image.grid.shape
    side = _SIDE if nz == 1 else _SIDE // 4
    width, height = min(nx, side), min(ny, side)
    slices = sorted({nz * tenths // 10 for tenths in (3, 5, 7)})
    boxes = (Box(((nx - width) // 2, (ny - height) // 2, z), (width, height, 1)) for z in slices)
    return np.concatenate([copied_out(image.read(0, box))[0, :: -(-height // _ROWS)] for box in boxes])


def looks_like_labels(image: Image) -> bool:
    """Whole numbers, in flat regions that meet abruptly. A mask of two values does not count."""
    if image.meaning.intent in LABEL_INTENTS or image.meaning.palette is not None:
        return True
    if image.channels > 1 and not image.meaning.from_palette:
        return False
    rows = _some_rows(image).astype(float) @ 256.0 ** np.arange(image.channels)
    rows = np.nan_to_num(rows, posinf=0, neginf=0)
    if (rows % 1).any():
        return False
    steps = np.diff(rows)
    edges, jumps = np.count_nonzero(steps), np.count_nonzero(np.abs(steps) > 1)
    # The soft edge of a drawing or a phantom goes on in the same direction.
    ramps = np.count_nonzero(steps[:, 1:] * steps[:, :-1] > 0)
    if not (jumps > 0.1 * edges > 0 and ramps < 0.15 * edges):
        return False
    values, counts = np.unique(rows, return_counts=True)
    # The background is flat in any masked image.
    return len(values) > 2 and edges < 0.4 * (rows.size - counts.max())
