"""What torch's `affine_grid` and `grid_sample` give, on numpy arrays."""

import numpy as np
import torch


def affine_grid(theta, shape, align_corners=False):
    size = (1, 1, *shape)
    return torch.nn.functional.affine_grid(torch.from_numpy(theta)[None], size, align_corners).numpy()


def grid_sample(image, grid, align_corners=False):
    batch = torch.from_numpy(np.array(image, float))[None, None]
    sampled = torch.nn.functional.grid_sample(batch, torch.from_numpy(grid), align_corners=align_corners)
    return sampled[0, 0].numpy()
