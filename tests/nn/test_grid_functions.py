"""`warpcli.nn.grid_sample` and `grid_splat`, against torch, SciPy and finite differences."""

import subprocess
import sys

import numpy as np
import pytest
import torch
from helpers import BLENDING_KERNELS, KERNELS, PADDINGS
from scipy import ndimage
from torch.autograd import grad, gradcheck, gradgradcheck
from torch.nn import functional
from torch.testing import assert_close

from warpcli import InputError
from warpcli.engines.fused import _kernels
from warpcli.nn import by_taps, grid_sample, grid_splat

SIZES = {2: (5, 6), 3: (3, 4, 5)}
TORCH_MODES = [(2, "bilinear"), (2, "bicubic"), (2, "nearest"), (3, "bilinear"), (3, "nearest")]


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def case(ndim, reach=1.6, out=4, entries=2, dtype=torch.float64):
    image = torch.rand(entries, 2, *SIZES[ndim], dtype=dtype)
    grid = (torch.rand(entries, *[1] * (ndim - 2), 3, out, ndim, dtype=dtype) * 2 - 1) * reach
    return image.requires_grad_(), grid.requires_grad_()


def with_gradients(function, inputs, *options, **keywords):
    values = function(*inputs, *options)
    weights = torch.linspace(-1, 2, values.numel(), dtype=values.dtype).view(values.shape)
    return values, *grad(values, inputs, weights, **keywords)


@pytest.mark.slow
@pytest.mark.parametrize("corners", [False, True])
@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
@pytest.mark.parametrize(("ndim", "mode"), TORCH_MODES)
def test_values_and_gradients_are_torchs(ndim, mode, padding, corners):
    inputs, options = case(ndim, reach=3, out=30), (mode, padding, corners)
    expected = with_gradients(functional.grid_sample, inputs, *options)
    for create_graph in (False, True):
        assert_close(with_gradients(grid_sample, inputs, *options, create_graph=create_graph), expected)
    with torch.no_grad():
        assert_close(grid_sample(*inputs, *options), expected[0])


@pytest.mark.parametrize("mode", ["bilinear", "bicubic"])
def test_the_slope_at_whole_positions_is_torchs_under_a_padding_that_torch_lacks(mode):
    image = torch.rand(1, 1, 8, 8, dtype=torch.float64, requires_grad=True)
    whole = functional.affine_grid(torch.eye(2, 3)[None].double(), [1, 1, 8, 8], False)[:, 2:5, 2:5]
    inputs = image, whole.requires_grad_()
    expected = with_gradients(functional.grid_sample, inputs, mode, "zeros", False)
    assert_close(with_gradients(grid_sample, inputs, mode, "periodic"), expected)


@pytest.mark.parametrize("mode", [name for name in BLENDING_KERNELS if name != "linear"])
def test_the_slope_at_whole_positions_is_the_one_just_past_them(mode):
    image = torch.rand(1, 1, 8, 8, dtype=torch.float64)
    whole = functional.affine_grid(torch.eye(2, 3)[None].double(), [1, 1, 8, 8], False).requires_grad_()
    (slope,) = grad(grid_sample(image, whole, mode, "periodic").sum(), whole)
    with torch.no_grad():
        ahead = grid_sample(image, whole + torch.tensor([1e-7, 0]), mode, "periodic")
    assert_close(slope[..., 0], (ahead - image)[0] / 1e-7, atol=1e-4, rtol=0)


@pytest.mark.parametrize("ndim", [2, 3])
@pytest.mark.parametrize("degree", [2, 3, 4, 5])
@pytest.mark.parametrize(("padding", "scipys"), [("reflect", "mirror"), ("periodic", "grid-wrap")])
def test_splines_are_scipys(ndim, degree, padding, scipys):
    image, grid = case(ndim, entries=1)
    indices = (grid[0].detach().numpy()[..., ::-1] + 1) * (np.array(SIZES[ndim]) - 1) / 2
    plane = image[0, 0].detach().numpy()
    expected = ndimage.map_coordinates(plane, np.moveaxis(indices, -1, 0), order=degree, mode=scipys)
    assert_close(grid_sample(image, grid, f"bspline{degree}", padding, True)[0, 0], torch.tensor(expected))


@pytest.mark.parametrize("ndim", [2, 3])
@pytest.mark.parametrize("mode", KERNELS)
def test_asking_for_a_gradient_changes_no_value(ndim, mode):
    # On noise, the coefficients of `omoms7` are many times the samples, and so is their rounding.
    for dtype, tolerance in ((torch.float64, 1e-10), (torch.float32, 1e-4 if mode == "omoms7" else 1e-5)):
        image, grid = case(ndim, reach=2.5, out=20, dtype=dtype)
        with torch.no_grad():
            image.copy_((image * 3).floor() / 3 if mode == "label" else image)
            grid[0, ..., 0, 0, 0], grid[1, ..., 0, 1, 1] = np.nan, np.inf
        for padding in PADDINGS:
            fused = grid_sample(image.detach(), grid.detach(), mode, padding)
            values, *gradients = with_gradients(grid_sample, (image, grid), mode, padding)
            assert_close(values, fused, atol=tolerance, rtol=0)
            assert values.is_contiguous() and fused.is_contiguous()
            assert all(each.isfinite().all() for each in gradients)


@pytest.mark.parametrize("padding", PADDINGS)
@pytest.mark.parametrize("ndim", [2, 3])
@pytest.mark.parametrize("mode", BLENDING_KERNELS)
def test_first_and_second_derivatives_match_finite_differences(mode, ndim, padding):
    def sampled(image, grid):
        return grid_sample(image, grid, mode, padding)

    inputs = case(ndim, reach=1.3, out=2, entries=1)
    assert gradcheck(sampled, inputs, fast_mode=True)
    assert gradgradcheck(sampled, inputs, fast_mode=True)


@pytest.mark.parametrize("mode", ["linear", "lanczos", "bspline3"])
def test_a_splats_derivatives_match_finite_differences(mode):
    def splatted(values, grid):
        return grid_splat(values, grid, (4, 3), mode)

    inputs = torch.rand(2, 2, 3, 2, dtype=torch.float64, requires_grad=True), case(2, out=2)[1]
    assert gradcheck(splatted, inputs, fast_mode=True)
    assert gradgradcheck(splatted, inputs, fast_mode=True)


@pytest.mark.parametrize("ndim", [2, 3])
@pytest.mark.parametrize("mode", ["nearest", *BLENDING_KERNELS])
def test_splat_is_the_adjoint_of_sample(ndim, mode):
    image, grid = (each.detach() for each in case(ndim, reach=2.5))
    grid[0, ..., 0, 0, 0] = np.nan
    for corners, padding in enumerate(PADDINGS):
        options = mode, padding, corners % 2
        sampled = grid_sample(image, grid, *options)
        for values in (torch.rand_like(sampled), torch.rand_like(sampled).requires_grad_()):
            splatted = grid_splat(values, grid, SIZES[ndim], *options)
            assert_close((splatted * image).sum(), (values * sampled).sum(), atol=1e-10, rtol=0)


@pytest.mark.parametrize("mode", ["linear", "lanczos", "bspline3", "nearest", "label"])
def test_one_grid_serves_a_batch_and_spans_change_nothing(mode, monkeypatch):
    image, grid = case(2)
    one = grid[:1].detach().requires_grad_()
    expected = with_gradients(lambda a, b: grid_sample(a, b.expand_as(grid), mode), (image, one))
    monkeypatch.setattr(by_taps, "_CPU_SPAN", 20)
    assert_close(with_gradients(grid_sample, (image, one), mode), expected)
    assert_close(grid_sample(image.detach(), one.detach(), mode), expected[0])


@pytest.mark.parametrize("mode", ["linear", "cubic", "lanczos", "bspline3"])
def test_a_nan_sample_stays_one_sample_and_out_of_the_gradients(mode):
    image = torch.rand(1, 1, 8, 8, dtype=torch.float64)
    image[0, 0, 3, 0] = np.nan
    grid = functional.affine_grid(torch.eye(2, 3)[None].double(), [1, 1, 8, 8], False).requires_grad_()
    values = grid_sample(image, grid, mode)
    assert_close(values, image, equal_nan=True)
    assert grad(values.nansum(), grid)[0].isfinite().all()


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("mode", ["bilinear", "bspline", "nearest"])
def test_a_narrow_image_keeps_its_type_and_is_read_at_float32_positions(dtype, mode):
    image = torch.rand(1, 1, 2, 3000).to(dtype)
    grid = functional.affine_grid(torch.eye(2, 3)[None], [1, 1, 2, 3000], False)
    for learning in (False, True):
        with torch.autocast("cpu", dtype):
            values = grid_sample(image.requires_grad_(learning), grid, mode)
        assert_close(values, image, atol=4e-3, rtol=0)
    assert grad(values.sum(), image)[0].dtype == dtype


@pytest.mark.parametrize("dtype", [torch.bool, torch.uint8, torch.uint16, torch.int32, torch.int64])
@pytest.mark.parametrize("mode", ["nearest", "label", "bilinear", "lanczos"])
def test_integers_stay_integers_on_either_device(cuda, dtype, mode):
    image, grid = (each.detach() for each in case(2))
    image = (image * (2 if dtype == torch.bool else 256)).floor()
    expected = grid_sample(image, grid, mode).round().clamp(0 if not dtype.is_signed else -999, 999)
    expected = (expected.clamp(max=255) if dtype == torch.uint8 else expected).to(dtype)
    assert_close(grid_sample(image.to(dtype), grid, mode), expected)
    assert_close(grid_sample(image.to(dtype).cuda(), grid.cuda(), mode).cpu(), expected)


@pytest.mark.parametrize("mode", ["nearest", "label", "linear", "lanczos", "bspline3"])
def test_results_stay_on_the_inputs_device(cuda, mode):
    image, grid = (each.detach() for each in case(3))
    values = grid_sample(image.cuda(), grid.cuda(), mode, "cutoff")
    assert values.is_cuda
    assert_close(values.cpu(), grid_sample(image, grid, mode, "cutoff"))
    if mode != "label":
        splatted = grid_splat(values, grid.cuda(), SIZES[3], mode)
        assert splatted.is_cuda
        assert_close(splatted.cpu(), grid_splat(values.cpu(), grid, SIZES[3], mode))
    with pytest.raises(InputError, match="grid is on cpu"):
        grid_sample(image.cuda(), grid)


@pytest.mark.parametrize(("entries", "kernel"), [(1, "gather"), (2, "gather_frames")])
def test_the_fused_kernels_read_the_tensors_own_memory(monkeypatch, entries, kernel):
    (image, grid), read, gather = case(3, entries=entries, dtype=torch.float32), [], getattr(_kernels, kernel)
    monkeypatch.setattr(_kernels, kernel, lambda *given: (read.append(given), gather(*given)))
    with torch.no_grad():
        grid_sample(image, grid, "cubic")
    ((_, block, _, moves, *_),) = read
    assert block.ctypes.data == image.data_ptr()
    assert (moves if entries > 1 else moves[0].field).ctypes.data == grid.data_ptr()


@pytest.mark.slow
def test_torchs_function_transforms_give_the_same_derivatives():
    image, grid = (each.detach() for each in case(2, out=2))
    for mode in ("bilinear", "bspline3"):

        def sampled(grid, mode=mode):
            return grid_sample(image, grid, mode)

        assert_close(torch.func.jacrev(sampled)(grid), torch.autograd.functional.jacobian(sampled, grid))


def test_an_empty_batch_gives_an_empty_result():
    assert grid_sample(*case(2, entries=0), "bspline").shape == (0, 2, 3, 4)
    assert grid_splat(torch.ones(0, 1, 3, 4), case(2, entries=0)[1], (2, 2)).shape == (0, 1, 2, 2)


IMAGE, GRID = torch.ones(2, 1, 4, 4), torch.zeros(2, 4, 4, 2)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: grid_sample(IMAGE.numpy(), GRID), "not a tensor"),
        (lambda: grid_sample(IMAGE[0], GRID), r"neither \(N, C, H, W\)"),
        (lambda: grid_sample(IMAGE.cfloat(), GRID), "complex"),
        (lambda: grid_sample(IMAGE, GRID.movedim(-1, 1)), "components last"),
        (lambda: grid_sample(IMAGE, GRID.repeat(2, 1, 1, 1)), r"needs \(2, h, w, 2\)"),
        (lambda: grid_sample(IMAGE, GRID.long()), "from -1 to 1"),
        (lambda: grid_sample(IMAGE, GRID, "bilinar"), "mode cannot be 'bilinar'. Did you mean 'bilinear'"),
        (lambda: grid_sample(IMAGE, GRID, padding_mode="wrap"), "padding_mode cannot be 'wrap'"),
        (lambda: grid_sample(IMAGE.byte(), GRID.clone().requires_grad_()), r"\.float\(\)"),
        (lambda: grid_splat(IMAGE, GRID, (4, 4), "label"), "no adjoint"),
        (lambda: grid_splat(IMAGE, GRID, (2, 1, 4, 4)), "size cannot be"),
        (lambda: grid_splat(IMAGE[..., :3], GRID, (4, 4)), "one value for each position"),
    ],
)
def test_a_wrong_call_is_refused_with_the_way_out(call, words):
    with pytest.raises(InputError, match=words):
        call()


@pytest.mark.slow
def test_torch_loads_only_when_nn_is_first_used():
    code = "import sys, warpcli; from warpcli import *; assert 'torch' not in sys.modules; warpcli.nn.warp"
    assert subprocess.run([sys.executable, "-c", code], timeout=100).returncode == 0
