"""AFNI's matrices and fields, judged by what 3dvolreg and 3dcalc gave, and by nitransforms."""

import json

import nibabel as nib
import nitransforms as nt
import numpy as np
import pytest
from helpers import (
    STORED_FILES,
    assert_close,
    homogeneous,
    move,
    nifti,
    noise,
    random_matrix,
    random_volume,
    saved,
    scipy_at,
    smooth_field,
    volume_at,
    world_points,
)

import warpcli
from warpcli import InputError, Transform

STORED = STORED_FILES / "afni"
LPS = np.diag([-1.0, -1, 1, 1])
SHAPE = (7, 8, 6)
# Each voxel-to-RAS matrix, with the voxel-to-LPS matrix that AFNI works on in its place.
GRIDS = [
    [np.vstack([np.reshape(json.loads(line)[key], (3, 4)), (0, 0, 0, 1)]) for key in ("affine", "cardinal")]
    for line in (STORED / "cardinal.jsonl").read_text().splitlines()
]


def plain_volume(rng, shape=SHAPE):
    linear = np.eye(3)[rng.permutation(3)] * rng.choice([-1, 1], 3) * rng.uniform(1.5, 2.5, 3)
    return nifti(noise(rng, shape), homogeneous(linear, -linear @ shape / 2).astype(np.float32))


def afni_at(volume, cardinal, points):
    return scipy_at(volume.get_fdata(), move(np.linalg.inv(cardinal), points), mode="nearest")


def save_field(vectors, affine, path):
    return saved(nifti(vectors[:, :, :, None], affine), path)


def test_motion_in_an_oblique_series_is_undone_as_3dvolreg_did():
    result = warpcli.apply(STORED / "series.nii.gz", [f"afni:{STORED / 'motion.aff12.1D'}"], dtype="float32")
    expected = nib.load(STORED / "corrected.nii.gz").get_fdata()
    # 3dvolreg turns by four shears, which blur a little more than one interpolation.
    assert_close(result.data, expected, atol=0.04 * expected.max())
    assert np.abs(nib.load(STORED / "series.nii.gz").get_fdata() - expected).max() > 0.2 * expected.max()


def test_a_matrix_works_between_the_grids_that_afni_puts_in_place_of_oblique_ones(rng):
    for (source, source_lps), (target, target_lps) in zip(GRIDS[::2], GRIDS[1::2], strict=True):
        moving, fixed = (nib.Nifti1Image(noise(rng, SHAPE), affine) for affine in (source, target))
        matrix = source_lps @ random_matrix(rng, shift=0.5) @ np.linalg.inv(target_lps)
        link = Transform("afni", matrix[:3].reshape(1, 12))
        result = warpcli.apply(moving, [link], reference=fixed, padding="border")
        assert_close(result.data, afni_at(moving, source_lps, move(matrix, world_points(SHAPE, target_lps))))


@pytest.mark.parametrize("shape", [(1, 12), (3, 4), (4, 4)])
def test_each_layout_of_cat_matvec_is_read(rng, tmp_path, shape):
    source, target, matrix = plain_volume(rng), plain_volume(rng), random_matrix(rng)
    np.savetxt(tmp_path / "m.1D", np.resize(matrix, shape), header="a comment")
    expected = volume_at(source, move(LPS @ matrix @ LPS, world_points(SHAPE, target.affine)))
    assert_close(warpcli.apply(source, [f"afni:{tmp_path / 'm.1D'}"], reference=target).data, expected)


def test_a_grid_that_nothing_names_is_taken_as_not_oblique(rng):
    source, target, matrix = random_volume(rng), random_volume(rng), random_matrix(rng)
    still = Transform("world", np.eye(4))
    result = warpcli.apply(source, [still, Transform("afni", matrix), still], reference=target)
    points = move(LPS @ matrix @ LPS, world_points(target.shape, target.affine))
    assert_close(result.data, volume_at(source, points))


@pytest.mark.parametrize("named_by", ["header", "reference", "option"])
def test_a_field_finds_its_oblique_base_however_that_is_named(rng, tmp_path, named_by):
    (source, source_lps), (target, target_lps) = GRIDS[:2]
    moving, base = (nib.Nifti1Image(noise(rng, SHAPE), affine) for affine in (source, target))
    points = world_points(SHAPE, target_lps)
    vectors = (world_points(SHAPE, source_lps) - points + smooth_field(rng, SHAPE)).astype(np.float32)
    header = target if named_by == "header" else LPS @ target_lps
    path = saved(nib.Nifti1Image(vectors[:, :, :, None], header), tmp_path / "warp.nii")
    link = Transform("afni", path, target=base if named_by == "option" else None)
    reference = base if named_by == "reference" else None
    result = warpcli.apply(moving, [link], reference=reference, padding="border")
    assert_close(result.data, afni_at(moving, source_lps, points + vectors))


def test_a_plain_field_gives_its_grid_and_moves_nothing_beyond_it(rng, tmp_path):
    source, wide = plain_volume(rng, (9, 9, 9)), plain_volume(rng)
    field = save_field(np.full((3, 8, 6, 3), 1.5, np.float32), wide.affine, tmp_path / "warp.nii")
    points = world_points(SHAPE, wide.affine)
    points[:3] += (-1.5, -1.5, 1.5)
    expected = volume_at(source, points)
    assert_close(warpcli.apply(source, [f"afni:{field}"], reference=wide).data, expected)
    assert_close(warpcli.apply(source, [f"afni:{field}"]).data, expected[:3])


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("a.1D", "# 3dAllineate parameters:\n1 2 3 4 5 6 1 1 1 0 0 1", "parameters"),
        ("a.param.1D", "1 2 3 4 5 6 1 1 1 0 0 1", "parameters"),
        ("dfile.1D", "0 0 0 1 2 3", "12 to a line"),
        ("a.1D", "1 0 0 0 0 1 0 0 0 0 0 0", "singular"),
        ("a.1D", "1 0 0 0 0 1 0 0 0 0 1 0\n1 0 0 0 0 1 0 0 0 0 1 nan", "line 2"),
        ("a_WARP+tlrc", "type = string-attribute", "whole name"),
    ],
)
def test_afnis_other_files_are_refused_by_name(rng, tmp_path, name, text, words):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=words):
        warpcli.apply(plain_volume(rng), [f"afni:{tmp_path / name}"])


def test_nitransforms_reads_a_written_matrix_for_each_frame(rng, tmp_path):
    matrices, path = np.array([random_matrix(rng) for _ in range(3)]), tmp_path / "m.aff12.1D"
    ends = {"source": plain_volume(rng), "target": plain_volume(rng)}
    warpcli.convert(path, [Transform("world", matrices)], to="afni", **ends)
    assert_close(nt.linear.load(path, fmt="afni").matrix, np.linalg.inv(matrices))


def test_what_is_written_for_oblique_images_holds_on_afnis_grids(rng, tmp_path):
    (source, source_lps), (target, target_lps) = GRIDS[2:4]
    moving, fixed = (nib.Nifti1Image(noise(rng, SHAPE), affine) for affine in (source, target))
    matrix = random_matrix(rng)
    chain, options = [Transform("world", np.linalg.inv(matrix))], {"source": moving, "target": fixed}
    expected = source_lps @ np.linalg.inv(source) @ matrix @ target @ np.linalg.inv(target_lps)
    warpcli.convert(tmp_path / "m.1D", chain, to="afni", **options)
    assert_close(np.loadtxt(tmp_path / "m.1D"), expected[:3].ravel())

    warpcli.convert(tmp_path / "w.nii.gz", chain, to="afni", field=True, **options)
    points = world_points(SHAPE, target_lps)
    assert_close(nib.load(tmp_path / "w.nii.gz").get_fdata()[:, :, :, 0], move(expected, points) - points)
    moved = volume_at(moving, move(matrix, world_points(SHAPE, target)))
    assert_close(warpcli.apply(moving, [tmp_path / "w.nii.gz"]).data, moved)


def test_a_written_fields_mark_does_not_pass_to_images_made_of_it(rng, tmp_path):
    field, volume = tmp_path / "w.nii", plain_volume(rng)
    warpcli.convert(field, ["rotate:10"], to="afni", field=True, source=volume, target=volume)
    warpcli.apply(field, ["rotate:10"], output=tmp_path / "out.nii")
    assert nib.load(field).header.extensions.get_codes() == [4]
    assert not nib.load(tmp_path / "out.nii").header.extensions
