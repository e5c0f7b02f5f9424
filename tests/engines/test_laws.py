"""Laws that hold for every warp, tried on seeded random ones.

AddressSanitizer runs this file with `-k fused`. So torch is never imported here, and no test that needs it
may have those letters in its name.
"""

import zlib

import numpy as np
import pytest
from helpers import (
    DTYPES,
    KERNELS,
    PADDINGS,
    SPLINES,
    assert_close,
    assert_same,
    homogeneous,
    nifti,
    noise,
    random_affine,
    random_matrix,
    random_volume,
    read_at,
    saved,
    smooth_field,
)

import warpcli
from warpcli import Transform

EXACT_KERNELS = [interp for interp in KERNELS if interp not in SPLINES]
THIN_SHAPES = [(1, 1), (1, 6, 5), (7, 1), (5, 1, 1), (1, 9), (1, 1, 1), (6, 7), (4, 5, 1), (2, 2), (6, 7, 8)]
NOWHERE = [np.nan, np.inf, -np.inf]
# Each overflows an integer type that an index might be converted to.
FAR_AWAY = [1e30, -1e30, 2.0**31, -(2.0**31), 2.0**32, 2.0**63, -(2.0**63)]
VALUE, FILL = 7, 3
on_torch = pytest.mark.parametrize("engine", ["torch", "cuda"], indirect=True)


def seeded(*case):
    """Return a generator that differs from case to case but not from run to run."""
    return np.random.default_rng(zlib.crc32(repr(case).encode()))


def random_values(rng, shape, dtype):
    if np.dtype(dtype).kind == "f":
        return rng.normal(size=shape).astype(dtype)
    # Blending kernels sum in float64, which holds whole numbers of up to 53 bits.
    limits = np.iinfo(dtype)
    return rng.integers(max(limits.min, -(2**52)), min(limits.max, 2**52), shape, dtype, endpoint=True)


def random_chain(rng, shape):
    """Return one to three links for an array of this shape: matrices, homographies and fields."""
    ndim, chain = len(shape), []
    for kind in rng.choice(["theta", "pixel", "field"], rng.integers(1, 4)):
        if kind == "theta":
            chain.append(Transform("theta", random_matrix(rng, ndim, bend=0.3, shift=0.3)[:-1]))
        elif kind == "pixel":
            matrix = random_matrix(rng, ndim)
            if ndim == 2:
                matrix[2, :2] = rng.uniform(-0.1, 0.1, 2) / max(shape)
            chain.append(Transform("pixel", matrix))
        else:
            chain.append(Transform("pixel", smooth_field(rng, shape), components="last"))
    return chain


def wild_positions(rng, shape):
    """Return positions on and around an image, with non-finite and huge components strewn among them."""
    size = (*(4, 5, 19)[-len(shape) :], len(shape))
    ordinary = rng.uniform(-4, np.array(shape) + 3, size)
    edges = rng.choice([-1, -0.5, 0], size) + rng.integers(0, 2, size) * shape
    wild = rng.choice(NOWHERE + FAR_AWAY, size)
    return np.choose(rng.choice(3, size, p=[0.5, 0.3, 0.2]), [ordinary, edges, wild])


@on_torch
@pytest.mark.parametrize("padding", PADDINGS)
@pytest.mark.parametrize("interp", KERNELS)
def test_the_engines_agree(engine, interp, padding):
    rng = seeded(interp, padding)
    for shape in (tuple(rng.integers(5, 40, 2)), tuple(rng.integers(5, 12, 3))):
        image = noise(rng, (*shape, rng.integers(1, 5)))
        if interp == "label":
            image = np.rint(3 * image)
        chain = random_chain(rng, shape)
        options = {"interp": interp, "padding": padding, "fill": 2, "ndim": len(shape), "channels": "last"}
        expected = warpcli.apply(image, chain, engine="fused", device="cpu", **options).data
        jumps = interp in ("nearest", "label") or padding == "cutoff"
        result = warpcli.apply(image, chain, **options, **engine)
        assert_close(result.data, expected, 2e-4, strays=image.shape[-1] if jumps else 0)


@pytest.mark.slow
@on_torch
@pytest.mark.parametrize("shape", [(24, 31), (8, 9, 10)], ids=str)
@pytest.mark.parametrize("interp", ["linear", "cubic", "bspline"])
def test_the_engines_agree_when_antialiasing(engine, interp, shape):
    rng = seeded(interp, shape)
    image, chain = noise(rng, shape), ["scale:0.6", *random_chain(rng, shape)]
    options = {"interp": interp, "padding": "symmetric", "antialias": True, "ndim": len(shape)}
    expected = warpcli.apply(image, chain, engine="fused", device="cpu", **options).data
    assert_close(warpcli.apply(image, chain, **options, **engine).data, expected, 2e-4)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("shape", "interp"),
    [((530, 610), "linear"), ((190, 210), "bspline"), ((67, 70, 73), "linear"), ((33, 35, 37), "cubic")],
    ids=str,
)
def test_the_number_of_threads_changes_no_digit(engine, shape, interp):
    rng = seeded(shape)
    image, chain = noise(rng, shape), random_chain(rng, shape)
    options = {"interp": interp, "ndim": len(shape), **engine}
    alone = warpcli.apply(image, chain, threads=1, **options).data
    for threads in (3, 2):
        assert_same(warpcli.apply(image, chain, threads=threads, **options).data, alone)


@pytest.mark.slow
@pytest.mark.parametrize("with_field", [False, True], ids=["matrix", "field"])
@pytest.mark.parametrize("interp", KERNELS)
def test_a_cropped_reference_gives_the_same_crop_of_the_result(engine, tmp_path, interp, with_field):
    rng = seeded(interp, with_field)
    volume, whole = random_volume(rng, (14, 15, 16)), random_volume(rng, (19, 12, 13))
    chain = [Transform("world", random_matrix(rng))]
    if with_field:
        field = nifti(smooth_field(rng, (9, 8, 10)), random_affine(rng, (9, 8, 10)))
        chain.append(Transform("world", saved(field, tmp_path / "field.nii")))
    start, stop = rng.integers(1, 5, 3), whole.shape - rng.integers(0, 4, 3)
    part = nifti(np.zeros(stop - start, np.uint8), whole.affine @ homogeneous(np.eye(3), start))
    expected = warpcli.apply(volume, chain, reference=whole, interp=interp, **engine).data
    result = warpcli.apply(volume, chain, reference=part, interp=interp, **engine)
    strays = 1 if interp in ("nearest", "label") else 0
    assert_close(result.data, expected[tuple(map(slice, start, stop))], strays=strays)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("interp", EXACT_KERNELS)
def test_an_identity_is_exact_even_on_an_oblique_grid(engine, interp, dtype):
    rng = seeded(interp, dtype)
    data, matrix = random_values(rng, (19, 6, 7), dtype), random_matrix(rng)
    if data.dtype.kind == "f":
        data[3, 3, :3] = NOWHERE
    there_and_back = [Transform("world", matrix), Transform("world", matrix, invert=True)]
    options = {"interp": interp, "padding": str(rng.choice(PADDINGS)), **engine}
    result = warpcli.apply(nifti(data, random_affine(rng, data.shape)), there_and_back, **options)
    assert_same(result.data, data)


@pytest.mark.parametrize("padding", PADDINGS)
@pytest.mark.parametrize("interp", SPLINES)
def test_a_spline_passes_through_every_sample(engine, interp, padding):
    image = random_values(seeded(interp, padding), (5, 6, 7), "uint8")
    result = warpcli.apply(image, ["translate:0,0,0"], interp=interp, padding=padding, **engine)
    assert_same(result.data, image)


@pytest.mark.parametrize("interp", EXACT_KERNELS)
def test_four_quarter_turns_one_at_a_time_restore_a_picture(engine, interp):
    picture = turned = random_values(seeded(interp), (6, 21, 3), "uint16")
    for _ in range(4):
        turned = warpcli.apply(turned, ["rotate:90"], interp=interp, fit=True, ndim=2, **engine).data
    assert_same(turned, picture)


@pytest.mark.slow
@pytest.mark.parametrize("antialias", [False, True], ids=["plain", "antialiased"])
@pytest.mark.parametrize("interp", [name for name in KERNELS if name != "lanczos-itk"])
def test_a_constant_stays_constant(engine, interp, antialias):
    rng = seeded(interp, antialias)
    for padding, shape in zip(rng.permutation(PADDINGS), [(11, 23), (5, 6, 7), (23, 9)] * 2, strict=True):
        # The top of the range, where a sum of weights just above 1 would wrap.
        image = np.full(shape, 65535, np.uint16)
        options = {"interp": interp, "padding": str(padding), "antialias": antialias, "ndim": len(shape)}
        result = warpcli.apply(
            image, ["scale:0.8", *random_chain(rng, shape)], fill=65535, **options, **engine
        )
        assert_same(result.data, image)


@pytest.mark.parametrize("layout", ["fortran", "reversed", "strided", "big-endian", "read-only"])
def test_the_layout_of_an_array_changes_nothing_and_it_is_left_untouched(engine, layout):
    rng = seeded(layout)
    image, chain = noise(rng, (6, 7, 20)), random_chain(rng, (6, 7, 20))
    view = {
        "fortran": np.asfortranarray(image),
        "reversed": np.flip(np.flip(image).copy()),
        "strided": np.repeat(image, 2, axis=2)[..., ::2],
        "big-endian": image.astype(">f4"),
        "read-only": np.frombuffer(image.tobytes(), image.dtype).reshape(image.shape),
    }[layout]
    for interp in ("linear", "bspline"):
        expected = warpcli.apply(image.copy(), chain, interp=interp, **engine).data
        assert_close(warpcli.apply(view, chain, interp=interp, **engine).data, expected, 1e-5)
    np.testing.assert_array_equal(view, image)


@pytest.mark.slow
@pytest.mark.parametrize("padding", PADDINGS)
@pytest.mark.parametrize("interp", KERNELS)
def test_wild_positions_read_only_the_image_or_the_fill(engine, interp, padding):
    rng, turn = seeded(interp, padding), PADDINGS.index(padding)
    # Shapes and channels shift from padding to padding, so each kernel meets each type with each count.
    for n, dtype in enumerate(DTYPES):
        shape, channels = THIN_SHAPES[(n + 3 * turn) % len(THIN_SHAPES)], 1 + (n + turn) % 5
        image = np.full((*shape, channels), VALUE, dtype)
        positions = wild_positions(rng, shape).astype(rng.choice(["float32", "float64"]))
        values = read_at(
            image, positions, interp=interp, padding=padding, fill=FILL, channels="last", **engine
        )
        assert (values.shape, values.dtype) == ((*positions.shape[:-1], channels), dtype)

        filled = ~np.isfinite(positions).all(axis=-1)
        if padding == "zeros":
            filled |= (np.abs(positions) > 1e9).any(axis=-1)
        elif padding == "cutoff":
            filled |= ((positions < -0.5) | (positions >= np.array(shape) - 0.5)).any(axis=-1)
        case = f"{dtype} {shape} with {channels} channels"
        # ITK's weights sum to as little as 0.983, and under `cutoff` they blend in zeros.
        of_itk = interp == "lanczos-itk"
        rtol, fades = (0.03 if of_itk else 1e-7), of_itk and padding == "cutoff"
        np.testing.assert_allclose(values[filled], FILL, rtol, atol=1e-3, err_msg=case)
        # Under `zeros` the rest blends the two, and may overshoot both.
        np.testing.assert_allclose(
            values[~filled],
            VALUE,
            0.99 if fades else rtol,
            atol=6 if padding == "zeros" else 1e-3,
            err_msg=case,
        )


@pytest.mark.parametrize("padding", ["border", "symmetric", "reflect", "periodic"])
@pytest.mark.parametrize("interp", KERNELS)
def test_wild_matrices_read_only_the_image(engine, interp, padding):
    for shape in [(6, 20), (3, 1, 18)]:
        rng, ndim = seeded(interp, padding, shape), len(shape)
        image, theta = np.full(shape, VALUE, np.uint8), rng.choice([*FAR_AWAY, 0, 1], (ndim, ndim + 1))
        result = warpcli.apply(image, [Transform("theta", theta)], interp=interp, padding=padding, **engine)
        assert_same(result.data, image)


@pytest.mark.parametrize("interp", KERNELS)
def test_the_horizon_of_a_homography_gives_the_fill(engine, interp):
    # The divisor is 0 on column 8.
    pull = Transform("pixel", np.array([[1, 0, 0], [0, 1, 0], [-0.125, 0, 1]]), invert=True)
    image = np.full((6, 20), VALUE, np.uint8)
    result = warpcli.apply(image, [pull], interp=interp, padding="border", fill=FILL, **engine).data
    assert (result[:, :8] == VALUE).all()
    assert (result[:, 8] == FILL).all()
    assert np.isin(result, [VALUE, FILL]).all()


@pytest.mark.parametrize("outside", ["edge", "identity", "fill"])
@pytest.mark.parametrize("shape", [(6, 7), (1, 5), (4, 5, 6), (5, 1, 4)], ids=str)
def test_wild_positions_may_be_looked_up_in_another_field(engine, shape, outside):
    rng = seeded(shape, outside)
    positions = wild_positions(rng, shape)
    chain = [
        Transform("pixel", smooth_field(rng, shape), outside=outside),
        Transform("pixel", positions, absolute=True, order="zyx"),
    ]
    image = np.full(shape, VALUE, np.uint8)
    result = warpcli.apply(image, chain, padding="border", fill=FILL, ndim=len(shape), **engine).data
    assert (result[~np.isfinite(positions).all(axis=-1)] == FILL).all()
    assert set(np.unique(result)) == {VALUE, FILL}


@pytest.mark.slow
@pytest.mark.parametrize("padding", ["border", "periodic"])
def test_wild_positions_do_not_widen_an_antialiasing_kernel_without_bound(engine, padding):
    positions = wild_positions(seeded(padding), (6, 7))
    image = np.full((6, 7), VALUE, np.uint8)
    values = read_at(image, positions, padding=padding, fill=FILL, antialias=True, **engine)
    np.testing.assert_array_equal(values, np.where(np.isfinite(positions).all(axis=-1), VALUE, FILL))
