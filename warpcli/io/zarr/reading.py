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
from warpcli.io.zarr.find_array import Node, open_node, pyramid_of
from warpcli.io.zarr.ome_metadata import grid_of, meaning_of, ome_attributes
from warpcli.runtime.files_read import note_read
from warpcli.runtime.memory import Share, room_for


def read(path: Path, options: ReadOptions) -> OpenedImage:
    node, name, room = open_node(path, options.level), str(path), room_for(Share.INPUT_CHUNKS)
    if not options.grid_only:
        note_read(node.path)
    if node.level:
        return image_of(name, node, "".join(node.level.axes), room)
    # This has the array's shape and type, and takes no memory.
    stand_in = np.broadcast_to(np.zeros((), node.array.dtype), node.array.shape)
    return BareArray(name, stand_in, lambda axes: ZarrReader(node.path, node.array, axes, room))


def image_of(name: str, node: Node, axes: str, room: int) -> Image:
    """Return a Zarr array as an image. `axes` are the array's; `room` is the bytes of chunks to cache."""
    array, sizes = node.array, dict(zip(axes, node.array.shape, strict=True))
    is_complex, space = array.dtype.kind == "c", [sizes[axis] for axis in "xyz" if axis in sizes]
    if is_complex and sizes.get("c", 1) > 1:
        raise InputError(
            f"{name} is complex and has {sizes['c']} channels.",
            hint="Store the real and imaginary parts as channels.",
        )
    grid = grid_of(name, node.level, space) if node.level else Grid.of_samples(space)
    meaning = meaning_of(node.attributes, node.level, grid) if node.level else Meaning()
    if node.group:
        omero = ome_attributes(node.attributes).get("omero")
        meaning = replace(meaning, extras=read_extras(node.group, omero, sizes.get("c", 1)))
    return Image(
        name=name,
        grid=grid,
        dtype=stored_values.real_type(array.dtype),
        reader=ZarrReader(node.path, array, axes, room),
        axes=axes.replace("c", "") + "c" if is_complex else axes,
        frames=sizes.get("t", 1),
        channels=2 if is_complex else sizes.get("c", 1),
        meaning=replace(meaning, complex=is_complex),
    )


def _space_of(node: Node) -> str:
    sizes = dict(zip(node.level.axes if node.level else (), node.array.shape, strict=True))
    return show_shape([sizes[axis] for axis in "xyz" if axis in sizes])


def describe(path: Path, options: ReadOptions) -> dict[str, Any]:
    """What `info` adds. Chunks and shards are in the order of the array's axes."""
    node = open_node(path, options.level)
    array = node.array
    described: dict[str, Any] = {"dtype": array.dtype.name, "zarr_format": array.metadata.zarr_format}
    described |= {"chunks": list(array.chunks)} | ({"shards": list(array.shards)} if array.shards else {})
    if node.level is None:
        return described
    described["levels"] = list(map(_space_of, pyramid_of(node)))
    space = [node.level.axes[axis] for axis in "xyz" if axis in node.level.axes]
    described |= {
        "scale": [axis.scale for axis in space],
        "translation": [axis.translation for axis in space],
        "units": [axis.unit or "none" for axis in space],
    }
    omero = ome_attributes(node.attributes).get("omero")
    channels = omero.get("channels") if isinstance(omero, dict) else None
    if isinstance(channels, list):
        described["channel_names"] = [str(c.get("label", "")) for c in channels if isinstance(c, dict)]
    return described
