"""`center=` and `size=`, against OpenCV's formulas, SciPy and torch."""

import nibabel as nib
import numpy as np
import PIL.Image
import pytest
import tifffile
import torch
from helpers import assert_close, nifti, noise
from scipy import ndimage
from scipy.spatial.transform import Rotation
from torch.nn import functional

import warpcli
from warpcli import InputError, Transform
from warpcli.nn import warp

CROP = "pixel:1,0,-5;0,1,-3"
TILT = np.array([[1.1, -0.2, 1.5], [0.1, 0.9, -2.0]])
THETA = np.array([[0.8137, 0.1031, 0.1173], [-0.1219, 0.9071, 0.0113]])
SCANNER = np.array([[0, -2, 0, 9], [1.5, 0, 0, -8], [0, 0, 2.5, -6], [0, 0, 0, 1]])


def rotation_matrix(center, degrees, scale):
    """The formula of `cv2.getRotationMatrix2D`."""
    (x, y), a, b = center, scale * np.cos(np.radians(degrees)), scale * np.sin(np.radians(degrees))
    return np.array([[a, b, (1 - a) * x - b * y], [-b, a, b * x + (1 - a) * y]])


def by_scipy(picture, forwards, size=None):
    """As `cv2.warpAffine`."""
    pull = np.linalg.inv(np.vstack([forwards, [0, 0, 1]]))[[1, 0, 2]][:, [1, 0, 2]]
    shape = size[::-1] if size else None
    return ndimage.affine_transform(picture, pull, output_shape=shape, order=1, mode="grid-constant")


@pytest.mark.parametrize(
    ("link", "forwards"),
    [
        ("rotate:25,center=7,4.5", rotation_matrix((7, 4.5), 25, 1)),
        ("rotate:25, Center = (7, 4.5), invert", rotation_matrix((7, 4.5), -25, 1)),
        (Transform("scale", "1.5", center=np.array([-2, 6])), rotation_matrix((-2, 6), 0, 1.5)),
        ("shear:0.25,center=0,8", [[1, 0.25, -2], [0, 1, 0]]),
        ("flip:x,center=6,0", [[-1, 0, 12], [0, 1, 0]]),
    ],
)
def test_a_picture_moves_about_its_center(rng, link, forwards):
    picture = noise(rng, (16, 20))
    assert_close(warpcli.apply(picture, link).data, by_scipy(picture, forwards), atol=1e-4)
    moved = warpcli.points(np.array([[3.0, 5]]), link, source=picture).data
    assert_close(moved, np.array([forwards]) @ [3, 5, 1], atol=1e-6)


def test_a_volumes_center_is_in_ras_mm(rng, tmp_path):
    volume, centre = noise(rng, (9, 10, 8)), np.array([1, -2, 3.5])
    turn = Rotation.from_euler("xyz", (10, -15, 20), degrees=True).as_matrix()
    motion, link = nib.affines.from_matvec(turn, centre - turn @ centre), "rotate:10,-15,20,center=1,-2,3.5"
    pull = np.linalg.inv(motion @ SCANNER) @ SCANNER
    expected = ndimage.affine_transform(volume, pull, order=1, mode="grid-constant")
    assert_close(warpcli.apply(nifti(volume, SCANNER), link).data, expected, atol=1e-4)
    # Neither needs an image.
    assert_close(warpcli.points(np.eye(3), link).data, nib.affines.apply_affine(motion, np.eye(3)), atol=1e-6)
    warpcli.convert(tmp_path / "m.txt", link, to="world")
    assert_close(np.loadtxt(tmp_path / "m.txt"), motion, atol=1e-6)


def test_planes_take_two_numbers(rng, tmp_path):
    stack = noise(rng, (5, 16, 20)).astype(np.float32)
    metadata = {"axes": "ZYX", "unit": "um", "spacing": 2}
    tifffile.imwrite(path := tmp_path / "s.tif", stack, imagej=True, resolution=(4, 4), metadata=metadata)
    turn = rotation_matrix((7, 4), 25, 1)
    for options in ({"ndim": 2}, {}):
        result = warpcli.apply(path, "rotate:25,center=7,4", **options)
        assert_close(result.data, np.array([by_scipy(plane, turn) for plane in stack]), atol=1e-4)
    result = warpcli.apply(path, [f"{CROP},size=9,6", "flip:x"], ndim=2, strict=True)
    assert_close(result.data, stack[:, 3:9, 13:4:-1], atol=1e-5)


@pytest.mark.parametrize("size", [(9, 6), (31, 17)])
@pytest.mark.parametrize("invert", [False, True])
def test_size_is_a_dsize_anywhere_in_the_chain(rng, size, invert):
    picture = noise(rng, (16, 20))
    link = Transform("pixel", np.linalg.inv([*TILT, [0, 0, 1]]) if invert else TILT, size=size, invert=invert)
    expected = by_scipy(picture, TILT, size)
    for chain, answer in [
        ([link], expected),
        (["flip:y", link], by_scipy(picture[::-1], TILT, size)),
        ([link, "flip:x", "rotate:180"], expected[::-1]),
        ([link, "flip:y", f"pixel:0,1,0;1,0,0,size={size[1]},{size[0]}"], expected[::-1].T),
    ]:
        assert_close(warpcli.apply(picture, chain, strict=True).data, answer, atol=1e-4)


def test_corners_go_to_the_corners_of_that_size(rng):
    picture, link = noise(rng, (16, 20)), "corners:2,1;14,3;13,9;1,8,size=9,6"
    result = warpcli.apply(picture, [link, "flip:y"]).data
    assert result.shape == (6, 9)
    assert_close(result[[-1, -1, 0, 0], [0, -1, -1, 0]], picture[[1, 3, 9, 8], [2, 14, 13, 1]], atol=1e-4)


@pytest.mark.parametrize("corners", [False, True])
def test_a_theta_with_a_size_has_torchs_values_and_gradient(rng, corners):
    image, theta = torch.tensor(rng.random((1, 1, 16, 20))), torch.tensor(THETA[None], requires_grad=True)
    grid = functional.affine_grid(theta, [1, 1, 6, 9], corners)
    theirs = functional.grid_sample(image, grid, align_corners=corners).roll(-1, 3)[..., :-1]
    chain = [Transform("theta", theta, size=(9, 6)), "translate:-1,0"]
    ours = warp(image, chain, align_corners=corners)[..., :-1]
    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(*(torch.autograd.grad(each.sum(), theta) for each in (ours, theirs)))
    chain[0] = Transform("theta", THETA, size=(9, 6))
    applied = warpcli.apply(image[0, 0].numpy(), chain, align_corners=corners).data
    assert_close(applied[:, :-1], theirs[0, 0].detach().numpy(), atol=1e-5)


def test_tensors_turn_about_a_center(rng):
    picture = rng.random((16, 20))
    ours = warp(torch.tensor(picture[None, None], requires_grad=True), "rotate:25,center=7,4")
    expected = by_scipy(picture, rotation_matrix((7, 4), 25, 1))
    assert_close(ours[0, 0].detach().numpy(), expected, atol=1e-6)
    with pytest.raises(InputError, match="No gradient can reach the center"):
        Transform("rotate", "25", center=torch.zeros(2, requires_grad=True))


def test_shape_and_a_reference_come_after_size(rng):
    picture, chain = noise(rng, (16, 20)).astype(np.float32), [f"{CROP},size=8,6"]
    halved = picture[3:9, 5:13].reshape(3, 2, 4, 2).mean((1, 3))
    assert_close(warpcli.apply(picture, chain, shape=(4, 3), strict=True).data, halved, atol=1e-4)
    result = warpcli.apply(picture, [*chain, "flip:x"], reference=np.zeros((4, 5)), strict=True)
    assert_close(result.data, picture[3:7, 12:7:-1], atol=1e-5)


def test_points_and_convert_see_the_same_size(tmp_path):
    chain, source = [f"{CROP},size=9,6", "flip:x"], np.zeros((16, 20))
    assert_close(warpcli.points(np.array([[6.0, 4]]), chain, source=source).data, np.array([[7.0, 1]]))
    warpcli.convert(tmp_path / "m.txt", chain, to="pixel", source=source)
    assert_close(np.loadtxt(tmp_path / "m.txt")[:2], np.array([[-1.0, 0, 13], [0, 1, -3]]))
    warpcli.convert(tmp_path / "f.npy", chain, to="grid", source=source)
    assert np.load(tmp_path / "f.npy").shape[-3:] == (6, 9, 2)


@pytest.mark.filterwarnings("ignore::warpcli.WarpWarning")
def test_a_crop_keeps_the_voxel_size_and_a_theta_the_field_of_view(rng, tmp_path):
    volume = nifti(noise(rng, (8, 10, 12)), SCANNER)
    for name, matrix, zooms in (("pixel", "-1", (1.5, 2, 2.5)), ("theta", "0", (3, 4, 5))):
        link = f"{name}:1,0,0,{matrix};0,1,0,0;0,0,1,0,size=4,5,6"
        warpcli.apply(volume, link, tmp_path / f"{name}.nii", strict=True)
        assert nib.load(tmp_path / f"{name}.nii").header.get_zooms() == zooms
    [warning] = warpcli.apply(volume, "pixel:.5,0,0,0;0,.5,0,0;0,0,.5,0,size=4,5,6").warnings
    assert "measure 3 x 4 x 5 mm" in warning
    [warning] = warpcli.apply(volume, "pixel:1,0,0,-1;0,1,0,0;0,0,1,0", shape=(4, 5, 6)).warnings
    assert "add ,size=4,5,6 to the matrix" in warning
    PIL.Image.new("L", (20, 16)).save(tmp_path / "in.png", dpi=(254, 254))
    warpcli.apply(tmp_path / "in.png", [f"{CROP},size=9,6", "flip:x"], tmp_path / "out.png")
    assert PIL.Image.open(tmp_path / "out.png").info["dpi"] == pytest.approx((254, 254))


def pipeline(folder, transforms, chains="{}"):
    step = f"{{input: in.npy, output: out.npy, transform: {transforms}}}"
    text = f"version: 1\nvars: {{w: 9}}\nchains: {chains}\nsteps:\n  s: {step}\n"
    (folder / "p.yaml").write_text(text)
    return warpcli.run(folder / "p.yaml")


@pytest.mark.slow
@pytest.mark.parametrize("size", ['["{w}", 6]', '"9,6"'])
def test_yaml_takes_lists_and_text(rng, tmp_path, size):
    np.save(tmp_path / "in.npy", picture := noise(rng, (16, 20)))
    crop = f"{{format: pixel, values: [[1, 0, -5], [0, 1, -3]], size: {size}}}"
    pipeline(tmp_path, f"[{crop}, {{format: flip, values: x, center: [4, 0]}}]")
    assert_close(np.load(tmp_path / "out.npy"), picture[3:9, 13:4:-1], atol=1e-5)


def test_a_chain_with_a_size_is_not_inverted(tmp_path):
    np.save(tmp_path / "in.npy", np.zeros((16, 20)))
    with pytest.raises(InputError, match=r"size= .* inverted chain"):
        pipeline(tmp_path, "[{chain: c, invert: true}]", f'{{c: ["{CROP},size=9,6"]}}')


def test_the_text_of_a_link_gives_its_numbers_back():
    link = Transform("rotate", "5", center=(1 / 3, -2))
    assert str(link) == "rotate:5,center=0.3333333333333333,-2"
    assert str(Transform("pixel", "m.txt", size=np.array([9.0, 6]))) == "pixel:m.txt,size=9,6"


@pytest.mark.parametrize(
    ("link", "words"),
    [
        *((f"rotate:5,center={bad}", "center cannot be") for bad in ("", "1", "1,2,3,4", "a,b", "nan,1")),
        *((f"{CROP},size={bad}", "size cannot be") for bad in ("9", "0,6", "9,-6", "9.5,6", "9x6", "1e9,2")),
        ("rotate:5,center=1,2,3", "center= has 3 numbers"),
        (f"{CROP},size=9,6,2", "size= has 3 numbers"),
        ("rotate:5,centre=1,2", "'centre' is not a transform option"),
        (f"{CROP},dsize=9,6", "'dsize' is not a transform option"),
        ("translate:1,2,center=1,2", "'center' means nothing"),
        (f"{CROP},center=1,2", "'center' means nothing"),
        ("rotate:5,size=9,6", "'size' means nothing"),
        ("world:1,0,0;0,1,0,size=9,6", "'size' means nothing"),
        (Transform("pixel", np.zeros((16, 20, 2)), size=(9, 6)), "'size' means nothing"),
        (Transform("pixel", TILT, size=(9, 6), target=np.zeros((7, 9))), "its target= is 9x7"),
    ],
)
def test_bad_values_are_refused_by_name(link, words):
    with pytest.raises(InputError, match=words):
        warpcli.apply(np.zeros((16, 20)), link)


def test_a_volume_needs_the_z_of_a_center_that_matters():
    with pytest.raises(InputError, match="center= has 2 numbers"):
        warpcli.apply(nifti(np.zeros((4, 5, 6)), SCANNER), "scale:2,center=1,2")
