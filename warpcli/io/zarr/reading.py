"""Open a Zarr store as an image, and describe it for `info`."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from warpcli.errors import InputError
from warpcli.geometry.grid import Grid, show_shape
from warpcli.io import stored_values
from warpcli.io.arrays.in_memory import BareArray
from warpcli.io.image import Image, Meaning, OpenedImage, ReadOptions
from warpcli.io.zarr.channels_and_labels import read_extras
from warpcli.io.zarr.chunk_reading import ZarrReader
from warpcli.io.zarr.find_array import FoundArray, find_array, pyramid_of
from warpcli.io.zarr.ome_metadata import grid_of, meaning_of, ome_attributes
from warpcli.runtime.files_read import note_read
from warpcli.runtime.memory import Share, room_for


def read(path: Path, options: ReadOptions) -> OpenedImage:
    found, name, room = find_array(path, options.level), str(path), room_for(Share.INPUT_CHUNKS)
    if not options.grid_only:
        note_read(found.path)
    if found.level:
        return image_of(name, found, "".join(found.level.axes), room)
    # This has the array's shape and type, and takes no memory.
    stand_in = np.broadcast_to(np.zeros((), found.array.dtype), found.array.shape)
    return BareArray(name, stand_in, lambda axes: ZarrReader(found.path, found.array, axes, room))


def image_of(name: str, found: FoundArray, axes: str, room: int) -> Image:
    """Return a Zarr array as an image. `axes` are the array's; `room` is the bytes of chunks to cache."""
    array, sizes = found.array, dict(zip(axes, found.array.shape, strict=True))
    is_complex, space = array.dtype.kind == "c", [sizes[axis] for axis in "xyz" if axis in sizes]
    if is_complex and sizes.get("c", 1) > 1:
        raise InputError(
            f"{name} is complex and has {sizes['c']} channels.",
            hint="Store the real and imaginary parts as channels.",
        )
    grid = grid_of(name, found.level, space) if found.level else Grid.of_samples(space)
    meaning = meaning_of(found.attributes, found.level, grid) if found.level else Meaning()
    if found.group:
        omero = ome_attributes(found.attributes).get("omero")
        meaning = replace(meaning, extras=read_extras(found.group, omero, sizes.get("c", 1)))
    return Image(
        name=name,
        grid=grid,
        dtype=stored_values.real_type(array.dtype),
        reader=ZarrReader(found.path, array, axes, room),
        axes=axes.replace("c", "") + "c" if is_complex else axes,
        frames=sizes.get("t", 1),
        channels=2 if is_complex else sizes.get("c", 1),
        meaning=replace(meaning, complex=is_complex),
    )


def _space_of(found: FoundArray) -> str:
    sizes = dict(zip(found.level.axes if found.level else (), found.array.shape, strict=True))
    return show_shape([sizes[axis] for axis in "xyz" if axis in sizes])


def describe(path: Path, options: ReadOptions) -> dict[str, Any]:
    """What `info` adds. Chunks and shards are in the order of the array's axes."""
    found = find_array(path, options.level)
    array = found.array
    described: dict[str, Any] = {"dtype": array.dtype.name, "zarr_format": array.metadata.zarr_format}
    described |= {"chunks": list(array.chunks)} | ({"shards": list(array.shards)} if array.shards else {})
    if found.level is None:
        return described
    described["levels"] = list(map(_space_of, pyramid_of(found)))
    space = [found.level.axes[axis] for axis in "xyz" if axis in found.level.axes]
    described |= {
        "scale": [axis.scale for axis in space],
        "translation": [axis.translation for axis in space],
        "units": [axis.unit or "none" for axis in space],
    }
    omero = ome_attributes(found.attributes).get("omero")
    channels = omero.get("channels") if isinstance(omero, dict) else None
    if isinstance(channels, list):
        described["channel_names"] = [str(c.get("label", "")) for c in channels if isinstance(c, dict)]
    return described
