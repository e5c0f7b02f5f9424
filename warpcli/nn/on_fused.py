"""`grid_sample` and `grid_splat` of CPU tensors that need no gradient, on the fused kernels.

The kernels read the tensors' own memory: a grid as a field of positions, and an image as its planes.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from warpcli.engines.choose import choose_engine
from warpcli.engines.interface import KERNELS, Engine, PaddedImage
from warpcli.geometry.field_lookup import Lookup
from warpcli.geometry.grid import Box, Grid, as_shape
from warpcli.geometry.matrices import Array, affine
from warpcli.io.arrays.in_memory import as_numpy
from warpcli.nn.by_torch import index_scale
from warpcli.nn.interpolation import described
from warpcli.resample.interpolation import Interpolator, Sampling
from warpcli.resample.small_frames import frame_gatherer
from warpcli.resample.tiles import for_each_tile
from warpcli.runtime.threads import run_all

# Positions in an entry. With fewer, threads only wait for each other's Python.
_WORTH_A_THREAD = 1 << 13


def as_samples(tensor: Tensor) -> Array:
    """The tensor's own memory, unless it is of a type that the kernels lack."""
    return as_numpy(tensor.view(torch.uint8) if tensor.dtype == torch.bool else tensor)


def _blocks(tensor: Tensor) -> Array:
    """View `[entry, *size, last]` as `[entry, z, y, x, last]`."""
    return as_samples(tensor if tensor.ndim == 5 else tensor[:, None])


def _lookup(grid: Tensor, entries: int, padded: PaddedImage, align_corners: bool) -> tuple[Lookup, Array]:
    """The map from the grid's indices to the image's, and the field that it reads for each entry."""
    fields = _blocks(grid)
    lookup = Lookup.of(fields[0], np.eye(4), outside="edge", absolute=True)
    lookup = lookup.then(affine(*index_scale(padded, align_corners)))
    return lookup, np.broadcast_to(fields, (entries, *fields.shape[1:]))


def _for_each_entry(entries: int, box: Box, work: Callable[[int, Engine], None]) -> None:
    """Share torch's threads, of which a `DataLoader`'s worker has one, among the entries or their tiles."""
    threads = torch.get_num_threads() if box.size >= _WORTH_A_THREAD else 1
    side_by_side = threads if entries >= threads else 1
    engine = choose_engine("fused", "cpu", threads // side_by_side)
    run_all(lambda entry: work(entry, engine), range(entries), side_by_side)


def gather(image: Tensor, grid: Tensor, sampling: Sampling, align_corners: bool) -> Tensor:
    blocks, source = _blocks(image.movedim(1, -1)), Grid.of_samples(image.shape[:1:-1])
    padded, box = described(sampling, image.shape[2:]), Box((0, 0, 0), as_shape(grid.shape[-2:0:-1]))
    lookup, fields = _lookup(grid, len(image), padded, align_corners)

    def fill(entry: int, engine: Engine) -> None:
        sample = Interpolator(engine, sampling, sampling.padded(blocks[entry], source)).sample
        maps = [replace(lookup, field=fields[entry])]
        if engine.workers == 1:
            sample(maps, box, out[entry])
        else:
            for_each_tile(engine, box, lambda tile: sample(maps, tile, out[entry][tile.slices]))

    if at_once := frame_gatherer(
        choose_engine("fused", "cpu", torch.get_num_threads()), sampling, blocks, box
    ):
        out = at_once.gather_frames(padded, blocks, fields, box.shape, True, lookup)
    else:
        out = np.empty((len(image), *box.shape[::-1], image.shape[1]), sampling.dtype)
        _for_each_entry(len(image), box, fill)
    values = torch.from_numpy(out).reshape(len(image), *grid.shape[1:-1], -1).movedim(-1, 1)
    return values.to(image.dtype).contiguous()


def can_scatter(padded: PaddedImage) -> bool:
    return padded.kernel == KERNELS["linear"] and not padded.cutoff


def scatter(values: Tensor, grid: Tensor, padded: PaddedImage, align_corners: bool) -> Tensor:
    """Return the sums, in float64."""
    blocks = _blocks(values.movedim(1, -1))
    lookup, fields = _lookup(grid, len(values), padded, align_corners)
    box = Box((0, 0, 0), as_shape(grid.shape[-2:0:-1]))
    # The kernel sums the weights too, as one more channel.
    sums = np.zeros((len(values), *padded.size[::-1], values.shape[1] + 1))

    def add(entry: int, engine: Engine) -> None:
        cells = engine.scatterer(replace(padded, block=sums[entry], fill=np.zeros(sums.shape[-1])))
        cells.add([replace(lookup, field=fields[entry])], box, blocks[entry].astype(np.float64, copy=False))

    _for_each_entry(len(values), box, add)
    planes = torch.from_numpy(sums)[..., :-1].movedim(-1, 1).contiguous()
    return planes if padded.ndim == 3 else planes[:, :, 0]
