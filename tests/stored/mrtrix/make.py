"""Make this folder's files with MRtrix 3.0.3: `python tests/stored/mrtrix/make.py`."""

import os
import subprocess
import sys
from pathlib import Path

import nibabel as nib
import numpy as np

sys.path.insert(0, str(Path(__file__).parents[2]))
from helpers import nifti, random_matrix, random_volume, smooth_field


def run(command):
    subprocess.run([*command.split(), "-force", "-quiet"], check=True)


os.chdir(Path(__file__).parent)
rng = np.random.default_rng(2)
nib.save(random_volume(rng, (10, 12, 11), 1), "moving.nii.gz")
fixed = random_volume(rng, (7, 9, 8), -1)
nib.save(fixed, "fixed.nii.gz")
np.savetxt("waste.txt", random_matrix(rng))
run("transformcalc waste.txt invert linear.txt")
resample = "mrtransform moving.nii.gz -interp linear"
like_fixed = "-strides fixed.nii.gz"
run(f"{resample} -linear linear.txt -template fixed.nii.gz -oversample 1 {like_fixed} by_linear.nii.gz")

shifts = smooth_field(rng, fixed.shape)
shifts[3, 4, 2] = np.nan
nib.save(nifti(shifts, fixed.affine), "waste.nii")
run("warpconvert waste.nii displacement2deformation warp.nii.gz")
run(f"{resample} -warp warp.nii.gz {like_fixed} by_warp.nii.gz")

for path in Path().glob("waste*"):
    path.unlink()
