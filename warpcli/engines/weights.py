"""The weights of the interpolation kernels. `xp` is numpy or torch, and positions are float64."""

import math
from typing import Any

from warpcli.engines.interface import FAR, Kernel

# The same as in fused/kernels/gather_antialiased.h.
MOST_TAPS = 64
# Keys' cubics differ in `a`, their slope one sample from the middle.
_KEYS_SLOPES = {"cubic": -0.75, "catmull-rom": -0.5}
# By taps: the multiples of its 2nd, 4th and 6th derivatives that an o-MOMS adds to the B-spline.
_OMOMS_MULTIPLES = {4: (1 / 42,), 6: (1 / 33, 1 / 7920), 8: (1 / 30, 1 / 4680, 1 / 3603600)}


def _spline_piece(kernel: Kernel, u: Any) -> Any:
    """`u` to the power of the spline's degree, plus an o-MOMS's multiples of its derivatives."""
    degree = kernel.taps - 1
    multiples = (1, *_OMOMS_MULTIPLES[kernel.taps]) if kernel.family == "omoms" else (1,)
    # Products, since torch's `pow` gives the last few values of a tensor other digits than the rest.
    return sum(
        math.prod([u] * (degree - 2 * n), start=multiple * math.perm(degree, 2 * n))
        for n, multiple in enumerate(multiples)
    )


def kernel_at(xp: Any, kernel: Kernel, distance: Any) -> Any:
    """The kernel's value, up to a constant factor."""
    t = xp.abs(distance)
    if a := _KEYS_SLOPES.get(kernel.family):
        value = xp.where(t <= 1, ((a + 2) * t - (a + 3)) * t * t + 1, a * (t - 1) * (t - 2) ** 2)
    elif kernel.family in ("lanczos", "lanczos-itk"):
        value = xp.sinc(t) * xp.sinc(t / 3) * ((t != xp.floor(t)) | (t == 0))
    else:
        # A spline as truncated powers; with two taps it is the linear kernel.
        value = sum(
            (-1) ** k * math.comb(kernel.taps, k) * _spline_piece(kernel, (kernel.taps / 2 - t - k).clip(0))
            for k in range((kernel.taps + 1) // 2)
        )
    return value * (t < kernel.taps / 2)


def taps(xp: Any, kernel: Kernel, x: Any, width: Any = None, *, thinned: bool = False) -> tuple[Any, Any]:
    """Return the indices that finite positions `x` read, and their weights, each as `[position, tap]`.

    `width` widens the kernel, to antialias. `thinned` then skips taps evenly, to keep to about `MOST_TAPS`.
    """
    x = x.clip(-FAR, FAR)[:, None]
    # ITK does not divide its weights by their sum. It never widens them either, and those must be divided.
    as_they_are = kernel.family == "lanczos-itk" and width is None
    if width is None:
        width, step, count = 1.0, 1.0, kernel.taps
        first = xp.floor(x + 1 - kernel.taps / 2)
    else:
        width = width.clip(1, 1e9)[:, None]
        span = kernel.taps * width
        step = xp.ceil(span / MOST_TAPS) if thinned else xp.ones_like(span)
        count = int((span / step).max()) + 1
        first = xp.ceil(x - span / 2) + xp.floor(step / 2)
    indices = first + step * xp.arange(count, device=x.device)
    weights = kernel_at(xp, kernel, (x - indices) / width)
    return xp.asarray(indices, dtype=xp.int64), weights if as_they_are else weights / weights.sum(1)[:, None]


def spline_poles(kernel: Kernel) -> tuple[float, ...]:
    """Return the poles of the recursive filter that turns samples into this spline's coefficients.

    They are the roots between -1 and 0 of the polynomial of its weights at a sample, the slowest first.
    """
    if kernel.family == "omoms":
        return {
            4: (-0.3441311542550502,),
            6: (-0.47581271000843994, -0.07092571896868545),
            8: (-0.568537618002293, -0.15570077467735777, -0.019768425383861397),
        }[kernel.taps]
    root = math.sqrt
    return {
        3: (root(8) - 3,),
        4: (root(3) - 2,),
        5: (
            root(664 - root(438976)) + root(304) - 19,
            root(664 + root(438976)) - root(304) - 19,
        ),
        6: (
            root(67.5 - root(4436.25)) + root(26.25) - 6.5,
            root(67.5 + root(4436.25)) - root(26.25) - 6.5,
        ),
    }[kernel.taps]
