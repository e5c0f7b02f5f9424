"""`--header-only` moves the matrix, and keeps what is stored."""

import shlex
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
import tifffile
import zarr
from helpers import (
    assert_close,
    assert_same,
    homogeneous,
    move,
    nifti,
    noise,
    random_affine,
    random_directions,
    random_matrix,
    saved,
)

import warpcli
from warpcli.errors import InputError, StrictError

SHAPE = 6, 7, 5


@pytest.fixture(autouse=True)
def head(tmp_path, monkeypatch, rng):
    monkeypatch.chdir(tmp_path)
    image = nifti(rng.integers(-3000, 3000, (*SHAPE, 3), np.int16), random_affine(rng, SHAPE, 1))
    image.header.set_slope_inter(0.37, -30)
    image.header.set_dim_info(1, 0, 2)
    image.header.set_slice_times([0, 0.3, 0.1, 0.4, 0.2])
    return nib.load(saved(image, "head.nii.gz"))


def pulling(matrix):
    """MRtrix's matrices take the target's RAS mm to the source's."""
    np.savetxt("m.txt", matrix)
    return "mrtrix:m.txt"


@pytest.mark.parametrize("name", ["o.nii", "o.nii.gz"])
def test_the_matrix_moves_and_all_else_stays(head, rng, engine, name):
    matrix = homogeneous(random_directions(rng, handedness=1), (3, -2, 7))
    result = warpcli.apply("head.nii.gz", pulling(matrix), name, header_only=True, strict=True, **engine)
    moved = nib.load(name)
    assert_close(moved.get_sform(), np.linalg.inv(matrix) @ head.affine)
    assert_close(moved.get_qform(), moved.get_sform(), atol=1e-3)
    assert_same(moved.dataobj.get_unscaled(), head.dataobj.get_unscaled())
    assert (moved.dataobj.slope, moved.dataobj.inter) == (head.dataobj.slope, head.dataobj.inter)
    assert moved.header.get_dim_info() == (1, 0, 2)
    assert moved.header.get_slice_times() == head.header.get_slice_times()
    assert_same(result.data, head.get_fdata().astype(np.float32))


def test_a_result_in_memory_has_real_values_and_the_moved_matrix(head):
    result = warpcli.apply(head, "translate:1.5,0,-2", header_only=True)
    assert_same(result.data, head.get_fdata().astype(np.float32))
    assert_close(result.affine, homogeneous(np.eye(3), (1.5, 0, -2)) @ head.affine)


def test_a_shear_leaves_no_qform_that_says_otherwise(head, rng):
    matrix = random_matrix(rng)
    warpcli.apply("head.nii.gz", pulling(matrix), "o.nii", header_only=True)
    moved = nib.load("o.nii")
    assert_close(moved.affine, np.linalg.inv(matrix) @ head.affine)
    assert moved.header["qform_code"] == 0


def test_the_reference_lends_the_name_of_its_space_but_not_its_grid(head):
    template = nifti(np.zeros((3, 3, 3), np.uint8), np.diag([9.0, 9, 9, 1]))
    template.set_sform(template.affine, "mni")
    warpcli.apply("head.nii.gz", "translate:1,2,3", "o.nii", reference=template, header_only=True)
    moved = nib.load("o.nii")
    assert (moved.shape, moved.header["sform_code"]) == (head.shape, 4)
    assert_close(moved.affine, homogeneous(np.eye(3), (1, 2, 3)) @ head.affine)


def test_a_volume_with_no_form_gets_one(rng):
    formless = nib.load(saved(nib.Nifti1Image(noise(rng, SHAPE), None), "formless.nii"))
    warpcli.apply("formless.nii", "translate:1,2,3", "o.nii", header_only=True)
    assert_close(nib.load("o.nii").affine, homogeneous(np.eye(3), (1, 2, 3)) @ formless.affine)


def test_a_2d_header_keeps_the_height_of_its_plane(rng):
    affine = homogeneous(np.diag([2.0, 3, 4]), (5, 6, 70))
    warpcli.apply(nifti(noise(rng, (6, 7)), affine), "translate:1,2", "o.nii", header_only=True)
    assert_close(move(nib.load("o.nii").affine, np.zeros(3)), np.array([6, 8, 70]))


def test_a_store_takes_a_shift_but_no_turn(rng):
    values = noise(rng, SHAPE)
    warpcli.apply(nifti(values, np.diag([-2.0, -2, 2, 1])), (), "in.ome.zarr")
    warpcli.apply("in.ome.zarr", pulling(homogeneous(np.eye(3), (1, 2, -3))), "o.ome.zarr", header_only=True)
    group = zarr.open_group("o.ome.zarr", mode="r")
    (level,) = group.attrs["ome"]["multiscales"][0]["datasets"]
    assert level["coordinateTransformations"][1]["translation"] == pytest.approx([3, 2, 1])
    assert_same(group[level["path"]][...], values.T)
    with pytest.raises(InputError, match="oblique"):
        warpcli.apply("in.ome.zarr", "rotate:10", "turned.ome.zarr", header_only=True)


def test_a_stack_that_only_its_orientation_mirrors_says_so(rng):
    sizes = {"PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5, "PhysicalSizeZ": 2}
    tifffile.imwrite("in.ome.tif", noise(rng, SHAPE), metadata={"axes": "ZYX", **sizes})
    warpcli.apply("in.ome.tif", (), "in.ome.zarr")
    assert not warpcli.apply("in.ome.zarr", "translate:1,2,0", "a.ome.zarr", header_only=True).warnings
    (said,) = warpcli.apply("in.ome.zarr", "flip:x", "b.ome.zarr", header_only=True).warnings
    assert "orientation" in said


@pytest.mark.parametrize("handedness", [1, -1])
def test_gradient_directions_change_only_in_a_mirror(rng, handedness):
    """FSL counts them along the voxels' axes, with x reversed in a right-handed grid."""
    np.savetxt("head.bvec", directions := random_directions(rng))
    transform = pulling(homogeneous(random_directions(rng, handedness=handedness)))
    warpcli.apply("head.nii.gz", transform, "o.nii", header_only=True, bvecs=("head.bvec", "o.bvec"))
    assert_close(np.loadtxt("o.bvec"), directions * [[handedness], [1], [1]])
    if handedness > 0:
        warpcli.apply("head.nii.gz", transform, header_only=True, strict=True)
    else:
        with pytest.raises(StrictError, match="--bvecs"):
            warpcli.apply("head.nii.gz", transform, header_only=True, strict=True)


@pytest.mark.slow
def test_a_batch_a_pipeline_and_a_dry_run_move_it_alike(head, cli):
    Path("p.yaml").write_text(
        "steps: {a: {input: head.nii.gz, output: step.nii, transform: 'translate:1,2,3', header-only: true}}"
    )
    warpcli.run("p.yaml", jobs=1)
    warpcli.batch("head.nii.gz", "translate:1,2,3", out_dir="all", header_only=True, jobs=1)
    planned = warpcli.apply("head.nii.gz", "translate:1,2,3", "o.nii", header_only=True, dry_run=True)
    for affine in (
        nib.load("step.nii").affine,
        nib.load("all/head.nii.gz").affine,
        planned.details["affine"],
    ):
        assert_close(np.array(affine), homogeneous(np.eye(3), (1, 2, 3)) @ head.affine)
    assert "header only: yes" in planned.text
    assert "dtype: int16" in planned.text
    assert not Path("o.nii").exists()


@pytest.mark.parametrize(
    ("job", "words"),
    [
        ("head.nii.gz o.nii -t pixel:field.npy", "field.npy is a field"),
        ("head.nii.gz o.nii -t world:motion.npy", "one for each frame"),
        ("plane.nii o.nii -t 'pixel:1,0,0;0,1,0;0.01,0,1'", "homography"),
        ("head.nii.gz o.nii -t 'pixel:1,0,0,0;1,0,0,0;0,0,1,0'", "singular"),
        ("head.nii.gz o.nii --fit", "--fit asks for another grid"),
        ("head.nii.gz o.nii --shape 3,3,3", "--shape asks for another grid"),
        ("head.nii.gz o.nii -t scale:2 --modulate", "keeps every value"),
        ("head.nii.gz o.nii --dtype uint8", "--dtype converts"),
        ("head.nii.gz o.tif -t rotate:5", "o.tif cannot hold"),
        ("head.nii.gz o.npy -t rotate:5", "o.npy cannot hold"),
        ("bare.npy o.nii -t rotate:5", "no header that places it"),
    ],
)
def test_what_no_header_can_do_is_refused(rng, cli, job, words):
    np.save("field.npy", noise(rng, (*SHAPE, 3)))
    np.save("motion.npy", [random_matrix(rng) for _ in range(3)])
    saved(nifti(noise(rng, (6, 7)), np.eye(4)), "plane.nii")
    np.save("bare.npy", noise(rng, (6, 7)))
    result = cli("apply", *shlex.split(job), "--header-only")
    assert result.exit_code == 2
    assert words in " ".join(result.stderr.split())
    assert not list(Path().glob("o.*"))
