"""OME-Zarr 0.6 as ngff-zarr writes it, and metadata whose sizes cannot be meant."""

import json

import ngff_zarr
import numpy as np
import pytest
import zarr

import warpcli
from warpcli.errors import InputError
from warpcli.io.image_files import open_image

DATA = np.arange(6 * 8 * 10, dtype=np.uint16).reshape(6, 8, 10)


def written(path, data=DATA, dims="zyx", **entries):
    scale, shift = {"z": 2.0, "y": 0.5, "x": 0.25}, {"z": 4.0, "y": -3.0, "x": 1.5}
    image = ngff_zarr.to_ngff_image(
        data, list(dims), scale, shift, axes_units=dict.fromkeys("zyx", "millimeter")
    )
    ngff_zarr.to_ngff_zarr(str(path), ngff_zarr.to_multiscales(image, [], cache=False), version="0.6")
    root = json.loads((path / "zarr.json").read_text())
    root["attributes"]["ome"]["multiscales"][0].update(entries)
    (path / "zarr.json").write_text(json.dumps(root))
    return path


@pytest.mark.parametrize("version", ["0.6", "0.6.dev4", "0.6rc0"])
def test_version_0_6_is_placed_by_its_sequence(tmp_path, version):
    root = written(tmp_path / "a.zarr") / "zarr.json"
    root.write_text(root.read_text().replace('"0.6"', f'"{version}"'))
    image = open_image(root.parent)
    np.testing.assert_array_equal(image.read()[..., 0], DATA)
    ras = [[-0.25, 0, 0, -1.5], [0, -0.5, 0, 3], [0, 0, 2, 4], [0, 0, 0, 1]]
    np.testing.assert_allclose(image.grid.world_from_index, ras)


def test_a_transformation_to_another_system_is_not_dropped_in_silence(tmp_path):
    step = {"type": "scale", "scale": [2, 2, 2], "input": {"name": "intrinsic"}, "output": {"name": "atlas"}}
    with pytest.raises(warpcli.WarpError, match="not applied"):
        warpcli.apply(written(tmp_path / "a.zarr", coordinateTransformations=[step]), strict=True)


def test_a_marked_field_needs_the_order_of_its_components(tmp_path):
    vectors = np.zeros((3, *DATA.shape), np.float32)
    vectors[2] = 1
    root = written(tmp_path / "f.zarr", vectors, "czyx") / "zarr.json"
    root.write_text(root.read_text().replace('"channel"', '"displacement"'))
    with pytest.raises(InputError, match="order=zyx"):
        warpcli.apply(DATA, [f"pixel:{root.parent}"], ndim=3)
    moved = warpcli.apply(DATA, [f"pixel:{root.parent},order=zyx"], ndim=3).data
    np.testing.assert_array_equal(moved[..., :-1], DATA[..., 1:])


@pytest.mark.parametrize("command", [warpcli.info, warpcli.apply])
@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("[7, 9]", [0, 9]),
        ("[7, 9]", [-1, 9]),
        ("[7, 9]", [10**400, 9]),
        ("[20, 30]", [10**9, 10**9]),
        ("[20, 30]", [10**400, 30]),
    ],
    ids=["chunk-0", "chunk-negative", "chunk-400-digits", "shape-1e18", "shape-400-digits"],
)
def test_absurd_sizes_are_refused_at_once(tmp_path, command, version, old, new):
    zarr.create_array(
        store := tmp_path / "a.zarr", shape=(20, 30), chunks=(7, 9), dtype="u1", zarr_format=version
    )
    file = store / ("zarr.json" if version == 3 else ".zarray")
    file.write_text(json.dumps(json.loads(file.read_text())).replace(old, str(new)))
    with pytest.raises(InputError, match=r"a\.zarr"):
        command(store)


def test_a_scale_of_400_digits_is_refused(tmp_path):
    root = written(tmp_path / "a.zarr") / "zarr.json"
    root.write_text(root.read_text().replace("0.25", "9" * 400))
    with pytest.raises(InputError, match="cannot be used"):
        warpcli.info(root.parent)
