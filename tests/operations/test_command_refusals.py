"""A command that lacks something, or whose options contradict each other, says so and writes nothing."""

from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
from helpers import nifti, saved

import warpcli
from warpcli import InputError

FLAT = "theta:1,0,0,0;0,1,0,0;0,0,0,0"


@pytest.fixture(autouse=True)
def files(refused):
    np.save("in.npy", np.ones((4, 5), np.float32))
    np.save("blank.npy", np.full((4, 5, 2), np.nan, np.float32))
    np.save("motion.npy", np.stack([np.eye(4)] * 2))
    saved(nifti(np.ones((3, 4, 5, 3), np.float32), np.eye(4)), "in.nii")
    saved(nib.Nifti1Image(np.ones((3, 4, 5), np.float32), None), "unplaced.nii")
    np.savetxt("in.bvec", np.eye(3))
    Path("points.csv").write_text("x,y,value_0,value_1\n0,0,1,2\n")
    Path("voxels.csv").write_text("batch,x,y,z\n0,1,1,1\n")


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("apply in.npy out.npy --layout fsl", "--layout means nothing"),
        ("apply in.npy out.npy --bvecs in.bvec out.bvec", "placed in the scanner"),
        (f"apply in.nii out.nii -t {FLAT} --bvecs in.bvec out.bvec", "flattens space"),
        ("apply in.npy out.npy -t pixel:1,0,0;0,1,0;-0.4,0,1 --fit", "horizon crosses the picture"),
        ("resize in.npy out.npy --factor 1e12", "is too large"),
        ("convert out.txt --to itk", "There is no transform"),
        ("convert out.txt -t translate:1,2,3 --to world --absolute --source in.nii", "nothing for a matrix"),
        ("convert out.nii -t world:motion.npy --to itk --field --target in.nii", "can hold one field"),
        (
            "convert out.txt -t translate:1,2,3 --to mrtrix --source unplaced.nii",
            "neither an sform nor a qform",
        ),
        ("scatter points.csv out.npy", "needs the grid"),
        ("scatter points.csv out.npy -r in.npy --onto", "1 value(s) in each cell, but each point has 2"),
        ("upsample-voxels voxels.csv out.csv", "needs the size of the fine lattice"),
        ("upsample-voxels voxels.csv out.csv --range 3000000", "more than 2^63 cells"),
    ],
)
def test_a_job_that_cannot_be_done_is_refused_with_its_cause(refused, line, words):
    refused(line, words)


def test_fit_is_refused_when_no_part_of_the_image_lands(refused):
    refused("apply in.npy out.npy -t pixel:blank.npy,invert --fit", "No part of the")


def test_a_mistyped_keyword_is_refused_with_the_right_one():
    with pytest.raises(InputError, match=r"no option 'intrep'.*'interp'"):
        warpcli.apply("in.npy", "flip:x", "out.npy", intrep="cubic")
    assert not Path("out.npy").exists()


def test_a_dry_run_has_no_data():
    result = warpcli.apply("in.npy", "flip:x", dry_run=True)
    with pytest.raises(InputError, match="dry run"):
        _ = result.data
