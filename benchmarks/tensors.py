"""`warpcli.nn` beside torch's own `affine_grid` and `grid_sample`, with and without gradients."""

from functools import partial

import torch
from contest import Call, Contest, close
from torch.nn import functional

from warpcli import Transform, nn

THUMBNAILS, VOLUMES = (256, 3, 32, 32), (2, 1, 128, 128, 128)


def batch(shape, device):
    """Return images, and a theta for each."""
    torch.manual_seed(0)
    ndim = len(shape) - 2
    theta = torch.eye(ndim, ndim + 1) + 0.1 * torch.randn(shape[0], ndim, ndim + 1)
    return torch.rand(shape).to(device), theta.to(device)


def contest(ours, theirs, inputs, learning):
    """With `learning`, each contender also finds the gradients in both its inputs."""

    def timed(function):
        given = [each.detach().requires_grad_(learning) for each in inputs]
        values = function(*given)
        if learning:
            torch.autograd.grad(values, given, values.detach())
        return values.detach().cpu()

    return Contest(
        Call("warpcli", partial(timed, ours)), [Call("torch", partial(timed, theirs))], close(1e-3)
    )


def by_theta(shape, mode, learning, device):
    def ours(image, theta):
        return nn.warp(image, Transform("theta", theta), interp=mode)

    def theirs(image, theta):
        return functional.grid_sample(
            image, functional.affine_grid(theta, shape, False), mode, "zeros", False
        )

    return contest(ours, theirs, batch(shape, device), learning)


def by_grid(shape, learning, device):
    image, theta = batch(shape, device)
    inputs = image, functional.affine_grid(theta, shape, False)
    return contest(nn.grid_sample, partial(functional.grid_sample, align_corners=False), inputs, learning)


JOBS = {
    name + ", with gradients" * learning: partial(job, learning)
    for learning in (False, True)
    for name, job in {
        "`warp`, 256x3x32x32": partial(by_theta, THUMBNAILS, "bilinear"),
        "`warp`, 256x3x32x32, bicubic": partial(by_theta, THUMBNAILS, "bicubic"),
        "`warp`, 256x3x32x32, nearest": partial(by_theta, THUMBNAILS, "nearest"),
        "`warp`, 2x1x128³": partial(by_theta, VOLUMES, "bilinear"),
        "`grid_sample`, 256x3x32x32": partial(by_grid, THUMBNAILS),
        "`grid_sample`, 2x1x128³": partial(by_grid, VOLUMES),
    }.items()
}
