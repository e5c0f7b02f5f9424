"""`landmarks:` and `bigwarp:`, judged by SciPy's thin-plate spline and rotations."""

from pathlib import Path

import numpy as np
import pytest
import tifffile
from helpers import assert_close, noise, random_volume, volume_at, world_points
from scipy import ndimage
from scipy.interpolate import RBFInterpolator
from scipy.spatial.transform import Rotation

import warpcli
from warpcli import InputError

pytestmark = pytest.mark.usefixtures("in_scratch_folder")

SQUARE = [[0, 0, 1, 0], [9, 0, 9, 1], [9, 9, 8, 9], [0, 9, 0, 8]]


def table(*columns):
    rows = np.hstack(columns)
    names = [f"{side}_{axis}" for side in ("source", "target") for axis in "xyz"[: rows.shape[1] // 2]]
    np.savetxt("pairs.csv", rows, delimiter=",", header=",".join(names), comments="")
    return "landmarks:pairs.csv"


def bigwarp(source, target):
    rows = [[f"Pt-{at}", "true", *row] for at, row in enumerate(np.hstack([source, target]).tolist())]
    rows.insert(0, ["half placed", "false", *source[0], *["Infinity"] * source.shape[1]])
    Path("bigwarp.csv").write_text("".join(",".join(f'"{cell}"' for cell in row) + "\n" for row in rows))
    return "bigwarp:bigwarp.csv"


def pairs(rng, low, high, count=9, spread=0.4):
    target = rng.uniform(low, high, (count, len(high)))
    return target + rng.normal(0, spread, target.shape), target


def by_scipy(image, source, target, shape=None, pixel=1):
    """`image` is `[z, ]y, x`, and the landmarks are in samples. The target's are `pixel` long."""
    shape = shape or image.shape
    read = RBFInterpolator(target * pixel, source)(np.indices(shape)[::-1].reshape(len(shape), -1).T * pixel)
    return ndimage.map_coordinates(image, read.T[::-1], order=1, mode="grid-constant").reshape(shape)


@pytest.mark.parametrize("write", [table, bigwarp])
def test_a_picture_and_each_plane_of_a_stack_follow_scipys_spline(write, rng, engine):
    stack, (source, target) = noise(rng, (5, 20, 30)), pairs(rng, 0, (30, 20))
    expected = np.array([by_scipy(plane, source, target) for plane in stack])
    assert_close(warpcli.apply(stack[0], write(source, target), **engine).data, expected[0], 1e-3)
    tifffile.imwrite("stack.tif", stack, imagej=True, metadata={"axes": "ZYX"})
    assert_close(warpcli.apply("stack.tif", write(source, target), ndim=2, **engine).data, expected, 1e-3)


def test_a_volumes_landmarks_are_in_ras_mm_and_chain(rng, engine):
    volume = random_volume(rng)
    world = world_points(volume.shape, volume.affine).reshape(-1, 3)
    source, target = pairs(rng, world.min(0), world.max(0))
    read = RBFInterpolator(target, source)(world - (1, 0, 2)).reshape(*volume.shape, 3)
    found = warpcli.apply(volume, [table(source, target), "translate:1,0,2"], **engine).data
    assert_close(found, volume_at(volume, read), 1e-3)


def test_each_image_has_its_own_unit_for_bigwarp_and_samples_for_landmarks(rng, engine):
    stack, shape, (source, target) = noise(rng, (6, 10, 12)), (5, 8, 9), pairs(rng, 0, (9, 8, 5))
    for name, data, unit, pixel, depth in (
        ("a", stack, "um", 0.5, 2),
        ("b", noise(rng, shape), "nm", 400, 900),
    ):
        metadata = {"axes": "ZYX", "unit": unit, "spacing": depth}
        tifffile.imwrite(f"{name}.tif", data, imagej=True, resolution=(1 / pixel,) * 2, metadata=metadata)
    nm = (400, 400, 900)
    for link, pixel in ((bigwarp(source * (0.5, 0.5, 2), target * nm), nm), (table(source, target), 1)):
        found = warpcli.apply("a.tif", link, reference="b.tif", **engine).data
        assert_close(found, by_scipy(stack, source, target, shape, pixel), 1e-3)


@pytest.mark.parametrize("unit", [1e-3, 1, 1e4])
@pytest.mark.parametrize("ndim", [2, 3])
def test_points_go_both_ways_under_a_half_turn_in_any_unit(ndim, unit, rng, engine):
    source, target = pairs(rng, 0, (40,) * ndim)
    source[:, :2] *= -1
    link, goals = table(source * unit, target * unit), rng.uniform(0, 40, (30, ndim))
    starts = RBFInterpolator(target, source)(goals)
    assert_close(warpcli.points(starts * unit, link, **engine).data / unit, goals, 1e-5)
    assert_close(warpcli.points(goals * unit, f"{link},invert", **engine).data / unit, starts, 1e-5)


@pytest.mark.parametrize("mirror", [1, -1])
@pytest.mark.parametrize("model", ["affine", "similarity", "rigid"])
def test_a_matrix_is_the_least_squares_fit_and_info_has_its_residuals(model, mirror, rng):
    source, target = pairs(rng, 0, (40, 30, 20))
    source = Rotation.from_rotvec((0.3, -1, 0.5)).apply(source) * (1.3 * mirror, 1.3, 1.3) + 5
    a, b = source - source.mean(0), target - target.mean(0)
    fit = b @ np.linalg.pinv(b) @ a if model == "affine" else Rotation.align_vectors(a, b)[0].apply(b)
    if model == "similarity":
        fit *= (fit * a).sum() / (fit * fit).sum()
    link = f"{table(source, target)},model={model}"
    assert_close(warpcli.points(target, f"{link},invert").data, fit + source.mean(0), 1e-8)
    (facts,) = warpcli.info(link).details["files"]
    assert_close(np.array(facts["residuals"]), np.linalg.norm(fit - a, axis=1), 1e-5)


@pytest.mark.parametrize("write", [table, bigwarp])
def test_the_file_says_what_it_is(write, rng):
    name, _, path = write(*pairs(rng, 0, (9, 9))).partition(":")
    (facts,) = warpcli.info(path).details["files"]
    assert (facts["format"], facts["model"], facts["landmarks"]) == (name, "tps", 9)


def test_two_landmarks_settle_a_similarity_of_pictures():
    link = f"{table([[0, 0, 1, 1], [1, 0, 1, 3]])},model=similarity"
    assert_close(warpcli.points([[0, 1]], link).data, np.array([[-1, 1]]))


def test_a_wide_thin_stack_is_not_flat(rng):
    source, target = pairs(rng, 0, (1e5, 1e5, 30))
    assert_close(warpcli.points(source, f"{table(source, target)},model=rigid").data, target, 3)
    assert warpcli.info("landmarks:pairs.csv").details["files"][0]["largest_residual"] < 1e-3


def test_a_gradient_passes_through_the_spline(rng):
    import torch

    from warpcli import nn

    picture, link = torch.tensor(noise(rng, (1, 1, 6, 7))).double(), table(*pairs(rng, 0, (7, 6), 5, 0.2))
    theta = torch.tensor([[0.9, 0.13, 0.02], [-0.1, 0.8, 0.03]], dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(
        lambda theta: nn.warp(picture, [link, warpcli.Transform("theta", theta)], interp="bspline"),
        theta,
        atol=1e-2,
        fast_mode=True,
    )


@pytest.mark.parametrize(
    ("rows", "option", "says"),
    [
        (SQUARE[:2], "", "too few landmarks: 2"),
        (SQUARE[:1], ",model=rigid", "at least 2"),
        ([*SQUARE, [5, 5, 9, 1]], "", "line 6 repeats the target landmark of line 3"),
        ([*SQUARE, [9, 9, 5, 5]], ",model=affine", "repeats the source"),
        ([*SQUARE, [5, 5, 9, 1 + 1e-12]], "", "No spline can be solved"),
        ([*SQUARE, [5, np.nan, 4, 4]], "", "line 6 lacks a number"),
        ([[0, 0, 0, 0], [1, 5, 10, 3.333], [7, 2, 20, 6.667]], "", "target landmarks .* on one line"),
        ([[x, y, 0, u, v, 0] for x, y, u, v in SQUARE], "", "in one plane"),
        ([[n] * 6 for n in range(4)], ",model=rigid", "on one line"),
        (SQUARE, ",model=fisheye", "model cannot be 'fisheye'"),
    ],
)
def test_landmarks_that_settle_no_map_are_refused(rows, option, says):
    with pytest.raises(InputError, match=says):
        warpcli.info(table(rows) + option)


def test_a_spreadsheets_table_is_the_same():
    rows = [
        "Sections",
        "",
        "Name;Target X;Target Y;Source X;Source Y",
        "a;0;0;0,5;0",
        "b;1;0;1,5;0",
        "c;0;1;0,5;1",
    ]
    Path("sheet.csv").write_text("\r\n".join(rows), encoding="utf-8-sig", newline="")
    assert_close(warpcli.points([[3, 4]], "landmarks:sheet.csv").data, np.array([[2.5, 4]]))


def test_bigwarp_refuses_a_nifti_another_table_and_a_row_with_no_flag(rng):
    source, target = pairs(rng, 0, (9, 9, 9))
    with pytest.raises(InputError, match="NIfTI"):
        warpcli.apply(random_volume(rng), bigwarp(source, target))
    with pytest.raises(InputError, match="neither true nor false"):
        warpcli.info(table(source, target).replace("landmarks", "bigwarp"))
    Path("bigwarp.csv").write_text(Path("bigwarp.csv").read_text().replace("false", "no"))
    with pytest.raises(InputError, match="line 1 is no row"):
        warpcli.info("bigwarp:bigwarp.csv")
