"""Write this folder's files with ANTs 2.6.5: `python make.py`."""

import os
import subprocess
import sys
from pathlib import Path

import nibabel as nib
import numpy as np
import SimpleITK as sitk

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parents[1]))

from helpers import homogeneous, nifti, smooth_field  # noqa: E402
from itk_answers import write_affine, write_field, write_image  # noqa: E402


def run(command):
    subprocess.run(command.split(), check=True)


def main():
    os.chdir(HERE)
    rng = np.random.default_rng(0)
    write_image(rng, "moving.nii.gz", rng.integers(1, 100, (9, 11, 10), np.uint8), 3, 1)
    write_image(rng, "fixed.nii.gz", rng.integers(1, 100, (8, 7, 9), np.uint8), 3, -1)
    write_affine(rng, "affine.tfm")
    write_field(rng, "warp.nii.gz")
    spline = sitk.BSplineTransformInitializer(sitk.ReadImage("fixed.nii.gz"), (1, 2, 1))
    spline.SetParameters(rng.uniform(-3, 3, spline.GetNumberOfParameters()).round(2).tolist())
    sitk.WriteTransform(spline, "spline.tfm")
    apply = "antsApplyTransforms -d 3 -r fixed.nii.gz --float"
    run(f"{apply} -t affine.tfm -o Linear[affine.mat]")
    run("CompositeTransformUtil --assemble composite.h5 affine.tfm warp.nii.gz")
    for name in ("affine.mat", "spline.tfm", "warp.nii.gz", "composite.h5"):
        run(f"{apply} -i moving.nii.gz -t {name} -o result_{name.partition('.')[0]}.nii.gz")

    old = Path("spline.tfm").read_text().replace("BSplineTransform", "BSplineDeformableTransform")
    Path("old_spline.tfm").write_text(old)
    Path("with_bulk.tfm").write_text(old + Path("affine.tfm").read_text().partition("#Transform 0")[2])
    for name in ("old_spline", "with_bulk"):
        run(f"{apply} -i moving.nii.gz -t {name}.tfm -o result_{name}.nii.gz")
    correct_motion()


def correct_motion():
    shape, placed = (14, 13, 12), homogeneous(np.diag([2.0, -2, 2.5]), (-9, 20, -11))
    frames = [np.roll(smooth_field(np.random.default_rng(1), shape)[..., 0], n, n) for n in range(3)]
    nib.save(nifti(np.float32(np.stack(frames, -1).round(2) + 5), placed), "series.nii.gz")
    nib.save(nifti(np.float32(frames[0] + 5), placed), "waste.nii")
    for kind in ("Rigid", "Affine"):
        stage = f"-m MI[waste.nii,series.nii.gz,1,16] -t {kind}[0.05] -i 8 -u 1 -e 1 -s 0 -f 1"
        run(f"antsMotionCorr -d 3 -o [{kind},result_{kind}.nii.gz,waste_mean.nii] {stage}")
    for path in Path().glob("waste*"):
        path.unlink()


if __name__ == "__main__":
    main()
