"""A tool or a family of images is one module and one line, and then works in every command."""

import copy
import json
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
import toy_family
import toy_tool
from helpers import assert_close, homogeneous, nifti, noise, volume_at, world_points
from scipy import ndimage

import warpcli
from warpcli.io import registry as families
from warpcli.runtime.lazy_module import LazyFunction
from warpcli.transforms import registry as tools

SHAPE, RATE = (40, 36, 32), 0.04
AFFINE = homogeneous(np.diag([1.0, 1.25, 1.5]), (-19.25, -22, -23))
POINTS = np.array([[3.0, -4, 5], [0, 0, 1], [-30, 25, 2]])


@pytest.fixture(autouse=True)
def registered(tmp_path, monkeypatch):
    tables = [tools.FORMATS, tools.KEYS, families.FAMILY_OF]
    before = list(map(copy.copy, tables))
    tools.register_tools(toy_tool.TOOL)
    families.register_families(toy_family.FAMILY)
    monkeypatch.chdir(tmp_path)
    Path("a.txt").write_text(f"SWIRL {RATE}\n")
    yield
    for table, entries in zip(tables, before, strict=True):
        table.clear()
        table.update(entries)


@pytest.fixture
def volume(rng):
    volume = nifti(ndimage.gaussian_filter(noise(rng, SHAPE), 1) * 10, AFFINE)
    nib.save(volume, "in.nii")
    save_toy("in.toy", volume.get_fdata())
    return volume


def swirled(points, rate=RATE):
    """By angles and radii, where the tool multiplies complex numbers."""
    x, y, z = np.moveaxis(points, -1, 0)
    radius = np.hypot(x, y)
    angle = np.arctan2(y, x) + rate * radius
    return np.stack([radius * np.cos(angle), radius * np.sin(angle), z], axis=-1)


def save_toy(name, data):
    header = json.dumps({"shape": SHAPE, "affine": AFFINE.tolist()})
    Path(name).write_bytes(f"{header:<1023}\n".encode() + data.T.astype("f4").tobytes())


def load_toy(name):
    header, _, samples = Path(name).read_bytes().partition(b"\n")
    return np.frombuffer(samples, "f4").reshape(json.loads(header)["shape"][::-1]).T


@pytest.mark.slow
@pytest.mark.parametrize("memory", [None, "64K"])
@pytest.mark.parametrize(("text", "rate"), [("a.txt", RATE), ("swirl:a.txt,invert", -RATE)])
def test_a_new_tool_warps_a_new_family_either_way_whole_or_streamed(engine, volume, text, rate, memory):
    result = warpcli.apply("in.toy", text, "out.toy", memory=memory, **engine)
    expected = volume_at(volume, swirled(world_points(SHAPE, AFFINE), rate))
    assert_close(load_toy("out.toy"), expected)
    assert_close(result.data, expected)


def test_a_new_tool_chains_with_others_and_fits_its_grid(engine, volume):
    result = warpcli.apply("in.nii", ["translate:2,0,0", "a.txt"], fit=True, **engine)
    positions = swirled(world_points(result.data.shape, result.affine)) - (2, 0, 0)
    assert_close(result.data, volume_at(volume, positions))
    assert result.data.sum() == pytest.approx(volume.get_fdata().sum(), rel=0.01)


def test_a_new_tool_moves_points_and_takes_its_own_option(volume):
    assert_close(warpcli.points(POINTS, "a.txt,stretch=2").data, swirled(POINTS, -RATE) / (1, 1, 2), 1e-6)
    inverted = warpcli.Transform("swirl", "a.txt", invert=True, stretch=2)
    assert_close(warpcli.points(POINTS, inverted, source="in.toy").data, swirled(POINTS) * (1, 1, 2), 1e-9)


def test_another_tool_refuses_the_new_option():
    with pytest.raises(warpcli.InputError, match="'stretch' means nothing"):
        warpcli.points(POINTS, "translate:1,2,3,stretch=2")


def test_a_new_tool_has_a_jacobian(volume):
    # A swirl keeps areas, so only the stretch counts.
    warpcli.jacobian("a.txt,stretch=2", "out.toy", reference="in.toy")
    assert_close(load_toy("out.toy")[1:-1, 1:-1], np.full(SHAPE, 2)[1:-1, 1:-1], 0.02)


def test_a_new_tool_converts_to_a_field_that_itk_reads(volume):
    warpcli.convert("field.nii", "a.txt", to="itk", target="in.toy")
    field = sitk.DisplacementFieldTransform(sitk.ReadImage("field.nii", sitk.sitkVectorFloat64))
    node, lps = world_points(SHAPE, AFFINE)[30, 7, 9], np.array([-1, -1, 1])
    assert_close(field.TransformPoint(node * lps) * lps, swirled(node))


def test_info_knows_a_new_tool_and_a_new_family(volume):
    alone, on_grid, image = warpcli.info(["a.txt", "a.txt,target=in.toy", "in.toy"]).details["files"]
    assert (alone["format"], image["shape"], image["orientation"]) == ("swirl", list(SHAPE), "RAS")
    grid = world_points(SHAPE, AFFINE)
    longest = np.linalg.norm(swirled(grid) - grid, axis=-1).max()
    assert (on_grid["largest_displacement"], on_grid["folds"]) == (pytest.approx(longest), False)


@pytest.mark.parametrize(("text", "rate"), [("swirl:a.txt", RATE), ("swirl:a.txt,invert", -RATE)])
def test_identify_finds_the_direction_of_a_new_tool(volume, text, rate):
    save_toy("fixed.toy", volume_at(volume, swirled(world_points(SHAPE, AFFINE), rate), mode="nearest"))
    found = warpcli.identify("a.txt", source="in.toy", target="fixed.toy").details
    assert (found["candidates"][0]["transform"], found["confident"]) == (text, True)


@pytest.mark.parametrize(
    "record",
    [*tools.FORMATS.values(), *dict.fromkeys(families.FAMILY_OF.values())],
    ids=lambda record: str(record[0]),
)
def test_every_function_that_a_record_names_is_there(record):
    named = [value for value in record if isinstance(value, LazyFunction)]
    assert named
    assert all(callable(function.load()) for function in named)
