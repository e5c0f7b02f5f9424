"""Make this folder's files with NiftyReg 1.5.69: `python tests/stored/niftyreg/make.py`."""

import os
import subprocess
import sys
from pathlib import Path

import nibabel as nib
import numpy as np

sys.path.insert(0, str(Path(__file__).parents[2]))
from helpers import homogeneous, nifti, random_affine, random_matrix, random_volume, world_points


def run(command):
    subprocess.run(command.split(), check=True, stdout=subprocess.DEVNULL)


def blobs(shape, affine, shift):
    """Something smooth to register, with the same features wherever its grid lies."""
    points = world_points(shape, affine) if len(shape) == 3 else world_points((*shape, 1), affine)[:, :, 0]
    points = points + shift * np.sin(points[..., ::-1] / 5)
    return nifti((100 + 30 * np.sin(points / 3).sum(-1)).astype(np.float32), affine)


def plane(angle, spacing, origin):
    c, s = np.cos(angle), np.sin(angle)
    return homogeneous(np.array([[c, -s, 0], [s, c, 0], [0, 0, 1]]) * (*spacing, 1), (*origin, 0))


def register(end):
    images = f"-ref fixed{end}.nii.gz -flo moving{end}.nii.gz"
    run(f"reg_f3d {images} -aff affine{end}.txt -sx -3 -ln 1 -maxit 8 -cpp cpp{end}.nii.gz -res waste.nii")
    for kind in ("def", "disp"):
        run(f"reg_transform -ref fixed{end}.nii.gz -{kind} cpp{end}.nii.gz {kind}{end}.nii.gz")
    for name in (f"affine{end}.txt", f"cpp{end}.nii.gz"):
        run(f"reg_resample {images} -inter 1 -trans {name} -res by_{name.partition('.')[0]}.nii.gz")


os.chdir(Path(__file__).parent)
rng = np.random.default_rng(1)
for name, shape, hand, shift in (("fixed", (8, 9, 7), -1, 0), ("moving", (11, 12, 10), 1, 1)):
    nib.save(blobs(shape, random_affine(rng, shape, hand), shift), f"{name}.nii.gz")
nib.save(blobs((12, 10), plane(0.3, (-1.5, 2), (10, -7)), 0), "fixed2d.nii.gz")
nib.save(blobs((15, 16), plane(-0.2, (2, 1.7), (-15, -10)), 1), "moving2d.nii.gz")
run("reg_transform -makeAff 0.1 -0.15 0.2 1 -2 0.5 1.05 0.95 1 0.05 0 0 affine.txt")
run("reg_transform -makeAff 0 0 0.2 1 -2 0 1.05 0.95 1 0 0 0 affine2d.txt")
register("")
register("2d")
images = "-ref fixed.nii.gz -flo moving.nii.gz"

# Positions on a grid that reaches far past the fields.
wide = random_volume(rng, (7, 8, 6))
nib.save(nifti(np.zeros(wide.shape, np.uint8), np.diag([4, 4, 4, 1]) @ wide.affine), "wide.nii.gz")
np.savetxt("waste.txt", np.eye(4))
run("reg_transform -ref wide.nii.gz -def waste.txt waste_identity.nii")
for name in ("cpp", "def"):
    grids = "-ref wide.nii.gz -ref2 fixed.nii.gz"
    run(f"reg_transform {grids} -comp waste_identity.nii {name}.nii.gz wide_{name}.nii.gz")

knots = nib.load("cpp.nii.gz")
for _ in range(2):
    content = random_matrix(rng, bend=0.05).astype("f4").tobytes() + bytes(8)
    knots.header.extensions.append(nib.nifti1.Nifti1Extension(0, content))
nib.save(knots, "cpp_matrices.nii.gz")
run(f"reg_resample {images} -inter 1 -trans cpp_matrices.nii.gz -res by_cpp_matrices.nii.gz")

# Velocities. reg_f3d keeps an affine in two extensions; the other kinds are the files above, marked anew.
run(f"reg_f3d {images} -vel -aff affine.txt -sx -3 -ln 1 -maxit 8 -cpp velocity_affine.nii.gz -res waste.nii")
flat = "-ref fixed2d.nii.gz -flo moving2d.nii.gz"
run(f"reg_f3d {flat} -vel -sx -3 -ln 1 -maxit 8 -cpp velocity2d.nii.gz -res waste.nii")
run("reg_transform -ref fixed.nii.gz -flow velocity_affine.nii.gz flow_affine.nii.gz")
for name, plain, kind, steps in (
    ("knots", "cpp", 5, 4),
    ("positions", "def", 3, -5),
    ("moves", "disp", 4, 6),
):
    marked = nib.load(f"{plain}.nii.gz")
    marked.header["intent_p1"], marked.header["intent_p2"] = kind, steps
    nib.save(marked, "waste_marked.nii")
    run(f"reg_resample {images} -inter 1 -trans waste_marked.nii -res by_velocity_{name}.nii.gz")
for name, pair in (("velocity_affine", images), ("flow_affine", images), ("velocity2d", flat)):
    run(f"reg_resample {pair} -inter 1 -trans {name}.nii.gz -res by_{name}.nii.gz")

for path in [*Path().glob("waste*"), *Path().glob("*_backward.nii.gz")]:
    path.unlink()
