"""Jobs that look ordinary and could go wrong without an error."""

import nibabel
import numpy as np
import pytest
import tifffile
from helpers import assert_same, noise

import warpcli
from warpcli import InputError, Transform


@pytest.fixture
def scan(rng, tmp_path):
    """One picture, as a 300 DPI TIFF and as a bare array."""
    picture = rng.integers(1, 255, (40, 60), np.uint8)
    tifffile.imwrite(tmp_path / "scan.tif", picture, resolution=(300, 300), resolutionunit="inch")
    np.save(tmp_path / "bare.npy", picture)
    return picture, tmp_path / "scan.tif", tmp_path / "bare.npy"


@pytest.mark.parametrize("link", ["pixel:1,0,5;0,1,0", "translate:5,0", "world:1,0,-5;0,1,0"])
@pytest.mark.parametrize("side", ["source", "target"])
def test_a_dpi_does_not_scale_transforms_in_samples(scan, link, side):
    picture, with_dpi, bare = scan
    expected = np.pad(picture[:, :-5], ((0, 0), (5, 0)))
    assert_same(warpcli.apply(with_dpi, [f"{link},{side}={bare}"], reference=with_dpi).data, expected)
    assert_same(warpcli.apply(bare, [f"{link},{side}={with_dpi}"], reference=bare).data, expected)


def test_a_pictures_flow_kept_in_a_nifti_is_joined_by_index(scan, tmp_path):
    picture, _, bare = scan
    nibabel.save(nibabel.Nifti1Image(np.zeros((60, 40, 1, 1, 2), "f4"), np.eye(4)), tmp_path / "flow.nii")
    assert_same(warpcli.apply(bare, [f"pixel:{tmp_path}/flow.nii"], reference=bare).data, picture)


def test_a_flow_saved_with_a_stock_header_draws_a_warning(rng, tmp_path):
    volume = nibabel.Nifti1Image(noise(rng, (5, 6, 7)), np.diag([2, 2, 2, 1]))
    nibabel.save(nibabel.Nifti1Image(np.zeros((5, 6, 7, 3), "f4"), np.eye(4)), tmp_path / "flow.nii")
    with pytest.warns(warpcli.WarpWarning, match="stock header"):
        warpcli.apply(volume, [f"pixel:{tmp_path}/flow.nii"])


@pytest.mark.parametrize(
    "transform",
    ["scale:50%", "translate:[1,2],3", "pixel:~nobody-at-all/x.txt", Transform("theta", [[1, 0, 0], [0, 1]])],
)
def test_numbers_are_never_half_read(rng, transform):
    with pytest.raises(InputError):
        warpcli.apply(noise(rng, (8, 8)), [transform])


@pytest.mark.parametrize(("interp", "scale"), [("lanczos", 0.05), ("linear", 0.02), ("cubic", 0.03)])
def test_fine_stripes_average_out_under_a_strong_turning_shrink(engine, interp, scale):
    stripes = np.tile(np.array([0, 255], np.float32), (1024, 512))
    matrix = Transform("pixel", [[scale, 0.001, 0], [-0.001, scale, 0]])
    options = {"shape": (16, 16), "antialias": True, "interp": interp, "padding": "periodic"}
    np.testing.assert_allclose(warpcli.apply(stripes, [matrix], **options, **engine).data, 127.5, atol=1)


@pytest.mark.parametrize("interp", ["nearest", "label", "linear"])
def test_an_image_of_over_two_billion_values_is_indexed_to_its_end(interp):
    # Pages that are never touched take no memory.
    volume = np.zeros((1300, 1300, 1300), np.uint8)
    volume[-3:, -3:, -3:] = 200
    corner = Transform("pixel", [[1, 0, 0, -1296.25], [0, 1, 0, -1296], [0, 0, 1, -1296]])
    result = warpcli.apply(volume, [corner], shape=(4, 4, 4), interp=interp, engine="fused").data
    assert result[2, 2].tolist() == ([50, 200, 200, 150] if interp == "linear" else [0, 200, 200, 200])
