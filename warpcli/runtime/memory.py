"""How a job's memory budget is divided, and the refusal of what the machine could never hold."""

from functools import cache

from warpcli.errors import InputError
from warpcli.runtime import machine
from warpcli.runtime.context import current_job

_usable_once = cache(machine.usable_memory)


class Share:
    """The part of the budget that each use may take.

    They add up to more than 1, since no job has them all: an input is either held whole or read in windows.
    """

    WHOLE_INPUT = 1 / 2
    """An input's frame, with its converted copy and the next frame. A larger one is read in windows."""
    PREFETCH = 1 / 4
    """An input's first frame, read while the transforms are."""
    HEAD_START = 1 / 8
    """The files that are inflated while the libraries load."""
    KEPT_FRAMES = 1 / 8
    """The first frames of a gzipped input, which a check has read before the job does."""
    INPUT_WINDOWS = 1 / 4
    """The windows of all threads together."""
    INPUT_CHUNKS = 1 / 4
    """Decoded chunks of a TIFF or Zarr input."""
    FIELD = 1 / 4
    """One displacement field, or the windows of a larger one."""
    FIELD_CHUNKS = 1 / 8
    """Decoded chunks of a field in a Zarr store."""
    TILES = 1 / 4
    """The positions and factors of the tiles that are being worked on."""
    SHARED_POSITIONS = 1 / 4
    """Positions that every frame of a series uses."""
    TABULATED = 1 / 8
    """The coarse lattices of a smooth map."""
    SHARED_FACTORS = 1 / 8
    """Jacobian determinants that every frame of a series uses."""
    SLAB = 1 / 8
    """One block that a writer, or a scan of the input, asks for."""
    ROWS = 1 / 16
    """A table's cells, an array with a row for each point, or the span of them that is being worked on."""
    CELLS = 1 / 4
    """The sums of the block of a grid into which points are being scattered."""
    CHILDREN = 1 / 2
    """The fine voxels that are sorted at once. More are merged through scratch files."""
    WAITING_CHANNELS = 1 / 2
    """An output whose channels are made together but stored one after the other."""
    WAITING_COMPONENTS = 1 / 2
    """The frames that are the components of vectors or tensors, each of which needs all the others."""
    SUMS = 1 / 2
    """The cells onto which a frame is pushed. Larger ones lie in a scratch file."""
    WAITING_FRAMES = 1 / 4
    """An output whose frames are made in turn but stored side by side."""


def budget() -> int:
    """The bytes of samples that the running job may hold: `--memory`, or half of what the process may."""
    return current_job().memory or _usable_once() // 2


def room_for(share: float) -> int:
    """The bytes in one `Share` of the running job's budget."""
    return int(budget() * share)


def show_size(size: float) -> str:
    for unit in ("bytes", "kB", "MB", "GB", "TB"):
        if size < 999.5:
            return f"{size:.3g} {unit}"
        size /= 1000
    return f"{size:.3g} PB"


def require_memory(size: int, what: str, hint: str) -> None:
    """Refuse before allocating: the kernel would grant the pages, and kill the process on touching them."""
    if size > 1 << 26 and size > (usable := machine.usable_memory()):
        raise InputError(f"{what} needs {show_size(size)} of memory; there is {show_size(usable)}.", hint)
