"""Make y_moving.nii: `python tests/stored/spm/make.py`. nibabel writes it, with the marks that SPM sets."""

import sys
from pathlib import Path

import nibabel as nib
import numpy as np

sys.path.insert(0, str(Path(__file__).parents[2]))
from helpers import random_affine, smooth_field, world_points

rng, shape = np.random.default_rng(3), (7, 9, 8)
affine = random_affine(rng, shape, -1)
positions = world_points(shape, affine) + smooth_field(rng, shape)
image = nib.Nifti1Image(positions[:, :, :, None].astype(np.float32), affine)
image.header.set_intent("vector", name="Mapping")
image.header["descrip"] = "Deformation field"
nib.save(image, Path(__file__).with_name("y_moving.nii"))
