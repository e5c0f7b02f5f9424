"""Print what one core takes for each kind of job, beside the estimate that `--device fastest` goes by."""

import time
import warnings
from functools import partial
from unittest import mock

import numpy as np

import warpcli
from warpcli import Transform
from warpcli.operations.common import sampling_options

SIDE = 128
TURN = "rotate:10,-7,15"


def jobs():
    rng = np.random.default_rng(0)
    volume, points = rng.random((SIDE,) * 3, np.float32), rng.uniform(0, SIDE - 1, (10**6, 3))
    picture = rng.integers(0, 256, (1500, 1500, 3), np.uint8)
    waves = np.stack(np.sin(np.indices(volume.shape, np.float32) / 9), axis=-1)
    field, inverse = Transform("pixel", waves), Transform("pixel", waves, invert=True)
    voxels = rng.integers(0, 200, (10**6, 4)) * [0, 1, 1, 1]
    on_volume = partial(warpcli.apply, volume, ndim=3)
    for interp in ("nearest", "linear", "cubic", "bspline", "lanczos"):
        yield f"volume, {interp}", partial(on_volume, TURN, interp=interp)
    for interp in ("linear", "cubic"):
        yield f"RGB picture, {interp}", partial(warpcli.apply, picture, "rotate:17", ndim=2, interp=interp)
    yield "volume, field", partial(on_volume, [field, TURN])
    yield "volume, inverted field", partial(on_volume, inverse)
    yield "resize, up", partial(warpcli.resize, volume, factor=2, ndim=3)
    yield "resize, down", partial(warpcli.resize, volume, factor=0.4, ndim=3)
    yield "splat", partial(warpcli.splat, volume, TURN, ndim=3)
    yield "jacobian", partial(warpcli.jacobian, field, reference=volume, ndim=3)
    yield "sample", partial(warpcli.sample, volume, points, ndim=3)
    yield "points", partial(warpcli.points, points, inverse, source=volume)
    yield "scatter", partial(warpcli.scatter, points, reference=volume, values=points[:, 0], ndim=3)
    yield "upsample-voxels", partial(warpcli.upsample_voxels, voxels, range=400)


def main():
    warnings.simplefilter("ignore", warpcli.WarpWarning)
    print("| job | measured | estimated |\n| --- | --- | --- |")
    for name, job in jobs():
        with mock.patch.object(
            sampling_options, "choose_engine", wraps=sampling_options.choose_engine
        ) as spy:
            job(device="fastest", engine="fused")
        times = []
        for _ in range(3):
            started = time.process_time()
            job(device="cpu", threads=1)
            times.append(time.process_time() - started)
        print(f"| {name} | {min(times) * 1e3:.0f} ms | {spy.call_args.args[3] * 1e3:.0f} ms |", flush=True)


if __name__ == "__main__":
    main()
