"""A batch of small images, whose frames are set up or warped together."""

import numpy as np
import pytest
import torch
from scipy import ndimage
from torch.nn.functional import affine_grid, grid_sample

import warpcli
from warpcli import Transform

FIRST = {"channels": "first", "ndim": 2}


@pytest.mark.parametrize("entries", [1, 100])
@pytest.mark.parametrize(("interp", "mode"), [("linear", "bilinear"), ("cubic", "bicubic")])
def test_a_batch_is_what_torch_makes(rng, engine, entries, interp, mode):
    batch = torch.tensor(rng.random((100, 3, 30, 32)))
    theta = torch.tensor(np.eye(2, 3) + rng.normal(0, 0.2, (entries, 2, 3)))
    grid = affine_grid(theta.expand(100, 2, 3), batch.shape, align_corners=False)
    found = warpcli.apply(batch, Transform("theta", theta), interp=interp, **FIRST, **engine).data
    assert isinstance(found, np.ndarray)
    np.testing.assert_allclose(found, grid_sample(batch, grid, mode, align_corners=False), atol=1e-9)


@pytest.mark.parametrize("dtype", ["uint8", "int32", "float32", "float64"])
@pytest.mark.parametrize("interp", ["nearest", "label", "linear", "cubic", "lanczos", "bspline"])
@pytest.mark.parametrize(
    ("channels", "size"), [("first", (3, 9, 11)), ("last", (9, 11, 3)), ("first", (2, 4, 5, 6))]
)
def test_an_entry_has_the_bits_that_it_has_alone(rng, dtype, interp, channels, size):
    ndim = len(size) - 1
    batch = (rng.random((10, *size)) * 200).astype(dtype)[::2]
    matrices = np.eye(ndim, ndim + 1) + rng.normal(0, 0.2, (5, ndim, ndim + 1))
    # One moves by whole steps, and one along the axes.
    matrices[1], matrices[3] = np.eye(ndim, ndim + 1), 1.3 * np.eye(ndim, ndim + 1)
    options = {"interp": interp, "channels": channels, "ndim": ndim, "fill": 7, "device": "cpu"}
    alone = [
        warpcli.apply(entry, Transform("pixel", matrix), **options).data
        for entry, matrix in zip(batch, matrices, strict=True)
    ]
    together = warpcli.apply(batch, Transform("pixel", matrices), **options).data
    np.testing.assert_array_equal(together, alone, strict=True)


def test_each_frame_of_a_group_keeps_its_fill_and_its_nan(rng, engine):
    batch = rng.random((9, 2, 12, 14))
    batch[4, 1, 6, 6] = np.nan
    found = warpcli.apply(batch, "translate:2.5,0", fill=(7, -3), **FIRST, **engine).data
    for frame, channel in np.ndindex(9, 2):
        fill = (7, -3)[channel]
        rows = [
            ndimage.shift(row, 2.5, order=1, mode="grid-constant", cval=fill) for row in batch[frame, channel]
        ]
        np.testing.assert_allclose(found[frame, channel], rows)


def test_pixel_matrices_of_a_batch_are_inverted_each(rng):
    batch = rng.random((6, 1, 12, 14))
    matrices = np.array([[[1, 0, n], [0, 1, -1]] for n in range(6)])
    found = warpcli.apply(batch, Transform("pixel", matrices), padding="periodic", **FIRST).data
    np.testing.assert_array_equal(found, [np.roll(each, (-1, n), (1, 2)) for n, each in enumerate(batch)])
    matrices[3, 0, 0] = 0
    with pytest.raises(warpcli.InputError, match="singular"):
        warpcli.apply(batch, Transform("pixel", matrices), **FIRST)


@pytest.mark.parametrize("shape", [(8, 3, 32, 32), (8, 1, 20, 30), (8, 16, 12, 12), (8, 16, 6, 12, 12)])
def test_torchs_layout_is_not_taken_for_channels_last_in_silence(shape):
    batch = torch.rand(shape)
    assert any("--channels first" in each for each in warpcli.apply(batch, "flip:x").warnings)
    assert not warpcli.apply(batch, "flip:x", channels="last").warnings


@pytest.mark.parametrize("shape", [(8, 32, 32, 3), (12, 12, 12, 12), (10, 12, 14, 8), (3, 32, 32)])
def test_channels_that_look_last_draw_no_warning(shape):
    assert not warpcli.apply(torch.rand(shape), "flip:x", ndim=3).warnings
