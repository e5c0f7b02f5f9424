"""Kernels, paddings and number types, against SciPy, torch, ONNX's reference and numpy."""

from functools import partial

import numpy as np
import pytest
import torch
from helpers import (
    BLENDING_KERNELS,
    INTEGER_TYPES,
    KERNELS,
    PADDINGS,
    SPLINES,
    assert_close,
    assert_same,
    indices,
    noise,
    read_at,
    scipy_at,
)
from onnx import helper
from onnx.reference import ReferenceEvaluator
from PIL import Image
from scipy.interpolate import BSpline

import warpcli
from warpcli import InputError, Transform

SHAPES = {2: (7, 9), 3: (5, 6, 7)}
OUTPUT_SHAPES = {2: (14, 19), 3: (5, 7, 9)}
NUMPY_MODES = {
    "border": "edge",
    "cutoff": "edge",
    "symmetric": "symmetric",
    "reflect": "reflect",
    "periodic": "wrap",
}
SCIPY_ORDERS = {"nearest": 0, "linear": 1, "bspline2": 2, "bspline3": 3, "bspline4": 4, "bspline5": 5}


def keys_cubic(t):
    far = np.where(t < 2, -0.75 * (t - 1) * (t - 2) ** 2, 0)
    return np.where(t <= 1, 1.25 * t**3 - 2.25 * t**2 + 1, far)


def catmull_rom(t):
    far = np.where(t < 2, -0.5 * t**3 + 2.5 * t**2 - 4 * t + 2, 0)
    return np.where(t <= 1, 1.5 * t**3 - 2.5 * t**2 + 1, far)


def windowed_sinc(t):
    return np.where((t < 3) & ((t == 0) | (t % 1 != 0)), np.sinc(t) * np.sinc(t / 3), 0)


def lanczos(t):
    weights = windowed_sinc(t)
    return weights / weights.sum(axis=-1, keepdims=True)


OMOMS = {"omoms3": [1 / 42], "omoms5": [1 / 33, 1 / 7920], "omoms7": [1 / 30, 1 / 4680, 1 / 3603600]}


def omoms(interp, t):
    """SciPy's B-spline plus the multiples of its even derivatives that Blu, Thévenaz and Unser give."""
    taps = int(interp[-1]) + 1
    spline = BSpline.basis_element(np.arange(taps + 1) - taps / 2)
    values = sum(multiple * spline(t, 2 * n) for n, multiple in enumerate([1, *OMOMS[interp]]))
    return np.where(t < taps / 2, values, 0)


def omoms_coefficients(interp, image):
    """Solve for the spline that passes through every sample, axis by axis."""
    for axis, n in enumerate(image.shape):
        at_samples = omoms(interp, np.abs(np.arange(n) - np.arange(n)[:, None]))
        image = np.moveaxis(np.tensordot(np.linalg.inv(at_samples), image, (1, axis)), 0, axis)
    return image


WEIGHTS = {
    "linear": lambda t: np.maximum(1 - t, 0),
    "cubic": keys_cubic,
    "catmull-rom": catmull_rom,
    "lanczos": lanczos,
    "lanczos-itk": windowed_sinc,
}


def weighted_sum(image, positions, weigh):
    """Weigh every sample of the image for every position: slow, but with no taps to get wrong."""
    flat = positions.reshape(-1, image.ndim)
    weights = [weigh(np.abs(flat[:, [axis]] - np.arange(n))) for axis, n in enumerate(image.shape)]
    total = np.tensordot(weights[0], image, 1)
    for along_axis in weights[1:]:
        total = np.einsum("pk,pk...->p...", along_axis, total)
    return total.reshape(positions.shape[:-1])


def expected_at(image, positions, interp, padding="zeros", fill=0.0):
    """Return the values of an image that `np.pad` has extended well past every position."""
    overhang = max(-positions.min(), (positions - image.shape).max() + 1, 0)
    # A prefilter feels the end of the extension from far away.
    margin = int(overhang) + (46 if interp in OMOMS else 20 if interp in SPLINES else 5)
    if padding == "zeros":
        extended = np.pad(image.astype(float), margin, constant_values=fill)
    elif (padding, interp) == ("cutoff", "lanczos-itk"):
        extended = np.pad(image.astype(float), margin)
    else:
        mirrored = padding == "cutoff" and interp in SPLINES
        extended = np.pad(image.astype(float), margin, "reflect" if mirrored else NUMPY_MODES[padding])
    shifted = positions.astype(float) + margin
    if interp == "label":
        labels = np.unique(extended)
        values = labels[np.argmax([scipy_at(extended == label, shifted) for label in labels], axis=0)]
    elif interp in SCIPY_ORDERS:
        values = scipy_at(extended, shifted, SCIPY_ORDERS[interp], "mirror")
    elif interp in OMOMS:
        near = omoms_coefficients(interp, extended)[(slice(40, -40),) * image.ndim]
        values = weighted_sum(near, shifted - 40, partial(omoms, interp))
    else:
        values = weighted_sum(extended, shifted, WEIGHTS[interp])
    if padding == "cutoff":
        inside = ((positions >= -0.5) & (positions < np.array(image.shape) - 0.5)).all(axis=-1)
        values = np.where(inside, values, fill)
    return values


def scattered(rng, shape, overhang=2.0):
    """Return positions inside, at the edge and outside, some of them more than a whole period away."""
    size = (*OUTPUT_SHAPES[len(shape)], len(shape))
    reach = rng.choice([0.0, 1.0, overhang], (*size[:-1], 1))
    return rng.uniform(-reach, np.array(shape) - 1 + reach, size).astype(np.float32)


def along_x(*xs):
    """Return positions on the only row of a picture."""
    return np.array([[(0, x) for x in xs]] * 4, np.float32)


def tolerance(interp):
    # Twelve samples of extension before a prefilter, the least allowed, leave errors of about 1e-4.
    return 3e-4 if interp in SPLINES else 2e-5


@pytest.mark.parametrize("ndim", [2, 3])
@pytest.mark.parametrize("padding", PADDINGS)
@pytest.mark.parametrize("interp", KERNELS)
def test_each_kernel_reads_the_image_as_numpy_pads_it(engine, rng, interp, padding, ndim):
    shape = SHAPES[ndim]
    image = rng.integers(0, 4, shape).astype(np.float32) if interp == "label" else noise(rng, shape)
    positions = scattered(rng, shape, overhang=20 if ndim == 2 else 6)
    values = read_at(image, positions, interp=interp, padding=padding, fill=2, **engine)
    assert_close(values, expected_at(image, positions, interp, padding, 2), tolerance(interp))


@pytest.mark.parametrize("padding", ["zeros", "cutoff"])
def test_itks_lanczos_weighs_the_fill_axis_by_axis_as_it_does_samples(engine, rng, padding):
    image = noise(rng, (8, 9, 10))
    options = {"interp": "lanczos-itk", "padding": padding, "fill": 2, **engine}
    values = warpcli.apply(image, ["translate:1.4,-0.3,0.6"], ndim=3, **options).data
    positions = indices(image.shape) - (0.6, -0.3, 1.4)
    assert_close(values, expected_at(image, positions, "lanczos-itk", padding, 2), 2e-5)


@pytest.mark.parametrize("ndim", [2, 3])
@pytest.mark.parametrize("interp", KERNELS)
def test_each_kernel_reads_the_same_through_a_matrix(engine, rng, interp, ndim):
    # Long rows, so that an engine's path for the interior runs as well as its path for the edge.
    shape = (13, 12, 41)[-ndim:]
    image = rng.integers(0, 4, shape).astype(np.float32) if interp == "label" else noise(rng, shape)
    linear, shift = np.eye(ndim) + rng.uniform(-0.06, 0.06, (ndim, ndim)), rng.uniform(-1, 1, ndim)
    pull = Transform("pixel", np.column_stack([linear, shift]), order="zyx", invert=True)
    values = warpcli.apply(image, [pull], interp=interp, ndim=ndim, **engine).data
    expected = expected_at(image, indices(shape) @ linear.T + shift, interp)
    assert_close(values, expected, 3e-4, strays=1 if interp in ("nearest", "label") else 0)


@pytest.mark.parametrize("shape", [(1, 2), (2, 1, 3)], ids=str)
@pytest.mark.parametrize("padding", PADDINGS)
@pytest.mark.parametrize("interp", ["linear", "lanczos", "bspline3"])
def test_axes_shorter_than_the_kernel_are_padded_like_any_other(engine, rng, interp, padding, shape):
    image, positions = noise(rng, shape), scattered(rng, shape, overhang=4)
    values = read_at(image, positions, interp=interp, padding=padding, **engine)
    assert_close(values, expected_at(image, positions, interp, padding), tolerance(interp))


@pytest.mark.parametrize("align_corners", [False, True])
@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
@pytest.mark.parametrize(
    ("interp", "ndim"), [("nearest", 2), ("bilinear", 2), ("bicubic", 2), ("nearest", 3), ("bilinear", 3)]
)
def test_a_grid_samples_as_torch_does(engine, rng, interp, ndim, padding, align_corners):
    image = torch.from_numpy(noise(rng, (2, *SHAPES[ndim])))
    grid = rng.uniform(-1.8, 1.8, (1, *OUTPUT_SHAPES[ndim], ndim)).astype(np.float32)
    expected = torch.nn.functional.grid_sample(
        image[None], torch.from_numpy(grid), interp, padding, align_corners
    )
    options = {"interp": interp, "padding": padding, "align_corners": align_corners}
    result = warpcli.apply(image, [Transform("grid", grid)], channels="first", **options, **engine)
    assert_close(result.data, expected[0].numpy(), 2e-5)


@pytest.mark.parametrize("align_corners", [False, True])
@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
def test_tricubic_matches_the_onnx_reference(engine, rng, padding, align_corners):
    image = noise(rng, SHAPES[3])
    # Under `border`, ONNX clamps an outside position where warpcli, as torch, pads each tap.
    reach = 0.8 if padding == "border" else 1.3
    grid = rng.uniform(-reach, reach, (1, 2, 4, 5, 3)).astype(np.float32)
    node = helper.make_node(
        "GridSample", ["x", "grid"], ["y"], mode="cubic", padding_mode=padding, align_corners=align_corners
    )
    (expected,) = ReferenceEvaluator(node).run(None, {"x": image[None, None], "grid": grid})
    options = {"interp": "tricubic", "padding": padding, "align_corners": align_corners}
    result = warpcli.apply(image, [Transform("grid", grid)], **options, **engine)
    assert_close(result.data, expected[0, 0], 2e-5)


@pytest.mark.parametrize(("alias", "interp"), [("trilinear", "linear"), ("bspline", "bspline3")])
def test_aliases_name_the_usual_kernels(engine, rng, alias, interp):
    image, positions = noise(rng, SHAPES[3]), scattered(rng, SHAPES[3])
    values = read_at(image, positions, interp=alias, **engine)
    assert_close(values, expected_at(image, positions, interp), tolerance(interp))


def test_cutoff_keeps_the_near_edge_and_drops_the_far_one(engine):
    row = np.array([[1, 2, 3]], np.float32)
    values = read_at(row, along_x(-0.51, -0.5, 0.5, 2.49, 2.5), padding="cutoff", fill=9, **engine)
    assert values[0].tolist() == [9, 1, 1.5, 3, 9]


@pytest.mark.parametrize(
    ("ties", "expected"), [("auto", [1, 2, 3, 4, 5]), ("up", [1, 2, 3, 4, 5]), ("even", [0, 2, 2, 4, 4])]
)
def test_nearest_rounds_halves_up_unless_told_otherwise(engine, ties, expected):
    row = np.arange(8, dtype=np.uint8)[None]
    values = read_at(row, along_x(0.5, 1.5, 2.5, 3.5, 4.5), interp="nearest", ties=ties, **engine)
    assert values[0].tolist() == expected


@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("shift", [0.125, -0.625, 1.375])
def test_nearest_rounds_halves_as_torch_does_under_theta(engine, rng, shift, padding):
    # Eight samples make these shifts exact halves in torch's float32 too.
    image = noise(rng, (8, 8))
    theta = torch.tensor([[[1, 0, shift], [0, 1, -shift]]])
    grid = torch.nn.functional.affine_grid(theta, (1, 1, 8, 8), align_corners=False)
    batch = torch.from_numpy(image)[None, None]
    expected = torch.nn.functional.grid_sample(batch, grid, "nearest", padding, False)[0, 0].numpy()
    for transform in (Transform("theta", theta.numpy()), Transform("grid", grid.numpy())):
        result = warpcli.apply(image, [transform], interp="nearest", padding=padding, **engine)
        assert_same(result.data, expected)


@pytest.mark.parametrize(("others", "ties"), [([], "up"), (["translate:0,0"], "auto")])
def test_theta_rounds_halves_up_when_told_to_or_in_a_mixed_chain(engine, others, ties):
    image = np.tile(np.arange(8, dtype=np.uint8), (8, 1))
    result = warpcli.apply(image, ["theta:1,0,0.125;0,1,0", *others], interp="nearest", ties=ties, **engine)
    assert result.data[0].tolist() == [1, 2, 3, 4, 5, 6, 7, 0]


def test_label_takes_the_heaviest_value_rather_than_the_nearest(engine):
    image = np.array([[9, 4], [4, 4]], np.uint8)
    positions = np.full((4, 5, 2), 0.4, np.float32)
    assert (read_at(image, positions, interp="label", **engine) == 4).all()
    assert (read_at(image, positions, interp="nearest", **engine) == 9).all()


def test_label_gives_a_draw_to_the_lowest_value_the_fill_included(engine):
    row = np.array([[7, -3, 5, 2]], np.int16)
    values = read_at(row, along_x(-0.5, 0.5, 1.5, 2.5, 3.5), interp="label", fill=4, **engine)
    assert values[0].tolist() == [4, -3, -3, 2, 2]


@pytest.mark.parametrize("ndim", [2, 3])
@pytest.mark.parametrize("channels", [1, 2, 3, 4, 5])
@pytest.mark.parametrize("interp", ["nearest", "linear", "cubic", "bspline3"])
def test_channels_are_independent_and_each_has_its_own_fill(engine, rng, interp, channels, ndim):
    image, positions = noise(rng, (*SHAPES[ndim], channels)), scattered(rng, SHAPES[ndim])
    fills = tuple(0.25 * (n + 1) for n in range(channels))
    values = read_at(image, positions, interp=interp, fill=fills, channels="last", **engine)
    expected = [expected_at(image[..., n], positions, interp, fill=fill) for n, fill in enumerate(fills)]
    assert_close(values, np.stack(expected, axis=-1), tolerance(interp))


@pytest.mark.parametrize("channels", [1, 2, 3, 4, 5])
def test_eight_bit_channels_are_rounded_to_the_nearest_level(engine, rng, channels):
    image = rng.integers(0, 256, (12, 40, channels), dtype=np.uint8)
    result = warpcli.apply(image, ["translate:1.3,-0.6"], channels="last", **engine)
    positions = indices((12, 40)) - (-0.6, 1.3)
    expected = np.stack([scipy_at(image[..., n], positions) for n in range(channels)], axis=-1)
    assert result.data.dtype == np.uint8
    assert_close(result.data, expected, 0.501)


def test_a_fill_with_the_wrong_number_of_channels_is_refused(rng):
    with pytest.raises(InputError, match="fill"):
        warpcli.apply(noise(rng, (6, 7, 3)), ["translate:1,1"], fill=(1, 2))


@pytest.mark.parametrize("ndim", [2, 3])
@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize("interp", BLENDING_KERNELS)
def test_a_non_finite_sample_reaches_only_the_outputs_that_weigh_it(engine, rng, interp, bad, ndim):
    shape = (9, 10, 11)[-ndim:]
    image, spoilt = noise(rng, shape), np.zeros(shape)
    image[(4,) * ndim], spoilt[(4,) * ndim] = bad, 1
    # Whole steps on every axis but the last put the sample under taps of weight 0.
    shift = (1, -1, 0.25)[-ndim:]
    translate = "translate:" + ",".join(map(str, shift[::-1]))
    values = warpcli.apply(image, [translate], interp=interp, padding="border", **engine).data
    positions = indices(shape) - shift
    reached = expected_at(spoilt, positions, "linear" if interp in SPLINES else interp, "border") != 0
    assert_same(~np.isfinite(values), reached)
    if interp not in SPLINES:
        expected = expected_at(np.where(spoilt, 0, image), positions, interp, "border")
        assert_close(values[~reached], expected[~reached])


@pytest.mark.parametrize("interp", ["nearest", *BLENDING_KERNELS])
def test_a_nan_fill_reaches_only_the_outputs_that_weigh_it(engine, rng, interp):
    image = noise(rng, (8, 12))
    values = warpcli.apply(image, ["translate:1.25,2"], interp=interp, fill=float("nan"), **engine).data
    positions = indices(image.shape) - (2, 1.25)
    outside = expected_at(np.zeros(image.shape), positions, "linear" if interp in SPLINES else interp, fill=1)
    assert_same(np.isnan(values), outside != 0)


def test_a_nan_fill_needs_a_float_output(engine):
    image = np.ones((4, 5), np.uint8)
    with pytest.raises(InputError, match="dtype"):
        warpcli.apply(image, ["translate:1,0"], fill=float("nan"), **engine)
    result = warpcli.apply(image, ["translate:1,0"], fill=float("nan"), dtype="float32", **engine)
    assert_same(result.data, np.array([[np.nan, 1, 1, 1, 1]] * 4, np.float32))


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("format", ["grid", "pixel", "absolute"])
def test_a_non_finite_position_gives_the_fill_and_spares_its_neighbours(engine, rng, format, bad):
    image = noise(rng, (6, 7))
    own = indices(image.shape)[..., ::-1]
    field = {"grid": (2 * own + 1) / (7, 6) - 1, "pixel": 0 * own, "absolute": own.copy()}[format]
    field[2, 3, 0] = field[5, 0, 1] = bad
    transform = Transform("pixel", field, absolute=True) if format == "absolute" else Transform(format, field)
    expected = image.copy()
    expected[2, 3] = expected[5, 0] = 5
    assert_close(warpcli.apply(image, [transform], padding="border", fill=5, **engine).data, expected, 1e-5)


@pytest.mark.parametrize("dtype", INTEGER_TYPES)
def test_integer_output_rounds_halves_to_even(engine, dtype):
    image = np.tile(np.arange(40) - (20 if np.iinfo(dtype).min else 0), (3, 1)).astype(dtype)
    result = warpcli.apply(image, ["translate:-0.5,0"], padding="border", **engine)
    assert_same(result.data, np.rint(np.minimum(image + 0.5, image.max())).astype(dtype))


@pytest.mark.parametrize("dtype", ["uint8", "int8", "uint16", "int16", "uint32", "int32"])
def test_overshoot_saturates_rather_than_wraps(engine, dtype):
    limits = np.iinfo(dtype)
    image = np.tile(np.repeat([limits.min, limits.max], 4), (3, 5)).astype(dtype)
    result = warpcli.apply(image, ["translate:0.25,0"], interp="cubic", padding="border", **engine)
    exact = expected_at(image, indices(image.shape) - (0, 0.25), "cubic", "border")
    assert exact.min() < limits.min and exact.max() > limits.max
    assert result.data.dtype == dtype
    assert_close(result.data, np.clip(exact, limits.min, limits.max), 0.51)


@pytest.mark.parametrize("interp", ["nearest", "linear"])
@pytest.mark.parametrize("dtype", INTEGER_TYPES)
def test_floats_become_integers_by_rounding_and_saturating_and_nan_is_zero(engine, dtype, interp):
    image = np.array([[0.5, 1.5, 2.5, 2.6, np.nan, 1e30, -1e30, np.inf, -np.inf]] * 2, np.float32)
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    result = warpcli.apply(image, ["flip:y"], interp=interp, dtype=dtype, **engine)
    assert_same(result.data, np.array([[0, 2, 2, 3, 0, high, low, high, low]] * 2, dtype))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_float_output_of_an_integer_image_is_not_rounded(engine, rng, dtype):
    image, positions = rng.integers(0, 256, SHAPES[2], dtype=np.uint8), scattered(rng, SHAPES[2])
    values = read_at(image, positions, interp="cubic", dtype=dtype, **engine)
    assert values.dtype == dtype
    assert_close(values, expected_at(image, positions, "cubic"), 2e-3)


@pytest.mark.parametrize("ndim", [2, 3])
@pytest.mark.parametrize("interp", ["nearest", "label"])
@pytest.mark.parametrize("dtype", ["int32", "uint32", "int64", "uint64"])
def test_wide_labels_keep_every_digit(engine, rng, dtype, interp, ndim):
    # Neighbouring values at the top of the range, which a float of the same width would merge.
    labels = np.array([0, *(np.iinfo(dtype).max - n for n in (2, 1, 0))], dtype)
    ranks, positions = rng.integers(1, 4, SHAPES[ndim]), scattered(rng, SHAPES[ndim])
    values = read_at(labels[ranks], positions, interp=interp, **engine)
    assert_same(values, labels[expected_at(ranks, positions, interp).astype(int)])


def test_wide_integers_are_blended_in_double_precision(engine, rng):
    image = (2_000_000_000 + rng.integers(0, 100, SHAPES[2])).astype(np.int32)
    positions = scattered(rng, SHAPES[2])
    values = read_at(image, positions, padding="border", **engine)
    assert_close(values, expected_at(image, positions, "linear", "border"), 0.501)


@pytest.mark.parametrize("ndim", [2, 3])
@pytest.mark.parametrize("interp", ["nearest", *BLENDING_KERNELS])
def test_float64_keeps_its_digits(engine, rng, interp, ndim):
    image = rng.random(SHAPES[ndim])
    positions = rng.uniform(0, np.array(image.shape) - 1, (*OUTPUT_SHAPES[ndim], ndim))
    values = read_at(image, positions, interp=interp, padding="reflect", **engine)
    if interp.startswith("bspline"):
        # SciPy's own `mirror` is exact, where a finite extension is not.
        expected = scipy_at(image, positions, SCIPY_ORDERS[interp], "mirror")
    else:
        expected = expected_at(image, positions, interp, "reflect")
    assert values.dtype == np.float64
    assert_close(values, expected, 1e-9 if interp in SPLINES else 1e-12)


def test_float64_keeps_its_digits_through_a_matrix(engine, rng):
    image = rng.random(SHAPES[3])
    result = warpcli.apply(image, ["translate:0.123456789012,-0.7,0.3"], **engine)
    assert_close(result.data, scipy_at(image, indices(image.shape) - (0.3, -0.7, 0.123456789012)), 1e-12)


@pytest.mark.slow
@pytest.mark.parametrize("interp", ["cubic", "lanczos", "bspline3"])
def test_floats_overshoot_unless_clip_holds_them_to_the_input_range(engine, rng, interp):
    image = rng.choice(np.array([1, 2], np.float32), SHAPES[2])
    positions = scattered(rng, SHAPES[2])
    options = {"interp": interp, "padding": "border", **engine}
    free, clipped = read_at(image, positions, **options), read_at(image, positions, clip=True, **options)
    assert free.min() < 0.95 and free.max() > 2.05
    assert_close(clipped, np.clip(expected_at(image, positions, interp, "border"), 1, 2), tolerance(interp))


def test_clip_finds_the_range_of_an_image_that_holds_nan(engine):
    image = np.array([[np.nan, 1, 1, 1, 1, 1, 2, 2, 2, 2]] * 2, np.float32)
    result = warpcli.apply(image, ["translate:0.5,0"], interp="cubic", padding="border", clip=True, **engine)
    assert_close(result.data[0, 3:], np.array([1, 1, 1, 1.5, 2, 2, 2]), 1e-6)


@pytest.mark.parametrize("padding", ["zeros", "border"])
@pytest.mark.parametrize("channels", [2, 4], ids=["grey", "colour"])
def test_a_picture_is_blended_with_its_alpha_premultiplied(engine, rng, tmp_path, channels, padding):
    picture = rng.integers(0, 256, (9, 12, channels), dtype=np.uint8)
    picture[..., -1] = rng.choice([0, 128, 255], (9, 12))
    Image.fromarray(picture).save(tmp_path / "in.png")
    result = warpcli.apply(tmp_path / "in.png", ["translate:0.3,-0.4"], padding=padding, **engine)
    positions, alpha = indices((9, 12)) - (-0.4, 0.3), picture[..., -1].astype(float)
    opacity = expected_at(alpha, positions, "linear", padding)
    assert_close(result.data[..., -1], opacity, 0.501)
    seen = opacity > 1
    for channel in range(channels - 1):
        light = expected_at(picture[..., channel] * alpha, positions, "linear", padding)
        assert_close(result.data[..., channel][seen], light[seen] / opacity[seen], 0.51)


@pytest.mark.parametrize("interp", ["nearest", "label"])
def test_copying_kernels_keep_the_colour_under_a_clear_pixel(engine, rng, tmp_path, interp):
    picture = rng.integers(1, 256, (5, 6, 4), dtype=np.uint8)
    picture[::2, :, 3] = 0
    Image.fromarray(picture).save(tmp_path / "in.png")
    result = warpcli.apply(tmp_path / "in.png", ["translate:0.1,0.1"], interp=interp, **engine)
    assert_same(result.data, picture)


@pytest.mark.slow
@pytest.mark.parametrize("interp", ["nearest", "label", "linear"])
def test_an_image_of_over_two_billion_values_is_indexed_to_its_end(interp):
    # Pages that are never touched take no memory.
    volume = np.zeros((1300, 1300, 1300), np.uint8)
    volume[-3:, -3:, -3:] = 200
    corner = Transform("pixel", [[1, 0, 0, -1296.25], [0, 1, 0, -1296], [0, 0, 1, -1296]])
    result = warpcli.apply(volume, [corner], shape=(4, 4, 4), interp=interp, engine="fused").data
    assert result[2, 2].tolist() == ([50, 200, 200, 150] if interp == "linear" else [0, 200, 200, 200])
