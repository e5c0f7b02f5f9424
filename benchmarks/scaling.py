"""Ten times the voxels, beside warpcli's own smaller job. Linear growth is a ratio of 10."""

import data
import numpy as np
from contest import WARPCLI, Contest, Process
from data import OUT


@data.made("cube_{}.npy")
def cube(path, side):
    np.save(path, np.random.default_rng(0).random((side,) * 3, np.float32))


def tenfold(device):
    def job(side):
        output = OUT / f"cube_{side}.npy"
        words = [*WARPCLI, "apply", cube(side), output, "-t", "rotate:10,-7,15", "--device", device]
        return Process(f"warpcli, {side}³", words, output)

    def check(small, large):
        assert abs(np.load(small).mean() - np.load(large).mean()) < 0.01

    return Contest(job(256), [job(552)], check)


JOBS = {"256³ `.npy`, and ten times that": tenfold}
