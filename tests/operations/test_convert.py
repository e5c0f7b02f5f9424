"""Chains written for torch, OpenCV and SimpleITK."""

import numpy as np
import pytest
import SimpleITK as sitk
import tifffile
import torch
from helpers import (
    assert_close,
    indices,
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
from torch.nn.functional import affine_grid, grid_sample

import warpcli
from warpcli import Transform
from warpcli.transforms.registry import WRITABLE

SHAPE = (9, 11, 10)


@pytest.fixture
def registration(rng, tmp_path):
    """A moving volume, a fixed one, a matrix, a field, and the result of both."""
    moving, fixed, matrix = random_volume(rng), random_volume(rng, (8, 10, 12)), random_matrix(rng)
    vectors = smooth_field(rng, fixed.shape)
    field = saved(nifti(vectors, fixed.affine), tmp_path / "field.nii")
    points = move(np.linalg.inv(matrix), world_points(fixed.shape, fixed.affine) + vectors)
    return moving, fixed, [Transform("world", matrix), f"world:{field}"], volume_at(moving, points)


@pytest.mark.parametrize("align", [False, True])
@pytest.mark.parametrize("shape", [(7, 9), (5, 7, 9)])
def test_a_theta_as_a_grid_is_affine_grid(engine, rng, tmp_path, shape, align):
    theta = np.array([random_matrix(rng, len(shape), shift=0.2)[:-1] for _ in range(2)])
    options = {"to": "grid", "source": np.zeros(shape), "align_corners": align}
    warpcli.convert(tmp_path / "grid.npy", Transform("theta", theta), **options, **engine)
    expected = affine_grid(torch.tensor(theta), (2, 1, *shape), align_corners=align)
    assert_close(np.load(tmp_path / "grid.npy"), expected.numpy(), 1e-5)


@pytest.mark.parametrize("order", [None, "zyx"])
def test_a_registration_reaches_grid_sample(engine, registration, tmp_path, order):
    moving, _, chain, expected = registration
    warpcli.convert(tmp_path / "grid.npy", chain, to="grid", source=moving, order=order, **engine)
    arranged = (lambda array: array) if order else np.transpose
    tensor = torch.tensor(arranged(np.asarray(moving.dataobj)))[None, None]
    result = grid_sample(tensor, torch.tensor(np.load(tmp_path / "grid.npy")), align_corners=False)
    assert_close(arranged(result[0, 0].numpy()), expected)


def test_a_matrix_reaches_affine_grid(registration, tmp_path):
    moving, fixed, (link, _), _ = registration
    warpcli.convert(tmp_path / "theta.npy", link, to="theta", source=moving, target=fixed)
    grid = affine_grid(torch.tensor(np.load(tmp_path / "theta.npy")), (1, 1, *fixed.shape[::-1]), False)
    result = grid_sample(torch.tensor(moving.get_fdata().T)[None, None], grid, align_corners=False)
    points = move(np.linalg.inv(link.data), world_points(fixed.shape, fixed.affine))
    assert_close(result[0, 0].numpy().T, volume_at(moving, points))


def test_a_networks_flow_reaches_itk(rng, tmp_path):
    moving, flow = saved(random_volume(rng), tmp_path / "moving.nii"), smooth_field(rng, SHAPE)
    warpcli.convert(tmp_path / "warp.nii.gz", Transform("pixel", flow), to="itk", source=moving)
    image = sitk.ReadImage(moving)
    warp = sitk.DisplacementFieldTransform(sitk.ReadImage(tmp_path / "warp.nii.gz", sitk.sitkVectorFloat64))
    expected = scipy_at(sitk.GetArrayFromImage(image).T, indices(SHAPE) + flow, mode="nearest")
    found = sitk.GetArrayFromImage(sitk.Resample(image, warp, useNearestNeighborExtrapolator=True)).T
    assert_close(found[2:-2, 2:-2, 2:-2], expected[2:-2, 2:-2, 2:-2], 1e-3)


@pytest.mark.parametrize("name", [name for name in WRITABLE if name != "theta"])
def test_every_formats_field_gives_the_chains_result(registration, tmp_path, name):
    moving, fixed, chain, expected = registration
    path = tmp_path / ("out.x5" if name == "x5" else "out.nii")
    warpcli.convert(path, chain, to=name, source=moving)
    assert_close(warpcli.apply(moving, f"{name}:{path}", reference=fixed).data, expected, 1e-3)


@pytest.mark.parametrize("file", ["H.txt", "H.csv", "H.json", "H.npy", "flow.flo", "flow.npy", "flow.nii"])
def test_a_pictures_homography_is_written_in_pixels(rng, tmp_path, file):
    picture, homography = noise(rng, (12, 15)), np.array([[1, 0.1, 1], [0, 0.9, 2], [0.002, 0.001, 1]])
    link = Transform("pixel", homography)
    warpcli.convert(tmp_path / file, link, to="pixel", source=picture, field="flow" in file)
    expected = scipy_at(picture, move(np.linalg.inv(homography), indices((12, 15))[..., ::-1])[..., ::-1])
    assert_close(warpcli.apply(picture, f"pixel:{tmp_path / file}").data, expected)


@pytest.mark.parametrize(
    ("file", "options", "words"),
    [
        ("out.txt", {}, "--to"),
        ("out.txt", {"to": "elastix"}, "--to cannot be"),
        ("out.txt", {"to": "theta"}, "--source"),
        ("out.npy", {"to": "theta", "field": True}, "--to grid"),
        ("out.nii", {"to": "world"}, "--field"),
        ("out.nii", {"to": "world", "field": True}, "--target"),
        ("out.mat", {"to": "fsl", "source": nifti(np.zeros(SHAPE), np.eye(4))}, "--target"),
        ("out.npy", {"to": "niftyreg"}, "text file"),
        ("out.mat", {"to": "itk", "order": "zyx"}, "--order"),
    ],
)
def test_what_cannot_be_written_is_refused_with_the_way_out(tmp_path, file, options, words):
    with pytest.raises(warpcli.InputError, match=words):
        warpcli.convert(tmp_path / file, Transform("world", np.diag([2.0, 1, 1, 1])), **options)
    assert not list(tmp_path.iterdir())


def test_blanks_that_itk_would_read_as_zero_draw_a_warning(tmp_path):
    positions = indices((4, 5, 6)).astype(np.float32)
    positions[0] = np.nan
    link = f"mrtrix:{saved(nifti(positions, np.eye(4)), tmp_path / 'masked.nii')}"
    with pytest.warns(warpcli.WarpWarning, match="blank at 25%"):
        warpcli.convert(tmp_path / "itk.nii", link, to="itk")
    assert warpcli.convert(tmp_path / "spm.nii", link, to="spm").warnings == []


def test_a_modulation_that_no_file_can_hold_draws_a_warning(registration, tmp_path):
    with pytest.warns(warpcli.WarpWarning, match="modulate"):
        warpcli.convert(tmp_path / "itk.nii", f"{registration[2][1]},modulate", to="itk")


@pytest.mark.parametrize("name", ["pixel", "world"])
@pytest.mark.parametrize("shape", [(6, 8), (5, 6, 8)], ids=["dpi", "stack"])
def test_a_field_for_a_tiff_with_a_resolution_gives_the_chains_result(rng, tmp_path, name, shape):
    data, image, field = noise(rng, shape), tmp_path / "in.tif", tmp_path / "field.nii"
    stack = {"imagej": True, "metadata": {"spacing": 2, "unit": "um", "axes": "ZYX"}}
    tifffile.imwrite(image, data, resolution=(72, 72), **(stack if len(shape) == 3 else {}))
    warpcli.convert(field, "flip:x", to=name, field=True, source=image)
    assert_close(warpcli.apply(image, f"{name}:{field}", reference=image).data, data[..., ::-1], 1e-3)
    if name == "pixel":
        assert_close(warpcli.apply(image, f"pixel:{field}", reference=data).data, data[..., ::-1], 1e-3)
