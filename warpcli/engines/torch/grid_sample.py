"""Interpolation on torch by `grid_sample`: fast, but right only for some cases."""

from collections.abc import Sequence
from itertools import product

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import grid_sample, pad

from warpcli.engines.dtypes import sum_type
from warpcli.engines.interface import FAR, EngineMap, PaddedImage, Where
from warpcli.engines.torch.gather_taps import gives_fill
from warpcli.engines.torch.locate import apply_to_box, locate, upload
from warpcli.engines.torch.samples import as_floats, upload_samples
from warpcli.geometry.grid import Box
from warpcli.geometry.matrices import Array, affine, is_affine, transform

_MODES = {"zeros": "zeros", "border": "border", "symmetric": "reflection", "reflect": "reflection"}

# Normalised float32 positions are good to 1e-5 sample on an axis of this length.
_FLOAT32_AXIS = 256

# Normalised positions lose digits with distance, and grid_sample makes 32-bit integers of them unchecked.
# Beyond this one, even a cubic's taps miss an image of one sample.
_FARTHEST = 8

# On the CPU, a bicubic gives other digits to the positions left over after the last whole vector of them.
_VECTOR = 64


def fits_grid_sample(padded: PaddedImage) -> bool:
    """Whether `grid_sample` gives the same values for this image as `TapGather` does."""
    family, block = padded.kernel.family, padded.block
    return (
        (family == "linear" or (family == "cubic" and padded.ndim == 2))
        and padded.padding in _MODES
        and (padded.padding != "zeros" or not padded.fill.any())
        and (padded.padding != "reflect" or min(padded.size[: padded.ndim]) > 1)
        and block.shape[2::-1] == padded.size
        and block.size < 2**31
        # Normalising blurs an exact half, and sums of float64 keep the blur, which decides the rounding.
        and (block.dtype.kind == "f" or block.itemsize <= 2)
        # It multiplies a tap of weight 0 like any other, so a NaN would spread.
        and (block.dtype.kind != "f" or bool(np.isfinite([block.min(), block.max()]).all()))
    )


def _stays_float32(padded: PaddedImage) -> bool:
    return padded.block.dtype == np.float32 and max(padded.size) <= _FLOAT32_AXIS


def grid_sample_bytes(padded: PaddedImage) -> int:
    """The bytes of an image, with those of the floats that `grid_sample` needs in its place."""
    as_it_is = _stays_float32(padded) or padded.block.dtype == np.float64
    return padded.block.nbytes + (0 if as_it_is else 8 * padded.block.size)


class GridGather:
    def __init__(self, padded: PaddedImage, device: torch.device) -> None:
        self.padded = padded
        self.align_corners = padded.padding == "reflect"
        self._mirrored = _MODES[padded.padding] == "reflection"
        self.sum_type = torch.float32 if sum_type(padded.block.dtype) == np.float32 else torch.float64
        floats = torch.float32 if _stays_float32(padded) else torch.float64
        self.image = as_floats(upload_samples(padded.block, device), padded.block.dtype, floats)
        self.image = self.image.movedim(3, 0)[None]
        if padded.ndim == 2:
            self.image = self.image[:, :, 0]
        n = np.array(padded.size[: padded.ndim], float)
        scale = 2 / (n - 1 if self.align_corners else n)
        self.unit_from_index = affine(scale, -scale * (n - 1) / 2)

    def __call__(self, maps: Sequence[EngineMap], where: Where) -> Array:
        """Return `[position, channel]`."""
        padded, ndim = self.padded, self.padded.ndim
        units, filled = self._units(maps, where)
        grid, mode = units.to(self.image.dtype), "bilinear"
        if padded.kernel.family == "cubic":
            grid, mode = pad(grid, (0, 0, 0, -len(grid) % _VECTOR)), "bicubic"
        grid = grid[(None,) * ndim]
        sampled = grid_sample(self.image, grid, mode, _MODES[padded.padding], self.align_corners)
        values: Tensor = sampled[0].flatten(1).T[: len(units)].to(self.sum_type)
        if filled is not None:
            values = torch.where(filled, values.new_tensor(padded.fill), values)
        return values.cpu().numpy()

    def _units(self, maps: Sequence[EngineMap], where: Where) -> tuple[Tensor, Tensor | None]:
        """Return normalised positions, and which of them give the fill if any may.

        They come from the whole output's indices, as `affine_grid` would give each tile other digits.
        """
        matrix = maps[0] if len(maps) == 1 and not self.padded.cutoff else None
        if not (isinstance(where, Box) and isinstance(matrix, np.ndarray) and is_affine(matrix)):
            return self._any_units(maps, where)
        corners = list(product(*((s.start, s.stop - 1) for s in where.slices[::-1])))
        with np.errstate(all="ignore"):
            matrix = self.unit_from_index @ matrix
            farthest = np.abs(transform(matrix, corners)[:, : self.padded.ndim]).max()
        direct = apply_to_box(matrix[: self.padded.ndim], where, self.image.device)
        if farthest < _FARTHEST - 1:
            return direct, None
        # A near position keeps the digits that it has in a tile with no far one.
        units, filled = self._any_units(maps, where)
        return torch.where((direct.abs() < _FARTHEST).all(1, keepdim=True), direct, units), filled

    def _any_units(self, maps: Sequence[EngineMap], where: Where) -> tuple[Tensor, Tensor]:
        points = locate(maps, where, self.image.device)
        filled = gives_fill(self.padded, points)[:, None]
        unit = upload(self.unit_from_index, points.device)
        points = self._brought_near(torch.where(filled, 0, points)) * unit.diag()[:3] + unit[:3, 3]
        points = points if self._mirrored else points.clamp(-_FARTHEST, _FARTHEST)
        return points[:, : self.padded.ndim], filled

    def _brought_near(self, points: Tensor) -> Tensor:
        """Take whole periods of a mirrored image off positions, while they still have float64's digits."""
        points = points.clamp(-FAR, FAR)
        if not self._mirrored:
            return points
        periods = [2 * max(n - self.align_corners, 1) for n in self.padded.size]
        return points.fmod(points.new_tensor(periods))
