"""One set of grid options gives an image and its landmarks the same frame."""

from pathlib import Path

import numpy as np
import pytest
from helpers import assert_close, random_volume
from scipy import ndimage

import warpcli

SPOT = [31.0, 17.0]


@pytest.fixture(autouse=True)
def picture(tmp_path, monkeypatch):
    """A blob whose centre of mass shows where a point went."""
    monkeypatch.chdir(tmp_path)
    y, x = np.indices((48, 64))
    np.save("in.npy", np.exp(-((x - SPOT[0]) ** 2 + (y - SPOT[1]) ** 2) / 12))
    np.save("other.npy", np.zeros((70, 90)))
    Path("in.csv").write_text("x,y\n31,17\n")


def centre_of(array):
    return np.array([ndimage.center_of_mass(array)[::-1]])


@pytest.mark.slow
@pytest.mark.parametrize("chain", ["rotate:30", "pixel:1,0.2,3;0,1,2", "theta:0.9,0.1,0;0,1.1,0.1"])
@pytest.mark.parametrize(
    "grid",
    ["fit: true", "shape: '100,60'", "spacing: 0.5", "reference: other.npy", "fit: true, shape: '80,80'"],
)
def test_the_defaults_of_a_pipeline_reach_its_points(chain, grid):
    Path("run.yaml").write_text(
        f"defaults: {{transform: '{chain}', {grid}}}\n"
        "steps:\n"
        "  picture: {input: in.npy, output: out.npy}\n"
        "  marks: {command: points, input: in.csv, source: in.npy, output: marks.npy}\n"
    )
    assert warpcli.run("run.yaml", jobs=1).details["done"] == 2
    assert_close(np.load("marks.npy"), centre_of(np.load("out.npy")), 0.03)


@pytest.mark.slow
@pytest.mark.parametrize(("default", "own"), [("reference", "target"), ("target", "reference")])
def test_a_steps_own_target_beats_a_default_one_by_either_name(default, own):
    Path("run.yaml").write_text(
        f"defaults: {{transform: 'theta:1,0,0;0,1,0', {default}: in.npy}}\n"
        f"steps: {{m: {{command: points, input: in.csv, source: in.npy, {own}: other.npy, output: a.npy}}}}"
    )
    assert warpcli.run("run.yaml").details["done"] == 1
    assert_close(np.load("a.npy"), np.add([SPOT], 0.5) * (90 / 64, 70 / 48) - 0.5)


def test_a_grid_moves_no_point_in_millimetres(rng):
    moved = warpcli.points([[1, 2, 3]], "translate:1,0,0", source=random_volume(rng), fit=True, spacing=5)
    assert_close(moved.data, np.array([[2, 2, 3]]))
    assert warpcli.points([[1, 2, 3]], "translate:1,0,0", fit=True).data.tolist() == [[2, 2, 3]]


def test_a_shape_that_is_only_a_dsize_needs_no_image():
    assert_close(warpcli.points([SPOT], "pixel:1,0,3;0,1,2", shape="10,10").data, np.array([[34, 19]]))


@pytest.mark.parametrize(
    ("chain", "grid"), [("pixel:1,0,3;0,1,2", {"fit": True}), ("translate:1,2", {"shape": "9,9"})]
)
def test_a_grid_that_depends_on_an_unnamed_image_is_refused(chain, grid):
    with pytest.raises(warpcli.InputError, match="--source"):
        warpcli.points([SPOT], chain, **grid)


def test_a_reference_and_a_target_are_not_both_taken():
    with pytest.raises(warpcli.InputError, match="another name for --target"):
        warpcli.points([SPOT], "flip:x", source="in.npy", reference="in.npy", target="other.npy")
