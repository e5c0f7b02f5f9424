"""The warp alone, on arrays in memory."""

from functools import partial

import data
import numpy as np
import SimpleITK as sitk
from contest import Call, Contest, close
from scipy import ndimage

import warpcli
from warpcli import Transform


def head():
    return np.ascontiguousarray(data.scan(1).T)


def theta_for(shape):
    half = np.diag(shape[::-1]) / 2
    return np.column_stack([np.linalg.inv(half) @ data.TURN @ half, np.zeros(3)])


def volume(interp, device):
    array = head()
    theta, image = theta_for(array.shape), sitk.GetImageFromArray(array)
    turn = sitk.AffineTransform(data.TURN.ravel(), (0, 0, 0), [(n - 1) / 2 for n in image.GetSize()])

    def ours():
        return warpcli.apply(
            array, Transform("theta", theta), interp=interp, padding="cutoff", device=device
        ).data

    def by_itk():
        kernel = sitk.sitkLinear if interp == "linear" else sitk.sitkBSpline
        return sitk.GetArrayFromImage(sitk.Resample(image, turn, kernel))

    def by_torch():
        import torch

        grid = torch.nn.functional.affine_grid(torch.tensor(theta[None]).float(), (1, 1, *array.shape), False)
        return torch.nn.functional.grid_sample(
            torch.from_numpy(array)[None, None], grid, align_corners=False
        )[0, 0].numpy()

    peers = [Call("SimpleITK", by_itk), *[Call("torch", by_torch)] * (interp == "linear")]
    # torch's edge blends.
    return Contest(Call("warpcli", ours), peers, close(0.05, 0.96))


def picture(interp, device):
    array = data.photograph_array()

    def ours():
        return warpcli.apply(array, "rotate:17", ndim=2, interp=interp, device=device).data

    def by_opencv():
        import cv2

        turn = cv2.getRotationMatrix2D((1999.5, 1499.5), 17, 1)
        return cv2.warpAffine(array, turn, (4000, 3000), flags=getattr(cv2, f"INTER_{interp.upper()}"))

    return Contest(Call("warpcli", ours), [Call("OpenCV", by_opencv, needs="cv2")], close(1))


def undistorted_picture(device):
    array, (camera, matrix, coefficients) = data.photograph_array(), (data.camera(), *data.CAMERA)
    ours = Call("warpcli", lambda: warpcli.apply(array, f"lens:{camera}", ndim=2, device=device).data)

    def by_opencv():
        import cv2

        return cv2.undistort(array, matrix, coefficients)

    # OpenCV rounds positions to 1/32 pixel.
    return Contest(ours, [Call("`cv2.undistort`", by_opencv, needs="cv2")], close(2))


def shrunk_picture(device):
    from PIL import Image

    array = data.photograph_array()
    image = Image.fromarray(array)
    ours = Call("warpcli", lambda: warpcli.resize(array, shape=(1600, 1200), device=device).data)
    return Contest(ours, [Call("Pillow", lambda: image.resize((1600, 1200), Image.BILINEAR))], close(1))


def zoomed_volume(device):
    array = np.ascontiguousarray(data.scan(2).T)
    ours = Call("warpcli", lambda: warpcli.resize(array, factor=2, ndim=3, device=device).data)
    peer = Call("`ndimage.zoom`", lambda: ndimage.zoom(array, 2, order=1, mode="nearest", grid_mode=True))
    return Contest(ours, [peer], close(0.05))


JOBS = {
    "1 mm array, trilinear": partial(volume, "linear"),
    "1 mm array, cubic B-spline": partial(volume, "bspline"),
    "8-bit RGB array, linear": partial(picture, "linear"),
    "8-bit RGB array, cubic": partial(picture, "cubic"),
    "8-bit RGB array, `lens:`": undistorted_picture,
    "8-bit RGB array, `resize` to 40%": shrunk_picture,
    "2 mm array, `resize` to 1 mm": zoomed_volume,
}
