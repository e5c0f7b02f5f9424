"""The torch engine keeps within a GPU's memory and within `--memory`. The fused engine gives the answers."""

import numpy as np
import pytest
from helpers import assert_close, assert_same, noise, smooth_field

import warpcli
from warpcli import Transform

MB = 1 << 20
CUDA = {"engine": "torch", "device": "cuda"}
FUSED = {"engine": "fused", "device": "cpu"}
TURN = Transform("theta", np.array([[0.9, 0.2, 0.1, 0], [-0.2, 0.9, 0, 0.03], [-0.1, 0, 0.9, 0]]))
FEW = {"shape": (14, 12, 13), "antialias": False}


@pytest.fixture(scope="module")
def large():
    """A volume of 32 MB."""
    return np.random.default_rng(0).random((200, 200, 200), np.float32)


def agrees(image, chain, operation=warpcli.apply, **options):
    result, expected = (operation(image, chain, **options, **engine).data for engine in (CUDA, FUSED))
    assert_close(result, expected, 1e-4)


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [{}, {"interp": "nearest"}, {"interp": "cubic", "padding": "periodic"}, {"antialias": True}],
    ids=str,
)
def test_an_image_larger_than_the_gpu_goes_in_windows(stand_in_gpu, large, options):
    stand_in_gpu.capacity = large.nbytes // 2
    agrees(large, [TURN], **FEW | options)
    assert stand_in_gpu.refusals == 0
    assert stand_in_gpu.uploaded < 6 * large.nbytes


@pytest.mark.slow
def test_a_spline_larger_than_the_gpu_is_filtered_in_parts(stand_in_gpu, large):
    stand_in_gpu.capacity = 8 * MB
    agrees(large[:56], [TURN], interp="bspline2", padding="reflect", **FEW)
    assert stand_in_gpu.refusals == 0


@pytest.mark.slow
def test_windows_take_over_when_another_process_fills_the_gpu(stand_in_gpu, large, monkeypatch):
    stand_in_gpu.capacity = large.nbytes // 2
    monkeypatch.setattr("torch.cuda.mem_get_info", lambda device: (4 * large.nbytes,) * 2)
    agrees(large, [TURN], **FEW)
    assert stand_in_gpu.refusals > 0


@pytest.mark.slow
@pytest.mark.parametrize(("count", "side"), [(1, 130), (6, 66)], ids=["one large", "many"])
def test_fields_larger_than_the_gpu_go_in_windows(stand_in_gpu, rng, count, side):
    stand_in_gpu.capacity = 16 * MB
    chain = [Transform("pixel", noise(rng, (side, side, side, 3))) for _ in range(count)]
    agrees(rng.integers(0, 9, (side,) * 3, np.uint8), chain, dtype="float32", **FEW)
    assert stand_in_gpu.refusals == 0


@pytest.mark.slow
def test_sums_larger_than_the_gpu_stay_on_the_host(stand_in_gpu, rng):
    stand_in_gpu.capacity = 8 * MB
    agrees(noise(rng, (20, 20, 20)), [TURN], warpcli.splat, shape=(90, 90, 90))
    assert stand_in_gpu.refusals == 0


@pytest.mark.parametrize("interp", ["linear", "cubic", "label"])
@pytest.mark.parametrize("dtype", ["uint8", "uint16", "int16", "uint32", "uint64", "float32"])
def test_samples_go_over_once_and_in_their_own_type(stand_in_gpu, rng, dtype, interp):
    top = np.iinfo(dtype).max if dtype != "float32" else 100
    image = rng.choice(np.array([1, top // 3, top - 1], dtype), (40, 41, 42))
    options = {"interp": interp, "dtype": None if interp == "label" else "float64", **FEW}
    result, expected = (warpcli.apply(image, [TURN], **options, **engine).data for engine in (CUDA, FUSED))
    assert_same(result, expected) if interp == "label" else assert_close(result / top, expected / top, 1e-4)
    # The checks before a warp send some points too.
    assert image.nbytes <= stand_in_gpu.uploaded < image.nbytes + 40_000


@pytest.mark.slow
@pytest.mark.parametrize("job", ["linear", "label", "bspline2", "field", "shrink", "splat"])
def test_tensors_keep_within_the_budget(stand_in_gpu, rng, job):
    """The stand-in counts what the same code would hold on the CPU."""
    picture = rng.integers(0, 255, (370, 350, 3), np.uint8)
    chain, options = ["rotate:20"], {"ndim": 2, "memory": "12M", **CUDA}
    if job == "field":
        chain.append(Transform("pixel", smooth_field(rng, picture.shape[:2])))
    elif job == "shrink":
        options |= {"shape": (150, 170), "antialias": True}
    elif job != "splat":
        options["interp"] = job
    (warpcli.splat if job == "splat" else warpcli.apply)(picture, chain, **options)
    assert 0 < stand_in_gpu.peak < 9 * MB
