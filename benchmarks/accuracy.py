"""What each kernel keeps of scikit-image's camera picture after a whole turn in 15 steps, beside its peers.

python benchmarks/accuracy.py
"""

from functools import partial
from importlib.util import find_spec

import numpy as np
import SimpleITK as sitk
from scipy import ndimage
from skimage.data import camera

import warpcli

TURNS, DEGREES = 15, 24
KERNELS = ("linear", "cubic", "lanczos", "bspline", "bspline5", "omoms3", "omoms5", "omoms7")


def by_warpcli(interp, picture):
    return warpcli.apply(picture, f"rotate:{DEGREES}", interp=interp, padding="reflect").data


def by_scipy(order, picture):
    return ndimage.rotate(picture, DEGREES, reshape=False, order=order, mode="mirror")


def by_itk(kernel, picture):
    turn = sitk.Euler2DTransform([(n - 1) / 2 for n in picture.shape[::-1]], np.radians(DEGREES))
    return sitk.GetArrayFromImage(sitk.Resample(sitk.GetImageFromArray(picture), turn, kernel))


def by_opencv(picture):
    import cv2

    size = picture.shape[::-1]
    turn = cv2.getRotationMatrix2D([(n - 1) / 2 for n in size], DEGREES, 1)
    return cv2.warpAffine(picture, turn, size, flags=cv2.INTER_LANCZOS4, borderMode=cv2.BORDER_REFLECT_101)


def signal_to_noise(turn):
    """In dB, within the central 256 x 256 pixels, which never leave the picture."""
    picture = turned = camera().astype(np.float32)
    for _ in range(TURNS):
        turned = turn(turned)
    middle = (slice(128, -128),) * 2
    return 10 * np.log10(np.sum(picture[middle] ** 2) / np.sum((turned - picture)[middle] ** 2))


def main():
    turns = {f"`{interp}`": partial(by_warpcli, interp) for interp in KERNELS}
    turns |= {f"SciPy, order {order}": partial(by_scipy, order) for order in (3, 5)}
    turns["SimpleITK, Lanczos"] = partial(by_itk, sitk.sitkLanczosWindowedSinc)
    if find_spec("cv2"):
        turns["OpenCV, Lanczos"] = by_opencv
    print("| kernel | signal to noise |\n| --- | --- |")
    for name, turn in turns.items():
        print(f"| {name} | {signal_to_noise(turn):.1f} dB |", flush=True)


if __name__ == "__main__":
    main()
