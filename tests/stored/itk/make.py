"""Write this folder's files with ANTs 2.6.5: `python make.py`."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import SimpleITK as sitk

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parents[1]))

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


if __name__ == "__main__":
    main()
