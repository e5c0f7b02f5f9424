"""A series through motion, a field map and a template's warp, in memory, beside fMRIPrep's way on SciPy."""

from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial

import data
import nibabel as nib
import numpy as np
from contest import CORES, Call, Contest, close
from scipy import ndimage
from scipy.spatial.transform import Rotation

import warpcli
from warpcli import Transform

FRAMES, READOUT = 60, 0.04


def _smooth(rng, shape, size):
    coarse = rng.normal(0, size, (9, 10, 9)).astype(np.float32)
    return ndimage.zoom(coarse, np.divide(shape, coarse.shape))


@cache
def _inputs():
    """The series and its field map at 3 mm, the warp at 2 mm, and matrices that pull in RAS."""
    rng, (coarse, on_coarse), (fine, on_fine) = np.random.default_rng(0), data.template(3), data.template(2)
    series = np.asfortranarray(np.stack([data.scan(3, frame) for frame in range(FRAMES)], axis=-1))
    warp = np.asfortranarray(np.stack([_smooth(rng, fine.shape, 2) for _ in range(3)], axis=-1))
    turns = Rotation.from_rotvec(rng.normal(0, 0.01, (FRAMES, 3))).as_matrix()
    motion = np.array([nib.affines.from_matvec(turn, rng.normal(0, 0.5, 3)) for turn in turns])
    return (
        nib.Nifti1Image(series, on_coarse),
        motion,
        nib.Nifti1Image(_smooth(rng, coarse.shape, 20), on_coarse),
        nib.affines.from_matvec(data.TURN, data.SHIFT),
        nib.Nifti1Image(warp, on_fine),
    )


def _moved(matrix, points):
    return np.tensordot(matrix[:3, :3].astype("f4"), points, 1) + matrix[:3, 3, None, None, None].astype("f4")


def by_scipy(order):
    """What all frames share is worked out once. Each frame then adds its motion and the shifts."""
    series, motion, hertz, to_anatomy, warp = _inputs()
    nodes = _moved(warp.affine, np.indices(warp.shape[:3], np.float32))
    points = _moved(to_anatomy, nodes + np.moveaxis(warp.dataobj, -1, 0))
    in_map = _moved(np.linalg.inv(hertz.affine), points)
    shifts = READOUT * ndimage.map_coordinates(hertz.dataobj, in_map, order=1, mode="nearest")
    out = np.empty((*warp.shape[:3], FRAMES), np.float32, order="F")

    def resample(frame):
        read = _moved(np.linalg.inv(series.affine) @ motion[frame], points)
        read[1] += shifts
        ndimage.map_coordinates(series.dataobj[..., frame], read, out[..., frame], order, "grid-constant")

    with ThreadPoolExecutor(CORES) as pool:
        list(pool.map(resample, range(FRAMES)))
    return out


def series_to_template(interp, order, device):
    series, motion, hertz, to_anatomy, warp = _inputs()
    chain = [
        Transform("world", np.linalg.inv(motion)),
        Transform("fieldmap", hertz, pe="j", readout=READOUT),
        Transform("world", np.linalg.inv(to_anatomy)),
        Transform("world", warp),
    ]
    ours = Call("warpcli", lambda: warpcli.apply(series, chain, interp=interp, device=device).data)
    return Contest(ours, [Call("`map_coordinates` in threads", partial(by_scipy, order))], close(0.05), 3)


JOBS = {
    "60 frames, motion + field map + warp, `bspline`": partial(series_to_template, "bspline", 3),
    "60 frames, motion + field map + warp, linear": partial(series_to_template, "linear", 1),
}
