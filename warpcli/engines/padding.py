"""Which sample a tap beyond the edge reads. Indices are int64 arrays of `xp`, numpy or torch."""

from typing import Any

from warpcli.engines.interface import FAR, TIE, PaddedImage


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


def nearest_tap(xp: Any, padded: PaddedImage, axis: int, x: Any) -> Any:
    """Return the index that `nearest` reads at finite float64 positions."""
    x, n = x.clip(-FAR, FAR), padded.size[axis]
    mirrored = padded.padding in ("symmetric", "reflect")
    if mirrored:
        start = -0.5 if padded.padding == "symmetric" else 0.0
        period = 2 * (n - 1 - 2 * start)
        phase = xp.abs(x - start) % period if period else x * 0
        x = start + xp.minimum(phase, period - phase)
    # torch's grids are float32, which blurs a half by this much; a theta and its own grid must agree.
    tie = min(n * 1e-7, 0.01) if padded.ties_even else TIE
    k = xp.floor(x + 0.5 + tie)
    if padded.ties_even:
        k = xp.where(k - x > 0.5 - tie, 2 * xp.floor(k / 2), k)
    return xp.asarray(k.clip(0, n - 1) if mirrored else k, dtype=xp.int64)


def covered(x: Any, n: Any, margin: float = 0.5) -> Any:
    """Whether positions lie on an axis of `n` samples, which reaches `margin` past its ends."""
    return (x >= -margin - TIE) & (x < n - (1 - margin) - TIE)
