"""Read a little of an image, from edge to edge, for a check that has to guess what it holds."""

import numpy as np

from warpcli.geometry.grid import Box
from warpcli.geometry.matrices import Array
from warpcli.io.image import ArrayReader, Image, SequentialReader
from warpcli.io.memory_maps import copied_out
from warpcli.io.stored_values import ConvertingReader

_PATCH = 48
_MOST_SCANNED = 1 << 24


def _spans(start: int, size: int, count: int) -> list[tuple[int, int]]:
    """The start and length of `count` stretches from end to end of an axis, or of all of a short one."""
    if size <= (count + 1) * _PATCH:
        return [(start, size)]
    return [(start + (size - _PATCH) * at // (count - 1), _PATCH) for at in range(count)]


def _is_held(image: Image) -> bool:
    """Whether small parts are cheap to read. In any other reader, each may cost a whole chunk."""
    return isinstance(image.reader, ArrayReader | ConvertingReader | SequentialReader)


def occupied_box(image: Image) -> Box | None:
    """Return the box around the first frame's finite values other than 0, if they are cheap to find."""
    nx, ny, nz = image.grid.shape
    if not _is_held(image) or nx * ny * nz * image.channels > _MOST_SCANNED:
        return None
    seen = [np.zeros(size, bool) for size in (nx, ny, nz)]
    depth = max(1, (1 << 17) // (nx * ny * image.channels))
    for z in range(0, nz, depth):
        slab = copied_out(image.read(0, Box((0, 0, z), (nx, ny, min(depth, nz - z)))))
        held = ((slab != 0) & np.isfinite(slab)).any(-1)
        seen[0] |= held.any((0, 1))
        seen[1] |= held.any((0, 2))
        seen[2][z : z + depth] = held.any((1, 2))
    if not seen[0].any():
        return None
    x0, y0, z0 = (int(along.argmax()) for along in seen)
    x1, y1, z1 = (len(along) - int(along[::-1].argmax()) for along in seen)
    return Box((x0, y0, z0), (x1 - x0, y1 - y0, z1 - z0))


def sample_slices(image: Image, frame: int = 0, region: Box | None = None, *, ends: bool = False) -> Array:
    """Return a few slices of `region` as `[slice, y, x, channel]`; with `ends`, its first and last too.

    A large slice is a mosaic of patches, whose rim lies on the region's rim.
    """
    (x0, y0, z0), (nx, ny, nz) = region or image.grid.box
    cheap = _is_held(image)
    tenths = (3, 5, 7, *(0, 10) * ends) if cheap else (5,)
    columns, rows = (_spans(start, size, 5 if cheap else 3) for start, size in ((x0, nx), (y0, ny)))

    def plane(z: int) -> Array:
        def row(y: int, height: int) -> Array:
            boxes = (Box((x, y, z), (width, height, 1)) for x, width in columns)
            return np.concatenate([copied_out(image.read(frame, box)) for box in boxes], axis=2)

        return np.concatenate([row(*span) for span in rows], axis=1)

    return np.concatenate([plane(z) for z in sorted({z0 + min(nz * at // 10, nz - 1) for at in tenths})])
