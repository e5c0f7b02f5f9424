"""Labels that get no voxel of the output are named, unless they lie outside it."""

import numpy as np
import pytest
from helpers import nifti, noise, saved

import warpcli

pytestmark = pytest.mark.filterwarnings("ignore::warpcli.WarpWarning")


@pytest.fixture
def ids():
    """Two halves, and a nucleus that lies between the centres of voxels five times as large."""
    ids = np.full((40, 40, 40), 10, np.int16)
    ids[20:], ids[4:6, 4:6, 4:6] = 20, 77
    return ids


@pytest.mark.parametrize("interp", ["nearest", "label"])
@pytest.mark.parametrize("memory", [None, "1M"])
def test_a_nucleus_that_vanishes_is_named(engine, ids, interp, memory):
    result = warpcli.resize(nifti(ids, np.eye(4)), spacing=5, interp=interp, memory=memory, **engine)
    assert set(ids.flat) - set(result.data.flat) == {77}
    (warning,) = result.warnings
    assert "1 of the 3 labels" in warning
    assert "(77)" in warning


@pytest.mark.parametrize("name", ["out.nii.gz", "out.tif", "out.npy", "out.ome.zarr"])
def test_strict_leaves_no_output(cli, ids, tmp_path, name):
    source = saved(nifti(ids, np.diag([-1.0, -1, 1, 1])), tmp_path / "in.nii.gz")
    job = ("apply", source, tmp_path / name, "--spacing", "5", "-i", "label", "--strict")
    refused = cli(*job, "--ignore", "metadata")
    assert (refused.exit_code, "vanish" in refused.stderr, list(tmp_path.iterdir())) == (2, True, [source])
    assert cli(*job, "--ignore", "metadata,lost-labels").exit_code == 0


def test_labels_that_all_survive_draw_nothing(ids):
    assert warpcli.resize(nifti(ids, np.eye(4)), spacing=2, interp="label").warnings == []


@pytest.mark.parametrize(("shift", "warns"), [(0, True), (15, False)])
def test_a_field_that_moves_a_label_out_of_view_loses_nothing(ids, tmp_path, shift, warns):
    np.save(tmp_path / "moves.npy", np.full((40, 40, 40, 3), shift, np.float32))
    result = warpcli.apply(ids, f"pixel:{tmp_path / 'moves.npy'}", shape=(8, 8, 8), interp="label")
    assert 77 not in result.data
    assert any("(77) vanish" in warning for warning in result.warnings) == warns


def test_a_crop_leaves_labels_out_on_purpose(ids):
    slab = np.diag([5.0, 5, 5, 1])
    slab[:3, 3] = 2, 2, 22
    reference = nifti(np.zeros((8, 8, 3), np.uint8), slab)
    assert warpcli.apply(nifti(ids, np.eye(4)), reference=reference, interp="label").warnings == []


@pytest.mark.parametrize("interp", ["nearest", "label"])
def test_intensities_may_lose_values(rng, interp):
    scan = nifti((noise(rng, (30, 30, 30)) * 900).astype(np.int16), np.eye(4))
    assert warpcli.resize(scan, spacing=6, interp=interp).warnings == []


def test_resize_is_offered_its_own_options(ids):
    (warning,) = warpcli.resize(nifti(ids, np.eye(4)), spacing=5, interp="label").warnings
    assert "(--spacing, --shape or --factor)" in warning
