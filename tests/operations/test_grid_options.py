"""The grid options move the window and never the content, in one order, for every command with a grid."""

import itertools
import json
import tracemalloc
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
import tifffile
from nibabel import orientations
from nibabel.affines import apply_affine, from_matvec, voxel_sizes
from PIL import Image
from scipy import ndimage
from scipy.spatial.transform import Rotation

import warpcli
from warpcli.errors import InputError

TURN = Rotation.from_euler("xyz", [12, -9, 17], degrees=True).as_matrix()
SAGITTAL = np.array([[0, 0, 2.5], [-1.5, 0, 0], [0, 1.25, 0]])
OBLIQUE = from_matvec(TURN @ SAGITTAL, [-7, 9, 4])
MICRONS = {"PhysicalSizeX": 0.5, "PhysicalSizeY": 0.25, "PhysicalSizeZ": 2.0}


def save(name, data, matrix=OBLIQUE):
    nib.save(nib.Nifti1Image(data, matrix), name)
    return nib.load(name)


@pytest.fixture(autouse=True)
def head(tmp_path, monkeypatch, rng):
    monkeypatch.chdir(tmp_path)
    return save("head.nii", rng.random((11, 9, 7), np.float32))


@pytest.fixture
def picture(rng):
    return rng.integers(1, 256, (12, 16), np.uint8)


@pytest.fixture
def stack(rng):
    data = rng.integers(1, 4000, (4, 12, 16), np.uint16)
    tifffile.imwrite("stack.ome.tif", data, photometric="minisblack", metadata={"axes": "ZYX", **MICRONS})
    return data


def towards(image, code):
    own = orientations.io_orientation(image.affine)
    return image.as_reoriented(orientations.ornt_transform(own, orientations.axcodes2ornt(code)))


def assert_same(result, image):
    np.testing.assert_array_equal(result.data, image.dataobj)
    np.testing.assert_allclose(result.affine, image.affine, atol=1e-5)


def test_every_orientation_is_nibabels(head):
    for pairs in itertools.permutations(("LR", "PA", "IS")):
        for code in map("".join, itertools.product(*pairs)):
            assert_same(warpcli.apply("head.nii", orient=code.lower(), strict=True), towards(head, code))


@pytest.mark.parametrize("command", ["apply", "resize"])
def test_a_crop_counts_in_the_oriented_axes_and_copies(head, engine, command):
    options = {"crop": "1:5,:8,2:", "orient": "LIA", "interp": "lanczos", **engine, "strict": True}
    assert_same(getattr(warpcli, command)("head.nii", **options), towards(head, "LIA").slicer[1:5, :8, 2:])


@pytest.mark.parametrize("crop", ["3:9,:5", " 3 : 9, 0:5 ", ["3:9", ":5"], [(3, 9), (None, 5)]])
def test_a_crop_is_x_first_however_it_is_written(picture, crop):
    np.testing.assert_array_equal(warpcli.apply(picture, crop=crop).data, picture[:5, 3:9])


def test_a_margin_pads_and_a_canvas_puts_an_odd_voxel_on_the_high_side(picture, engine):
    padded = warpcli.apply(picture, margin=(3, 1), fill=7, **engine).data
    np.testing.assert_array_equal(padded, np.pad(picture, [(1, 1), (3, 3)], constant_values=7))
    placed = warpcli.apply(picture, canvas=(19, 7), **engine).data
    np.testing.assert_array_equal(placed, np.pad(picture[2:9], [(0, 0), (1, 2)]))


def test_deoblique_holds_every_corner_and_reads_what_simpleitk_does(head, engine):
    warpcli.apply("head.nii", output="o.nii", deoblique=True, padding="cutoff", **engine, strict=True)
    made = nib.load("o.nii")
    np.testing.assert_allclose(made.affine[:3, :3], SAGITTAL, rtol=1e-6, atol=0)
    corners = list(itertools.product(*[(-0.5, n - 0.5) for n in head.shape]))
    inside = apply_affine(np.linalg.inv(made.affine) @ head.affine, corners)
    np.testing.assert_allclose(inside.min(0) + inside.max(0), np.subtract(made.shape, 1), atol=1e-4)
    assert made.shape == tuple(np.ceil(np.ptp(inside, axis=0)))
    expected = sitk.Resample(sitk.ReadImage("head.nii"), sitk.ReadImage("o.nii"))
    np.testing.assert_allclose(made.get_fdata().T, sitk.GetArrayFromImage(expected), atol=1e-4)


def test_deoblique_leaves_a_straight_grid_alone(head):
    straight = save("straight.nii", head.get_fdata(), from_matvec(SAGITTAL * 1.1, [0.3, 7.7, 1]))
    assert_same(warpcli.apply("straight.nii", deoblique=True), straight)


@pytest.mark.parametrize(
    ("spacing", "sizes"),
    [("keep,500um,1mm", (1.5, 0.5, 1)), ("750 µm", (0.75,) * 3), (["keep", 2, "2e6nm"], (1.5, 2, 2))],
)
def test_a_spacing_may_be_kept_or_carry_a_unit(spacing, sizes):
    np.testing.assert_allclose(voxel_sizes(warpcli.resize("head.nii", spacing=spacing).affine), sizes, 1e-6)


def test_spacing_input_goes_by_the_nearest_axis():
    save("template.nii", np.zeros((20, 20, 20), np.uint8), from_matvec(np.eye(3), [-10, -10, -5]))
    result = warpcli.apply("head.nii", reference="template.nii", spacing="input")
    np.testing.assert_allclose(voxel_sizes(result.affine), (2.5, 1.5, 1.25), 1e-6)


def test_an_auto_axis_scales_as_the_first_given_one(picture):
    assert warpcli.resize(picture, shape="auto,5").data.shape == (5, 7)
    assert warpcli.resize("head.nii", shape=("auto", 18, 3)).data.shape == (22, 18, 3)


def test_orient_does_not_change_what_a_last_matrix_refers_to():
    link = "pixel:1,0.1,0,1;0,0.9,0,0.5;0.1,0,1.2,0"
    plain = warpcli.apply("head.nii", link, shape=(8, 12, 5))
    turned = warpcli.apply("head.nii", link, orient="RAS", shape=(5, 8, 12))
    expected = towards(nib.Nifti1Image(plain.data, plain.affine), "RAS")
    np.testing.assert_allclose(turned.data, expected.dataobj, atol=1e-5)


def test_a_mask_on_another_grid_gives_the_box_of_its_nearest_voxels(head):
    marks = np.full((30, 30, 30), np.nan, np.float32)
    marks[12:15, 10:16, 18] = marks[16, 12, 20] = -2
    mask = save("mask.nii.gz", marks, from_matvec(np.eye(3) * 0.7, [-9, -7, -3]))
    nearest = np.rint(apply_affine(np.linalg.inv(head.affine) @ mask.affine, np.argwhere(marks < 0)))
    box = tuple(map(slice, nearest.min(0).astype(int), nearest.max(0).astype(int) + 1))
    assert_same(warpcli.apply("head.nii", crop_to="mask.nii.gz", strict=True), head.slicer[box])


def test_an_opaque_black_background_is_no_part_of_a_mask(picture):
    mask = np.full((12, 16, 4), (0, 0, 0, 255), np.uint8)
    mask[3:7, 5:8, 1] = 200
    Image.fromarray(mask).save("mask.png")
    np.testing.assert_array_equal(warpcli.apply(picture, crop_to="mask.png").data, picture[3:7, 5:8])


def test_a_picture_mask_may_be_drawn_before_or_after_a_new_shape(picture):
    before, after = np.zeros((12, 16), bool), np.zeros((6, 8), bool)
    before[4:8, 6:12] = after[2:4, 3:6] = True
    for mask in (before, after):
        cropped = warpcli.resize(picture, shape=(8, 6), crop_to=mask).data
        np.testing.assert_array_equal(cropped, warpcli.resize(picture, shape=(8, 6)).data[2:4, 3:6])


@pytest.mark.slow
@pytest.mark.parametrize("name", ["mask.nii", "mask.nii.gz"])
def test_a_mask_is_read_in_flat_memory(name):
    save(name, np.ones((320, 320, 320), np.uint8), np.eye(4))
    save("small.nii", np.ones((4, 4, 4), np.uint8), np.eye(4))
    warpcli.apply("small.nii", crop_to="small.nii")
    tracemalloc.start()
    result = warpcli.apply("small.nii", crop_to=name, memory="8M", dry_run=True)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert result.grid.shape == (320, 320, 320)
    assert peak < 320**3 / 3


def test_two_numbers_leave_the_slices_of_a_stack_alone(stack, engine):
    mask = np.zeros((12, 16), np.uint8)
    mask[2:5, 4:9] = 1
    shifted = ndimage.shift(stack, (0, 0, 1), order=0)
    for options, expected in (
        ({"crop": "4:9,2:5"}, shifted[:, 2:5, 4:9]),
        ({"crop": "4:9,2:5,1:3"}, shifted[1:3, 2:5, 4:9]),
        ({"crop_to": mask}, shifted[:, 2:5, 4:9]),
        ({"margin": 2}, np.pad(stack, [(0, 0), (2, 2), (3, 1)])),
        ({"canvas": (10, 8)}, shifted[:, 2:10, 3:13]),
    ):
        moved = warpcli.apply("stack.ome.tif", "translate:1,0", ndim=2, **engine, strict=True, **options)
        np.testing.assert_array_equal(moved.data, expected)
    assert warpcli.resize("stack.ome.tif", ndim=2, shape="8,auto").data.shape == (4, 6, 8)
    assert warpcli.resize("stack.ome.tif", ndim=2, spacing="keep,500nm").data.shape == (4, 6, 16)


def test_each_slice_keeps_its_own_shift_under_a_window_in_z(stack, engine):
    np.savetxt("drift.txt", [(z, 0) for z in range(4)])
    aligned = np.stack([ndimage.shift(plane, (0, z), order=0) for z, plane in enumerate(stack)])
    for options, expected in (({"crop": ":,:,2:"}, aligned[2:]), ({"margin": (0, 0, 1)}, None)):
        moved = warpcli.apply("stack.ome.tif", "translate:drift.txt,per=slice", **engine, **options)
        padded = np.pad(aligned, [(1, 1), (0, 0), (0, 0)])
        np.testing.assert_array_equal(moved.data, padded if expected is None else expected)


def stated_position(name):
    with tifffile.TiffFile(name) as file:
        plane = tifffile.xml2dict(file.ome_metadata)["OME"]["Image"]["Pixels"]["Plane"][0]
    return [plane[f"Position{axis}"] for axis in "XYZ"]


def test_a_tiffs_origin_follows_one_crop_after_another(stack):
    warpcli.apply("stack.ome.tif", output="a.ome.tif", crop="4:,2:,1:", strict=True)
    assert stated_position("a.ome.tif") == pytest.approx([2, 0.5, 2])
    warpcli.apply("a.ome.tif", output="b.ome.tif", margin=(1, 0, 0), strict=True)
    assert stated_position("b.ome.tif") == pytest.approx([1.5, 0.5, 2])
    warpcli.apply("stack.ome.tif", output="c.tif", crop="4:,2:,:", strict=True)
    with tifffile.TiffFile("c.tif") as file:
        assert (file.imagej_metadata["xorigin"], file.imagej_metadata["yorigin"]) == (-4, -2)


def test_a_cropped_tiff_is_a_mask_where_it_was_cut(stack):
    warpcli.apply("stack.ome.tif", output="part.ome.tif", crop="4:9,2:7,1:3")
    np.testing.assert_array_equal(
        warpcli.apply("stack.ome.tif", crop_to="part.ome.tif").data, stack[1:3, 2:7, 4:9]
    )
    assert "[placement]" in warpcli.apply("part.ome.tif", crop_to="stack.ome.tif").warnings[0]


def test_a_stores_translation_follows_a_crop_and_a_tiff_takes_a_crop_quietly(stack):
    pytest.importorskip("zarr")
    warpcli.apply("stack.ome.tif", output="a.ome.zarr", crop="4:,2:,1:", strict=True)
    scales = json.loads(Path("a.ome.zarr/zarr.json").read_text())["attributes"]["ome"]["multiscales"]
    assert scales[0]["datasets"][0]["coordinateTransformations"][1]["translation"] == pytest.approx(
        [2, 0.5, 2]
    )
    warpcli.apply("stack.ome.tif", output="whole.ome.zarr")
    warpcli.apply("whole.ome.zarr", output="b.ome.tif", crop="4:,2:,1:", strict=True)
    assert stated_position("b.ome.tif") == pytest.approx([2, 0.5, 2])


@pytest.mark.parametrize(
    "options",
    [{"crop": "1:2,1:2,1:2"}, {"margin": 40}, {"canvas": (900, 1, 1)}, {"orient": "RAS", "crop": ":3,:3,:3"}],
)
@pytest.mark.parametrize("interp", ["linear", "label"])
def test_a_deliberate_window_on_labels_passes_strict(options, interp):
    blocks = np.arange(1, 28, dtype=np.uint8).reshape(3, 3, 3)
    save("labels.nii", np.kron(blocks, np.ones((9, 9, 9), np.uint8)))
    assert not warpcli.apply("labels.nii", output="o.nii", interp=interp, strict=True, **options).warnings


def test_a_window_that_shows_nothing_still_draws_the_warning(picture):
    assert "[overlap]" in warpcli.apply(picture, "translate:8,0", crop=":4,:").warnings[0]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"orient": "RAL"}, "--orient.*one of L and R"),
        ({"orient": "RAS", "ndim": 2}, "--orient RAS would cut across the slices"),
        ({"deoblique": True, "ndim": 2}, "--deoblique would cut across the slices"),
        ({"crop": "3:3,:,:"}, "--crop.*empty.*3:4"),
        ({"crop": ":0,:,:"}, "--crop.*empty"),
        ({"crop": "1:-1,:,:"}, "--crop.*negative"),
        ({"crop": "1,2,3"}, "--crop.*START:END"),
        ({"crop": np.s_[1:3, 2:4, :]}, "--crop.*x first"),
        ({"crop": ":,:,2:8"}, "--crop 2:8.*0:7 for z"),
        ({"crop": "7:,:,:", "orient": "RAS"}, "--crop.*0:7 for x"),
        ({"crop": "1:3,2:4"}, "--crop has 2 ranges.*Give 3"),
        ({"margin": -1}, "--margin.*from 0"),
        ({"margin": (1, 2)}, "--margin has 2 numbers.*Give 3"),
        ({"canvas": (4, 0, 4)}, "--canvas.*from 1"),
        ({"shape": "auto,auto,auto"}, "--shape.*at least one axis"),
        ({"spacing": "1cm"}, "--spacing.*mm, um or nm"),
        ({"spacing": "input,1,1"}, "--spacing.*the whole may be input"),
        ({"crop_to": np.ones((7, 9, 11))}, "--crop-to.*where it lies"),
        ({"crop_to": np.ones((9, 11))}, "--crop-to.*2D"),
        ({"crop_to": nib.Nifti1Image(np.zeros((2, 2, 2)), OBLIQUE)}, "--crop-to.*empty"),
        ({"crop_to": nib.Nifti1Image(np.ones((2, 2, 2)), from_matvec(np.eye(3), [900] * 3))}, "outside"),
    ],
)
def test_a_bad_value_is_refused_by_name(options, words):
    with pytest.raises(InputError, match=f"(?s){words}"):
        warpcli.apply("head.nii", **options)


@pytest.mark.parametrize(("options", "words"), [({"orient": "RAS"}, "volume"), ({"spacing": "2mm"}, "unit")])
def test_a_picture_has_no_orientation_and_no_unit(picture, options, words):
    with pytest.raises(InputError, match=words):
        warpcli.apply(picture, **options)


@pytest.mark.parametrize("chain", [[], ["rotate:90"]])
def test_an_image_and_its_landmarks_get_the_same_frame(chain):
    spot = np.zeros((20, 30), np.float32)
    spot[8, 11] = 1
    options = {"shape": "60,auto", "fit": True, "crop": "3:,5:", "margin": (2, 1), "canvas": (51, 64)}
    moved = warpcli.points([[11, 8]], chain, source=spot, **options).data[0]
    for command in (warpcli.apply, warpcli.splat):
        np.testing.assert_allclose(ndimage.center_of_mass(command(spot, chain, **options).data)[::-1], moved)


def test_points_on_a_stack_take_two_numbers_too(stack):
    moved = warpcli.points([[6, 5, 3]], "translate:1,0", source="stack.ome.tif", ndim=2, crop="4:,2:")
    np.testing.assert_allclose(moved.data, [[3, 3, 3]], atol=1e-9)


def test_points_need_an_image_only_where_its_size_counts():
    assert warpcli.points([[1, 2]], "translate:1,0", margin=3).data.tolist() == [[5, 5]]
    with pytest.raises(InputError, match="Under --canvas"):
        warpcli.points([[1, 2]], "translate:1,0", canvas=(9, 9))


def test_a_converted_field_and_a_jacobian_lie_on_the_grid_of_the_image(head):
    options = {"reference": "head.nii", "orient": "RAS", "spacing": 2, "fit": True, "margin": 1}
    image = warpcli.apply("head.nii", "scale:1.25", padding="cutoff", **options)
    warpcli.convert("field.nii", "scale:1.25", to="itk", field=True, source="head.nii", **options)
    field = sitk.ReadImage("field.nii", sitk.sitkVectorFloat64)
    moved = sitk.Resample(
        sitk.ReadImage("head.nii"), field, sitk.DisplacementFieldTransform(sitk.Image(field))
    )
    np.testing.assert_allclose(image.data.T, sitk.GetArrayFromImage(moved), atol=1e-4)
    volumes = warpcli.jacobian("scale:1.25", **options)
    np.testing.assert_allclose(volumes.affine, image.affine, atol=1e-6)
    np.testing.assert_allclose(volumes.data, np.full(image.data.shape, 1.25**-3), 1e-5)


@pytest.mark.parametrize(("crop", "kept"), [("2:9,3:", np.s_[3:, 2:9]), ("5:6,:4", np.s_[:4, 5:6])])
def test_a_crop_changes_no_derivative(rng, engine, crop, kept):
    flow = rng.uniform(-0.3, 0.3, (12, 16, 2)).astype(np.float32)
    (x_by_y, x_by_x), (y_by_y, y_by_x) = np.gradient(flow[..., 0]), np.gradient(flow[..., 1])
    areas = ((1 + x_by_x) * (1 + y_by_y) - x_by_y * y_by_x)[kept]
    link, ones = warpcli.Transform("pixel", flow), np.ones((12, 16), np.float32)
    measured = warpcli.jacobian(link, reference=ones, crop=crop, **engine)
    np.testing.assert_allclose(measured.data, areas, atol=1e-5)
    options = {"crop": crop, "modulate": True, "padding": "border"}
    np.testing.assert_allclose(warpcli.apply(ones, link, **options, **engine).data, abs(areas), atol=1e-5)
    torch = pytest.importorskip("torch")
    learned = warpcli.nn.warp(torch.ones(1, 1, 12, 16, requires_grad=True), link, **options)
    np.testing.assert_allclose(learned.detach()[0, 0], abs(areas), atol=1e-5)


def test_old_defaults_reach_points_but_neither_convert_nor_jacobian(picture):
    np.save("p.npy", picture)
    np.save("marks.npy", [[3.5, 1.5]])
    Path("p.yaml").write_text(
        "defaults: {transform: 'translate:0,0', shape: [8, 6], crop: ['1:', ':'], source: p.npy}\n"
        "steps:\n"
        "  image: {input: p.npy, output: image.npy}\n"
        "  marks: {command: points, input: marks.npy, output: moved.npy}\n"
        "  field: {command: convert, to: grid, output: field.npy}\n"
        "  volume: {command: jacobian, output: volume.npy}\n"
    )
    notes = warpcli.run("p.yaml", jobs=1, strict=True).warnings
    assert np.load("image.npy").shape == (6, 7)
    np.testing.assert_allclose(np.load("moved.npy"), [[0.5, 0.5]])
    assert np.load("volume.npy").shape == np.load("field.npy").squeeze().shape[:2] == (12, 15)
    assert sum("but not shape" in note for note in notes) == 2


@pytest.mark.slow
def test_resume_notices_a_changed_mask(picture):
    np.save("p.npy", picture)
    statuses = []
    for width in (3, None, 5):
        if width:
            Image.fromarray(np.pad(np.ones((12, width), np.uint8), [(0, 0), (0, 16 - width)])).save(
                "mask.png"
            )
        warpcli.batch("p.npy", crop_to="mask.png", out_dir="out", resume=True, report="r.json", jobs=1)
        statuses += [row["status"] for row in json.loads(Path("r.json").read_text())]
    assert statuses == ["done", "skipped", "done"]
    np.testing.assert_array_equal(np.load("out/p.npy"), picture[:, :5])


def test_a_store_is_not_resumed_with_another_mask(stack):
    pytest.importorskip("zarr")
    np.save("mask.npy", stack > 0)
    warpcli.apply("stack.ome.tif", output="o.ome.zarr", crop_to="mask.npy")
    assert warpcli.apply("stack.ome.tif", output="o.ome.zarr", crop_to="mask.npy", resume=True).details[
        "up_to_date"
    ]
    np.save("mask.npy", stack[:2] > 0)
    with pytest.raises(InputError, match="not what this job makes"):
        warpcli.apply("stack.ome.tif", output="o.ome.zarr", crop_to="mask.npy", resume=True)


def test_a_dry_run_shows_the_grid(cli):
    shown = cli("apply", "head.nii", "o.nii", "--orient", "LIA", "--canvas", "5,6,7", "--dry-run").stdout
    assert "5, 6, 7" in shown or "5x6x7" in shown
    assert "LIA" in shown


@pytest.mark.slow
def test_gradients_reach_only_what_a_crop_keeps():
    torch = pytest.importorskip("torch")
    batch, mask = torch.rand(2, 3, 12, 16, requires_grad=True), torch.zeros(1, 1, 12, 16)
    mask[..., 2:5, 4:9] = 1
    for options in ({"crop": "4:9,2:5"}, {"crop_to": mask}, {"crop_to": mask[0, 0].bool()}):
        cropped = warpcli.nn.warp(batch, **options)
        torch.testing.assert_close(cropped, batch[..., 2:5, 4:9])
        torch.testing.assert_close(torch.autograd.grad(cropped.sum(), batch)[0], mask.expand_as(batch))


def test_a_crop_of_a_palette_mask_keeps_its_classes(rng, tmp_path):
    classes = rng.integers(1, 5, (9, 11), np.uint8)
    mask = Image.fromarray(classes)
    mask.putpalette(range(15))
    mask.save(path := tmp_path / "mask.png")
    warpcli.apply(path, output=tmp_path / "out.png", crop="3:,:5", canvas=(10, 5))
    with Image.open(tmp_path / "out.png") as found:
        assert found.getpalette()[:15] == list(range(15))
        np.testing.assert_array_equal(found, np.pad(classes[:5, 2:], [(0, 0), (0, 1)]))
    assert warpcli.apply(path, margin=1, fill=(9, 8, 7)).data[0, 0].tolist() == [9, 8, 7]
