"""Previews are judged by their pixels: where the letters and markers are, and which colours appear."""

import subprocess
import sys
from itertools import permutations, product

import nibabel as nib
import numpy as np
import PIL.Image
import pytest
import tifffile
from helpers import assert_same, homogeneous, indices, nifti, noise, random_volume, world_points
from PIL import ImageDraw, ImageFont
from scipy import ndimage
from scipy.spatial.transform import Rotation

import warpcli
from warpcli.analysis.preview import figures
from warpcli.analysis.preview.colours import BLANK, EDGE, FOLD, INK, MESH, PAPER
from warpcli.analysis.preview.thumbnail import thumbnail
from warpcli.errors import InputError
from warpcli.geometry.grid import Grid
from warpcli.io.image import Image
from warpcli.io.image_files import open_image

WHITE = (255, 255, 255)
ORDERS = [
    np.eye(3)[:, order] * signs for order in permutations(range(3)) for signs in product((1, -1), repeat=3)
]


@pytest.fixture
def drawn(tmp_path, monkeypatch):
    """Run an operation, and return its preview's pixels."""
    monkeypatch.setattr(figures, "_HEIGHT", 120)

    def run(operation, *arguments, **options):
        operation(*arguments, preview=tmp_path / "preview.png", overwrite=True, **options)
        return np.asarray(PIL.Image.open(tmp_path / "preview.png"))

    return run


def patches(pixels, colour, least=20):
    """The slices of each patch of a colour, from left to right."""
    names = ndimage.label((pixels == colour).all(-1))[0]
    boxes = [
        box for at, box in enumerate(ndimage.find_objects(names), 1) if (names[box] == at).sum() >= least
    ]
    return sorted(boxes, key=lambda box: box[1].start)


def middle(box):
    return np.array([(part.start + part.stop) / 2 for part in box])


def size(box):
    return np.array([part.stop - part.start for part in box])


def near(pixels, colour):
    return np.abs(pixels - np.array(colour)).max(-1) < 50


def places_of(letter, pixels):
    """Where a letter is written, as `(y, x)`."""
    glyph = PIL.Image.new("RGB", (14, 18), PAPER)
    ImageDraw.Draw(glyph).text((7, 9), letter, INK, ImageFont.load_default(15), anchor="mm")
    green = np.asarray(glyph)[..., 1]
    brightest = np.unravel_index(green.argmax(), green.shape)
    corners = np.argwhere((pixels == np.asarray(glyph)[brightest]).all(-1)) - brightest
    found = [(y, x) for y, x in corners if np.array_equal(pixels[y : y + 18, x : x + 14, 1], green)]
    return np.reshape(found, (-1, 2)) + np.array([9, 7])


def head(directions, shape=(20, 26, 32), centre=(-12, 12, 12)):
    """A 60 mm cube of black with a white ball to the subject's left, front and top."""
    linear = directions * 60 / np.array(shape)
    affine = homogeneous(linear, -linear @ (np.array(shape) - 1) / 2)
    ball = np.linalg.norm(world_points(shape, affine) - centre, axis=-1) < 10
    return nifti(ball.astype(np.float32), affine)


def side_of(box, pixels, letters):
    return min(
        letters, key=lambda letter: np.linalg.norm(places_of(letter, pixels) - middle(box), axis=1).min()
    )


@pytest.mark.slow
@pytest.mark.parametrize("directions", [*ORDERS, *Rotation.random(4, 1).as_matrix()])
def test_a_marker_is_drawn_on_the_side_that_bears_its_letter(drawn, directions):
    pixels = drawn(warpcli.apply, head(directions))
    axial, coronal, sagittal = patches(pixels, WHITE)
    assert [side_of(box, pixels, "LR") for box in (axial, coronal)] == ["L", "L"]
    assert [side_of(box, pixels, "AP") for box in (axial, sagittal)] == ["A", "A"]
    assert [side_of(box, pixels, "SI") for box in (coronal, sagittal)] == ["S", "S"]
    assert places_of("L", pixels)[:, 1].min() < middle(axial)[1]


def test_a_ball_is_round_and_of_one_size_whatever_the_voxels(drawn):
    balls = patches(drawn(warpcli.apply, head(ORDERS[13], (30, 90, 45), (0, 0, 0))), WHITE)
    # 20 mm of 60, on 120 pixels, less what blends and what the slices miss of its middle.
    np.testing.assert_allclose([size(box) for box in balls], np.full((3, 2), 36), atol=4)


@pytest.mark.parametrize("flat", [False, True])
def test_a_lone_coronal_slice_is_shown_as_one(drawn, flat):
    data = np.zeros((30, 30, 1), np.float32)
    data[20:28, 20:28] = 1
    affine = homogeneous(np.array([[-1.0, 0, 0], [0, 0, 1], [0, 1, 0]]))
    pixels = drawn(warpcli.apply, nifti(data[..., 0] if flat else data, affine))
    marker = patches(pixels, WHITE)[0]
    assert [side_of(marker, pixels, letters) for letters in ("LR", "SI")] == ["L", "S"]


def test_a_stack_has_true_proportions_and_no_anatomy(drawn, tmp_path):
    stack = np.zeros((12, 48, 48), np.uint16)
    stack[3:9, 12:36, 12:36] = 40000
    tifffile.imwrite(
        tmp_path / "s.tif", stack, imagej=True, metadata={"axes": "ZYX", "spacing": 4, "unit": "um"}
    )
    pixels = drawn(warpcli.apply, tmp_path / "s.tif")
    np.testing.assert_allclose([size(box) for box in patches(pixels, WHITE)], np.full((3, 2), 55), atol=6)
    assert [len(places_of(letter, pixels)) for letter in "xyzLR"] == [2, 2, 2, 0, 0]


def test_a_picture_is_shown_before_and_after(drawn):
    picture = np.zeros((40, 40, 3), np.uint8)
    picture[4:12, 4:12] = (200, 10, 30)
    before, after = patches(drawn(warpcli.apply, picture, ["rotate:180"], ndim=2), (200, 10, 30))
    assert middle(after)[0] - middle(before)[0] == pytest.approx(24 * 3, abs=1)


@pytest.mark.parametrize("named_by", ["reference", "target"])
def test_the_edges_are_where_the_reference_has_them(drawn, named_by):
    moving, fixed = head(ORDERS[0], centre=(-15, 0, 0)), head(ORDERS[21], centre=(15, 0, 0))
    link = warpcli.Transform("world", np.eye(4), target=fixed if named_by == "target" else None)
    pixels = drawn(warpcli.apply, moving, [link], reference=fixed if named_by == "reference" else None)
    ball = patches(pixels, WHITE)[0]
    outline = np.argwhere(near(pixels, EDGE)[: ball[0].stop + 20, : ball[1].stop + 80])
    np.testing.assert_allclose(np.linalg.norm(outline - middle(ball) - (0, 60), axis=1), 19, atol=4)
    assert len(outline) > 20


def test_the_grid_bends_as_the_field_does(drawn):
    field = np.zeros((120, 120, 2), np.float32)
    field[60:, :, 0] = 5
    pixels = drawn(warpcli.apply, np.zeros((120, 120), np.uint8), [warpcli.Transform("pixel", field)])
    panel = near(pixels, MESH)[patches(pixels, (0, 0, 0))[0][0]]
    upper, lower = (np.flatnonzero(rows.all(0)) for rows in (panel[5:50], panel[70:115]))
    assert set(np.diff(upper)) == {20}
    assert set(lower % 20) == {(upper[0] - 5) % 20}


def test_labels_have_distinct_colours(drawn):
    names = np.array([*range(1, 20), 41, 42, 1001, 1002, 2001], np.int32)
    pixels = drawn(warpcli.resize, names.reshape(4, 6), factor=4, interp="label")
    colours, counts = np.unique(pixels.reshape(-1, 3), axis=0, return_counts=True)
    colours = colours[(counts > 1000) & (colours != PAPER).any(1)].astype(float)
    assert len(colours) == len(names)
    assert np.sort(np.linalg.norm(colours[:, None] - colours, axis=-1))[:, 1].min() > 15


@pytest.mark.parametrize("log", [False, True])
@pytest.mark.filterwarnings("ignore:The logarithm")
def test_a_jacobian_is_blue_red_or_marked_as_folded(drawn, log):
    field = np.zeros((30, 60, 2), np.float32)
    field[..., 0] = np.cumsum(np.repeat([-0.5, 1, -2], 20))
    pixels = drawn(warpcli.jacobian, [warpcli.Transform("pixel", field)], source=np.zeros((30, 60)), log=log)
    fold = max(patches(pixels, FOLD), key=lambda box: size(box).prod())
    y, x = middle(fold).astype(int)
    assert size(fold)[1] == pytest.approx(60, abs=4)
    assert (pixels[y, x - 120].argmax(), pixels[y, x - 60].argmax()) == (2, 0)


def test_the_slices_go_through_a_small_fold(drawn):
    field = np.zeros((20, 20, 20, 3), np.float32)
    field[3, 16, 5, 0] = 4
    pixels = drawn(warpcli.jacobian, [warpcli.Transform("pixel", field)], source=field[..., 0], ndim=3)
    assert len(patches(pixels, FOLD)) == 3 + 1  # The legend has one.


@pytest.mark.parametrize(
    ("dtype", "low", "high"),
    [
        ("uint8", 0, 1),
        ("uint16", 100, 4000),
        ("int16", -3000, 50),
        ("float32", 0, 1e-9),
        ("complex64", 0, 3j),
    ],
)
def test_any_type_spans_black_to_white(drawn, dtype, low, high):
    picture = np.full((30, 30), low, dtype)
    picture[:, 15:] = high
    pixels = drawn(warpcli.apply, picture, interp="nearest")
    assert len(patches(pixels, (0, 0, 0), 5000)) == len(patches(pixels, WHITE, 5000)) == 2


def test_nan_has_its_own_colour(drawn, rng):
    picture = noise(rng, (20, 20))
    picture[:10] = np.nan
    assert [tuple(size(box)) for box in patches(drawn(warpcli.apply, picture), BLANK, 500)] == [(60, 120)] * 2


def test_what_is_transparent_is_not_shown(drawn, tmp_path):
    picture = np.full((20, 20, 4), (0, 0, 250, 255), np.uint8)
    picture[:10] = (250, 0, 0, 0)
    PIL.Image.fromarray(picture).save(tmp_path / "in.png")
    pixels = drawn(warpcli.apply, tmp_path / "in.png")
    assert len(patches(pixels, (0, 0, 250))) == 2
    assert not near(pixels, (250, 0, 0)).any()


@pytest.mark.parametrize(("offset", "in_window"), [(0, True), (1024, False)])
def test_a_ct_shows_its_soft_tissue(drawn, offset, in_window):
    ct = np.full((60, 60), -1000.0) + indices((60, 60))[..., 0] % 7
    ct[10:50, 10:50], ct[15:25, 15:45], ct[30:40, 15:25] = 40, 120, 1500
    ct[:3] = -3024
    # Without the small steps it would pass for labels.
    ct[45:50, 10:50] += np.linspace(0, 9, 200).reshape(5, 40)
    pixels = drawn(warpcli.apply, ct + offset)
    greys = [round(255 * (level + 160) / 400) for level in (40, 120)]
    assert all(patches(pixels, (grey,) * 3, least=200) for grey in greys) == in_window


@pytest.mark.parametrize("shape", [(1, 1), (1, 900), (5, 1, 1), (2, 2, 300), (6, 7, 8, 5)])
@pytest.mark.parametrize("value", [0, 7, np.nan, np.inf])
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_a_blank_or_thin_image_is_still_drawn(drawn, shape, value):
    image = np.full(shape, value, np.float32)
    channels = "last" if len(shape) == 4 else None
    pixels = drawn(
        warpcli.apply, image, ["scale:1"], reference=image, ndim=min(len(shape), 3), channels=channels
    )
    assert len(places_of("x", pixels))


@pytest.mark.slow
@pytest.mark.parametrize("command", ["apply", "splat", "resize", "jacobian"])
def test_a_preview_changes_nothing_in_the_output(cli, tmp_path, rng, command):
    nib.save(random_volume(rng), source := tmp_path / "in.nii")
    options = ["--factor", "2"] if command == "resize" else ["-t", "scale:1.2", "-r", source]
    inputs = [source] * (command != "jacobian")
    assert cli(command, *inputs, tmp_path / "a.nii", *options).exit_code == 0
    assert (
        cli(command, *inputs, tmp_path / "b.nii", *options, "--preview", tmp_path / "new/p.png").exit_code
        == 0
    )
    assert (tmp_path / "a.nii").read_bytes() == (tmp_path / "b.nii").read_bytes()
    assert len(places_of("L", np.asarray(PIL.Image.open(tmp_path / "new/p.png"))))


def test_every_engine_draws_the_same(drawn, engine):
    job = warpcli.apply, head(ORDERS[9]), ["translate:3,2,1"]
    assert (np.abs(drawn(*job, **engine).astype(int) - drawn(*job)) > 2).mean() < 1e-3


def test_pushing_by_a_folding_flow_draws_no_warning_about_inverses(drawn, rng):
    flow = warpcli.Transform("pixel", 4 * noise(rng, (20, 20, 2)), invert=True)
    assert near(drawn(warpcli.splat, noise(rng, (20, 20)), [flow], strict=True), MESH).any()


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("p.jpg", "PNG"),
        ("taken.png", "exists"),
        ("taken.png/p.png", "not a folder"),
        ("out.png", "same file"),
    ],
)
def test_a_preview_that_cannot_be_written_stops_the_job_first(tmp_path, name, reason):
    (tmp_path / "taken.png").touch()
    with pytest.raises(InputError, match=reason):
        warpcli.apply(np.zeros((4, 4), np.uint8), [], tmp_path / "out.png", preview=tmp_path / name)
    assert [path.name for path in tmp_path.iterdir()] == ["taken.png"]


def test_a_dry_run_draws_nothing(tmp_path):
    result = warpcli.apply(np.zeros((4, 4)), preview=tmp_path / "p.png", dry_run=True)
    assert result.details["preview"] == str(tmp_path / "p.png")
    assert not list(tmp_path.iterdir())


def test_the_drawing_code_loads_only_for_a_preview():
    code = "import sys, numpy, warpcli; warpcli.apply(numpy.eye(4)); print('warpcli.preview' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"


def test_a_thumbnail_reads_a_large_volume_in_small_blocks():
    class Octant:
        most = 0

        def read(self, frame, box):
            self.most = max(self.most, box.size)
            z, y, x = np.ogrid[box.slices]
            return ((x < 300) & (y < 300) & (z < 300)).view(np.uint8)[..., None]

    large = Image("large", Grid.of_samples((600, 600, 600)), np.dtype(np.uint8), Octant(), "zyx")
    pixels = np.asarray(thumbnail(large, None, 122))
    assert pixels.shape[0] == 122
    np.testing.assert_allclose([size(box) for box in patches(pixels, WHITE)], np.full((3, 2), 50), atol=1)
    assert large.reader.most <= 600 * 600


def test_a_thumbnail_of_a_picture_is_the_picture():
    picture = (indices((30, 40)) @ [2, 5]).astype(np.uint8)
    assert_same(np.asarray(thumbnail(open_image(picture), None, 30))[..., 0], picture)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["in.tif", "in.npy", "in.ome.zarr"])
def test_a_picture_that_is_warped_in_place_is_shown_as_it_was(rng, tmp_path, name):
    picture, previews = rng.integers(0, 255, (40, 60), np.uint8), []
    for folder, output in (("a", "a"), ("b", "c")):
        warpcli.apply(picture, [], tmp_path / folder / name, compression=6)
        previews.append(tmp_path / f"{folder}.png")
        result = warpcli.apply(
            tmp_path / folder / name, "flip:x", tmp_path / output / name, overwrite=True, preview=previews[-1]
        )
        np.testing.assert_array_equal(result.data, picture[:, ::-1])
    assert previews[0].read_bytes() == previews[1].read_bytes()
