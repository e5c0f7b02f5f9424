"""Between grids and positions, on arrays in memory and on a tractogram."""

import itertools

import data
import nibabel as nib
import numpy as np
from arrays import head
from contest import WARPCLI, Call, Contest, Process, close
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


def million_streamlines(device):
    """Both read the field as it is stored. `tcktransform` needs it made beforehand, and inverts nothing."""
    tracts, field = data.streamlines(), data.deformation()
    moved, theirs = data.OUT / "warpcli.tck", data.OUT / "mr.tck"
    words = [*WARPCLI, "points", tracts, moved, "-t", f"mrtrix:{field},invert", "--device", device]
    peer = Process("`tcktransform`", ["tcktransform", tracts, field, theirs, "-quiet"], theirs)

    def first_points(path):
        lines = nib.streamlines.load(path, lazy_load=True).streamlines
        return np.concatenate(list(itertools.islice(lines, 20_000)))

    return Contest(Process("warpcli", words, moved), [peer], close(1e-3, 1, first_points), most_runs=3)


JOBS = {
    "`sample`, a million points": million_points,
    "`upsample-voxels`, a million voxels": million_voxels,
    "`points`, a million streamlines through a field": million_streamlines,
}
