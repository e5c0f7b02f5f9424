"""A NIfTI job does not load pydicom, and a Python user's nibabel and pydicom work afterwards."""

import subprocess
import sys

import nibabel as nib
import numpy as np
import pytest

SCRIPT = """
import sys
import warpcli

warpcli.apply("in.nii", "translate:1,0,0", "out.nii")
assert "nibabel" in sys.modules and not [name for name in sys.modules if name.startswith("pydicom")]

import nibabel
{first}
extension = nibabel.nifti1.Nifti1DicomExtension(2)
import pydicom
assert pydicom.__file__ and isinstance(extension.get_content(), pydicom.Dataset)
extension.get_content().Modality = "MR"
image = nibabel.load("out.nii")
image.header.extensions.append(extension)
nibabel.save(image, "tagged.nii")
assert nibabel.load("tagged.nii").header.extensions[0].get_content().Modality == "MR"
"""


@pytest.mark.slow
def test_nibabel_loads_pydicom_only_when_it_is_used(tmp_path):
    nib.save(nib.Nifti1Image(np.ones((4, 4, 4), np.float32), np.eye(4)), tmp_path / "in.nii")
    for first in ("", "import pydicom"):
        (tmp_path / "out.nii").unlink(missing_ok=True)
        subprocess.run([sys.executable, "-c", SCRIPT.format(first=first)], cwd=tmp_path, check=True)
