"""A flow that was made at another resolution is refused or warned of; one to a patch is quiet."""

import numpy as np
import pytest
from helpers import indices, nifti, noise, saved

import warpcli

pytestmark = pytest.mark.filterwarnings("ignore::warpcli.WarpWarning")
SIZES = [
    ((64, 96), (32, 48)),
    ((75, 101), (19, 26)),
    ((436, 1024), (55, 128)),
    ((20, 30), (40, 60)),
    ((20, 24, 28), (10, 12, 14)),
    ((9, 24, 28), (9, 12, 14)),
]


def flow(vectors, **options):
    return warpcli.Transform("pixel", vectors.astype(np.float32), order="zyx", **options)


@pytest.mark.parametrize(("shape", "small"), SIZES)
def test_the_refusal_says_to_resize_it(rng, shape, small):
    with pytest.raises(warpcli.InputError) as refusal:
        warpcli.apply(noise(rng, shape), flow(noise(rng, (*small, len(small)))), ndim=len(shape))
    assert f"resize it to {'x'.join(map(str, shape[::-1]))}" in refusal.value.hint


def test_the_refusal_of_a_transposed_flow_is_about_its_axes(rng):
    with pytest.raises(warpcli.InputError) as refusal:
        warpcli.apply(noise(rng, (64, 96)), flow(noise(rng, (96, 64, 2))))
    assert "order of its axes" in refusal.value.hint


@pytest.mark.parametrize("named", [["target"], ["source", "target"], []], ids=str)
@pytest.mark.parametrize(("shape", "small"), SIZES)
def test_naming_a_grid_of_its_size_draws_a_warning(rng, engine, shape, small, named):
    grid = np.zeros(small)
    link = flow(noise(rng, (*small, len(small))), **dict.fromkeys(named, grid))
    options = {"ndim": len(shape), "reference": None if named else grid, **engine}
    (warning,) = warpcli.apply(noise(rng, shape), link, **options).warnings
    assert "only a corner" in warning


def test_a_half_size_flow_in_a_nifti_draws_it_too_unless_its_source_is_named(rng, tmp_path):
    image, coarse = nifti(noise(rng, (20, 24, 28)), np.diag([2.0, 2, 2, 1])), np.diag([4.0, 4, 4, 1])
    path = saved(nifti(noise(rng, (10, 12, 14, 3)) / 9, coarse), tmp_path / "flow.nii")
    assert "only a corner" in warpcli.apply(image, f"pixel:{path}").warnings[0]
    link = warpcli.Transform("pixel", path, source=nifti(noise(rng, (10, 12, 14)), coarse))
    assert warpcli.apply(image, link, antialias=True).warnings == []


@pytest.mark.parametrize(
    "vectors",
    [np.zeros((32, 48, 2)) + np.array([16, 24]), indices((32, 48)), np.zeros((30, 30, 2))],
    ids=["to the middle", "over the whole", "another shape"],
)
def test_a_flow_that_means_its_size_is_quiet(rng, vectors):
    link = flow(vectors, target=np.zeros(vectors.shape[:2]))
    assert warpcli.apply(noise(rng, (64, 96)), link).warnings == []


@pytest.mark.parametrize("small", [(128, 128), (128, 160), (256, 256), (512, 512)])
def test_a_flow_at_a_networks_size_draws_a_warning(rng, small):
    link = flow(np.ones((*small, 2)))
    (warning,) = warpcli.apply(noise(rng, (240, 320)), link, reference=np.zeros(small)).warnings
    assert "only a corner" in warning


@pytest.mark.parametrize(
    ("size", "offset"), [((128, 128), (20, 30)), ((128, 320), (0, 0)), ((256, 328), (0, 0))]
)
def test_a_patch_with_an_offset_a_strip_and_mere_padding_are_quiet(rng, size, offset):
    link = flow(np.zeros((*size, 2)) + offset)
    assert warpcli.apply(noise(rng, (240, 320)), link, reference=np.zeros(size)).warnings == []
