"""Fields of vectors in Zarr stores. A large one is read in windows."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from warpcli.errors import InputError
from warpcli.geometry.grid import Box, Grid, show_shape
from warpcli.geometry.matrices import RAS_FROM_LPS, Array
from warpcli.io.field_arrays import as_field
from warpcli.io.image import Reader
from warpcli.io.zarr.find_array import find_array
from warpcli.io.zarr.ome_metadata import holds_vectors
from warpcli.io.zarr.reading import image_of
from warpcli.runtime.files_read import note_read
from warpcli.runtime.memory import Share, room_for


@dataclass(frozen=True)
class _OneFrame:
    reader: Reader
    frame: int

    def read(self, frame: int, box: Box) -> Array:
        return self.reader.read(self.frame, box)


def read_zarr_fields(
    path: Path, axes_of: Callable[[tuple[int, ...]], str], *, in_world: bool, order_given: bool
) -> tuple[list[Array], Grid | None]:
    """Return each frame as `[z, y, x, component]`, and the grid if the store has one.

    `axes_of` names the axes of a plain array by its shape.
    """
    found = find_array(path)
    note_read(found.path)
    if found.array.dtype.kind not in "fiu":
        raise InputError(f"{path} holds no real numbers.", hint="Give an array of floats.")
    if found.level and not order_given and holds_vectors(found.attributes):
        raise InputError(
            f"{path} is a field of OME-Zarr 0.6, whose components are in the order of its axes.",
            hint="Add order=zyx, or order=xyz if its axes are so; and absolute if they are coordinates.",
        )
    axes = "".join(found.level.axes) if found.level else axes_of(found.array.shape)
    image = image_of(str(path), found, axes, room_for(Share.FIELD_CHUNKS))
    grid = image.grid
    if image.channels == 2 and grid.shape[2] == 1:
        grid = replace(grid.flattened(), units=grid.units[:2])
    if image.channels != grid.ndim:
        raise InputError(
            f"{path} is not a field: it is {show_shape(grid.sizes)}, with {image.channels} channel(s).",
            hint="A field has a channel for each axis of space: 2 in 2D, 3 in 3D.",
        )
    fields = [
        as_field(replace(image, reader=_OneFrame(image.reader, n), frames=1)) for n in range(image.frames)
    ]
    # Writers give a scale of 1 and no unit to an array whose place they were not told.
    stock = not any(unit.name for unit in grid.units) and np.array_equal(grid.world_from_index, RAS_FROM_LPS)
    return fields, None if found.level is None or (stock and not in_world) else grid
