"""Zarr stores as inputs. ngff-zarr and zarr write them; SimpleITK and SciPy give the answers."""

import json
import os
import subprocess
import sys

import ngff_zarr
import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
import zarr
from helpers import assert_close, assert_same, indices, nifti, noise, saved, scipy_at, smooth_field

import warpcli
from warpcli.errors import InputError
from warpcli.io.image_files import open_image
from warpcli.io.zarr.ome_metadata import root_attributes

SCALE, SHIFT = {"z": 2.0, "y": 0.75, "x": 0.5}, {"z": -7.0, "y": 11.0, "x": 30.0}
SHAPE = (10, 12, 14)
SMALL = "64K"


def ngff(path, data, dims="zyx", scale=SCALE, shift=SHIFT, unit="micrometer", version="0.5", **more):
    space = [axis for axis in dims if axis in "zyx"]
    image = ngff_zarr.to_ngff_image(
        data,
        list(dims),
        {axis: scale[axis] for axis in space},
        {axis: shift[axis] for axis in space},
        axes_units=unit and dict.fromkeys(space, unit),
    )
    image.axes_orientations = more.pop("orientations", None)
    pyramid = ngff_zarr.to_multiscales(image, scale_factors=[], chunks=8, cache=False)
    ngff_zarr.to_ngff_zarr(str(path), pyramid, version=version, **more)
    return path


def steps(scale, translation=None):
    shift = [{"type": "translation", "translation": translation}] if translation else []
    return [{"type": "scale", "scale": scale}, *shift]


def by_hand(path, levels, dims="zyx", whole=None, **entries):
    """`levels` are pairs of an array and its transformations."""
    kinds = {"t": {"type": "time", "unit": "millisecond"}, "c": {"type": "channel"}}
    pyramid = {
        "axes": [{"name": a} | kinds.get(a, {"type": "space", "unit": "micrometer"}) for a in dims],
        "datasets": [{"path": str(n), "coordinateTransformations": own} for n, (_, own) in enumerate(levels)],
    } | ({"coordinateTransformations": whole} if whole else {})
    attributes = {"ome": {"version": "0.5", "multiscales": [pyramid], **entries}}
    group = zarr.open_group(path, mode="w", attributes=attributes)
    for n, (data, _) in enumerate(levels):
        group.create_array(str(n), data=data, chunks=tuple(min(size, 6) for size in data.shape))
    return path


def plain(path, data, **options):
    zarr.create_array(path, data=data, **options)
    return path


def as_itk(path):
    seen = ngff_zarr.ngff_image_to_itk_image(ngff_zarr.from_ngff_zarr(str(path)).images[0])
    image = sitk.GetImageFromArray(np.asarray(seen.data))
    image.SetSpacing(seen.spacing)
    image.SetOrigin(seen.origin)
    image.SetDirection(np.ravel(seen.direction))
    return image


def lps_mm(image):
    """The voxel-to-RAS matrix of an ITK image whose numbers are micrometres."""
    matrix = np.eye(4)
    matrix[:3, :3] = np.reshape(image.GetDirection(), (3, 3)) * image.GetSpacing()
    matrix[:3, 3] = image.GetOrigin()
    return np.diag([-1e-3, -1e-3, 1e-3, 1]) @ matrix


def rigid():
    return sitk.Euler3DTransform((33, 15, 2), 0.05, -0.04, 0.2, (0.6, -0.9, 1.1))


@pytest.fixture
def volume(rng):
    return noise(rng, SHAPE)


@pytest.fixture
def store(tmp_path, volume):
    return ngff(tmp_path / "in.ome.zarr", volume)


@pytest.mark.parametrize(
    "how", [{"version": "0.4"}, {"version": "0.5"}, {"chunks_per_shard": 2}], ids=["0.4", "0.5", "sharded"]
)
def test_a_store_lies_where_ngff_zarr_puts_it(tmp_path, volume, how):
    store = ngff(tmp_path / "in.ome.zarr", volume, **how)
    warpcli.apply(store, [], tmp_path / "out.nii")
    written = nib.load(tmp_path / "out.nii")
    assert_same(np.asarray(written.dataobj).T, volume)
    assert_close(written.affine, lps_mm(as_itk(store)), 1e-8)


@pytest.mark.parametrize("dims", ["yx", "cyx", "tzyx", "tczyx"])
def test_channels_and_frames_keep_their_axes(tmp_path, rng, dims):
    data = noise(rng, (2, 3, *SHAPE)[-len(dims) :] if "z" in dims else (3, 12, 14)[-len(dims) :])
    moved = warpcli.apply(ngff(tmp_path / "in.zarr", data, dims), ["flip:x"]).data
    assert_close(moved, data[..., ::-1])


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        {"zarr_format": 2, "chunk_key_encoding": {"name": "v2", "separator": "."}},
        {"zarr_format": 2, "chunk_key_encoding": {"name": "v2", "separator": "/"}, "order": "F"},
        {"shards": (16, 16, 16)},
        {"compressors": None},
    ],
    ids=["dots", "slashes", "sharded", "raw"],
)
def test_windows_of_a_plain_array_give_what_the_whole_gives(tmp_path, rng, options):
    data = rng.integers(0, 60000, (30, 34, 38)).astype(">u2" if "zarr_format" in options else "u2")
    data[:8, :8, :8] = 0
    store = plain(tmp_path / "in.zarr", data, chunks=(8, 8, 8), **options)
    turn = ["rotate:10,20,30"]
    expected = warpcli.apply(data, turn).data
    assert_same(warpcli.apply(store, turn).data, expected)
    warpcli.apply(store, turn, tmp_path / "out.npy", memory="128K")
    assert_same(np.load(tmp_path / "out.npy"), expected)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("shape", "dtype", "options"),
    [
        ((3, 9, 8), "f4", {"channels": "first"}),
        ((5, 6, 9, 8, 2), "f2", {}),
        ((9, 8), "?", {}),
        ((9, 8, 3), "c8", {"ndim": 2}),
    ],
)
def test_a_plain_array_is_read_as_an_npy_file_is(tmp_path, rng, shape, dtype, options):
    data = (rng.integers(0, 3, shape) * (1 + 2j if dtype == "c8" else 1)).astype(dtype)
    store = plain(tmp_path / "in.zarr", data, chunks=(2,) * len(shape))
    expected = warpcli.apply(data, ["rotate:20"], **options).data
    assert_same(warpcli.apply(store, ["rotate:20"], **options).data, expected)


def test_a_reference_that_is_a_crop_gives_that_crop(tmp_path, store, volume):
    crop = volume[2:7, 3:9, 5:]
    shift = {axis: SHIFT[axis] + SCALE[axis] * at for axis, at in zip("zyx", (2, 3, 5), strict=True)}
    nano = [{axis: 1000 * length for axis, length in entries.items()} for entries in (SCALE, shift)]
    reference = ngff(tmp_path / "crop.zarr", crop * 0, "zyx", *nano, unit="nanometer")
    assert_close(warpcli.apply(store, reference=reference).data, crop)


def test_level_picks_the_inputs_level_and_not_the_references(tmp_path):
    def ramp(shape, scale, shift):
        return ((indices(shape) * scale + shift) @ [1, 2, 3]).astype("f4")

    fine, coarse = ramp(SHAPE, 1, 0), ramp((5, 6, 7), 2, 0.5) + 100
    levels = [(fine, steps([1, 1, 1])), (coarse, steps([2, 2, 2], [0.5] * 3))]
    store = by_hand(tmp_path / "in.zarr", levels)
    assert_close(warpcli.apply(store, level=1).data, coarse)
    inner = (slice(1, -1),) * 3
    for named, options in ((store, {"level": 1}), (store / "1", {})):
        assert_close(warpcli.apply(named, reference=store, **options).data[inner], fine[inner] + 100)
    with pytest.raises(InputError, match=r"no level 2.*to 1"):
        warpcli.apply(store, level=2)
    with pytest.raises(InputError, match="no level 1"):
        warpcli.apply(fine, ndim=3, level=1)


def test_the_pyramids_transformations_follow_the_levels(tmp_path, volume):
    level = volume, steps([2, 3, 4], [1, 2, 3])
    store = by_hand(tmp_path / "in.zarr", [level], whole=steps([10, 20, 30], [5, 6, 7]))
    (said,) = warpcli.info([store]).details["files"]
    assert (said["scale"], said["translation"]) == ([120, 60, 20], [97, 46, 15])


@pytest.mark.slow
@pytest.mark.parametrize("unit", ["micrometer", None])
@pytest.mark.parametrize("kind", ["matrix", "field", "both", "inverted"])
def test_itk_transforms_count_in_the_stores_own_units(tmp_path, rng, volume, unit, kind):
    moving = ngff(tmp_path / "moving.zarr", volume, unit=unit)
    place = {"z": 1.5, "y": 0.7, "x": 0.6}, {"z": -4.0, "y": 12.0, "x": 31.0}
    fixed = ngff(tmp_path / "fixed.zarr", volume[:8, :9, :8], "zyx", *place, unit=unit)
    field = sitk.GetImageFromArray(smooth_field(rng, (8, 9, 8), 0.5).astype(float), isVector=True)
    field.CopyInformation(as_itk(fixed))
    sitk.WriteImage(field, tmp_path / "field.nii")
    sitk.WriteTransform(rigid(), tmp_path / "rigid.tfm")
    bend = sitk.DisplacementFieldTransform(field)
    names, transform = {
        "matrix": (["rigid.tfm"], rigid()),
        "field": (["field.nii"], bend),
        "both": (["rigid.tfm", "field.nii"], sitk.CompositeTransform([rigid(), bend])),
        "inverted": (["rigid.tfm,invert"], rigid().GetInverse()),
    }[kind]
    expected = sitk.GetArrayFromImage(sitk.Resample(as_itk(moving), as_itk(fixed), transform))
    chain = [f"{tmp_path}/{name}" for name in names]
    assert expected.mean() > 0.3
    assert_close(warpcli.apply(moving, chain, reference=fixed, padding="cutoff").data, expected)
    if "field.nii" in names:
        alone = warpcli.apply(moving, chain, padding="cutoff")
        assert_close(alone.data, expected)
        assert alone.grid.same_as(open_image(fixed).grid)


def test_convert_writes_itk_in_the_stores_own_units(tmp_path, store):
    warpcli.convert(tmp_path / "out.tfm", ["translate:2,0,1"], to="itk", source=store)
    moved = sitk.ReadTransform(tmp_path / "out.tfm").TransformPoint((0, 0, 0))
    assert_close(np.array(moved), np.array([-2 * SCALE["x"], 0, -SCALE["z"]]))


def test_anatomical_orientations_count_as_they_do_for_itk(tmp_path, volume):
    store = ngff(tmp_path / "in.zarr", volume, orientations=ngff_zarr.RAS)
    assert as_itk(store).GetDirection()[0] == -1
    assert_close(open_image(store).grid.world_from_index, lps_mm(as_itk(store)), 1e-9)


def test_points_on_a_store_are_samples(store):
    moved = warpcli.points(np.array([[1.0, 2, 3]]), ["translate:2,0,1"], source=store).data
    assert_close(moved, np.array([[3.0, 2, 4]]))


def placed(image, factors=((1, 1, 1),)):
    pyramid = root_attributes(image, factors)[0]["ome"]["multiscales"][0]
    scale, translation = pyramid["datasets"][-1]["coordinateTransformations"]
    return pyramid["axes"], scale["scale"], translation["translation"]


def test_an_outputs_translation_follows_its_grid(tmp_path, store):
    for name, options, scale, shift in (
        ("spacing", {"spacing": (0.001, 0.0015, 0.004)}, (1, 1.5, 4), (30.25, 11.375, -6)),
        ("fit", {"fit": True}, (0.5, 0.75, 2), (31.5, 11, -7)),
    ):
        warpcli.apply(store, ["translate:3,0,0"], tmp_path / f"{name}.zarr", **options)
        written = as_itk(tmp_path / f"{name}.zarr")
        assert_close(np.array([written.GetSpacing(), written.GetOrigin()]), np.array([scale, shift]), 1e-9)


def test_a_coarse_voxel_is_described_in_the_middle_of_its_block(store):
    assert placed(open_image(store), [(1, 1, 1), (4, 2, 1)])[1:] == ([2, 1.5, 2], [-7, 11.375, 30.75])


def test_a_flipped_volume_is_written_with_its_orientation_and_a_warning(tmp_path, volume):
    matrix = np.array([[0, 2.0, 0, 5], [-1.5, 0, 0, 6], [0, 0, -3, 7], [0, 0, 0, 1]])
    source = saved(nifti(volume, matrix), tmp_path / "in.nii")
    with pytest.warns(warpcli.WarpWarning, match="mirrored"):
        warpcli.apply(source, [], tmp_path / "out.zarr")
    assert_close(np.diag([1e3, 1e3, 1e3, 1]) @ lps_mm(as_itk(tmp_path / "out.zarr")), matrix)


def test_an_oblique_volume_is_not_written_in_silence(tmp_path, volume):
    matrix = np.array([[0.8, -0.6, 0, 5], [0.6, 0.8, 0, 6], [0, 0, 1, 7], [0, 0, 0, 1]])
    source = saved(nifti(volume, matrix), tmp_path / "in.nii")
    with pytest.raises(InputError, match="oblique"):
        warpcli.apply(source, [], tmp_path / "out.zarr", strict=True)
    assert not (tmp_path / "out.zarr").exists()


def test_time_channel_names_and_labels_are_read_and_handed_on(tmp_path, rng):
    omero = {"channels": [{"label": name, "color": "00FF00"} for name in ("DAPI", "GFP")]}
    colours = {"colors": [{"label-value": 1, "rgba": [1, 2, 3, 255]}]}
    entries = {"omero": omero, "image-label": colours | {"source": {"image": "../../"}}}
    level = rng.integers(0, 5, (3, 2, 6, 7), "u1"), steps([250, 1, 2, 2], [500, 0, 0, 0])
    store = by_hand(tmp_path / "a.zarr" / "labels" / "cells", [level], "tcyx", **entries)
    (said,) = warpcli.info([store]).details["files"]
    assert (said["seconds_per_frame"], said["channel_names"]) == (0.25, ["DAPI", "GFP"])
    assert (said["intent"], said["levels"], said["chunks"]) == (1002, ["7x6"], [3, 2, 6, 6])
    ome = root_attributes(open_image(store), [(1, 1, 1)])[0]["ome"]
    assert (ome["omero"], ome["image-label"]) == (omero, colours)
    axes, scale, translation = placed(open_image(store))
    assert (axes[0]["unit"], scale[0], translation[0]) == ("millisecond", 250, 500)


@pytest.mark.slow
@pytest.mark.parametrize("memory", [None, SMALL])
@pytest.mark.parametrize("form", ["last", "first", "zyx", "ome", "stock", "world", "grid"])
def test_a_field_may_be_a_store(tmp_path, rng, store, volume, form, memory):
    moves = smooth_field(rng, SHAPE)
    planes, path = np.moveaxis(moves, -1, 0), tmp_path / "field.zarr"
    positions = indices(SHAPE) + moves[..., ::-1]
    in_ras_mm = planes * np.reshape([-0.5e-3, -0.75e-3, 2e-3], (3, 1, 1, 1))
    unplaced = dict.fromkeys("zyx", 1.0), dict.fromkeys("zyx", 0.0)
    link = {
        "last": lambda: f"pixel:{plain(path, moves, chunks=(4, 4, 4, 3))}",
        "first": lambda: f"pixel:{plain(path, planes, chunks=(1, 4, 4, 4))}",
        "zyx": lambda: f"pixel:{plain(path, moves[..., ::-1])},order=zyx",
        "ome": lambda: f"pixel:{ngff(path, planes, 'czyx')}",
        "stock": lambda: f"pixel:{ngff(path, planes, 'czyx', *unplaced, unit=None)}",
        "world": lambda: f"world:{ngff(path, in_ras_mm, 'czyx')}",
        "grid": lambda: f"grid:{plain(path, ((2 * positions + 1) / SHAPE - 1)[None, ..., ::-1])}",
    }[form]()
    warped = warpcli.apply(store, [link], tmp_path / "out.npy", memory=memory)
    assert_close(warped.data, scipy_at(volume, positions))
    assert warped.grid.same_as(open_image(store).grid)


@pytest.mark.slow
@pytest.mark.parametrize(
    "spots", [[[64, 64], [127, 127]], [[64 - 1e-5, 64], [127, 127 + 1e-5]], [[10, 70], [450, 70]]]
)
def test_only_the_chunks_of_a_field_that_points_meet_are_read(engine, tmp_path, rng, spots):
    moves = smooth_field(rng, (512, 512))
    field = plain(tmp_path / "field.zarr", moves, chunks=(64, 64, 2))
    x, y = np.round(spots).astype(int).T
    for row, column in set(np.ndindex(8, 8)) - set(zip(y // 64, x // 64, strict=True)):
        (field / f"c/{row}/{column}/0").write_bytes(b"damaged")
    options = {"source": moves[..., 0], "memory": "4M", "threads": 1, **engine}
    moved = warpcli.points(np.array(spots), f"pixel:{field},invert", **options)
    assert_close(moved.data, spots + moves[y, x])


def test_a_placed_field_serves_a_picture_and_a_field_with_time_each_frame(tmp_path, rng):
    moves = np.stack([smooth_field(rng, (12, 14)) for _ in range(2)])
    field = ngff(tmp_path / "field.zarr", np.moveaxis(moves, -1, 1), "tcyx")
    pictures = noise(rng, (2, 12, 14, 1))
    warped = warpcli.apply(pictures, [f"pixel:{field}"], reference=pictures[0, ..., 0], channels="last").data
    for picture, move, result in zip(pictures, moves, warped, strict=True):
        assert_close(result[..., 0], scipy_at(picture[..., 0], indices((12, 14)) + move[..., ::-1]))


@pytest.mark.parametrize(
    ("prefix", "said"), [("", "grid, pixel or world"), ("itk:", "Zarr store"), ("pixel:", "not a field")]
)
def test_a_store_that_is_no_such_transform_is_refused(store, prefix, said):
    with pytest.raises(InputError, match=said):
        warpcli.apply(store, [f"{prefix}{store}"])


def dangle(path):
    path.unlink()
    path.symlink_to("absent")


@pytest.mark.slow
@pytest.mark.parametrize(
    "damage",
    [lambda path: os.truncate(path, 30), lambda path: os.truncate(path, 0), dangle],
    ids=["cut", "empty", "link"],
)
@pytest.mark.parametrize("options", [{}, {"shards": (8, 8, 8)}, {"compressors": None}], ids=str)
def test_an_unreadable_chunk_is_named(cli, tmp_path, volume, damage, options):
    store = plain(tmp_path / "in.zarr", volume, chunks=(4, 4, 4), **options)
    damage(store / "c/1/0/1")
    ran = cli("apply", store, tmp_path / "out.npy", "-t", "rotate:1,2,3")
    assert ran.exit_code == 2
    assert "in.zarr/c/1/0/1" in ran.stderr
    assert not (tmp_path / "out.npy").exists()


def test_a_store_without_its_root_metadata_is_unfinished(store):
    (store / "zarr.json").unlink()
    with pytest.raises(InputError, match=r"unfinished.*--resume"):
        warpcli.apply(store)


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ('"0.5"', '"0.7"', "OME-Zarr 0.7"),
        ('"datasets"', '"data"', "'datasets' is missing"),
        ("[2, 3, 4]", "[2, 3]", "each of its 3 axes"),
        ("[2, 3, 4]", "[2, 0, 4]", "along y is 0"),
        ('"type": "scale"', '"type": "affine"', "affine"),
        ("micrometer", "furlong", "furlong"),
        ('"path": "0"', '"path": "7"', "no such array"),
        ("multiscales", "plate", r"as in .*in.zarr/0"),
        ("{", "", "metadata of .*in.zarr cannot be read"),
    ],
)
def test_metadata_that_cannot_be_followed_is_refused(tmp_path, volume, old, new, said):
    root = by_hand(tmp_path / "in.zarr", [(volume, steps([2, 3, 4]))]) / "zarr.json"
    root.write_text(json.dumps(json.loads(root.read_text())).replace(old, new))
    with pytest.raises(InputError, match=said):
        warpcli.apply(root.parent)


def test_nested_chunks_that_the_metadata_denies_are_not_read_as_blank(tmp_path, volume):
    store = plain(
        tmp_path / "in.zarr", volume, zarr_format=2, chunk_key_encoding={"name": "v2", "separator": "/"}
    )
    (store / ".zarray").write_text((store / ".zarray").read_text().replace('"/"', '"."'))
    with pytest.raises(InputError, match="dimension_separator"):
        warpcli.apply(store, ndim=3)


def test_the_only_series_of_bioformats2raw_is_the_image(tmp_path, volume):
    zarr.open_group(tmp_path / "in.zarr", mode="w", zarr_format=2, attributes={"bioformats2raw.layout": 3})
    ngff(tmp_path / "in.zarr" / "0", volume, version="0.4")
    assert_same(warpcli.apply(tmp_path / "in.zarr").data, volume)


@pytest.mark.slow
def test_without_zarr_the_error_says_how_to_install_it(store):
    code = "import sys; sys.modules['zarr'] = None; from warpcli.cli.main import main; main()"
    ran = subprocess.run([sys.executable, "-c", code, "info", store], capture_output=True, text=True)
    assert ran.returncode == 2
    assert 'pip install "warpcli[zarr]"' in ran.stderr


@pytest.mark.slow
def test_a_batch_takes_stores_and_redoes_only_what_a_change_touches(tmp_path, volume, store):
    for name in "ab":
        by_hand(tmp_path / "in" / f"{name}.ome.zarr", [(volume, steps([2, 0.75, 0.5], [-7, 11, 30]))])

    def run():
        warpcli.batch(
            [tmp_path / "in"],
            ["flip:y"],
            out_dir=tmp_path / "out",
            out_name="{stem}.npy",
            reference=store,
            resume=True,
            jobs=1,
        )
        return [(tmp_path / "out" / f"{name}.npy").stat().st_mtime_ns for name in "ab"]

    first = run()
    zarr.open_array(tmp_path / "in/b.ome.zarr/0", mode="r+")[:] = 1 - volume
    # A reference lends only its grid.
    zarr.open_array(store / "scale0/image", mode="r+")[:] = 2
    second = run()
    assert (first[0] == second[0], first[1] == second[1]) == (True, False)
    assert_close(np.load(tmp_path / "out/b.npy"), 1 - volume[:, ::-1])
    ngff(store, volume, shift=SHIFT | {"x": 30.5})
    assert not set(run()) & set(second)
