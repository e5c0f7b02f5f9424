"""Write the inputs in this folder, and what ANTs (2.6.5) and MRtrix (3.0.3) make of them.

Run it with both on the PATH. The two grids are oblique, and of opposite handedness.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import nibabel as nib
import numpy as np
from scipy.spatial.transform import Rotation

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parents[1]))

from helpers import homogeneous, nifti, random_affine, world_points  # noqa: E402

SOURCE, TARGET = (7, 6, 7), (6, 7, 6)
LPS = np.diag([-1.0, -1.0, 1.0, 1.0])


def run(command):
    subprocess.run(command.split(), check=True, stdout=subprocess.DEVNULL)


def save(name, data, affine, intent=0):
    image = nifti(data.astype(np.float32), affine)
    image.header["intent_code"] = intent
    nib.save(image, name)


def save_itk(name, matrix):
    numbers = " ".join(map(str, [*matrix[:3, :3].ravel(), *matrix[:3, 3]]))
    Path(name).write_text(
        "#Insight Transform File V1.0\n#Transform 0\nTransform: AffineTransform_double_3_3\n"
        f"Parameters: {numbers}\nFixedParameters: 0 0 0\n"
    )


def write_inputs(rng):
    source, target = random_affine(rng, SOURCE, 1), random_affine(rng, TARGET, -1)
    save("reference.nii.gz", np.zeros(TARGET), target)
    save("vectors.nii.gz", rng.integers(-8, 9, (*SOURCE, 1, 3)) / 8, source, 1007)
    roots = rng.integers(-1, 2, (*SOURCE, 1, 3, 3))
    rows, columns = np.tril_indices(3)
    save("tensors.nii.gz", (roots @ roots.mT + np.eye(3))[..., rows, columns] / 4, source, 1005)

    rigid = homogeneous(Rotation.from_rotvec([0.3, 0.2, -0.4]).as_matrix(), [0.5, -0.3, 0.2])
    save_itk("rigid.tfm", rigid)
    save_itk("sheared.tfm", rigid @ homogeneous([[1.1, 0.2, 0], [0, 0.9, 0.1], [0, 0, 1]]))
    np.savetxt("rigid.txt", LPS @ rigid @ LPS)
    # Gentle, since ANTs inverts a field's Jacobian only to first order.
    points = world_points(TARGET, target) @ LPS[:3, :3]
    bend = np.einsum("...i,...j,ijk->...k", points, points, rng.uniform(-0.003, 0.003, (3, 3, 3)))
    save("field.nii.gz", (np.cross([0.03, 0.02, -0.04], points) + bend)[..., None, :], target, 1007)

    directions = rng.normal(size=(3, 13))
    directions /= np.linalg.norm(directions, axis=0)
    directions[:, 0] = 0
    np.savetxt("dwi.bvec", directions, "%.8f")
    Path("dwi.bval").write_text("0" + " 1000" * 12 + "\n")
    tensor = np.array([[1.5, 0.4, 0.2], [0.4, 0.8, -0.1], [0.2, -0.1, 0.5]])
    signal = np.exp(-np.einsum("in,ij,jn->n", directions, tensor, directions))
    save("dwi.nii.gz", np.broadcast_to(signal, (*SOURCE, 13)), source)


def run_ants():
    apply = "antsApplyTransforms -d 3 --float -r reference.nii.gz"
    for name in ("rigid.tfm", "sheared.tfm", "field.nii.gz"):
        for kind in (1, 6):
            run(f"{apply} -e {kind} -i vectors.nii.gz -t {name} -o ants_e{kind}_{name.split('.')[0]}.nii.gz")
    # ANTs blends the logarithms of tensors, so only a copying kernel isolates the turning.
    for name in ("rigid", "sheared"):
        run(f"{apply} -e 2 -n NearestNeighbor -i tensors.nii.gz -t {name}.tfm -o ants_e2_{name}.nii.gz")
    run("ReorientTensorImage 3 tensors.nii.gz ants_reoriented_rigid.nii.gz rigid.tfm")


def run_mrtrix(scratch):
    quiet = "-quiet -force"
    run(
        f"mrtransform {quiet} dwi.nii.gz -fslgrad dwi.bvec dwi.bval -linear rigid.txt -reorient_fod no "
        f"-template reference.nii.gz -interp nearest -oversample 1 {scratch}/moved.mif"
    )
    run(
        f"mrconvert {quiet} {scratch}/moved.mif -strides reference.nii.gz {scratch}/moved.nii "
        f"-export_grad_fsl mrtrix_rigid.bvec {scratch}/moved.bval"
    )
    # Tensors fitted before and after the move show how MRtrix's own layout turns.
    fit = f"dwi2tensor {quiet}"
    run(f"{fit} dwi.nii.gz -fslgrad dwi.bvec dwi.bval mrtrix_tensors.nii.gz")
    run(f"{fit} {scratch}/moved.nii -fslgrad mrtrix_rigid.bvec dwi.bval mrtrix_tensors_rigid.nii.gz")


if __name__ == "__main__":
    os.chdir(HERE)
    write_inputs(np.random.default_rng(3))
    run_ants()
    with tempfile.TemporaryDirectory() as folder:
        run_mrtrix(folder)
