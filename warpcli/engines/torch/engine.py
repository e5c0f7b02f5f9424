"""The torch engine's entry points: numpy arrays in and out, with the work on CUDA or on the CPU."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property

import numpy as np
import torch

from warpcli.engines.dtypes import cast, sum_type
from warpcli.engines.interface import (
    AxisTaps,
    EngineMap,
    NoRoomForImage,
    PaddedImage,
    Where,
    block_shape,
)
from warpcli.engines.torch.device_memory import CPU_PIECE, DeviceMemory
from warpcli.engines.torch.gather_taps import TapGather
from warpcli.engines.torch.grid_sample import GridGather, fits_grid_sample, grid_sample_bytes
from warpcli.engines.torch.locate import forget_fields, locate, upload
from warpcli.engines.torch.samples import as_floats, upload_samples
from warpcli.engines.torch.scatter import scatter
from warpcli.engines.torch.thread_limit import thread_limit
from warpcli.engines.weights import MOST_TAPS
from warpcli.geometry.field_lookup import Lookup
from warpcli.geometry.matrices import Array
from warpcli.runtime.memory import Share

# The bytes that the work on one position takes: to pass through matrices, or a field; for each tap along
# an axis; and for each channel, of which a vote or a scatter holds all eight taps at once.
_MATRIX_BYTES = 128
_FIELD_BYTES = 640
_TAP_BYTES = 160
_CHANNEL_BYTES = 48
_CPU = torch.device("cpu")
_GPU_TILE = 1 << 22
_FULL = "the GPU's memory is full"


def _locating_bytes(maps: Sequence[EngineMap]) -> int:
    return _FIELD_BYTES if any(isinstance(part, Lookup) for part in maps) else _MATRIX_BYTES


class _TorchGatherer:
    """Interpolates with `grid_sample` where that is right and has room, else tap by tap.

    Uploads on first use.
    """

    def __init__(self, padded: PaddedImage, engine: "TorchEngine") -> None:
        self.padded, self._engine = padded, engine
        self._has_room = grid_sample_bytes(padded) <= engine.room(Share.WHOLE_INPUT)

    @cached_property
    def by_grid_sample(self) -> GridGather | None:
        if self._has_room and fits_grid_sample(self.padded):
            with suppress(MemoryError), self._engine.working():
                return GridGather(self.padded, self._engine.torch_device)
        return None

    @cached_property
    def by_taps(self) -> TapGather:
        with self._engine.reporting_full(NoRoomForImage):
            return TapGather(self.padded, self._engine.torch_device)

    def __call__(
        self, maps: Sequence[EngineMap], where: Where, out: Array, widths: Array | None = None
    ) -> None:
        kernel, device = self.padded.kernel, self._engine.torch_device
        by_grid_sample = self.by_grid_sample if widths is None else None
        taps = 0 if by_grid_sample else kernel.taps
        if widths is not None:
            taps = int(np.fmin(taps * widths.max(initial=1), MOST_TAPS)) + 1
        channels = out.shape[-1] * (8 if kernel.family == "label" else 1)
        each = _locating_bytes(maps) + taps * _TAP_BYTES + channels * _CHANNEL_BYTES
        with self._engine.working():
            for piece, part in self._engine.memory.pieces(where, each):
                if by_grid_sample:
                    values = by_grid_sample(maps, piece)
                elif widths is None:
                    values = self.by_taps(locate(maps, piece, device), None)
                else:
                    own_widths = upload(widths[part] if widths.ndim > 1 else widths, device).view(-1, 3)
                    values = self.by_taps(locate(maps, piece, device), own_widths)
                out[part] = cast(values, out.dtype).reshape(out[part].shape)


class _TorchScatterer:
    def __init__(self, cells: PaddedImage, engine: "TorchEngine") -> None:
        self._cells, self._engine = cells, engine
        self._partly_added = False
        with engine.working():
            self._sums = upload(cells.block, engine.device_for(cells.block.nbytes, Share.SUMS))

    def add(self, maps: Sequence[EngineMap], where: Where, values: Array) -> None:
        if self._partly_added:
            # The tile loop is trying again, which would count some values twice.
            raise MemoryError(_FULL)
        each = _locating_bytes(maps) + 2 * _TAP_BYTES + 4 * _CHANNEL_BYTES * (values.shape[-1] + 1)
        with self._engine.working():
            device = self._sums.device
            for piece, part in self._engine.memory.pieces(where, each):
                points, flat = locate(maps, piece, device), upload(values[part], device).flatten(0, 2)
                scatter(self._cells, self._sums.flatten(0, 2), points, flat)
                self._partly_added = True
        self._partly_added = False

    def sums(self) -> Array:
        with self._engine.working():
            return self._sums.cpu().numpy()


class TorchEngine:
    name = "torch"
    # torch spreads each operation over the cores by itself.
    workers = 1
    copies_fields = True

    def __init__(self, device: str, threads: int | None) -> None:
        self.device, self._threads = device, threads
        self.torch_device = torch.device(device)
        self.memory = DeviceMemory(self.torch_device)
        self.tile_size = CPU_PIECE if self.torch_device.type == "cpu" else _GPU_TILE

    def room(self, share: float) -> int:
        return self.memory.room(share)

    def device_for(self, size: int, share: float) -> torch.device:
        """The device for work that cannot be cut up: the CPU, if it is too large for the GPU."""
        return self.torch_device if size <= self.room(share) else _CPU

    @contextmanager
    def working(self) -> Iterator[None]:
        """Surround all work on tensors, once: the end of a nested limit on threads would lift the outer."""
        with self.reporting_full(MemoryError), thread_limit(self._threads):
            yield

    @contextmanager
    def reporting_full(self, full: type[MemoryError]) -> Iterator[None]:
        """Report a full GPU as a `MemoryError`, which the tile loop answers by halving its tile."""
        try:
            yield
        except torch.cuda.OutOfMemoryError as error:
            self.memory.ran_out()
            forget_fields()
            raise full(_FULL) from error

    def locate(self, maps: Sequence[EngineMap], where: Where) -> Array:
        out = np.empty((*block_shape(where), 3))
        with self.working():
            for piece, part in self.memory.pieces(where, _locating_bytes(maps)):
                out[part] = locate(maps, piece, self.torch_device).cpu().numpy().reshape(out[part].shape)
        return out

    def load(self, padded: PaddedImage) -> _TorchGatherer:
        return _TorchGatherer(padded, self)

    def scatterer(self, cells: PaddedImage) -> _TorchScatterer:
        return _TorchScatterer(cells, self)

    def unique(self, keys: Array) -> Array:
        # A sort holds the keys, their sorted copy and its own scratch.
        device = self.device_for(3 * keys.nbytes, Share.CHILDREN)
        with self.working():
            return np.asarray(torch.unique(upload(keys, device)).cpu())

    def prefilter(self, planes: Array, axis: int, reads: Array, poles: Sequence[float]) -> None:
        lines = np.moveaxis(planes, 3 - axis, 0)
        margin = (len(reads) - len(lines)) // 2
        # The lines as they are sent, as the padding extends them, and as they come back.
        each = 3 * len(reads) * lines.shape[1] * lines.itemsize
        with self.working():
            for _, part in self.memory.pieces(lines[0, 0][None], each):
                bundle = lines[:, :, part[1], part[2]]
                work = upload(bundle, self.torch_device)[upload(reads, self.torch_device)]
                rows = work.unbind()
                for pole in poles:
                    for sweep in (rows, rows[::-1]):
                        for previous, row in zip(sweep, sweep[1:], strict=False):  # noqa: RUF007
                            row.lerp_(previous, pole)
                bundle[...] = work[margin : margin + len(lines)].cpu().numpy()

    def filter_axes(self, block: Array, passes: Sequence[AxisTaps]) -> Array:
        floats = torch.float32 if sum_type(block.dtype) == np.float32 else torch.float64
        with self.working():
            values, dtype = upload_samples(block, self.torch_device), block.dtype
            for axis, reads, weights in passes:
                lines = values.movedim(2 - axis, 0)
                total = lines.new_zeros(len(reads), *lines.shape[1:], dtype=floats)
                tap_weights = total.new_tensor(weights.T)[..., None, None, None]
                for index, weight in zip(upload(reads.T, self.torch_device), tap_weights, strict=True):
                    total += torch.where(weight != 0, weight * as_floats(lines[index], dtype, floats), 0)
                values, dtype = total.movedim(0, 2 - axis), sum_type(dtype)
            return values.cpu().numpy()
