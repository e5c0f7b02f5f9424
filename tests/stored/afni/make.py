"""Make this folder's files, with AFNI 25.0.00's 3dvolreg and 3dcalc."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import nibabel as nib
import numpy as np
from scipy.spatial.transform import Rotation

HERE = Path(__file__).parent
sys.path.insert(0, str(HERE.parents[1]))
from helpers import homogeneous, move, nifti, random_affine, saved, world_points  # noqa: E402

rng = np.random.default_rng(0)
shape = (20, 21, 19)
affine = random_affine(rng, shape)
points, centres = world_points(shape, affine), rng.uniform(-6, 6, (4, 3))
motions = [((0, 0, 0), (0, 0, 0)), ((0.08, -0.05, 0.1), (2, -1.5, 1))]
frames = []
for turn, shift in motions:
    moved = move(homogeneous(Rotation.from_rotvec(turn).as_matrix(), shift), points)
    frames.append(sum(100 * np.exp(-((moved - centre) ** 2).sum(-1) / 30) for centre in centres))
saved(nifti(np.stack(frames, -1).round().astype(np.int16), affine), HERE / "series.nii.gz")
command = (
    "3dvolreg -overwrite -zpad 4 -final linear -1Dmatrix_save motion -prefix corrected.nii.gz series.nii.gz"
)
subprocess.run(command.split(), cwd=HERE, check=True)
# Without the extension, which holds a history with the user's name.
corrected = nib.load(HERE / "corrected.nii.gz")
saved(nifti(np.asarray(corrected.dataobj), corrected.affine), HERE / "corrected.nii.gz")

# The grid, in LPS, that AFNI works on for each of these oblique and sheared ones.
grids = []
for _ in range(24):
    affine = random_affine(rng, (4, 4, 4)) @ homogeneous(np.eye(3) + rng.uniform(-0.2, 0.2, (3, 3)))
    with tempfile.TemporaryDirectory() as folder:
        saved(nifti(np.ones((4, 4, 4), np.float32), affine), f"{folder}/a.nii")
        subprocess.run(["3dcalc", "-a", "a.nii", "-expr", "a", "-prefix", "b"], cwd=folder, check=True)
        cardinal = nib.load(f"{folder}/b+orig.HEAD").header.info["IJK_TO_DICOM"]
    grids.append(json.dumps({"affine": affine[:3].ravel().round(6).tolist(), "cardinal": cardinal}))
(HERE / "cardinal.jsonl").write_text("\n".join(grids) + "\n")
