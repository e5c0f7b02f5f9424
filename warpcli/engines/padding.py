"""Which sample a tap beyond the edge reads. Indices are int64 arrays of `xp`, numpy or torch."""

from typing import Any

from warpcli.engines.interface import TIE, PaddedImage


def fold(xp: Any, k: Any, n: int, padding: str) -> Any:
    """Map indices `k` into an axis of `n` samples. Under `zeros` the caller must fill those outside."""
    if padding == "symmetric":
        return xp.minimum(k % (2 * n), 2 * n - 1 - k % (2 * n))
    if padding == "reflect" and n > 1:
        return xp.minimum(k % (2 * n - 2), 2 * n - 2 - k % (2 * n - 2))
    return k % n if padding == "periodic" else k.clip(0, n - 1)


def block_taps(xp: Any, padded: PaddedImage, axis: int, k: Any) -> tuple[Any, Any]:
    """Return the taps as indices into `padded.block`, and which of them give the fill instead."""
    n = padded.size[axis]
    local = (k if padded.padding == "held" else fold(xp, k, n, padded.padding)) - padded.origin[axis]
    if padded.padding == "periodic":
        # A window of a periodic image may run over the seam.
        local = local % n
    outside = ((k < 0) | (k >= n)) & (padded.padding == "zeros")
    return local.clip(0, padded.block.shape[2 - axis] - 1), outside


def covered(x: Any, n: int) -> Any:
    """Whether positions lie on an axis of `n` samples, which reaches half a sample past its ends."""
    return (x >= -0.5 - TIE) & (x < n - 0.5 - TIE)
