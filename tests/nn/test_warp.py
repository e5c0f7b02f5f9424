"""`warpcli.nn.warp`: its values are `apply`'s, and its gradients torch's or those of finite differences."""

import re

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
import torch
import toy_tool
from helpers import PROJECT
from torch.autograd import grad, gradcheck, gradgradcheck
from torch.nn import functional
from torch.testing import assert_close

import warpcli
from warpcli import InputError, Transform
from warpcli.engines.fused import _kernels
from warpcli.nn import warp
from warpcli.transforms.registry import FORMATS

SIZES = {2: (7, 9), 3: (5, 6, 7)}
STORED = PROJECT / "tests/stored/itk"


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def images(ndim):
    return torch.rand(2, 2, *SIZES[ndim], dtype=torch.float64)


def matrices(ndim, bend=0.1):
    return torch.eye(ndim, ndim + 1, dtype=torch.float64) + bend * torch.randn(2, ndim, ndim + 1)


def flows(ndim):
    """Smooth enough to be inverted, with their components first."""
    coarse = torch.randn(2, ndim, *[3] * ndim, dtype=torch.float64) * 0.3
    return functional.interpolate(coarse, SIZES[ndim], mode="bilinear" if ndim == 2 else "trilinear")


def grids(ndim):
    return functional.affine_grid(matrices(ndim), [2, 1, *[4] * ndim], False)


def homographies(ndim):
    return torch.eye(3, dtype=torch.float64) + torch.randn(2, 3, 3) * torch.tensor([[0.1], [0.1], [0.01]])


def by_apply(image, chain, **options):
    axes = {"channels": "first", "ndim": image.ndim - 2, "device": "cpu"}
    return torch.tensor(warpcli.apply(image, chain, **axes, **options).data)


@pytest.mark.parametrize("corners", [False, True])
@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
@pytest.mark.parametrize(("ndim", "mode"), [(2, "bilinear"), (2, "bicubic"), (2, "nearest"), (3, "bilinear")])
def test_a_theta_gives_torchs_values_and_gradients(ndim, mode, padding, corners):
    inputs = image, theta = images(ndim).requires_grad_(), matrices(ndim, 0.3).requires_grad_()
    grid = functional.affine_grid(theta, image.shape, corners)
    theirs = functional.grid_sample(image, grid, mode, padding, corners)
    options = {"interp": mode, "padding": padding, "align_corners": corners}
    weights = torch.rand_like(theirs)
    expected = theirs, *grad(theirs, inputs, weights, retain_graph=True)
    for link in (Transform("theta", theta), Transform("grid", grid)):
        ours = warp(image, link, **options)
        assert_close((ours, *grad(ours, inputs, weights)), expected)
    with torch.no_grad():
        assert_close(warp(image, Transform("theta", theta), **options), theirs)


@pytest.mark.parametrize("corners", [False, True])
@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("mode", ["bilinear", "bicubic"])
@pytest.mark.parametrize("entries", [1, 2])
def test_thumbnails_by_a_lone_theta_are_torchs_and_applys(cuda, entries, mode, padding, corners):
    inputs = image, theta = images(2).float().requires_grad_(), matrices(2)[:entries].float().requires_grad_()
    grid = functional.affine_grid(theta.expand(2, 2, 3), image.shape, corners)
    theirs = functional.grid_sample(image, grid, mode, padding, corners)
    link, options = Transform("theta", theta), {"interp": mode, "padding": padding, "align_corners": corners}
    ours = warp(image, link, **options)
    assert_close((ours, grad(ours.sum(), inputs)), (theirs, grad(theirs.sum(), inputs)), atol=1e-4, rtol=1e-4)
    assert_close(ours, by_apply(image, link, **options))
    with torch.no_grad(), torch.autocast("cuda"):
        assert_close(warp(image.cuda(), link, **options).cpu(), theirs)


# For each: what makes its tensor, the chain around that, and the options.
CHAINS = {
    "theta": (matrices, lambda t: [Transform("theta", t)], {"interp": "bspline3"}),
    "one theta": (lambda n: matrices(n)[0], lambda t: [Transform("theta", t, invert=True)], {}),
    "inline": (matrices, lambda t: ["scale:1.1", Transform("pixel", t, order="zyx"), "flip:x"], {}),
    "world": (matrices, lambda t: [Transform("world", t)], {"fill": (3, 4), "interp": "lanczos"}),
    "homography": (homographies, lambda t: [Transform("pixel", t)], {"shape": (6, 5)}),
    "grid": (grids, lambda t: [Transform("grid", t)], {"padding": "periodic", "interp": "cubic"}),
    "grid, then more": (grids, lambda t: [Transform("grid", t), "scale:0.83"], {"padding": "cutoff"}),
    "flow": (flows, lambda t: [Transform("pixel", t)], {"fill": 2, "interp": "bspline2"}),
    "one flow": (lambda n: flows(n)[0].movedim(0, -1), lambda t: [Transform("pixel", t, order="zyx")], {}),
    "flow twice": (flows, lambda t: [Transform("pixel", t, outside="fill"), Transform("pixel", t)], {}),
    "flow, then more": (flows, lambda t: [Transform("pixel", t, outside="identity"), "scale:0.83"], {}),
    "modulated": (flows, lambda t: [Transform("pixel", t), "scale:0.83"], {"modulate": True, "fill": 2}),
    "one modulated": (flows, lambda t: ["scale:1.2", Transform("pixel", t, modulate=True)], {}),
    "least fill": (matrices, lambda t: [Transform("theta", t)], {"fill": "min", "interp": "catmull-rom"}),
    "least, cut off": (flows, lambda t: [Transform("pixel", t)], {"fill": "min", "padding": "cutoff"}),
    "clipped": (matrices, lambda t: [Transform("theta", t)], {"interp": "cubic", "clip": True}),
    "antialiased": (matrices, lambda t: [Transform("theta", t), "scale:0.7"], {"antialias": True}),
}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "ndim"), [(name, n) for name in CHAINS for n in (2, 3)[: 1 + (name != "homography")]]
)
def test_a_chain_gives_applys_values_and_is_differentiable_twice(name, ndim):
    make, chain, options = CHAINS[name]
    inputs = image, numbers = images(ndim).requires_grad_(), make(ndim).requires_grad_()

    def warped(image, numbers):
        return warp(image, chain(numbers), **options)

    # The engines move a position that is within 1e-4 of a field's node onto it.
    assert_close(warped(*inputs), by_apply(image, chain(numbers), **options), atol=1e-5, rtol=0)
    assert gradcheck(warped, inputs, fast_mode=True)
    assert gradgradcheck(warped, inputs, fast_mode=True)


@pytest.mark.parametrize("name", CHAINS)
def test_a_chain_stays_on_the_inputs_device(cuda, name):
    make, chain, options = CHAINS[name]
    image, numbers = images(2), make(2)
    for given in (numbers, numbers.cuda()):
        values = warp(image.cuda(), chain(given), **options)
        assert values.is_cuda
        assert_close(values.cpu(), by_apply(image, chain(numbers), **options))


def test_neither_the_image_nor_a_flow_is_fetched_from_the_device(stand_in_gpu):
    image, flow = torch.rand(2, 1, 64, 64).cuda(), torch.rand(2, 2, 64, 64).cuda()
    warp(image, [Transform("pixel", flow), Transform("theta", matrices(2).cuda())], reference=image)
    assert stand_in_gpu.downloaded < 200


def test_an_inverted_flow_has_the_derivatives_of_the_inverse():
    # A uniform stretch, whose inverse is known: x + s x = p gives x = p / (1 + s).
    image, stretch = images(2), torch.tensor(0.23, dtype=torch.float64, requires_grad=True)
    indices = torch.tensor(np.mgrid[:7, :9][::-1].copy(), dtype=torch.float64)[None]

    def derivatives(link):
        values = warp(image, link, interp="bspline5", padding="reflect")
        (first,) = grad(values.square().sum(), stretch, create_graph=True)
        return values, first, *grad(first, stretch)

    expected = derivatives(Transform("pixel", indices / (1 + stretch), absolute=True))
    assert_close(
        derivatives(Transform("pixel", indices * stretch, invert=True)), expected, atol=2e-3, rtol=2e-3
    )


@pytest.mark.parametrize("name", ["affine.mat", "warp.nii.gz", "spline.tfm", "composite.h5"])
def test_a_tensor_follows_another_tools_file(name):
    """ITK gives the image and the chain; the tensor is a shift in the output's voxels."""
    array = np.random.default_rng(0).random((9, 10, 8))
    shift = torch.tensor([[1.0, 0, 0, 0.3], [0, 1, 0, -0.2], [0, 0, 1, 0.4]], dtype=torch.float64)
    inputs = torch.tensor(array)[None, None].requires_grad_(), shift.requires_grad_()

    def warped(image, shift):
        return warp(
            image, [STORED / name, Transform("pixel", shift, source=image)], padding="cutoff", reference=image
        )

    if name == "warp.nii.gz":
        theirs = sitk.DisplacementFieldTransform(sitk.ReadImage(STORED / name, sitk.sitkVectorFloat64))
    else:
        theirs = sitk.ReadTransform(str(STORED / name))
    both = sitk.CompositeTransform([theirs, sitk.TranslationTransform(3, (-0.3, 0.2, -0.4))])
    expected = sitk.GetArrayFromImage(sitk.Resample(sitk.GetImageFromArray(array), both))
    assert np.count_nonzero(expected) > 200
    assert_close(warped(*inputs)[0, 0], torch.tensor(expected), atol=1e-4, rtol=0)
    assert gradcheck(warped, inputs, fast_mode=True)


def test_a_gradient_passes_through_a_map_that_only_moves_points(monkeypatch, tmp_path):
    monkeypatch.setitem(FORMATS, "swirl", toy_tool.TOOL)
    (tmp_path / "swirl.txt").write_text("SWIRL 0.02")
    image, theta = images(3), matrices(3).requires_grad_()

    def warped(theta):
        return warp(image, [f"swirl:{tmp_path}/swirl.txt", Transform("theta", theta)], interp="bspline5")

    with torch.no_grad():
        expected = warped(theta)
    assert_close(warped(theta), expected)
    assert gradcheck(warped, theta, fast_mode=True)
    assert gradgradcheck(warped, theta, fast_mode=True)


@pytest.mark.parametrize("mode", ["linear", "cubic", "lanczos", "bspline3"])
def test_antialiasing_to_a_smaller_shape_is_applys(mode):
    image = torch.rand(2, 1, 12, 18, dtype=torch.float64, requires_grad=True)
    options = {"shape": (6, 6), "antialias": True, "interp": mode}
    assert_close(warp(image, **options), by_apply(image, (), **options))


def test_a_flow_for_each_entry_may_come_from_a_file(tmp_path):
    np.save(tmp_path / "flows.npy", flows(2).numpy())
    image, theta = images(2), matrices(2).requires_grad_()
    chain = [f"pixel:{tmp_path}/flows.npy", Transform("theta", theta)]
    assert_close(warp(image, chain), by_apply(image, chain))
    assert gradcheck(lambda theta: warp(image, [chain[0], Transform("theta", theta)]), theta, fast_mode=True)


@pytest.mark.parametrize(
    "options",
    [
        {"fit": True},
        {"fill": np.nan},
        {"fill": "min"},
        {"interp": "catmull-rom"},
        {"interp": "label"},
        {"dtype": "float32"},
    ],
)
def test_options_act_as_in_apply(options):
    image, flow = images(2).mul(3).floor() - 5, flows(2)[:1]
    flow[0, :, 3, 4] = 0 if "fit" in options else np.nan
    chain = [Transform("pixel", flow.requires_grad_()), "rotate:20"]
    values = warp(image, chain, **options)
    assert_close(values, by_apply(image, chain, **options), equal_nan=True)
    assert grad(values.nansum(), flow)[0].isfinite().all()


def test_a_reference_may_be_a_volume():
    reference = nib.Nifti1Image(np.zeros((4, 5, 6), np.uint8), np.diag([-1.0, -1, 1, 1]))
    image = torch.rand(2, 1, 7, 7, 7, dtype=torch.float64)
    for learning in (False, True):
        assert_close(warp(image.requires_grad_(learning), reference=reference), image[..., :6, :5, :4])


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_autocast_and_narrow_types_move_no_position(cuda, device, dtype):
    image = torch.rand(1, 1, 2, 1024).to(device, dtype)
    shift = torch.tensor([[[1, 0, 2 / 1024], [0, 1, 0]]], dtype=dtype)
    for learning in (False, True):
        with torch.autocast(device, torch.bfloat16):
            values = warp(image, [Transform("theta", shift.requires_grad_(learning)), "flip:y"])
        assert_close(values.cpu()[..., :-1], image.cpu().flip(2)[..., 1:], atol=1e-3, rtol=0)


@pytest.mark.parametrize(("entries", "kernel"), [(1, "gather"), (2, "gather_frames")])
def test_the_fused_kernels_read_the_images_own_memory(monkeypatch, entries, kernel):
    image, read, gather = images(3).float(), [], getattr(_kernels, kernel)
    monkeypatch.setattr(_kernels, kernel, lambda *given: (read.append(given[1]), gather(*given)))
    warp(image, Transform("theta", matrices(3)[:entries]), engine="fused")
    assert read and all(np.shares_memory(block, image.numpy()) for block in read)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_compiled_model_may_call_it():
    image, theta = images(2), matrices(2).requires_grad_()
    theirs = functional.grid_sample(
        2 * image, functional.affine_grid(theta, image.shape, False), align_corners=False
    )
    model = torch.compile(lambda image, theta: warp(2 * image, Transform("theta", theta)), backend="eager")
    ours = model(image, theta)
    assert_close((ours, grad(ours.sum(), theta)), (theirs, grad(theirs.sum(), theta)))


def turned(batch):
    image = torch.stack(batch)
    return warp(image, "rotate:90"), warp(image.requires_grad_(), "rotate:90", interp="bspline").detach()


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*fork")
def test_it_works_in_a_data_loaders_workers():
    pictures = torch.rand(4, 3, 200, 200)
    # The parent has used its threads before it forks.
    turned(list(pictures))
    loader = torch.utils.data.DataLoader(list(pictures), 2, collate_fn=turned, num_workers=1, timeout=60)
    for batches in zip(*loader, strict=True):
        assert_close(torch.cat(batches), pictures.rot90(1, (2, 3)))


def test_the_manuals_registration_finds_the_transform():
    page = (PROJECT / "docs/python.md").read_text(encoding="utf-8")
    code, names = re.search(r"## A registration\n.*?```python\n(.*?)```", page, re.DOTALL)[1], {}
    exec(code, names)
    assert_close(names["theta"], names["truth"], atol=0.01, rtol=0)


IMAGE, THETA = torch.ones(2, 1, 8, 8), torch.eye(2, 3).requires_grad_()
LINK = Transform("theta", THETA)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: warp(IMAGE[0], LINK), r"neither \(N, C, H, W\)"),
        (lambda: warp(IMAGE, THETA), "Wrap it"),
        (lambda: warp(IMAGE, Transform("theta", THETA.expand(3, 2, 3))), "holds 3 transforms"),
        (
            lambda: warp(IMAGE, Transform("pixel", torch.ones(3, 2, 8, 8, requires_grad=True))),
            "holds 3 fields",
        ),
        (lambda: warp(IMAGE, Transform("pixel", torch.ones(2, 2, 8, 5, requires_grad=True))), "grid of 5x8"),
        (lambda: warp(IMAGE, Transform("theta", THETA * np.nan)), "NaN"),
        (lambda: warp(IMAGE, Transform("pixel", THETA * 0)), "singular"),
        (lambda: warp(IMAGE[:, :, None], LINK), "each slice or channel"),
        (lambda: warp(IMAGE, Transform("theta", torch.eye(3, 4).requires_grad_())), "dimensions differ"),
        (
            lambda: warp(IMAGE[:, :, None], Transform("fsl", torch.eye(4).requires_grad_())),
            "give it as theta",
        ),
        (lambda: warp(IMAGE.byte(), LINK), r"\.float\(\)"),
        (lambda: warp(IMAGE, LINK, reorient="vector"), "No gradient passes through the option reorient"),
        (lambda: warp(IMAGE * np.nan, LINK, fill="min"), "no finite value"),
        (lambda: warp(IMAGE, LINK, channels="last"), "cannot take channels"),
        (lambda: warp(IMAGE, LINK, device="cuda"), "cannot take device"),
        (lambda: warp(IMAGE, LINK, mode="bicubic"), "no option 'mode'"),
    ],
)
def test_a_wrong_call_is_refused_with_the_way_out(call, words):
    with pytest.raises(InputError, match=words):
        call()
