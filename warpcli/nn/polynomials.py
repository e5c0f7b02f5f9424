"""A kernel's weights as polynomials in a position's fraction, from which derivatives of any order follow.

Autograd through a kernel's own formula goes wrong at whole positions, which is where a registration starts:
`abs` has no slope there, and each tap's piece ends. Between two knots every weight is smooth, so a polynomial
matches it to rounding. At a knot it gives the slope on the right, as torch's `grid_sample` does.
"""

from functools import cache

import numpy as np
import torch
from numpy.polynomial import polynomial
from torch import Tensor

from warpcli.engines.interface import FAR, Kernel
from warpcli.engines.weights import kernel_at, taps
from warpcli.geometry.matrices import Array

# Lanczos, which is no polynomial, needs about 16.
_HIGHEST_DEGREE = 24
_TOLERANCE = 1e-13


def _knot_offset(kernel: Kernel) -> float:
    return kernel.taps % 2 / 2


@cache
def _coefficients(kernel: Kernel, order: int, normalised: bool = True) -> Array:
    """Return `[power, tap]` of the weights' derivative of this order."""
    if order:
        return np.asarray(polynomial.polyder(_coefficients(kernel, 0, normalised), order))
    fractions = np.append(0, (np.polynomial.chebyshev.chebpts1(4 * _HIGHEST_DEGREE) + 1) / 2)
    x = fractions - _knot_offset(kernel)
    indices, weights = taps(np, kernel, x)
    if not normalised:
        weights = kernel_at(np, kernel, x[:, None] - indices)
        weights /= weights[0].sum()
    for degree in range(1, _HIGHEST_DEGREE + 1):
        # The constant term is not fitted, so that a tap of weight 0 at a whole position is exactly that.
        powers = polynomial.polyvander(fractions, degree)[:, 1:]
        fitted = np.linalg.lstsq(powers, weights - weights[0], rcond=1e-18)[0]
        if np.abs(powers @ fitted + weights[0] - weights).max() < _TOLERANCE:
            break
    # Exact quarters keep the halves of `linear` exact, which decides a draw and the rounding of integers.
    quarters = np.round(fitted * 4) / 4
    return np.vstack([weights[0], np.where(np.abs(fitted - quarters) < _TOLERANCE, quarters, fitted)])


def first_tap(kernel: Kernel, x: Tensor) -> tuple[Tensor, Tensor]:
    """Return the first index that finite positions read, and how far they are past their last knot."""
    shifted = x.clamp(-FAR, FAR) + _knot_offset(kernel)
    knot = shifted.floor()
    return knot.long() + (1 - (kernel.taps + 1) // 2), shifted - knot


def smooth_kernel_at(kernel: Kernel, distance: Tensor) -> Tensor:
    """`kernel_at`, for autograd."""
    first, fraction = first_tap(kernel, distance)
    tap = (-first).clamp(0, kernel.taps - 1)
    total = torch.zeros_like(fraction)
    for row in distance.new_tensor(_coefficients(kernel, 0, False)).unbind()[::-1]:
        total = row[tap].addcmul(total, fraction)
    return total.masked_fill(tap != -first, 0)


def weights_at(kernel: Kernel, fraction: Tensor, order: int = 0) -> Tensor:
    """Return `[entry, tap, position]` for `[entry, 1, position]`: the weights, or a derivative of them."""
    *lower, total = fraction.new_tensor(_coefficients(kernel, order)[..., None]).unbind()
    for coefficient in reversed(lower):
        total = coefficient.addcmul(total, fraction)
    return total.expand(len(fraction), -1, fraction.shape[2])
