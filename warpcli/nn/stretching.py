"""How a warp stretches space, under autograd: `resample/fields/finite_differences.py` in torch."""

from collections.abc import Iterator
from functools import reduce
from operator import mul

import torch
from torch import Tensor

from warpcli.geometry.grid import Grid
from warpcli.nn.positions import Positions
from warpcli.nn.tensors import NotFollowedError
from warpcli.resample.fields.jacobians import volume_unit
from warpcli.resample.modulation import ChainPart, modulated_spans
from warpcli.resample.warped_image import NO_SHRINKING
from warpcli.transforms.chain import Chain


def _steps(points: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
    """For each axis, the step to the position before and to the one after. Either fills in for the other."""
    if 1 in points.shape[2:]:
        raise NotFollowedError("antialias or modulate on a grid that is one sample thick")
    for axis in reversed(range(2, points.ndim)):
        change, last = points.diff(dim=axis), points.shape[axis] - 2
        before = torch.cat([change.narrow(axis, 0, 1), change], axis)
        after = torch.cat([change, change.narrow(axis, last, 1)], axis)
        yield torch.where(before.isnan(), after, before), torch.where(after.isnan(), before, after)


def kernel_widths(x: Tensor) -> Tensor | None:
    """How many samples one output step covers along each of the input's axes; None if nothing shrinks."""
    # The smaller of the two steps, so that a jump at a field's boundary is not taken for a stretch.
    squares = [torch.minimum(*(step.nan_to_num(0, 0, 0).square() for step in pair)) for pair in _steps(x)]
    total = torch.stack(squares).sum(0)
    shrinks = total > NO_SHRINKING**2
    return torch.where(shrinks, total, 1).sqrt() if shrinks.any() else None


def _volumes(positions: Positions, part: ChainPart, grid: Grid) -> Tensor:
    """What each output sample covers after a part of the chain, `[entry, 1, *shape]`; 0 at a blank."""
    columns = [
        ((before + after) / 2).nan_to_num(0, 0, 0) for before, after in _steps(positions.through(part.maps))
    ]
    if len(columns) == 2:
        signed = columns[0][:, 0] * columns[1][:, 1] - columns[0][:, 1] * columns[1][:, 0]
    else:
        signed = (columns[0] * torch.linalg.cross(columns[1], columns[2], dim=1)).sum(1)
    return signed.abs()[:, None] / volume_unit(part.space or grid)


def modulation(positions: Positions, chain: Chain, grid: Grid, whole: bool) -> Tensor:
    """The Jacobian determinant of the `whole` chain, or of its links that have `modulate`."""
    ratios = []
    for end, start in modulated_spans(chain, whole):
        after, before = _volumes(positions, end, grid), _volumes(positions, start, grid)
        ratios.append(torch.where(before == 0, 1, after / before.masked_fill(before == 0, 1)))
    return reduce(mul, ratios)
