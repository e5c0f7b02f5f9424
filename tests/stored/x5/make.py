"""Make this folder's files with nitransforms 25.1.0 and fslpy 3.29.1: `python tests/stored/x5/make.py`."""

import os
import sys
from pathlib import Path

import nitransforms as nt
import numpy as np
from fsl.data.image import Image
from fsl.transform import nonlinear, x5

sys.path.insert(0, str(Path(__file__).parents[2]))
from helpers import nifti, random_matrix, random_volume, smooth_field

os.chdir(Path(__file__).parent)
rng = np.random.default_rng(4)
moving, fixed = random_volume(rng, (8, 7, 9), 1), random_volume(rng, (5, 7, 6), -1)
shifts = nifti(smooth_field(rng, fixed.shape), fixed.affine)

affine = nt.Affine(random_matrix(rng), reference=fixed)
affine.to_filename("nitransforms_linear.x5")
# Saving a chain adds to a file that exists.
Path("nitransforms_chain.x5").unlink(missing_ok=True)
nt.TransformChain([nt.DenseFieldTransform(shifts), affine]).to_filename("nitransforms_chain.x5")

source, target = Image(moving), Image(fixed)
x5.writeLinearX5("fslpy_linear.x5", random_matrix(rng), source, target)
spaces = {"srcSpace": "world", "refSpace": "world", "defType": "relative"}
x5.writeNonLinearX5("fslpy_field.x5", nonlinear.DeformationField(shifts, source, target, **spaces))
