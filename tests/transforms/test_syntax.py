"""Text after `-t` that is mistyped is refused."""

import pytest
from helpers import (
    noise,
)

import warpcli
from warpcli import InputError, Transform

SHAPE = (9, 12)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("rotate:", "names no file or numbers"),
        ("rotate:thirty", "not a finite number"),
        ("rotate:nan", "not a finite number"),
        ("rotate:10,20", "wrong number of values"),
        ("rotate:30,backwards", "not a transform option"),
        ("translate:1", "wrong number of values"),
        ("translate:1,2,3,4", "wrong number of values"),
        ("translate:inf,0", "not a finite number"),
        ("scale:0", "singular"),
        ("flip:w", "names no axis"),
        ("corners:0,0;5,0;5,5", "not four points"),
        ("corners:0,0;1,1;2,2;3,3", "not a convex outline"),
        ("pixel:1,2,0;2,4,0", "singular"),
        ("theta:1,0,0;0,0,0,invert", "singular"),
        ("theta:1,0;0,1", "the shape 2x2"),
        ("theta:1,0,0;0,1,0,order=sideways", "order cannot be"),
        ("theta:1,0,0,0;0,1,0,0;0,0,1,0", "dimensions differ"),
    ],
)
def test_a_transform_that_cannot_apply_to_a_picture_is_refused(rng, text, words):
    with pytest.raises(InputError, match=words):
        warpcli.apply(noise(rng, SHAPE), [text])


def test_a_mistyped_format_is_refused_with_the_right_one(rng):
    with pytest.raises(InputError, match="translate"):
        warpcli.apply(noise(rng, SHAPE), ["transalte:1,2"])


@pytest.mark.parametrize(
    ("transform", "words"),
    [
        ("scale:50%", "'50%' is not a finite number"),
        ("translate:[1,2],3", "not a finite number"),
        ("pixel:~nobody-at-all/x.txt", "does not exist"),
        (Transform("theta", [[1, 0, 0], [0, 1]]), "is ragged"),
    ],
)
def test_numbers_are_never_half_read(rng, transform, words):
    with pytest.raises(InputError, match=words):
        warpcli.apply(noise(rng, (8, 8)), [transform])
