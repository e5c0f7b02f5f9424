"""`theta`, `grid`, `pixel` and `world`, against torch and SciPy."""

import nibabel
import numpy as np
import pytest
import tifffile
from helpers import (
    array_at,
    assert_close,
    assert_same,
    indices,
    move,
    nifti,
    noise,
    random_affine,
    random_matrix,
    random_volume,
    saved,
    scipy_at,
    smooth_field,
    volume_at,
    world_points,
    xyz_indices,
)
from PIL import Image
from scipy import ndimage
from torch_answers import affine_grid, grid_sample

import warpcli
from warpcli import InputError, Transform

SHAPES = {2: (9, 12), 3: (6, 7, 9)}
either_hand = pytest.mark.parametrize("handedness", [1, -1], ids=["right-handed", "left-handed"])


def random_theta(rng, ndim):
    return random_matrix(rng, ndim, bend=0.3, shift=0.3)[:-1]


@pytest.mark.parametrize("align_corners", [False, True])
@pytest.mark.parametrize("size", [(9, 12), (5, 21), (1, 8), (6, 7, 9), (4, 11, 5)], ids=str)
@pytest.mark.filterwarnings("ignore:Since version 1.3.0")
def test_theta_is_affine_grid_and_shape_is_its_size(engine, rng, size, align_corners):
    image, theta = noise(rng, SHAPES[len(size)]), random_theta(rng, len(size))
    options = {"shape": size[::-1], "align_corners": align_corners, **engine}
    result = warpcli.apply(image, [Transform("theta", theta)], **options)
    assert_close(result.data, grid_sample(image, affine_grid(theta, size, align_corners), align_corners))


def test_theta_need_not_be_invertible(engine, rng):
    picture, theta = noise(rng, SHAPES[2]), np.array([[1, 0, 0], [0, 0, 0.3]])
    result = warpcli.apply(picture, ["theta:1,0,0;0,0,0.3"], **engine)
    assert_close(result.data, grid_sample(picture, affine_grid(theta, picture.shape)))


@pytest.mark.parametrize("ndim", [2, 3])
@pytest.mark.parametrize("batch", [False, True], ids=["bare", "batch"])
@pytest.mark.parametrize("components", ["last", "first"])
def test_a_grid_may_be_laid_out_as_in_torch_or_tvm_and_sets_the_size(engine, rng, components, batch, ndim):
    image = noise(rng, SHAPES[ndim])
    grid = rng.uniform(-1.1, 1.1, (1, *(5, 8, 6)[:ndim], ndim))
    stored = grid if components == "last" else np.moveaxis(grid, -1, 1)
    result = warpcli.apply(image, [Transform("grid", stored if batch else stored[0])], ndim=ndim, **engine)
    assert_close(result.data, grid_sample(image, grid))


@pytest.mark.parametrize("format", ["theta", "grid"])
@pytest.mark.parametrize("options", [{}, {"order": "zyx"}], ids=["xyz", "zyx"])
def test_on_a_nifti_x_is_the_first_axis_unless_the_order_is_zyx(engine, rng, options, format):
    volume, theta = random_volume(rng), random_theta(rng, 3)
    axes = (0, 1, 2) if options else (2, 1, 0)
    tensor = volume.get_fdata().transpose(axes)
    grid = affine_grid(theta, tensor.shape)
    transform = Transform(format, theta if format == "theta" else grid, **options)
    result = warpcli.apply(volume, [transform], **engine)
    assert_close(result.data, grid_sample(tensor, grid).transpose(axes))


def test_a_batch_of_thetas_moves_each_frame_by_its_own(engine, rng):
    series = random_volume(rng, (6, 7, 8, 3))
    thetas = np.stack([random_theta(rng, 3) for _ in range(3)])
    frames = [
        grid_sample(series.get_fdata()[..., n].T, affine_grid(theta, (8, 7, 6))).T
        for n, theta in enumerate(thetas)
    ]
    assert_close(warpcli.apply(series, [Transform("theta", thetas)], **engine).data, np.stack(frames, -1))


@pytest.mark.parametrize("ndim", [2, 3])
@pytest.mark.parametrize("square", [False, True], ids=["short", "square"])
def test_a_pixel_matrix_takes_input_indices_to_output_indices(engine, rng, square, ndim):
    image, matrix, size = noise(rng, SHAPES[ndim]), random_matrix(rng, ndim), (5, 8, 14)[-ndim:]
    transform = Transform("pixel", matrix if square else matrix[:-1])
    result = warpcli.apply(image, [transform], shape=size[::-1], **engine)
    assert_close(result.data, array_at(image, move(np.linalg.inv(matrix), xyz_indices(size))))


@pytest.mark.parametrize("invert", [False, True])
def test_a_3x3_pixel_matrix_may_be_a_homography(engine, rng, invert):
    picture, matrix = noise(rng, SHAPES[2]), np.array([[2.2, 0.2, -1], [0.1, 1.9, 2], [0.03, -0.04, 2]])
    positions = move(matrix if invert else np.linalg.inv(matrix), xyz_indices(picture.shape))
    result = warpcli.apply(picture, [Transform("pixel", matrix, invert=invert)], **engine)
    assert_close(result.data, array_at(picture, positions))


def test_a_voxel_matrix_on_a_nifti_counts_i_j_k(engine, rng):
    volume, matrix = random_volume(rng), random_matrix(rng)
    pull = np.linalg.inv(matrix)
    expected = ndimage.affine_transform(volume.get_fdata(), pull, order=1, mode="grid-constant")
    assert_close(warpcli.apply(volume, [Transform("voxel", matrix)], **engine).data, expected)


@pytest.mark.parametrize("ndim", [2, 3])
@pytest.mark.parametrize("absolute", [False, True], ids=["displacements", "positions"])
@pytest.mark.parametrize("options", [{}, {"order": "zyx"}], ids=["xyz", "zyx"])
def test_a_pixel_field_says_where_each_output_comes_from(engine, rng, options, absolute, ndim):
    image = noise(rng, SHAPES[ndim])
    displacements = smooth_field(rng, image.shape)
    positions = indices(image.shape) + displacements
    field = positions if absolute else displacements
    transform = Transform("pixel", field if options else field[..., ::-1], absolute=absolute, **options)
    assert_close(warpcli.apply(image, [transform], **engine).data, scipy_at(image, positions))


def test_a_pixel_field_on_a_nifti_is_indexed_i_j_k(engine, rng):
    volume = random_volume(rng)
    field = smooth_field(rng, volume.shape)
    expected = scipy_at(volume.get_fdata(), indices(volume.shape) + field)
    assert_close(warpcli.apply(volume, [Transform("pixel", field)], **engine).data, expected)


def test_components_first_settles_a_field_that_could_be_read_both_ways(engine, rng):
    picture, field = noise(rng, (2, 2)), rng.uniform(-0.5, 0.5, (2, 2, 2))
    for options, vectors in [({}, field), ({"components": "first"}, np.moveaxis(field, 0, -1))]:
        result = warpcli.apply(picture, [Transform("pixel", field, **options)], **engine)
        assert_close(result.data, array_at(picture, xyz_indices((2, 2)) + vectors))


@pytest.mark.parametrize("text", ["pixel:{}/flow.npy", "pixel:{}/flows.npz,key=wanted", "{}/flow.flo"])
def test_a_flow_comes_from_npy_npz_or_flo(engine, rng, tmp_path, text):
    picture, flow = noise(rng, (9, 12)), smooth_field(rng, (9, 12))
    np.save(tmp_path / "flow.npy", flow)
    np.savez(tmp_path / "flows.npz", other=-flow, wanted=flow)
    header = b"PIEH" + np.array([12, 9], "<i4").tobytes()
    (tmp_path / "flow.flo").write_bytes(header + flow.astype("<f4").tobytes())
    result = warpcli.apply(picture, [text.format(tmp_path)], **engine)
    assert_close(result.data, array_at(picture, xyz_indices((9, 12)) + flow))


@either_hand
@pytest.mark.parametrize("invert", [False, True])
def test_a_world_matrix_takes_input_mm_to_output_mm(engine, rng, invert, handedness):
    volume, reference = random_volume(rng, handedness=handedness), random_volume(rng, (8, 7, 12))
    matrix = random_matrix(rng)
    points = move(matrix if invert else np.linalg.inv(matrix), world_points((8, 7, 12), reference.affine))
    result = warpcli.apply(volume, [Transform("world", matrix, invert=invert)], reference=reference, **engine)
    assert_close(result.data, volume_at(volume, points))
    assert_close(result.affine, reference.affine)


@pytest.mark.parametrize("absolute", [False, True], ids=["displacements", "positions"])
def test_a_world_field_is_in_ras_mm_and_lends_the_output_its_grid(engine, rng, tmp_path, absolute):
    volume, shape = random_volume(rng), (8, 7, 12)
    affine, displacements = random_affine(rng, shape), smooth_field(rng, shape)
    points = world_points(shape, affine) + displacements
    path = saved(nifti(points if absolute else displacements, affine), tmp_path / "field.nii.gz")
    result = warpcli.apply(volume, [f"world:{path}" + (",absolute" if absolute else "")], **engine)
    assert_close(result.data, volume_at(volume, points))
    assert_close(result.affine, affine)


@pytest.mark.parametrize(
    ("option", "outside"),
    [
        ("", [7, 0, 1]),
        (",outside=edge", [7, 0, 1]),
        (",outside=identity", [5, 6, 7]),
        (",outside=fill", [9] * 3),
    ],
)
def test_outside_says_what_a_field_does_beyond_its_grid(engine, tmp_path, option, outside):
    picture = np.tile(np.arange(8, dtype=np.float32), (5, 1))
    np.save(tmp_path / "flow.npy", np.tile(np.float32([2, 0]), (5, 8, 1)))
    # The shift puts the first three columns beyond the field; wrapping shows where they then read.
    chain = [f"pixel:{tmp_path / 'flow.npy'}{option}", "translate:3,0"]
    result = warpcli.apply(picture, chain, padding="periodic", fill=9, **engine)
    assert_close(result.data, np.tile([*outside, 2, 3, 4, 5, 6], (5, 1)))


def test_a_nibabel_image_is_a_field_on_its_own_grid(engine, rng):
    volume, shape = random_volume(rng), (7, 8, 6)
    vectors, affine = smooth_field(rng, shape), random_affine(rng, shape)
    result = warpcli.apply(volume, [warpcli.Transform("world", nifti(vectors, affine))], **engine)
    assert_close(result.data, volume_at(volume, world_points(shape, affine) + vectors))
    assert_close(result.affine, affine)
    with pytest.raises(warpcli.InputError, match="field as its file"):
        warpcli.apply(volume, [warpcli.Transform("mrtrix", nifti(vectors, affine))])


@pytest.mark.parametrize("name", ["desk", "floor", "wall"])
def test_each_sample_photo_is_rectified_to_the_card(engine, sample_data, name):
    card, photos = np.asarray(Image.open(sample_data / "card.png"), float), sample_data / "photos"
    chain = [f"pixel:{photos / name}_homography.txt"]
    result = warpcli.apply(photos / f"{name}.jpg", chain, shape=(400, 300), **engine)
    assert np.corrcoef(result.data.ravel(), card.ravel())[0, 1] > 0.97


def test_the_sample_swirl_is_read_from_half_floats(engine, sample_data):
    card = np.asarray(Image.open(sample_data / "card.png"))
    positions = xyz_indices(card.shape[:2]) + np.load(sample_data / "swirl.npy")
    result = warpcli.apply(sample_data / "card.png", [f"pixel:{sample_data / 'swirl.npy'}"], **engine)
    assert_close(result.data, np.stack([array_at(card[..., n], positions) for n in range(3)], -1), 0.52)


def test_displacements_of_another_size_need_a_reference_of_that_size(rng):
    picture, flow = noise(rng, (9, 12)), Transform("pixel", np.zeros((5, 6, 2), np.float32))
    with pytest.raises(InputError, match="displacements for a grid of 6x5"):
        warpcli.apply(picture, [flow])
    assert warpcli.apply(picture, [flow], reference=np.zeros((5, 6))).data.shape == (5, 6)


def test_a_field_needs_two_or_three_components(rng):
    with pytest.raises(InputError, match="no pixel field or matrix"):
        warpcli.apply(noise(rng, (9, 12)), [Transform("pixel", np.zeros((9, 12, 5)))])


@pytest.fixture
def scan(rng, tmp_path):
    """One picture, as a 300 DPI TIFF and as a bare array."""
    picture = rng.integers(1, 255, (40, 60), np.uint8)
    tifffile.imwrite(tmp_path / "scan.tif", picture, resolution=(300, 300), resolutionunit="inch")
    np.save(tmp_path / "bare.npy", picture)
    return picture, tmp_path / "scan.tif", tmp_path / "bare.npy"


@pytest.mark.parametrize("link", ["pixel:1,0,5;0,1,0", "translate:5,0", "world:1,0,-5;0,1,0"])
@pytest.mark.parametrize("side", ["source", "target"])
def test_a_dpi_does_not_scale_transforms_in_samples(scan, link, side):
    picture, with_dpi, bare = scan
    expected = np.pad(picture[:, :-5], ((0, 0), (5, 0)))
    assert_same(warpcli.apply(with_dpi, [f"{link},{side}={bare}"], reference=with_dpi).data, expected)
    assert_same(warpcli.apply(bare, [f"{link},{side}={with_dpi}"], reference=bare).data, expected)


def test_a_pictures_flow_kept_in_a_nifti_is_joined_by_index(scan, tmp_path):
    picture, _, bare = scan
    nibabel.save(nibabel.Nifti1Image(np.zeros((60, 40, 1, 1, 2), "f4"), np.eye(4)), tmp_path / "flow.nii")
    assert_same(warpcli.apply(bare, [f"pixel:{tmp_path}/flow.nii"], reference=bare).data, picture)


def test_a_flow_saved_with_a_stock_header_draws_a_warning(rng, tmp_path):
    volume = nibabel.Nifti1Image(noise(rng, (5, 6, 7)), np.diag([2, 2, 2, 1]))
    nibabel.save(nibabel.Nifti1Image(np.zeros((5, 6, 7, 3), "f4"), np.eye(4)), tmp_path / "flow.nii")
    with pytest.warns(warpcli.WarpWarning, match="stock header"):
        warpcli.apply(volume, [f"pixel:{tmp_path}/flow.nii"])
