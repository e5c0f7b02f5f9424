"""Between grids and positions, on arrays in memory."""

import itertools

import numpy as np
from arrays import head
from contest import Call, Contest, close
from scipy import ndimage

import warpcli


def million_points(device):
    volume = head()
    points = np.random.default_rng(0).uniform(0, np.subtract(volume.shape[::-1], 1), (10**6, 3))
    coordinates = np.ascontiguousarray(points.T[::-1])
    ours = Call("warpcli", lambda: warpcli.sample(volume, points, device=device).data)
    peer = Call("`map_coordinates`", lambda: ndimage.map_coordinates(volume, coordinates, order=1))
    return Contest(ours, [peer], close(0.01, 1))


def million_voxels(device):
    rows = np.random.default_rng(0).integers(0, (4, 200, 200, 200), (10**6, 4), dtype=np.int32)

    def by_torch():
        import torch

        offsets = torch.tensor([(0, *offset) for offset in itertools.product((0, 1), repeat=3)])
        children = torch.from_numpy(rows)[:, None] * torch.tensor([1, 2, 2, 2]) + offsets
        return torch.unique(children.flatten(0, 1).int(), dim=0).numpy()

    ours = Call("warpcli", lambda: warpcli.upsample_voxels(rows, range=400, device=device).data)
    return Contest(ours, [Call("`torch.unique(dim=0)`", by_torch)], close(0, 1), most_runs=1)


JOBS = {"`sample`, a million points": million_points, "`upsample-voxels`, a million voxels": million_voxels}
