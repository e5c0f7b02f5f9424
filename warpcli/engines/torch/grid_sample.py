"""Interpolation on torch by `affine_grid` and `grid_sample`: fast, but right only for some cases."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import affine_grid, grid_sample

from warpcli.engines.dtypes import sum_type
from warpcli.engines.interface import FAR, EngineMap, PaddedImage, Where
from warpcli.engines.torch.gather_taps import gives_fill
from warpcli.engines.torch.locate import locate, upload
from warpcli.geometry.grid import Box
from warpcli.geometry.matrices import Array, affine, extract, is_affine

_MODES = {"zeros": "zeros", "border": "border", "symmetric": "reflection", "reflect": "reflection"}

# Normalised float32 positions are good to 1e-5 sample on an axis of this length.
_FLOAT32_AXIS = 256

# Normalised positions lose digits with distance, and grid_sample makes 32-bit integers of them unchecked.
# Beyond this one, even a cubic's taps miss an image of one sample.
_FARTHEST = 8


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
        and (block.dtype.kind != "f" or bool(np.isfinite(block).all()))
    )


class GridGather:
    def __init__(self, padded: PaddedImage, device: torch.device) -> None:
        self.padded = padded
        self.align_corners = padded.padding == "reflect"
        self._mirrored = _MODES[padded.padding] == "reflection"
        single = padded.block.dtype == np.float32 and max(padded.size) <= _FLOAT32_AXIS
        planes = upload(np.moveaxis(padded.block, 3, 0).astype(sum_type(padded.block.dtype)), device)
        self.sum_type = planes.dtype
        self.image = (planes if single else planes.double())[None]
        if padded.ndim == 2:
            self.image = self.image[:, :, 0]
        n = np.array(padded.size[: padded.ndim], float)
        scale = 2 / (n - 1 if self.align_corners else n)
        self.unit_from_index = affine(scale, -scale * (n - 1) / 2)

    def __call__(self, maps: Sequence[EngineMap], where: Where) -> Array:
        """Return `[position, channel]`."""
        padded, ndim = self.padded, self.padded.ndim
        filled = None
        if isinstance(where, Box) and (theta := self._theta(maps, where)) is not None:
            size = [1, 1, *where.shape[:ndim][::-1]]
            grid = affine_grid(self.image.new_tensor(theta[None]), size, align_corners=False)
        else:
            points = locate(maps, where, self.image.device)
            filled = gives_fill(padded, points)[:, None]
            unit = upload(self.unit_from_index, points.device)
            points = self._brought_near(torch.where(filled, 0, points)) * unit.diag()[:3] + unit[:3, 3]
            points = points if self._mirrored else points.clamp(-_FARTHEST, _FARTHEST)
            grid = points[:, :ndim].to(self.image.dtype).reshape(*[1] * ndim, -1, ndim)
        mode = "bicubic" if padded.kernel.family == "cubic" else "bilinear"
        sampled = grid_sample(self.image, grid, mode, _MODES[padded.padding], self.align_corners)
        values: Tensor = sampled[0].flatten(1).T.to(self.sum_type)
        if filled is not None:
            values = torch.where(filled, values.new_tensor(padded.fill), values)
        return values.cpu().numpy()

    def _brought_near(self, points: Tensor) -> Tensor:
        """Take whole periods of a mirrored image off positions, while they still have float64's digits."""
        points = points.clamp(-FAR, FAR)
        if not self._mirrored:
            return points
        periods = [2 * max(n - self.align_corners, 1) for n in self.padded.size]
        return points.fmod(points.new_tensor(periods))

    def _theta(self, maps: Sequence[EngineMap], tile: Box) -> Array | None:
        """Return `affine_grid`'s matrix for a tile, or None unless `maps` is one moderate affine matrix."""
        matrix = maps[0] if len(maps) == 1 else None
        if not isinstance(matrix, np.ndarray) or not is_affine(matrix) or self.padded.cutoff:
            return None
        shape = np.array(tile.shape)
        index_from_tile = matrix @ affine(shape / 2, tile.start + (shape - 1) / 2)
        theta = extract(self.unit_from_index @ index_from_tile, self.padded.ndim)[:-1]
        return theta if np.abs(theta).sum(1).max() < _FARTHEST else None
