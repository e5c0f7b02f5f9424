"""Make this folder's files, with MRtrix 3.0.3's transformconvert and fslpy 3.29.1."""

import subprocess
import sys
from pathlib import Path

import nibabel as nib
import numpy as np
from fsl.data.image import Image
from fsl.transform import fnirt, nonlinear

HERE = Path(__file__).parent
sys.path.insert(0, str(HERE.parents[1]))
from helpers import nifti, random_matrix, random_volume, saved  # noqa: E402

rng = np.random.default_rng(0)
saved(random_volume(rng, (9, 11, 10), 1), HERE / "right.nii.gz")
saved(random_volume(rng, (11, 9, 10), -1), HERE / "left.nii.gz")
np.savetxt(HERE / "flirt.mat", random_matrix(rng), "%.10f", "  ", "  \n")
for source, target in [("right", "left"), ("left", "right"), ("right", "right")]:
    command = (
        f"transformconvert flirt.mat {source}.nii.gz {target}.nii.gz flirt_import {source}_to_{target}.txt"
    )
    subprocess.run([*command.split(), "-force", "-quiet"], cwd=HERE, check=True)

# As few knots as FNIRT saves: at the target's far edge, the last one that has weight is not in the file.
source, target = (Image(str(HERE / f"{name}.nii.gz")) for name in ("right", "left"))
knots = np.array([3, 5, 4])
counts = np.ceil((np.array(target.shape) + 1) / knots).astype(int) + 2
image = nib.Nifti1Image(rng.uniform(-2, 2, (*counts, 3)).astype(np.float32), None)
header = image.header
header.set_sform(random_matrix(rng), 1)
header.set_qform(nib.affines.from_matvec(np.diag(knots), target.shape), 1)
header["intent_code"] = 2007
header["intent_p1"], header["intent_p2"], header["intent_p3"] = target.pixdim
saved(image, HERE / "coefficients.nii")

spline = fnirt.readFnirt(str(HERE / "coefficients.nii"), source, target)
field = nifti(
    nonlinear.coefficientFieldToDeformationField(spline).data.astype(np.float32), target.voxToWorldMat
)
field.header["intent_code"] = 2006
saved(field, HERE / "field.nii")
