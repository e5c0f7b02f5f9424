"""Past `--memory`, tiles read windows. The results are those in memory, which other tests tie to SciPy."""

import gzip
import sys

import imagecodecs
import nibabel as nib
import numpy as np
import PIL.Image
import pytest
from helpers import (
    KERNELS,
    PADDINGS,
    SPLINES,
    assert_close,
    assert_same,
    indices,
    nifti,
    noise,
    peak_of_turning,
    random_affine,
    saved,
    scipy_at,
    smooth_field,
)

import warpcli
from warpcli import Transform

pytestmark = pytest.mark.filterwarnings("ignore::warpcli.WarpWarning")
SHAPE, SMALL = (44, 50, 38), {"memory": "256K", "threads": 1}


def assert_alike(streamed, whole, engine, interp="linear"):
    if engine["engine"] == "fused" and interp not in SPLINES:
        assert_same(streamed, whole)
    else:
        assert_close(streamed, whole, atol=2e-5, strays=3 * (interp in ("nearest", "label")))


@pytest.mark.slow
@pytest.mark.parametrize("padding", PADDINGS)
@pytest.mark.parametrize("interp", KERNELS)
def test_every_kernel_and_padding_in_windows(engine, rng, tmp_path, interp, padding):
    np.save(tmp_path / "in.npy", noise(rng, (420, 400, 2)))
    # The picture ends inside the output, and repeats more than once.
    job = {
        "transforms": ["rotate:25", "translate:150,-170"],
        "interp": interp,
        "padding": padding,
        "fill": 0.5,
    }
    job |= {"ndim": 2, "reference": np.zeros((130, 520)), **engine}
    whole = warpcli.apply(tmp_path / "in.npy", **job).data
    assert_alike(
        warpcli.apply(tmp_path / "in.npy", **job, memory="1M", threads=1).data, whole, engine, interp
    )


@pytest.mark.parametrize("padding", PADDINGS)
@pytest.mark.parametrize("interp", ["cubic", "bspline"])
def test_a_volume_in_windows(rng, interp, padding):
    volume = noise(rng, (70, 66, 9))
    job = {"transforms": ["rotate:20,-30,40", "scale:0.6"], "interp": interp, "padding": padding, "ndim": 3}
    streamed = warpcli.apply(volume, **job, memory="4M" if interp == "bspline" else "128K", threads=1).data
    assert_alike(streamed, warpcli.apply(volume, **job).data, {"engine": "fused"}, interp)
    streamed = warpcli.apply(volume, **job, memory="600K", threads=1, reference=volume[:3, :3, :3]).data
    assert_alike(
        streamed, warpcli.apply(volume, **job, reference=volume[:3, :3, :3]).data, {"engine": "fused"}, interp
    )


@pytest.mark.slow
@pytest.mark.parametrize(("extension", "layout"), [("nii", (1, 3)), ("nii.gz", (3,))])
def test_an_image_and_its_field_are_both_read_in_windows(engine, rng, tmp_path, extension, layout):
    affine, vectors, volume = random_affine(rng, SHAPE), smooth_field(rng, SHAPE, 3), noise(rng, SHAPE)
    image = saved(nifti(volume, affine), tmp_path / f"in.{extension}")
    field = saved(nifti(vectors.reshape(*SHAPE, *layout), affine), tmp_path / f"field.{extension}")
    warpcli.apply(image, f"pixel:{field}", tmp_path / f"out.{extension}", **SMALL, **engine)
    found = np.asarray(nib.load(tmp_path / f"out.{extension}").dataobj)
    assert_close(found, scipy_at(volume, indices(SHAPE) + vectors))
    chain = ["rotate:10,20,30", f"pixel:{field},order=zyx,outside=fill", "rotate:-20,5,10"]
    assert_alike(
        warpcli.apply(image, chain, **SMALL, **engine).data,
        warpcli.apply(image, chain, **engine).data,
        engine,
    )


def test_a_large_field_inverts_and_moves_points(rng, tmp_path):
    shape = (24, 26, 22)
    field = saved(nifti(smooth_field(rng, shape), random_affine(rng, shape)), tmp_path / "field.nii")
    points = rng.uniform(-30, 30, (500, 3))
    for link in (f"world:{field}", f"world:{field},invert"):
        assert_same(warpcli.points(points, link, **SMALL).data, warpcli.points(points, link).data)
    assert_same(warpcli.jacobian(f"world:{field}", **SMALL).data, warpcli.jacobian(f"world:{field}").data)


@pytest.mark.slow
@pytest.mark.parametrize(
    "job",
    [
        {"transforms": ["rotate:30", "scale:0.3"], "antialias": True},
        {"transforms": ["rotate:30", "scale:0.1"], "antialias": True},
        {"transforms": "pixel:1,0.1,0;0,1,5;0.002,0.004,1", "antialias": True},
        {"transforms": "scale:0.01"},
        {"transforms": "scale:3", "interp": "lanczos", "clip": True, "dtype": "float32"},
        {"transforms": "scale:1.3", "modulate": True},
        {"spacing": 3.7, "antialias": True, "padding": "periodic"},
    ],
)
def test_options_that_look_beyond_a_tile(rng, tmp_path, job):
    PIL.Image.fromarray(rng.integers(0, 255, (200, 230, 4), np.uint8)).save(tmp_path / "in.png")
    warpcli.apply(tmp_path / "in.png", output=tmp_path / "out.png", **job | {"dtype": "uint8"}, **SMALL)
    whole = warpcli.apply(tmp_path / "in.png", **job | {"dtype": "uint8"}).data
    assert_same(np.asarray(PIL.Image.open(tmp_path / "out.png")), whole)


def test_wild_positions_split_a_tile_down_to_what_fits(rng):
    picture, positions = noise(rng, (300, 300)), rng.uniform(-20, 320, (12, 12, 2))
    positions[0, :3, 0] = np.nan, np.inf, 1e30
    link = Transform("pixel", positions, absolute=True)
    assert_same(warpcli.apply(picture, link, **SMALL).data, warpcli.apply(picture, link).data)


@pytest.mark.parametrize("name", ["out.nii.gz", "out.npy", "out.tif"])
def test_a_series_of_vectors_is_written_in_bands(rng, tmp_path, name):
    series = nifti(noise(rng, (120, 110, 2, 2, 2)), np.eye(4))
    streamed = warpcli.apply(series, "rotate:20", tmp_path / name, **SMALL).data
    assert_same(streamed, warpcli.apply(series, "rotate:20", tmp_path / f"whole-{name}").data)


def test_a_damaged_gzip_is_found_in_the_scratch_copy(rng, tmp_path):
    image = saved(nifti(noise(rng, SHAPE), np.eye(4)), tmp_path / "in.nii.gz")
    image.write_bytes(image.read_bytes()[:-6] + b"broken")
    with pytest.raises(warpcli.InputError, match=r"in\.nii\.gz"):
        warpcli.apply(image, "rotate:5", tmp_path / "out.nii", **SMALL)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_the_peak_follows_the_budget_and_not_the_image(tmp_path):
    peaks = []
    for side in (160, 320):
        np.save(tmp_path / "in.npy", np.ones((side,) * 3, np.uint16))
        peaks.append(peak_of_turning(tmp_path / "in.npy", tmp_path / f"{side}.npy"))
    assert peaks[1] - peaks[0] < 320**3 * 2 / 2


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_modulating_keeps_to_the_budget(tmp_path):
    np.save(tmp_path / "in.npy", np.ones((240,) * 3, np.uint8))
    plain, modulated = (
        peak_of_turning(tmp_path / "in.npy", tmp_path / f"{wanted}.npy", modulate=wanted)
        for wanted in (False, True)
    )
    assert modulated - plain < 16 << 20


@pytest.mark.slow
@pytest.mark.parametrize("memory", ["64K", "1G"])
@pytest.mark.parametrize(("dtype", "channels"), [("uint8", 3), ("uint16", 1), ("uint16", 4)])
def test_a_png_of_many_bands_and_blocks_is_sound(rng, tmp_path, memory, dtype, channels):
    picture = rng.integers(0, np.iinfo(dtype).max, (200, 900, channels), dtype).repeat(2, 0).squeeze()
    warpcli.apply(picture, output=tmp_path / "out.png", ndim=2, memory=memory, threads=3)
    assert_same(imagecodecs.png_decode((tmp_path / "out.png").read_bytes()), picture)


@pytest.mark.slow
@pytest.mark.parametrize("memory", ["64K", "1G"])
@pytest.mark.parametrize("compression", [None, 0, 1, 9])
def test_a_gzip_of_noisy_flat_and_empty_blocks_is_sound(rng, tmp_path, memory, compression):
    labels = rng.integers(0, 9, (8, 8, 8)).repeat(8, 0).repeat(8, 1).repeat(4, 2)
    data = np.concatenate([noise(rng, labels.shape), labels, 0 * labels], axis=2, dtype=np.float32)
    out = tmp_path / "out.nii.gz"
    warpcli.apply(nifti(data, np.eye(4)), output=out, memory=memory, compression=compression, threads=3)
    assert_same(np.asarray(nib.Nifti1Image.from_bytes(gzip.decompress(out.read_bytes())).dataobj), data)
