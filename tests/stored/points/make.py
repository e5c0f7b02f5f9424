"""Make this folder's files with Workbench 1.5.0 and MRtrix 3.0.3: `python tests/stored/points/make.py`.

The files named `reread` are warpcli's outputs, as the real tool read them and wrote them again.
"""

import os
import subprocess
import sys
from pathlib import Path

import nibabel as nib
import numpy as np

sys.path.insert(0, str(Path(__file__).parents[2]))
from helpers import homogeneous, nifti, smooth_field

import warpcli


def run(command):
    subprocess.run(command.split(), check=True)


def without_provenance(name):
    """It holds this machine's paths."""
    image = nib.load(name)
    for key in [key for key in image.meta if "Provenance" in key or key == "WorkingDirectory"]:
        del image.meta[key]
    nib.save(image, name)


os.chdir(Path(__file__).parent)
rng = np.random.default_rng(5)
shape, grid = (9, 10, 8), homogeneous(np.diag([-4.0, 4, 5]), (16, -18, -17))
nib.save(nifti(rng.normal(size=(*shape, 2)).astype(np.float32), grid), "series.nii.gz")
nib.save(nifti(smooth_field(rng, shape).astype(np.float32), grid), "waste.nii")
run("warpconvert waste.nii displacement2deformation warp.nii.gz -force -quiet")

run("wb_command -surface-create-sphere 42 waste.surf.gii")
np.savetxt("waste.txt", homogeneous(np.diag([0.1, 0.12, 0.09]), (1, -1, 0.5)))
run("wb_command -surface-apply-affine waste.surf.gii waste.txt left.surf.gii")
run("wb_command -set-structure left.surf.gii CORTEX_LEFT -surface-type ANATOMICAL")
run("wb_command -surface-apply-warpfield left.surf.gii waste.nii by_warp.surf.gii")
run("wb_command -volume-to-surface-mapping series.nii.gz left.surf.gii sampled.func.gii -trilinear")

np.savetxt("waste.txt", np.diag([-1, 1, 1, 1]))
warpcli.points("left.surf.gii", "world:waste.txt", "waste-mirrored.surf.gii")
run("wb_command -surface-normals waste-mirrored.surf.gii reread_normals.func.gii")
warpcli.sample("series.nii.gz", "left.surf.gii", output="waste.func.gii")
run("wb_command -metric-math x reread.func.gii -var x waste.func.gii")

walks = [rng.normal(0, 1.5, (length, 3)).cumsum(0) for length in (2, 9, 5, 14)]
nib.streamlines.save(nib.streamlines.Tractogram(walks, affine_to_rasmm=np.eye(4)), "waste.tck")
run("tckedit waste.tck tracks.tck -force -quiet")
run("tcktransform tracks.tck warp.nii.gz by_warp.tck -force -quiet")
warpcli.points("tracks.tck", "mrtrix:warp.nii.gz,invert", "waste-moved.tck")
run("tckedit waste-moved.tck reread.tck -force -quiet")

for path in Path().glob("waste*"):
    path.unlink()
for path in Path().glob("*.gii"):
    without_provenance(path)
