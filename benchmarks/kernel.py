"""The fused kernels beside torch's affine_grid + grid_sample: a 1 mm head volume, rotated, trilinear."""

import statistics
import time

import numpy as np
import torch
from scipy.spatial.transform import Rotation

import warpcli

SHAPE = (189, 233, 197)


def main():
    volume = np.random.default_rng(0).random(SHAPE, np.float32)
    half = np.diag(SHAPE[::-1]) / 2
    turn = Rotation.from_euler("xyz", (10, -7, 15), degrees=True).as_matrix()
    theta = np.column_stack([np.linalg.inv(half) @ turn @ half, np.zeros(3)]).astype(np.float32)

    def ours():
        return warpcli.apply(volume, [warpcli.Transform("theta", theta)], engine="fused").data

    def theirs():
        grid = torch.nn.functional.affine_grid(torch.from_numpy(theta)[None], (1, 1, *SHAPE), False)
        batch = torch.from_numpy(volume)[None, None]
        return torch.nn.functional.grid_sample(batch, grid, align_corners=False)[0, 0].numpy()

    np.testing.assert_allclose(ours(), theirs(), atol=1e-3)
    times = {ours: [], theirs: []}
    for _ in range(7):
        for contender, taken in times.items():
            start = time.perf_counter()
            contender()
            taken.append(time.perf_counter() - start)
    fused, peer = map(statistics.median, times.values())
    print(f"warpcli {fused * 1e3:.0f} ms, torch {peer * 1e3:.0f} ms: {peer / fused:.1f} times as fast")


if __name__ == "__main__":
    main()
