"""`resize` and antialiasing, against ONNX's reference, Pillow, torch and SciPy."""

import numpy as np
import pytest
import torch
from helpers import (
    BLENDING_KERNELS,
    assert_close,
    assert_same,
    homogeneous,
    indices,
    nifti,
    noise,
    random_volume,
    scipy_at,
)
from onnx import helper
from onnx.reference import ReferenceEvaluator
from PIL import Image

import warpcli
from warpcli import InputError, Transform

# Smaller, larger, one of each, down to a single row, and the same for volumes.
SIZES = [
    ((13, 17), (5, 6)),
    ((5, 6), (8, 11)),
    ((7, 16), (10, 5)),
    ((9, 8), (1, 8)),
    ((7, 8, 9), (3, 5, 4)),
    ((4, 9, 5), (6, 4, 5)),
]


def onnx_resize(image, size, mode="linear", antialias=True):
    node = helper.make_node("Resize", ["x", "", "", "sizes"], ["y"], mode=mode, antialias=antialias)
    return ReferenceEvaluator(node).run(None, {"x": image.astype(float), "sizes": np.array(size)})[0]


def stripes(shape, axis):
    """Return the finest stripes there are, 0 and 1 in turn along one axis."""
    return (np.indices(shape)[axis] % 2).astype(np.float32)


@pytest.mark.parametrize(("old", "new"), SIZES, ids=str)
@pytest.mark.parametrize("interp", ["linear", "cubic"])
@pytest.mark.parametrize("options", [{}, {"antialias": False}], ids=["default", "unfiltered"])
def test_resize_matches_onnx_and_antialiases_by_default(engine, rng, options, interp, old, new):
    image = noise(rng, old)
    result = warpcli.resize(image, shape=new[::-1], interp=interp, **options, **engine)
    assert_close(result.data, onnx_resize(image, new, interp, antialias=not options), 2e-5)


@pytest.mark.parametrize(
    ("padding", "mode"),
    [
        ("zeros", "constant"),
        ("border", "edge"),
        ("symmetric", "symmetric"),
        ("reflect", "reflect"),
        ("periodic", "wrap"),
    ],
)
@pytest.mark.parametrize(
    ("interp", "resample"),
    [
        ("linear", Image.Resampling.BILINEAR),
        ("catmull-rom", Image.Resampling.BICUBIC),
        ("lanczos", Image.Resampling.LANCZOS),
    ],
)
def test_a_widened_kernel_counts_its_padded_taps(engine, rng, interp, resample, padding, mode):
    picture = noise(rng, (14, 19))
    # Pillow drops outside taps, so it is shown the padding and asked for the box inside it.
    padded = Image.fromarray(np.pad(picture, 12, mode))
    expected = np.asarray(padded.resize((6, 5), resample, box=(12, 12, 31, 26)))
    result = warpcli.resize(picture, shape=(6, 5), interp=interp, padding=padding, **engine)
    assert_close(result.data, expected, 2e-5)


def test_a_colour_picture_is_filtered_by_channel_and_rounded_once(engine, rng):
    picture = rng.integers(0, 256, (13, 17, 3), dtype=np.uint8)
    result = warpcli.resize(picture, shape=(6, 5), **engine)
    assert result.data.dtype == np.uint8
    assert_close(result.data, onnx_resize(picture, (5, 6, 3)), 0.501)


@pytest.mark.parametrize("new", [(4, 6), (24, 36), (8, 4)], ids=str)
def test_nearest_is_never_filtered(engine, rng, new):
    picture = noise(rng, (12, 12))
    expected = torch.nn.functional.interpolate(
        torch.from_numpy(picture)[None, None], new, mode="nearest-exact"
    )
    result = warpcli.resize(picture, shape=new[::-1], interp="nearest", **engine)
    assert_same(result.data, expected[0, 0].numpy())


def test_label_is_never_filtered(engine, rng):
    labels = rng.choice(np.array([3, 40, 500], np.int16), (9, 12))
    assert_same(warpcli.resize(labels, shape=(4, 3), interp="label", **engine).data, labels[1::3, 1::3])


@pytest.mark.parametrize(("factor", "new"), [(2, (10, 14)), (0.5, (3, 4)), (0.3, (2, 2)), (0.01, (1, 1))])
def test_a_factor_rounds_halves_up_and_leaves_at_least_one_sample(engine, rng, factor, new):
    picture = noise(rng, (5, 7))
    assert_close(warpcli.resize(picture, factor=factor, **engine).data, onnx_resize(picture, new), 2e-5)


def test_a_resized_volume_keeps_its_outer_edges(engine, rng):
    volume = random_volume(rng, (7, 8, 9))
    result = warpcli.resize(volume, shape=(3, 10, 4), **engine)
    steps = np.array([7, 8, 9]) / (3, 10, 4)
    assert_close(result.affine, volume.affine @ homogeneous(np.diag(steps), (steps - 1) / 2))
    assert_close(result.data, onnx_resize(volume.get_fdata(), (3, 10, 4)))


def test_a_spacing_that_divides_the_field_of_view_is_a_shape(engine, rng):
    volume = nifti(noise(rng, (8, 6, 4)), homogeneous(np.diag([-1, 2, 3]), (5, 6, 7)))
    result = warpcli.resize(volume, spacing=2, **engine)
    assert_close(result.affine, homogeneous(np.diag([-2, 2, 2]), (4.5, 6, 6.5)))
    assert_close(result.data, onnx_resize(volume.get_fdata(), (4, 6, 6)))


def test_any_other_spacing_is_exact_and_keeps_the_centre(engine, rng):
    volume = nifti(noise(rng, (5, 6, 7)), np.diag([2.0, 2, 2, 1]))
    result = warpcli.resize(volume, spacing=(1.5, 1.1, 1.9), **engine)
    steps, shape = np.array([1.5, 1.1, 1.9]) / 2, (7, 11, 7)
    start = (2, 2.5, 3) - steps * (3, 5, 3)
    assert_close(result.affine, volume.affine @ homogeneous(np.diag(steps), start))
    assert_close(result.data, scipy_at(volume.get_fdata(), start + steps * indices(shape), mode="nearest"))


def test_a_series_is_resized_in_space_only(engine, rng):
    series = random_volume(rng, (6, 8, 4, 3))
    result = warpcli.resize(series, factor=0.5, **engine)
    assert_close(result.data, onnx_resize(series.get_fdata(), (3, 4, 2, 3)))


@pytest.mark.parametrize(
    "options",
    [{}, {"shape": (4, 4), "factor": 2}, {"spacing": 2, "factor": 2}, {"factor": 0}, {"factor": -1}],
    ids=str,
)
def test_resize_needs_exactly_one_positive_size(rng, options):
    with pytest.raises(InputError):
        warpcli.resize(noise(rng, (6, 7)), **options)


@pytest.mark.parametrize("interp", BLENDING_KERNELS)
@pytest.mark.parametrize("kind", ["matrix", "homography", "field"])
def test_antialias_turns_stripes_too_fine_for_the_output_into_grey(engine, kind, interp):
    picture = stripes((48, 48), axis=1)
    pull = np.array([[3.1, 0.6, 4], [-0.5, 2.9, 9], [0.004 if kind == "homography" else 0, 0, 1]])
    if kind == "field":
        field = indices((10, 10))[..., ::-1] @ pull[:2, :2].T + pull[:2, 2]
        transform = Transform("pixel", field, absolute=True)
    else:
        transform = Transform("pixel", pull, invert=True)
    options = {"shape": (10, 10), "interp": interp, "padding": "periodic", **engine}
    assert warpcli.apply(picture, [transform], **options).data.std() > 0.2
    filtered = warpcli.apply(picture, [transform], antialias=True, **options).data
    assert_close(filtered, np.full((10, 10), 0.5), 0.1)


@pytest.mark.parametrize("axis", [0, 1, 2])
def test_antialias_filters_each_axis_of_a_turned_volume(engine, axis):
    options = {"padding": "periodic", "antialias": True, **engine}
    result = warpcli.apply(stripes((10, 10, 10), axis), ["scale:0.33", "rotate:10,20,30"], **options)
    assert_close(result.data, np.full((10, 10, 10), 0.5), 0.1)


def test_antialias_filters_the_input_axis_that_shrinks_and_no_other(engine):
    # The quarter turn tells the input's axes from the output's.
    chain, options = ["scale:0.3,1", "rotate:90"], {"padding": "periodic", "antialias": True, **engine}
    across, along = stripes((20, 20), axis=1), stripes((20, 20), axis=0)
    assert_close(warpcli.apply(across, chain, **options).data, np.full((20, 20), 0.5), 0.1)
    assert_close(warpcli.apply(along, chain, **options).data, np.rot90(along))


@pytest.mark.parametrize("interp", ["linear", "cubic", "bspline"])
def test_antialias_keeps_coarse_detail_where_it_belongs(engine, interp):
    def wave(positions):
        return np.sin(positions @ (0.07, 0.1))

    pull = np.array([[2.5, 0.4, 12], [-0.4, 2.5, 16]])
    transform = Transform("pixel", pull, order="zyx", invert=True)
    options = {"shape": (12, 12), "interp": interp, "antialias": True, **engine}
    result = warpcli.apply(wave(indices((60, 60))), [transform], **options)
    assert_close(result.data, wave(indices((12, 12)) @ pull[:, :2].T + pull[:, 2]), 0.04)


@pytest.mark.parametrize("interp", ["linear", "cubic", "lanczos", "bspline"])
@pytest.mark.parametrize("text", ["rotate:25", "scale:1.7", "translate:0.3,0.6"])
def test_antialias_leaves_a_warp_that_shrinks_nothing_unchanged(engine, rng, text, interp):
    picture = noise(rng, (9, 12))
    filtered = warpcli.apply(picture, [text], interp=interp, antialias=True, **engine)
    assert_close(filtered.data, warpcli.apply(picture, [text], interp=interp, **engine).data, 1e-5)


@pytest.mark.parametrize(("interp", "scale"), [("lanczos", 0.05), ("linear", 0.02), ("cubic", 0.03)])
def test_fine_stripes_average_out_under_a_strong_turning_shrink(engine, interp, scale):
    stripes = np.tile(np.array([0, 255], np.float32), (1024, 512))
    matrix = Transform("pixel", [[scale, 0.001, 0], [-0.001, scale, 0]])
    options = {"shape": (16, 16), "antialias": True, "interp": interp, "padding": "periodic"}
    np.testing.assert_allclose(warpcli.apply(stripes, [matrix], **options, **engine).data, 127.5, atol=1)
