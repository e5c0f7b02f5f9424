"""Large frames that pass through one field are warped several at a time."""

import nibabel as nib
import numpy as np
import pytest
import tifffile
from scipy import ndimage

import warpcli
from warpcli import Transform


@pytest.mark.slow
@pytest.mark.parametrize(("interp", "order"), [("nearest", 0), ("linear", 1), ("bspline", 3)])
def test_each_frame_of_a_series_is_what_scipy_makes(rng, engine, interp, order):
    series = rng.random((9, 2, 190, 200), np.float32)
    flow = rng.normal(0, 2, (2, 190, 200))
    link = Transform("pixel", flow, components="first")
    options = {"interp": interp, "padding": "reflect", "channels": "first", "ndim": 2, **engine}
    found = warpcli.apply(series, link, **options).data
    positions = np.indices(flow.shape[1:]) + flow[::-1]
    for at in np.ndindex(9, 2):
        expected = ndimage.map_coordinates(series[at], positions, order=order, mode="mirror")
        np.testing.assert_allclose(found[at], expected, atol=1e-4)


def test_a_gzipped_series_has_the_bits_of_its_frames_alone(rng, tmp_path):
    series = rng.integers(0, 1000, (40, 41, 42, 9)).astype(np.int16)
    nib.save(nib.Nifti1Image(series, np.eye(4)), tmp_path / "series.nii.gz")
    link = Transform("pixel", rng.normal(0, 2, (40, 41, 42, 3)))
    found = warpcli.apply(tmp_path / "series.nii.gz", link, tmp_path / "out.nii.gz", device="cpu").data
    for frame in range(9):
        alone = warpcli.apply(nib.Nifti1Image(series[..., frame], np.eye(4)), link, device="cpu").data
        np.testing.assert_array_equal(found[..., frame], alone)


def test_a_tiff_whose_slabs_are_made_ahead_keeps_their_order(rng, tmp_path):
    stack = rng.integers(0, 4096, (20, 512, 512)).astype(np.uint16)
    warpcli.apply(stack, "translate:3,0,0", tmp_path / "out.tif", ndim=3, threads=2)
    np.testing.assert_array_equal(tifffile.imread(tmp_path / "out.tif")[..., 3:], stack[..., :-3])
