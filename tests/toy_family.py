"""A whole family of images in one module: `.toy` volumes, a line of JSON before float32 samples."""

import json

import numpy as np

from warpcli.geometry.grid import Grid
from warpcli.io.atomic_writes import replacing
from warpcli.io.family import Family
from warpcli.io.image import ArrayReader, Image
from warpcli.io.read_errors import reading


def read(path, options):
    with reading(path, "a toy volume"), path.open("rb") as file:
        header = json.loads(file.readline())
        samples = np.memmap(path, "f4", "r", file.tell(), (1, *header["shape"][::-1], 1))
    grid = Grid.in_world(header["shape"], np.array(header["affine"]))
    return Image(str(path), grid, samples.dtype, ArrayReader(samples), "xyz")


def write(path, image, options):
    header = json.dumps({"shape": image.grid.shape, "affine": image.grid.world_from_index.tolist()})
    with replacing(path, options.overwrite) as partial, partial.open("wb") as file:
        file.write(f"{header:<1023}\n".encode())
        file.writelines(slab.astype("f4").tobytes() for slab in image.slabs())


FAMILY = Family((".toy",), read, write)
