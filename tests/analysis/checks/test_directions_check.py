"""Directions that are moved but not turned draw a warning, whether or not their file says what they are."""

import numpy as np
import pytest
from helpers import indices, nifti, noise, saved
from scipy import ndimage, special

import warpcli

SHAPE = (20, 22, 14)
HEAD = np.linalg.norm(indices(SHAPE) / np.subtract(SHAPE, 1) - 0.5, axis=-1) < 0.45
ORDERS = {
    "mrtrix": ([0, 1, 2, 0, 0, 1], [0, 1, 2, 1, 2, 2]),
    "fsl": ([0, 0, 0, 1, 1, 2], [0, 1, 2, 1, 2, 2]),
    "nifti": ([0, 1, 1, 2, 2, 2], [0, 0, 1, 0, 1, 2]),
}


def smooth(rng, count, width=2.5):
    maps = ndimage.gaussian_filter(rng.normal(size=(*SHAPE, count)), (width, width, width, 0))
    return maps / maps.std()


def fibres(rng):
    vectors = smooth(rng, 3)
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def tensors(rng, layout):
    along = fibres(rng)
    matrices = 4e-4 * np.eye(3) + 1.2e-3 * along[..., None] * along[..., None, :]
    return matrices[(..., *ORDERS[layout])] + rng.normal(0, 4e-5, (*SHAPE, 6))


def harmonics(rng, top):
    x, y, z = np.moveaxis(fibres(rng), -1, 0)
    terms = []
    for order in range(0, top + 1, 2):
        for m in range(-order, order + 1):
            term = special.sph_harm_y(order, abs(m), np.arccos(z), np.arctan2(y, x))
            terms.append(
                np.exp(-(order**2) / 40) * (term.imag if m < 0 else term.real) * (2**0.5 if m else 1)
            )
    return np.stack(terms, -1)


def volume(values, outside=0.0):
    return nifti(np.where(HEAD[..., None], values, outside).astype(np.float32), np.diag([2.0, 2, 2, 1]))


def doubts(image, chain="rotate:30", **options):
    return [text for text in warpcli.apply(image, chain, **options).warnings if "[directions]" in text]


@pytest.mark.parametrize("unit", [1, 1e3, 1e-6])
@pytest.mark.parametrize("layout", ORDERS)
def test_six_volumes_of_tensors_are_told_their_layout(rng, layout, unit):
    image = volume(tensors(rng, layout) * unit)
    (warning,) = doubts(image)
    assert f"--reorient tensor --layout {layout}" in warning
    assert doubts(image, reorient="tensor", layout=layout) == doubts(image, "translate:1.5,2,0") == []


@pytest.mark.parametrize("outside", ["nan", "noise"])
def test_tensors_are_known_whatever_surrounds_the_head(rng, outside):
    around = np.nan if outside == "nan" else rng.normal(0, 1e-3, (*SHAPE, 6))
    assert len(doubts(volume(tensors(rng, "fsl"), around))) == 1


@pytest.mark.parametrize(("layout", "count"), [("mrtrix", 0), ("fsl", 0), ("nifti", 1)])
def test_storing_x_backwards_changes_only_tensors_along_plain_voxel_axes(rng, layout, count):
    image = volume(tensors(rng, layout))
    assert len(doubts(image, [], reference=image.slicer[::-1, :, :, 0])) == count


@pytest.mark.parametrize("top", [4, 6, 8, 10])
def test_harmonics_are_sent_to_mrtransform(rng, top):
    image = volume(harmonics(rng, top))
    (warning,) = doubts(image)
    assert "mrtransform" in warning
    assert doubts(image, [], reference=image.slicer[::-1, :, :, 0]) == []


@pytest.mark.parametrize("kind", ["unit", "times anisotropy", "peaks", "peaks with gaps"])
def test_vectors_with_no_intent_code(rng, kind):
    first = fibres(rng) * rng.uniform(0.5, 0.9, (*SHAPE, 1))
    second = fibres(rng) * rng.uniform(0.1, 0.4, (*SHAPE, 1))
    values = {
        "unit": fibres(rng),
        "times anisotropy": first * rng.choice([-1, 1], (*SHAPE, 1)),
        "peaks": np.concatenate([first, second], -1),
        "peaks with gaps": np.concatenate(
            [first, np.where(smooth(rng, 1) > 0, second, np.nan), first * np.nan], -1
        ),
    }[kind]
    (warning,) = doubts(volume(values), interp="nearest")
    assert "--reorient vector" in warning


@pytest.mark.parametrize("count", [3, 6, 9, 15, 45])
@pytest.mark.parametrize(
    "kind", ["bold", "demeaned", "z maps", "thresholded", "fractions", "echoes", "betas"]
)
def test_other_series_hold_no_directions(rng, kind, count):
    maps, anatomy = smooth(rng, count, 1.5), 800 + 100 * smooth(rng, 1)
    values = {
        "bold": anatomy + rng.normal(0, 10, maps.shape),
        "demeaned": rng.normal(size=maps.shape),
        "z maps": maps,
        "thresholded": maps * (np.abs(maps) > 1.5),
        "fractions": special.softmax(8 * maps, axis=-1),
        "echoes": anatomy * 0.7 ** np.arange(count),
        "betas": np.concatenate([anatomy, 3 * maps[..., 1:]], -1),
    }[kind]
    assert doubts(volume(values)) == []


def test_colours_are_no_directions(rng):
    assert doubts(noise(rng, (20, 20, 3)), channels="last") == doubts(volume(noise(rng, (*SHAPE, 3)))) == []


def test_a_dry_run_does_not_look_at_values(rng):
    assert doubts(volume(fibres(rng)), dry_run=True) == []


def test_vectors_that_say_so_need_not_look_it(rng):
    vectors = nifti(noise(rng, (8, 8, 8, 1, 3)), np.eye(4))
    vectors.header.set_intent("vector")
    (warning,) = warpcli.apply(vectors, "rotate:20").warnings
    assert "--reorient vector" in warning
    assert doubts(vectors, "translate:0.5,0,0") == doubts(vectors, reorient="vector") == []


def test_a_bvec_file_beside_a_turned_series(rng, tmp_path):
    series = saved(nifti(noise(rng, (8, 8, 8, 4)), np.eye(4)), tmp_path / "dwi.nii.gz")
    np.savetxt(tmp_path / "dwi.bvec", np.eye(3, 4))
    (warning,) = warpcli.apply(series, "rotate:20").warnings
    assert "--bvecs" in warning
    assert doubts(series, [], spacing=0.7) == []
    assert doubts(series, bvecs=(tmp_path / "dwi.bvec", tmp_path / "o.bvec")) == []


@pytest.mark.parametrize("memory", [None, "1M"])
def test_looking_at_a_gzipped_series_changes_no_value(rng, tmp_path, memory):
    image = volume(harmonics(rng, 4))
    result = warpcli.apply(saved(image, tmp_path / "fod.nii.gz"), "rotate:90", fit=True, memory=memory)
    assert "harmonics" in result.warnings[0]
    np.testing.assert_array_equal(result.data, np.rot90(image.dataobj))


def test_a_series_through_a_field_is_told_to_fit_tensors_first(rng, tmp_path):
    series = saved(volume(rng.random((*SHAPE, 7))), tmp_path / "dwi.nii")
    np.savetxt(tmp_path / "dwi.bvec", np.ones((3, 7)) / 3**0.5)
    field = saved(nifti(smooth(rng, 3) / 5, np.diag([2.0, 2, 2, 1])), tmp_path / "flow.nii")
    (warning,) = doubts(series, f"pixel:{field}")
    assert "fit the tensors first" in warning
    assert "--bvecs" not in warning


@pytest.mark.parametrize("name", ["small.nii", "small.nii.gz"])
@pytest.mark.parametrize("kind", ["tensors", "vectors", "maps"])
def test_a_small_mask_between_the_sampled_slices_is_found(rng, tmp_path, kind, name):
    inner = {"tensors": tensors(rng, "fsl"), "vectors": fibres(rng), "maps": smooth(rng, 6)}[kind]
    values = np.zeros((48, 56, 44, inner.shape[-1]), np.float32)
    values[18:30, 20:32, 15:21] = inner[:12, :12, :6]
    found = doubts(saved(nifti(values, np.eye(4)), tmp_path / name))
    assert [f"hold {kind}" in text for text in found] == [True] * (kind != "maps")


def test_splat_sends_tensors_to_apply(rng, tmp_path):
    image = volume(tensors(rng, "fsl"))
    field = saved(nifti(smooth(rng, 3) / 5, np.diag([2.0, 2, 2, 1])), tmp_path / "flow.nii")
    for chain in ("rotate:30", f"pixel:{field},invert"):
        (warning,) = warpcli.splat(image, chain).warnings
        assert "warpcli apply with --reorient tensor --layout fsl" in warning
    assert warpcli.splat(image, "translate:2,0,0").warnings == []
