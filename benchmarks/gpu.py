"""The torch engine beside plain torch and CuPy, from host memory to host memory. Memory is the device's."""

from functools import partial

import data
import numpy as np
import torch
from arrays import head, theta_for
from contest import Call, Contest, close
from torch.nn.functional import affine_grid, grid_sample

import warpcli


def _on_torch(name, function, device):
    if device == "cpu":
        return Call(name, function)

    def measured():
        torch.cuda.reset_peak_memory_stats(device)
        return function()

    return Call(name, measured, peak=partial(torch.cuda.max_memory_allocated, device))


def _ours(array, device, **options):
    link = warpcli.Transform("theta", theta_for(array.shape))
    job = partial(warpcli.apply, array, link, engine="torch", device=device, **options)
    return _on_torch("warpcli", lambda: job().data, device)


def linear(device):
    array = head()

    def plain():
        theta = torch.tensor(theta_for(array.shape)[None], dtype=torch.float32, device=device)
        grid = affine_grid(theta, (1, 1, *array.shape), align_corners=False)
        return (
            grid_sample(torch.from_numpy(array).to(device)[None, None], grid, align_corners=False)[0, 0]
            .cpu()
            .numpy()
        )

    return Contest(
        _ours(array, device), [_on_torch("`affine_grid` + `grid_sample`", plain, device)], close(0.05)
    )


def spline(device):
    array = head()

    def by_cupy():
        import cupy
        from cupyx.scipy import ndimage

        centre = cupy.asarray(np.subtract(array.shape, 1) / 2, cupy.float32)[:, None]
        turn = cupy.asarray(data.TURN[::-1, ::-1].copy(), cupy.float32)
        positions = turn @ (cupy.indices(array.shape, cupy.float32).reshape(3, -1) - centre) + centre
        return (
            ndimage.map_coordinates(cupy.asarray(array), positions, mode="mirror").reshape(array.shape).get()
        )

    ours = _ours(array, device, interp="bspline", padding="reflect")
    return Contest(ours, [Call("CuPy", by_cupy, needs="cupy")], close(0.1))


JOBS = {"torch engine, trilinear": linear, "torch engine, cubic B-spline": spline}
