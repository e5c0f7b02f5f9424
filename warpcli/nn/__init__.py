"""Differentiable warping of `(N, C, H, W)` and `(N, C, D, H, W)` tensors. Importing this loads torch."""

from warpcli.nn.by_chain import warp
from warpcli.nn.by_grid import grid_sample, grid_splat

__all__ = ["grid_sample", "grid_splat", "warp"]
