"""The files that `apply` writes beside its output."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from warpcli.commands import ApplyOptions
from warpcli.errors import InputError
from warpcli.geometry.grid import Grid
from warpcli.io.atomic import check_output, write_text
from warpcli.io.files import check_writable, write_image
from warpcli.io.image import Image, Store, WriteOptions
from warpcli.resample.chain import Chain
from warpcli.resample.coverage import Coverage
from warpcli.resample.lower import frame_matrices
from warpcli.resample.warp import Warp


class Companion(NamedTuple):
    path: Path
    write: Callable[[], None]


def mask_image(grid: Grid, store: Store) -> Image:
    return Image("the coverage", grid, np.dtype(np.uint8), store, grid.axes)


def planned_companions(
    warp: Warp, chain: Chain, output: Path | None, options: ApplyOptions
) -> dict[str, Companion]:
    """Refuse now what could not be written afterwards."""
    planned, overwrite = {}, options["overwrite"]
    may_exist = overwrite or options["dry_run"]
    if options["coverage"]:
        path = Path(options["coverage"])
        mask = mask_image(warp.grid, Coverage(warp))
        check_writable(path, mask, may_exist)
        planned["coverage"] = Companion(path, partial(write_image, path, mask, WriteOptions(overwrite)))
    if options["bvecs"]:
        from warpcli.operations.directions import turned_bvecs

        given, path = map(Path, options["bvecs"])
        check_output(path, may_exist)
        text = turned_bvecs(given, warp.image, warp.grid, frame_matrices(chain.maps))
        planned["bvecs"] = Companion(path, partial(write_text, path, text, overwrite))
    paths = [file.resolve() for file in (output, *(item.path for item in planned.values())) if file]
    if len(set(paths)) < len(paths):
        raise InputError("Two of the outputs are the same file.", hint="Give each its own name.")
    return planned
