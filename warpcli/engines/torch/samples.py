"""Put samples on a device in their own type, and make floats of them only there."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from warpcli.engines.torch.locate import upload
from warpcli.geometry.matrices import Array


def upload_samples(block: Array, device: torch.device) -> Tensor:
    """Return samples as a tensor, with no copy on the host if their channels are interleaved or planar.

    Torch hardly supports unsigned integers of over 8 bits, so those go as the signed ones of the same bits.
    """
    block = block.astype(block.dtype.newbyteorder("="), copy=False)
    if goes_as_signed(block.dtype):
        block = block.view(f"i{block.itemsize}")
    if (planes := np.moveaxis(block, -1, 0)).flags.c_contiguous:
        return upload(planes, device).movedim(0, -1)
    return upload(block, device)


def goes_as_signed(dtype: np.dtype[Any]) -> bool:
    return dtype.kind == "u" and dtype.itemsize > 1


def as_floats(samples: Tensor, dtype: np.dtype[Any], floats: torch.dtype) -> Tensor:
    """Convert samples of `dtype`, as `upload_samples` holds them, to the floats that numpy would give."""
    if not goes_as_signed(dtype):
        return samples.to(floats)
    if dtype.itemsize == 8:
        # Each half is exact, so their sum is rounded only once.
        return (samples >> 32 & 0xFFFFFFFF).to(floats) * 2.0**32 + (samples & 0xFFFFFFFF).to(floats)
    return samples.to(floats).remainder_(2.0 ** (8 * dtype.itemsize))
