"""Neither tiles nor the caller's settings of precision change a digit on the torch engine."""

import numpy as np
import pytest
import torch
from helpers import KERNELS, assert_close, assert_same, smooth_field

import warpcli
from warpcli import Transform
from warpcli.resample import tiles

on_torch = pytest.mark.parametrize("engine", ["torch", "cuda"], indirect=True)
TORCH = {"engine": "torch", "device": "cpu"}
SHAPES = [(37, 53), (9, 11, 13)]


def chain_of(kind, rng, shape):
    ndim = len(shape)
    theta = np.eye(ndim, ndim + 1) + rng.uniform(-0.2, 0.2, (ndim, ndim + 1))
    return {
        "matrix": [Transform("theta", theta)],
        "far": [Transform("theta", 9 * theta)],
        "field": [Transform("theta", theta), Transform("pixel", smooth_field(rng, shape))],
        "stretch": ["scale:1.3"],
    }[kind]


@pytest.mark.parametrize("kind", ["matrix", "far", "field", "stretch"])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("interp", KERNELS)
def test_the_size_of_the_pieces_changes_no_bit(monkeypatch, rng, interp, dtype, kind):
    for shape in SHAPES:
        image, chain = rng.normal(size=shape).astype(dtype), chain_of(kind, rng, shape)
        options = {"interp": interp, "padding": "symmetric", "ndim": len(shape), **TORCH}
        whole = warpcli.apply(image, chain, **options).data
        for size in (601, 1400):
            with monkeypatch.context() as patch:
                patch.setattr("warpcli.engines.torch.engine.CPU_PIECE", size)
                patch.setattr("warpcli.engines.torch.device_memory.CPU_PIECE", size // 2)
                patch.setattr(tiles, "_SMALLEST", 1)
                assert_same(warpcli.apply(image, chain, **options).data, whole)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["matrix", "field"])
@pytest.mark.parametrize("interp", ["nearest", "label", "linear", "cubic"])
def test_the_budget_changes_no_bit_unless_it_rules_out_grid_sample(rng, interp, kind):
    shape = (230, 250)
    image, chain = rng.random(shape, np.float32), chain_of(kind, rng, shape)
    options = {"interp": interp, "ndim": 2, **TORCH}
    whole, tiled, windows, smaller_windows = (
        warpcli.apply(image, chain, memory=memory, **options).data for memory in ("1G", "2M", "400K", "100K")
    )
    assert_same(tiled, whole)
    assert_same(smaller_windows, windows)
    assert_close(windows, whole, 1e-4) if interp in ("linear", "cubic") else assert_same(windows, whole)


@on_torch
@pytest.mark.parametrize("kind", ["matrix", "field", "stretch"])
@pytest.mark.parametrize("interp", ["linear", "cubic"])
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_autocast_and_tf32_change_no_bit(engine, request, rng, shape, interp, kind):
    image, chain = rng.random(shape, np.float32), chain_of(kind, rng, shape)
    options = {"interp": interp, "ndim": len(shape), **engine}
    plain = warpcli.apply(image, chain, **options).data
    with torch.autocast(engine["device"]):
        assert_same(warpcli.apply(image, chain, **options).data, plain)
    if "stand_in_gpu" in request.fixturenames:
        request.getfixturevalue("stand_in_gpu").tf32 = True
    torch.set_float32_matmul_precision("medium")
    try:
        assert_same(warpcli.apply(image, chain, **options).data, plain)
    finally:
        torch.set_float32_matmul_precision("highest")
