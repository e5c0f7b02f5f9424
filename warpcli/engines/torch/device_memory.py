"""How much the torch engine may hold on its device, and the pieces that keep its work within that."""

from collections.abc import Iterator

import torch

from warpcli.engines.interface import Where, block_shape
from warpcli.geometry.grid import Box, as_shape
from warpcli.runtime.memory import Share, room_for

# Smaller pieces cost more in Python than in torch.
_LEAST_WORK_BYTES = 1 << 22
# Larger ones leave the processor's cache.
CPU_PIECE = 1 << 17


class DeviceMemory:
    """The shares of the job's budget, or of what a GPU has free if that is less."""

    def __init__(self, device: torch.device) -> None:
        self._free: int | None = None
        if device.type == "cuda":
            free, _ = torch.cuda.mem_get_info(device.index)
            # What torch keeps from earlier jobs is free to this one.
            self._free = free + torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)

    def room(self, share: float) -> int:
        return room_for(share) if self._free is None else min(room_for(share), int(self._free * share))

    def ran_out(self) -> None:
        """Count on less from now on, since another process has taken some."""
        self._free = self._free and self._free // 2

    def pieces(self, where: Where, position_bytes: int) -> Iterator[tuple[Where, tuple[slice, ...]]]:
        """Cut positions into pieces whose work fits. Yield each, with its `[z, y, x]` slices of the whole."""
        most = max(1, max(_LEAST_WORK_BYTES, self.room(Share.TILES)) // position_bytes)
        most = min(most, CPU_PIECE) if self._free is None else most
        whole = where if isinstance(where, Box) else Box((0, 0, 0), as_shape(block_shape(where)[::-1]))
        if not whole.size:
            return
        nx, ny, _ = whole.shape
        for piece in whole.tiles((most, max(1, most // nx), max(1, most // (nx * ny)))):
            part = piece.within(whole).slices
            yield piece if isinstance(where, Box) else where[part], part
