"""A transform for each frame, composed with the rest of the chain."""

import tracemalloc

import nibabel as nib
import numpy as np
import pytest
from helpers import (
    assert_close,
    move,
    nifti,
    noise,
    random_affine,
    random_matrix,
    saved,
    scipy_at,
    smooth_field,
    world_points,
)
from PIL import Image

import warpcli
from warpcli import Transform

SHAPE, FRAMES = (12, 14, 10), 11


@pytest.fixture
def study(rng, tmp_path):
    """A series, its motion, a shared field, and where each frame is read."""
    affine, fixed = random_affine(rng, SHAPE), random_affine(rng, SHAPE)
    series = nifti(noise(rng, (*SHAPE, FRAMES)), affine)
    motion, vectors = np.array([random_matrix(rng) for _ in range(FRAMES)]), smooth_field(rng, SHAPE)
    field = saved(nifti(vectors, fixed), tmp_path / "field.nii.gz")
    points = world_points(SHAPE, fixed) + vectors
    return series, motion, f"world:{field}", [move(np.linalg.inv(m @ affine), points) for m in motion]


def frames_at(series, positions):
    return np.stack([scipy_at(series.dataobj[..., n], at) for n, at in enumerate(positions)], axis=-1)


def test_each_frame_goes_through_its_own_matrix_and_the_shared_field(engine, study):
    series, motion, field, positions = study
    result = warpcli.apply(series, [Transform("world", motion), field], **engine)
    assert_close(result.data, frames_at(series, positions))


def test_a_folder_is_read_in_natural_order(study, tmp_path):
    series, motion, field, positions = study
    (folder := tmp_path / "motion").mkdir()
    (folder / ".DS_Store").write_bytes(b"\0")
    for n, matrix in enumerate(motion):
        np.savetxt(folder / f"frame{n}.txt", matrix)
    assert_close(warpcli.apply(series, [f"world:{folder}", field]).data, frames_at(series, positions))
    np.savetxt(folder / "mean.txt", np.eye(4))
    with pytest.raises(warpcli.InputError, match=r"mean\.txt"):
        warpcli.apply(series, [f"world:{folder}"])


def test_a_folder_may_hold_a_field_for_each_frame(engine, rng, tmp_path):
    affine = random_affine(rng, SHAPE)
    series, fields = nifti(noise(rng, (*SHAPE, 3)), affine), [smooth_field(rng, SHAPE) for _ in range(3)]
    for n, field in enumerate(fields):
        saved(nifti(field, affine), tmp_path / f"warp{n}.nii")
    positions = [move(np.linalg.inv(affine), world_points(SHAPE, affine) + field) for field in fields]
    assert_close(warpcli.apply(series, f"world:{tmp_path}", **engine).data, frames_at(series, positions))


def test_coverage_is_where_every_frame_has_data(engine, study, tmp_path):
    series, motion, field, positions = study
    warpcli.apply(series, [Transform("world", motion), field], coverage=tmp_path / "mask.nii.gz", **engine)
    expected = ((np.array(positions) >= -0.5) & (np.array(positions) < np.array(SHAPE) - 0.5)).all((0, -1))
    assert 0 < expected.mean() < 1
    np.testing.assert_array_equal(nib.load(tmp_path / "mask.nii.gz").dataobj, expected)


def test_a_coverage_that_cannot_be_written_stops_the_job_before_it_starts(study, tmp_path):
    with pytest.raises(warpcli.InputError, match="same file"):
        warpcli.apply(study[0], [], tmp_path / "out.nii", coverage=tmp_path / "out.nii")
    assert not (tmp_path / "out.nii").exists()


@pytest.mark.slow
def test_ten_times_the_frames_take_about_the_same_memory(rng, tmp_path):
    shape, peaks = (32, 32, 32), []
    affine = random_affine(rng, shape)
    field = saved(nifti(smooth_field(rng, shape), affine), tmp_path / "field.nii")
    for frames in (2, 30, 300):
        path = saved(nifti(np.ones((*shape, frames), np.float32), affine), tmp_path / "bold.nii.gz")
        chain = [Transform("world", np.array([random_matrix(rng) for _ in range(frames)])), f"world:{field}"]
        tracemalloc.start()
        warpcli.apply(path, chain, tmp_path / "out.nii", overwrite=True, engine="fused", threads=1)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.5 * peaks[1]


def test_a_pictures_coverage_is_written_as_a_picture(tmp_path):
    warpcli.apply(np.ones((4, 6), np.uint8), "translate:2,0", coverage=tmp_path / "mask.png")
    assert np.array(Image.open(tmp_path / "mask.png")).tolist() == [[0, 0, 1, 1, 1, 1]] * 4


def test_an_unmarked_folder_is_refused_with_advice_to_name_the_folder(tmp_path):
    np.savetxt(tmp_path / "MAT_0000", np.eye(4))
    with pytest.raises(warpcli.InputError) as refusal:
        warpcli.info(tmp_path)
    assert f"FORMAT:{tmp_path}. " in refusal.value.hint
