"""The one kind of scratch file, and what is said when there is no room for it."""

import shutil
import tempfile

import nibabel as nib
import numpy as np
import pytest

from warpcli.errors import InputError, MachineError
from warpcli.io.image_files import open_image
from warpcli.io.scratch_files import ScratchFile


def test_it_has_no_name_and_its_mapping_outlives_it(tmp_path):
    scratch = ScratchFile(6, beside=tmp_path / "out.npy")
    mapped = scratch.mapped()
    assert [scratch.write(b"cd", 2), scratch.write(b"ef"), scratch.write(b"ab", 0)] == [2, 4, 0]
    assert scratch.read(1, 3) == b"bcd"
    assert not list(tmp_path.iterdir())
    scratch.close()
    assert mapped.tobytes() == b"abcdef"


def test_its_errors_name_the_output_or_else_the_temporary_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "gone"))
    with pytest.raises(MachineError, match="gone could not be written"):
        ScratchFile()
    with pytest.raises(MachineError, match=r"out\.npy could not be written"):
        ScratchFile(beside=tmp_path / "missing" / "out.npy")


def test_a_gzipped_volume_is_refused_if_its_copy_has_no_room(tmp_path, monkeypatch):
    nib.save(nib.Nifti1Image(np.ones((10, 10, 10), np.uint8), np.eye(4)), path := tmp_path / "in.nii.gz")
    usage = shutil.disk_usage(path)._replace(free=100)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    with pytest.raises(InputError, match=r"in parts\. A scratch copy needs 1 kB, but .* has 100 bytes\. Set"):
        open_image(path).for_any_order()
