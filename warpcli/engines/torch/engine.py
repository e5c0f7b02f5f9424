"""The torch engine's entry points: numpy arrays in and out, with the work on CUDA or on the CPU."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property

import numpy as np
import torch

from warpcli.engines.dtypes import cast, sum_type
from warpcli.engines.interface import AxisTaps, EngineMap, PaddedImage, Where, block_shape
from warpcli.engines.torch.gather_taps import TapGather
from warpcli.engines.torch.grid_sample import GridGather, fits_grid_sample
from warpcli.engines.torch.locate import locate, upload
from warpcli.engines.torch.scatter import scatter
from warpcli.engines.torch.thread_limit import thread_limit
from warpcli.geometry.matrices import Array

# The most that one position needs: float64 indices and weights for a widened kernel on three axes.
_POSITION_BYTES = 4096


@contextmanager
def _working(threads: int | None) -> Iterator[None]:
    """Surround all work on tensors: limit torch's threads, and report a full GPU as a `MemoryError`.

    The tile loop answers a `MemoryError` by halving its tile.
    """
    try:
        with thread_limit(threads):
            yield
    except torch.cuda.OutOfMemoryError as error:
        raise MemoryError("the GPU's memory is full") from error


class _TorchGatherer:
    """Interpolates with `grid_sample` where that is right, else tap by tap. Uploads on first use."""

    def __init__(self, padded: PaddedImage, device: torch.device, threads: int | None) -> None:
        self.padded, self.device, self._threads = padded, device, threads

    @cached_property
    def by_grid_sample(self) -> GridGather | None:
        return GridGather(self.padded, self.device) if fits_grid_sample(self.padded) else None

    @cached_property
    def by_taps(self) -> TapGather:
        return TapGather(self.padded, self.device)

    def __call__(
        self, maps: Sequence[EngineMap], where: Where, out: Array, widths: Array | None = None
    ) -> None:
        with _working(self._threads):
            if widths is None and self.by_grid_sample:
                values = self.by_grid_sample(maps, where)
            else:
                flat_widths = None if widths is None else upload(widths, self.device).view(-1, 3)
                values = self.by_taps(locate(maps, where, self.device), flat_widths)
            out[...] = cast(values, out.dtype).reshape(out.shape)


class _TorchScatterer:
    def __init__(self, cells: PaddedImage, device: torch.device, threads: int | None) -> None:
        self._cells, self._threads = cells, threads
        with _working(threads):
            self._sums = upload(cells.block, device)

    def add(self, maps: Sequence[EngineMap], where: Where, values: Array) -> None:
        with _working(self._threads):
            device = self._sums.device
            points, flat = locate(maps, where, device), upload(values, device).flatten(0, 2)
            scatter(self._cells, self._sums.flatten(0, 2), points, flat)

    def sums(self) -> Array:
        with _working(self._threads):
            return self._sums.cpu().numpy()


class TorchEngine:
    name = "torch"
    # torch spreads each operation over the cores by itself.
    workers = 1

    def __init__(self, device: str, threads: int | None) -> None:
        self.device, self._threads = device, threads
        self._device = torch.device(device)
        self.tile_size = 1 << 17
        if self._device.type == "cuda":
            free, _ = torch.cuda.mem_get_info(self._device.index)
            self.tile_size = max(self.tile_size, free // 2 // _POSITION_BYTES)

    def locate(self, maps: Sequence[EngineMap], where: Where) -> Array:
        with _working(self._threads):
            points = locate(maps, where, self._device).cpu().numpy().reshape(*block_shape(where), 3)
            # With no maps, the tensor is the caller's own array.
            return points if maps else points.copy()

    def load(self, padded: PaddedImage) -> _TorchGatherer:
        return _TorchGatherer(padded, self._device, self._threads)

    def scatterer(self, cells: PaddedImage) -> _TorchScatterer:
        return _TorchScatterer(cells, self._device, self._threads)

    def unique(self, keys: Array) -> Array:
        with _working(self._threads):
            return np.asarray(torch.unique(upload(keys, self._device)).cpu())

    def prefilter(self, planes: Array, axis: int, reads: Array, poles: Sequence[float]) -> None:
        with _working(self._threads):
            lines = np.moveaxis(planes, 3 - axis, 0)
            work = upload(lines, self._device)[upload(reads, self._device)]
            rows = work.unbind()
            for pole in poles:
                for sweep in (rows, rows[::-1]):
                    for previous, row in zip(sweep, sweep[1:], strict=False):  # noqa: RUF007
                        row.lerp_(previous, pole)
            margin = (len(reads) - len(lines)) // 2
            lines[...] = work[margin : margin + len(lines)].cpu().numpy()

    def filter_axes(self, block: Array, passes: Sequence[AxisTaps]) -> Array:
        with _working(self._threads):
            values = upload(cast(block, sum_type(block.dtype)), self._device)
            for axis, reads, weights in passes:
                lines = values.movedim(2 - axis, 0)
                total = lines.new_zeros(len(reads), *lines.shape[1:])
                tap_weights = lines.new_tensor(weights.T)[..., None, None, None]
                for index, weight in zip(upload(reads.T, self._device), tap_weights, strict=True):
                    total += torch.where(weight != 0, weight * lines[index], 0)
                values = total.movedim(0, 2 - axis)
            return values.cpu().numpy()
