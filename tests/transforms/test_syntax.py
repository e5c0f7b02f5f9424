"""Text after `-t` that is mistyped, or that names no format, is refused."""

import numpy as np
import pytest
from helpers import (
    nifti,
    noise,
    random_matrix,
    random_volume,
    saved,
    smooth_field,
)

import warpcli
from warpcli import InputError, Transform

SHAPES = {2: (9, 12), 3: (6, 7, 9)}


@pytest.mark.parametrize(
    "text",
    [
        "rotate:",
        "rotate:thirty",
        "rotate:nan",
        "rotate:10,20",
        "rotate:30,backwards",
        "translate:1",
        "translate:1,2,3,4",
        "translate:inf,0",
        "scale:0",
        "flip:w",
        "corners:0,0;5,0;5,5",
        "corners:0,0;1,1;2,2;3,3",
        "pixel:1,2,0;2,4,0",
        "theta:1,0,0;0,0,0,invert",
        "theta:1,0;0,1",
        "theta:1,0,0;0,1,0,order=sideways",
        "theta:1,0,0,0;0,1,0,0;0,0,1,0",
    ],
)
def test_a_transform_that_cannot_apply_to_a_picture_is_refused(rng, text):
    with pytest.raises(InputError):
        warpcli.apply(noise(rng, SHAPES[2]), [text])


def test_a_mistyped_format_is_refused_with_the_right_one(rng):
    with pytest.raises(InputError, match="translate"):
        warpcli.apply(noise(rng, SHAPES[2]), ["transalte:1,2"])


def test_a_bare_matrix_is_refused_with_the_formats_it_could_be(rng, tmp_path):
    np.savetxt(tmp_path / "bare.txt", random_matrix(rng))
    with pytest.raises(InputError, match=r"(?s)bare\.txt.*world"):
        warpcli.apply(random_volume(rng), [tmp_path / "bare.txt"])


def test_an_unmarked_field_is_refused_with_the_formats_it_could_be(rng, tmp_path):
    volume = random_volume(rng)
    path = saved(nifti(smooth_field(rng, volume.shape), volume.affine), tmp_path / "unmarked.nii.gz")
    with pytest.raises(InputError, match=r"(?s)unmarked\.nii\.gz.*world"):
        warpcli.apply(volume, [path])


@pytest.mark.parametrize(
    "transform",
    ["scale:50%", "translate:[1,2],3", "pixel:~nobody-at-all/x.txt", Transform("theta", [[1, 0, 0], [0, 1]])],
)
def test_numbers_are_never_half_read(rng, transform):
    with pytest.raises(InputError):
        warpcli.apply(noise(rng, (8, 8)), [transform])
