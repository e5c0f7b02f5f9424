"""An FSL field on a reference where applywarp would lay it otherwise draws a warning."""

import numpy as np
import pytest
from helpers import assert_close, homogeneous, indices, nifti, noise, saved, scipy_at

import warpcli

pytestmark = pytest.mark.filterwarnings("ignore::warpcli.WarpWarning")
SHIFT = np.array([1.0, -2, 0.5])


def volume(data, size=2.0, start=(0, 0, 0), x=-1):
    return nifti(data, homogeneous(np.diag([x, 1, 1]) * size, start))


def reference(shape, *place, **more):
    return volume(np.zeros(shape, np.float32), *place, **more)


@pytest.fixture
def job(rng, tmp_path):
    field = np.broadcast_to(SHIFT, (12, 14, 10, 3)).astype(np.float32)
    return volume(noise(rng, (12, 14, 10))), f"fsl:{saved(volume(field), tmp_path / 'field.nii')}"


def test_the_advice_on_a_cropped_reference_gives_applywarps_image(job):
    image, field = job
    cropped = reference((8, 9, 7), 2, (-4, 4, 2))
    (warning,) = warpcli.apply(image, field, reference=cropped).warnings
    assert "up to 6 mm" in warning
    advised = warpcli.apply(image, [field, warning.split("'")[-2]], reference=cropped)
    assert advised.warnings == []
    # applywarp adds the field to the reference's own indices, times its voxel size.
    assert_close(advised.data, scipy_at(image.get_fdata(), indices((8, 9, 7)) + SHIFT / 2))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"shape": (36, 42, 30)},
        {"reference": reference((24, 28, 20), 1)},
        {"reference": reference((24, 28, 20), 1, (0.5, -0.5, -0.5))},
        {"reference": reference((12, 14, 10), 2, (-22, 0, 0), x=1)},
        {"reference": reference((8, 9, 7))},
    ],
    ids=["own", "shape", "finer", "finer by edges", "stored the other way", "cropped at the far end"],
)
def test_a_grid_on_which_applywarp_agrees_is_quiet(job, options):
    assert warpcli.apply(*job, **options).warnings == []
