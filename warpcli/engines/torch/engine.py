"""The torch engine: the same code on CUDA and on the CPU."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property

import numpy as np
import torch

from warpcli.engines.dtypes import cast, sum_type
from warpcli.engines.interface import (
    AxisTaps,
    EngineMap,
    Gatherer,
    PaddedImage,
    Scatterer,
    Where,
    block_shape,
)
from warpcli.engines.torch.gather_taps import TapGather
from warpcli.engines.torch.grid_sample import GridGather, fits_grid_sample
from warpcli.engines.torch.locate import locate, upload
from warpcli.engines.torch.scatter import scatter
from warpcli.geometry.matrices import Array

# The most that one position needs: float64 indices and weights for a widened kernel on three axes.
_POSITION_BYTES = 4096


@contextmanager
def _device_memory() -> Iterator[None]:
    """Report a full device as Python does a full machine, so that the tile loop can halve its tile."""
    try:
        yield
    except torch.cuda.OutOfMemoryError as error:
        raise MemoryError("the GPU's memory is full") from error


class _Loaded:
    def __init__(self, padded: PaddedImage, device: torch.device) -> None:
        self.padded, self.device = padded, device

    @cached_property
    def by_grid(self) -> GridGather | None:
        return GridGather(self.padded, self.device) if fits_grid_sample(self.padded) else None

    @cached_property
    def by_taps(self) -> TapGather:
        return TapGather(self.padded, self.device)

    @_device_memory()
    def __call__(
        self, maps: Sequence[EngineMap], where: Where, out: Array, widths: Array | None = None
    ) -> None:
        if widths is None and self.by_grid:
            values = self.by_grid(maps, where)
        else:
            each = None if widths is None else upload(widths, self.device).view(-1, 3)
            values = self.by_taps(locate(maps, where, self.device), each)
        out[...] = cast(values, out.dtype).reshape(out.shape)


class _Cells:
    @_device_memory()
    def __init__(self, cells: PaddedImage, device: torch.device) -> None:
        self._cells, self._sums = cells, upload(cells.block, device)

    @_device_memory()
    def add(self, maps: Sequence[EngineMap], where: Where, values: Array) -> None:
        device = self._sums.device
        points, each = locate(maps, where, device), upload(values, device).flatten(0, 2)
        scatter(self._cells, self._sums.flatten(0, 2), points, each)

    def sums(self) -> Array:
        return self._sums.cpu().numpy()


class TorchEngine:
    name = "torch"
    # torch spreads each operation over the cores by itself.
    workers = 1

    def __init__(self, device: str, threads: int | None) -> None:
        self.device = device
        self._device = torch.device(device)
        self.tile_size = 1 << 17
        if self._device.type == "cuda":
            free, _ = torch.cuda.mem_get_info(self._device.index)
            self.tile_size = max(self.tile_size, free // 2 // _POSITION_BYTES)
        if threads:
            torch.set_num_threads(threads)

    @_device_memory()
    def locate(self, maps: Sequence[EngineMap], where: Where) -> Array:
        points = locate(maps, where, self._device).cpu().numpy().reshape(*block_shape(where), 3)
        # With no steps, the tensor is the caller's own array.
        return points if maps else points.copy()

    def load(self, padded: PaddedImage) -> Gatherer:
        return _Loaded(padded, self._device)

    def scatterer(self, cells: PaddedImage) -> Scatterer:
        return _Cells(cells, self._device)

    @_device_memory()
    def unique(self, keys: Array) -> Array:
        return np.asarray(torch.unique(upload(keys, self._device)).cpu())

    @_device_memory()
    def prefilter(self, planes: Array, axis: int, reads: Array, poles: Sequence[float]) -> None:
        lines = np.moveaxis(planes, 3 - axis, 0)
        work = upload(lines, self._device)[upload(reads, self._device)]
        rows = work.unbind()
        for pole in poles:
            for sweep in (rows, rows[::-1]):
                for previous, row in zip(sweep, sweep[1:], strict=False):  # noqa: RUF007
                    row.lerp_(previous, pole)
        margin = (len(reads) - len(lines)) // 2
        lines[...] = work[margin : margin + len(lines)].cpu().numpy()

    @_device_memory()
    def filter_axes(self, block: Array, passes: Sequence[AxisTaps]) -> Array:
        values = upload(cast(block, sum_type(block.dtype)), self._device)
        for axis, reads, weights in passes:
            lines = values.movedim(2 - axis, 0)
            total = lines.new_zeros(len(reads), *lines.shape[1:])
            for index, weight in zip(upload(reads.T, self._device), lines.new_tensor(weights.T), strict=True):
                weight = weight.view(-1, 1, 1, 1)
                total += torch.where(weight != 0, weight * lines[index], 0)
            values = total.movedim(0, 2 - axis)
        return values.cpu().numpy()
