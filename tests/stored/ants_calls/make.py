"""Make the inputs here, and ANTs' result of each line of calls.txt. Run with ANTs 2.6.5."""

import shlex
import subprocess
from pathlib import Path

import nibabel as nib
import numpy as np
import SimpleITK as sitk
from scipy import ndimage
from scipy.spatial.transform import Rotation

HERE = Path(__file__).resolve().parent
SHAPE = (8, 9, 7)
rng = np.random.default_rng(0)


def placed(degrees, sizes, shape):
    matrix = np.eye(4)
    matrix[:3, :3] = Rotation.from_euler("xyz", degrees, degrees=True).as_matrix() * sizes
    matrix[:3, 3] = -matrix[:3, :3] @ (np.array((*shape, 1)[:3]) - 1) / 2
    return matrix


def save(name, array, sform, intent=0, qform=None, codes=(1, 1)):
    image = nib.Nifti1Image(array, None)
    image.set_sform(sform, codes[0])
    image.set_qform(sform if qform is None else qform, codes[1])
    image.header.set_intent(intent)
    image.header.set_xyzt_units("mm", "sec")
    nib.save(image, HERE / f"{name}.nii.gz")


def noise(*shape):
    return rng.integers(0, 400, shape).astype(np.float32) / 4


def images():
    moving, head = placed((5, 10, 15), (2, 2.2, 2.5), SHAPE), noise(*SHAPE)
    save("moving", head, moving)
    save("fixed", np.zeros((7, 6, 5), np.uint8), placed((-8, 4, 3), (-2.6, 3, 3.3), (7, 6, 5)))
    save(
        "labels",
        ndimage.zoom(rng.integers(0, 9, (4, 5, 4)), np.divide(SHAPE, (4, 5, 4)), order=0).astype("i2"),
        moving,
    )
    save("series", noise(*SHAPE, 3).astype(np.int16), moving)
    save("vectors", noise(*SHAPE, 1, 3) - 50, moving, 1007)
    save("statistics", noise(*SHAPE, 1, 2), moving)
    save("holes", np.where(head < 5, np.nan, np.where(head > 97, np.inf, head)), moving)
    save("two_forms", head, moving, qform=placed((0, 20, 0), (2, 2.2, 2.5), SHAPE), codes=(2, 1))
    save("by_sform", head, moving, qform=placed((0, 20, 0), (2, 2.2, 2.5), SHAPE))
    save("other_pixdim", head, moving, qform=placed((5, 10, 15), (2.4, 2, 2), SHAPE), codes=(1, 0))
    save("unplaced", head, moving, codes=(0, 0))
    roots = rng.normal(0, 0.02, (*SHAPE, 1, 3, 3))
    tensors = roots @ roots.swapaxes(-1, -2) + 1e-4 * np.eye(3)
    tensors[2:4, 3:6], tensors[5, 5] = 0, tensors[5, 5] - 3e-4 * np.eye(3)
    save("tensors", tensors[(..., *np.tril_indices(3))].astype(np.float32), moving, 1005)
    save("slice", noise(12, 10), placed((0, 0, 20), (1.5, 2, 1), (12, 10)))
    # Its quaternion is just short of a half turn, to which nibabel rounds it and ITK does not.
    save("half_turn", head, placed((20, 0, 0.06), (-2, -2, 2), SHAPE), codes=(0, 1))
    sitk.WriteImage(sitk.ReadImage(HERE / "moving.nii.gz"), HERE / "moving.nrrd")
    sitk.WriteImage(sitk.GetImageFromArray(noise(10, 12).astype(np.uint8)), HERE / "picture.png")


def transforms():
    save("warp", noise(5, 5, 5, 1, 3) / 40 - 1.25, placed((3, 0, -6), (3.5, 4, 4), (5, 5, 5)), 1007)
    save("warp_2d", noise(6, 6, 1, 1, 2) / 40 - 1.25, placed((0, 0, 5), (3, 3, 1), (6, 6)), 1007)
    matrix = Rotation.from_euler("xyz", (9, -6, 12), degrees=True).as_matrix() + rng.normal(0, 0.05, (3, 3))
    affine = sitk.AffineTransform(matrix.ravel().tolist(), (0.7, -1.1, 0.4), (1, 2, -1))
    sitk.WriteTransform(affine, HERE / "affine.mat")
    sitk.WriteTransform(sitk.Euler3DTransform((0, 1, 0), 0.1, -0.2, 0.05, (1, 0.3, 0)), HERE / "rigid.tfm")
    sitk.WriteTransform(sitk.Euler2DTransform((1, 2), 0.2, (0.7, -0.4)), HERE / "turn_2d.tfm")


if __name__ == "__main__":
    images()
    transforms()
    (HERE / "results").mkdir(exist_ok=True)
    for line in (HERE / "calls.txt").read_text().splitlines():
        subprocess.run(["antsApplyTransforms", *shlex.split(line)], cwd=HERE, check=True)
