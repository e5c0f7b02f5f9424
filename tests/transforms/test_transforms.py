"""What each transform means, how chains compose, and which grid the output is on."""

import numpy as np
import pytest
import torch
from helpers import (
    assert_close,
    assert_same,
    homogeneous,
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
)
from PIL import Image
from scipy import ndimage
from scipy.spatial.transform import Rotation

import warpcli
from warpcli import InputError, Transform

SHAPES = {2: (9, 12), 3: (6, 7, 9)}
either_hand = pytest.mark.parametrize("handedness", [1, -1], ids=["right-handed", "left-handed"])


def array_at(image, xyz, **options):
    """Return SciPy's values of a `[z, y, x]` array at `(x, y, z)` positions."""
    return scipy_at(image, xyz[..., ::-1], **options)


def xyz_indices(shape):
    return indices(shape)[..., ::-1]


def about(centre, linear):
    return homogeneous(linear, centre - np.asarray(linear) @ centre)


def middle(shape, affine):
    return move(affine, (np.array(shape[:3]) - 1) / 2)


def affine_grid(theta, shape, align_corners=False):
    size = (1, 1, *shape)
    return torch.nn.functional.affine_grid(torch.from_numpy(theta)[None], size, align_corners).numpy()


def grid_sample(image, grid, align_corners=False):
    batch = torch.from_numpy(np.array(image, float))[None, None]
    sampled = torch.nn.functional.grid_sample(batch, torch.from_numpy(grid), align_corners=align_corners)
    return sampled[0, 0].numpy()


def random_theta(rng, ndim):
    return random_matrix(rng, ndim, bend=0.3, shift=0.3)[:-1]


def field_at(field, affine, points):
    positions = move(np.linalg.inv(affine), points)
    return np.stack([scipy_at(field[..., n], positions, mode="nearest") for n in range(3)], axis=-1)


# Inline transforms


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("rotate:90", np.rot90),
        ("rotate:-90", lambda picture: np.rot90(picture, -1)),
        ("rotate:180", lambda picture: np.rot90(picture, 2)),
        ("rotate:90,invert", lambda picture: np.rot90(picture, -1)),
        ("flip:x", np.fliplr),
        ("flip:y", np.flipud),
        ("translate:2,-1", lambda picture: np.roll(picture, (-1, 2), (0, 1))),
    ],
)
def test_whole_steps_move_a_picture_as_numpy_does(engine, rng, text, expected):
    picture = noise(rng, (6, 6))
    assert_same(warpcli.apply(picture, [text], padding="periodic", **engine).data, expected(picture))


def test_any_angle_turns_a_picture_as_scipy_does(engine, rng):
    picture = noise(rng, SHAPES[2])
    expected = ndimage.rotate(picture, 25, reshape=False, order=1, mode="grid-constant")
    assert_close(warpcli.apply(picture, ["rotate:25"], **engine).data, expected)


@pytest.mark.parametrize(
    ("text", "linear"),
    [
        ("scale:1.5", [[1.5, 0], [0, 1.5]]),
        ("scale:0.8,1.3", [[0.8, 0], [0, 1.3]]),
        ("shear:0.3", [[1, 0.3], [0, 1]]),
        ("shear:0.3,-0.2", [[1, 0.3], [-0.2, 1]]),
    ],
)
def test_scale_and_shear_move_a_picture_about_its_centre(engine, rng, text, linear):
    picture = noise(rng, (9, 12))
    positions = move(np.linalg.inv(about(np.array([5.5, 4]), linear)), xyz_indices(picture.shape))
    assert_close(warpcli.apply(picture, [text], **engine).data, array_at(picture, positions))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("rotate:90", lambda stack: np.rot90(stack, axes=(1, 2))),
        ("rotate:0,0,90", lambda stack: np.rot90(stack, axes=(1, 2))),
        ("flip:z", lambda stack: stack[::-1]),
        ("translate:1,2,3", lambda stack: np.roll(stack, (3, 2, 1), (0, 1, 2))),
    ],
)
def test_a_stack_is_indexed_z_y_x(engine, rng, text, expected):
    stack = noise(rng, (5, 6, 6))
    assert_same(warpcli.apply(stack, [text], padding="periodic", ndim=3, **engine).data, expected(stack))


@either_hand
@pytest.mark.parametrize(
    ("text", "linear", "shift"),
    [
        ("translate:2,-3,1.5", np.eye(3), (2, -3, 1.5)),
        ("rotate:20", Rotation.from_euler("z", 20, degrees=True).as_matrix(), 0),
        ("rotate:10,-20,30", Rotation.from_euler("xyz", (10, -20, 30), degrees=True).as_matrix(), 0),
        ("scale:1.2", 1.2 * np.eye(3), 0),
        ("scale:1.2,0.9,1.4", np.diag([1.2, 0.9, 1.4]), 0),
        ("shear:0.1,0.2,-0.3", [[1, 0.1, 0.2], [0, 1, -0.3], [0, 0, 1]], 0),
        ("flip:x", np.diag([-1, 1, 1]), 0),
        ("flip:z", np.diag([1, 1, -1]), 0),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_inline_transforms_move_a_volume_in_ras_mm_however_it_is_stored(
    engine, rng, text, linear, shift, handedness
):
    volume = random_volume(rng, handedness=handedness)
    forward = homogeneous(np.eye(3), shift) @ about(middle(volume.shape, volume.affine), linear)
    points = move(np.linalg.inv(forward), world_points(volume.shape, volume.affine))
    result = warpcli.apply(volume, [text], **engine)
    assert_close(result.data, volume_at(volume, points))
    assert_close(result.affine, volume.affine)


def test_corners_go_to_the_corner_pixels_of_the_output(engine, rng):
    picture = noise(rng, (20, 24))
    result = warpcli.apply(picture, ["corners:3,2;20,4;22,17;1,15"], shape=(10, 7), **engine).data
    assert result.shape == (7, 10)
    assert_close(result[[0, 0, -1, -1], [0, -1, -1, 0]], picture[[2, 4, 17, 15], [3, 20, 22, 1]])


def test_corners_are_joined_by_a_homography(engine, rng):
    picture = noise(rng, (20, 24))
    picture_from_output = np.array([[1.8, 0.3, 2], [0.2, 2.1, 1], [0.02, -0.015, 1]])
    corners = move(picture_from_output, np.array([(0, 0), (9, 0), (9, 6), (0, 6)]))
    text = "corners:" + ";".join(f"{x},{y}" for x, y in corners)
    result = warpcli.apply(picture, [text], shape=(10, 7), **engine)
    assert_close(result.data, array_at(picture, move(picture_from_output, xyz_indices((7, 10)))))


# theta and grid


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


# pixel and world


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


# Chains


def test_transforms_are_listed_in_the_order_the_image_travels(engine, rng):
    picture = noise(rng, (7, 7))
    result = warpcli.apply(picture, ["translate:2,0", "rotate:90"], padding="periodic", **engine)
    assert_same(result.data, np.rot90(np.roll(picture, 2, axis=1)))


@pytest.mark.parametrize(
    "chain",
    [
        ["translate:0.5,0.5", "translate:-0.5,-0.5"],
        ["rotate:30"] * 12,
        ["scale:0.25", "scale:4"],
        ["theta:0.9,0.3,0.1;-0.2,1.1,0", "theta:0.9,0.3,0.1;-0.2,1.1,0,invert"],
    ],
    ids=lambda chain: chain[0],
)
def test_a_chain_that_undoes_itself_loses_nothing(engine, rng, chain):
    picture = noise(rng, SHAPES[2])
    assert_same(warpcli.apply(picture, chain, **engine).data, picture)


@pytest.mark.parametrize("ndim", [2, 3])
def test_thetas_compose_and_invert_as_matrices(engine, rng, ndim):
    image = noise(rng, SHAPES[ndim])
    first, second = random_matrix(rng, ndim, shift=0.3), random_matrix(rng, ndim, shift=0.3)
    chain = [Transform("theta", first[:-1]), Transform("theta", second[:-1], invert=True)]
    expected = grid_sample(image, affine_grid((first @ np.linalg.inv(second))[:-1], image.shape))
    assert_close(warpcli.apply(image, chain, **engine).data, expected)


@pytest.mark.parametrize("links", ["mf", "fm", "ff", "mfmfm"])
def test_matrices_and_fields_compose_into_one_interpolation(engine, rng, tmp_path, links):
    volume, reference = random_volume(rng), random_volume(rng, (8, 9, 7))
    points, chain = world_points(reference.shape, reference.affine), []
    # A point of the output meets the last link first.
    for n, link in enumerate(reversed(links)):
        if link == "m":
            matrix = random_matrix(rng)
            points = move(np.linalg.inv(matrix), points)
            chain.insert(0, Transform("world", matrix))
        else:
            field, affine = smooth_field(rng, (7, 8, 6)), random_affine(rng, (7, 8, 6))
            points = points + field_at(field, affine, points)
            chain.insert(0, Transform("world", saved(nifti(field, affine), tmp_path / f"{n}.nii")))
    assert_close(warpcli.apply(volume, chain, reference=reference, **engine).data, volume_at(volume, points))


def test_a_field_may_follow_a_homography(engine, rng):
    picture, flow = noise(rng, SHAPES[2]), smooth_field(rng, SHAPES[2])
    matrix = np.array([[1.1, 0.1, -1], [0.05, 0.9, 1], [0.01, -0.02, 1]])
    result = warpcli.apply(picture, [Transform("pixel", matrix), Transform("pixel", flow)], **engine)
    positions = move(np.linalg.inv(matrix), xyz_indices(picture.shape) + flow)
    assert_close(result.data, array_at(picture, positions))


def test_every_frame_of_a_series_is_warped_alike(engine, rng):
    series, matrix = random_volume(rng, (6, 7, 8, 3)), random_matrix(rng)
    pull = np.linalg.inv(matrix @ series.affine) @ series.affine
    frames = [scipy_at(series.get_fdata()[..., n], move(pull, indices((6, 7, 8)))) for n in range(3)]
    assert_close(warpcli.apply(series, [Transform("world", matrix)], **engine).data, np.stack(frames, -1))


# The output's grid


@either_hand
def test_a_reference_alone_regrids_by_the_headers(engine, rng, handedness):
    volume, reference = random_volume(rng), random_volume(rng, (8, 7, 12, 2), handedness)
    result = warpcli.apply(volume, reference=reference, **engine)
    assert_close(result.data, volume_at(volume, world_points(reference.shape, reference.affine)))
    assert_close(result.affine, reference.affine)


def test_source_and_target_are_the_grids_that_a_matrix_was_made_for(engine, rng, tmp_path):
    volume, source, target = random_volume(rng), random_volume(rng, (7, 8, 9)), random_volume(rng, (9, 6, 8))
    grids = {"source": saved(source, tmp_path / "s.nii"), "target": saved(target, tmp_path / "t.nii")}
    matrix = random_matrix(rng)
    forward = target.affine @ matrix @ np.linalg.inv(source.affine)
    for invert, end, pull in [(False, target, np.linalg.inv(forward)), (True, source, forward)]:
        result = warpcli.apply(volume, [Transform("pixel", matrix, invert=invert, **grids)], **engine)
        assert_close(result.data, volume_at(volume, move(pull, world_points(end.shape, end.affine))))
        assert_close(result.affine, end.affine)


def test_shape_samples_the_reference_anew_and_keeps_its_outer_edges(engine, rng):
    volume, reference, matrix = random_volume(rng), random_volume(rng, (8, 7, 12)), random_matrix(rng)
    steps = np.array([8, 7, 12]) / (11, 5, 6)
    affine = reference.affine @ homogeneous(np.diag(steps), (steps - 1) / 2)
    options = {"reference": reference, "shape": (11, 5, 6), **engine}
    result = warpcli.apply(volume, [Transform("world", matrix)], **options)
    assert_close(result.affine, affine)
    points = move(np.linalg.inv(matrix), world_points((11, 5, 6), affine))
    assert_close(result.data, volume_at(volume, points))


@pytest.mark.parametrize("align_corners", [False, True])
def test_shape_does_not_change_what_an_inline_transform_means(engine, rng, align_corners):
    picture = noise(rng, (9, 12))
    result = warpcli.apply(picture, ["translate:2,1"], shape=(24, 6), align_corners=align_corners, **engine)
    positions = (xyz_indices((6, 24)) + 0.5) * (0.5, 1.5) - 0.5 - (2, 1)
    assert_close(result.data, array_at(picture, positions))


def test_spacing_is_exact_and_keeps_the_centre(engine, rng):
    volume = random_volume(rng)
    sizes = np.linalg.norm(volume.affine[:3, :3], axis=0)
    shape = tuple(np.floor(volume.shape * sizes / (1.3, 3, 2) + 0.5).astype(int))
    linear = volume.affine[:3, :3] / sizes * (1.3, 3, 2)
    affine = homogeneous(linear, middle(volume.shape, volume.affine) - middle(shape, homogeneous(linear)))
    result = warpcli.apply(volume, ["translate:1,2,-1"], spacing=(1.3, 3, 2), **engine)
    assert_close(result.affine, affine)
    assert_close(result.data, volume_at(volume, world_points(shape, affine) - (1, 2, -1)))


def test_fit_holds_a_quarter_turn_exactly(engine, rng):
    picture = noise(rng, (5, 8))
    assert_same(warpcli.apply(picture, ["rotate:90"], fit=True, **engine).data, np.rot90(picture))


def test_fit_grows_to_the_outline_of_a_turned_picture(engine, rng):
    picture = noise(rng, (9, 12))
    # The outline spans 12 cos 30 + 9 sin 30 = 14.9 by 12 sin 30 + 9 cos 30 = 13.8.
    cos, sin = np.cos(np.pi / 6), 0.5
    positions = (xyz_indices((14, 15)) - (7, 6.5)) @ np.array([[cos, sin], [-sin, cos]]) + (5.5, 4)
    assert_close(warpcli.apply(picture, ["rotate:30"], fit=True, **engine).data, array_at(picture, positions))


def test_fit_shrinks_to_a_smaller_image(engine, rng):
    picture = noise(rng, (8, 12))
    result = warpcli.apply(picture, ["scale:0.5"], fit=True, **engine)
    assert_close(result.data, picture.reshape(4, 2, 6, 2).mean(axis=(1, 3)))


def test_fit_moves_the_header_with_the_volume(engine, rng):
    volume = random_volume(rng)
    result = warpcli.apply(volume, ["translate:40,-7.3,11"], fit=True, **engine)
    assert_close(result.data, volume.get_fdata())
    assert_close(result.affine, homogeneous(np.eye(3), (40, -7.3, 11)) @ volume.affine)


# The sample data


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


# Refusals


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


def test_displacements_of_another_size_need_a_reference_of_that_size(rng):
    picture, flow = noise(rng, (9, 12)), Transform("pixel", np.zeros((5, 6, 2), np.float32))
    with pytest.raises(InputError):
        warpcli.apply(picture, [flow])
    assert warpcli.apply(picture, [flow], reference=np.zeros((5, 6))).data.shape == (5, 6)


def test_a_field_needs_two_or_three_components(rng):
    with pytest.raises(InputError):
        warpcli.apply(noise(rng, (9, 12)), [Transform("pixel", np.zeros((9, 12, 5)))])


def test_another_count_of_matrices_than_of_frames_is_refused(rng):
    with pytest.raises(InputError, match=r"(?s)2.*3|3.*2"):
        warpcli.apply(random_volume(rng, (6, 7, 8, 3)), [Transform("world", np.stack([np.eye(4)] * 2))])


def test_three_axes_are_refused_when_nothing_tells_channels_from_z(rng):
    with pytest.raises(InputError, match="ndim"):
        warpcli.apply(noise(rng, (6, 7, 3)), ["rotate:30"])


def test_channels_that_seem_to_come_first_are_refused_until_named(rng):
    image = noise(rng, (3, 6, 7))
    with pytest.raises(InputError, match="channels"):
        warpcli.apply(image, ["translate:1,0"])
    result = warpcli.apply(image, ["translate:1,0"], channels="first", padding="periodic")
    assert_same(result.data, np.roll(image, 1, axis=2))


@pytest.mark.parametrize(
    "options",
    [
        {"shape": (0, 5)},
        {"shape": (4, 5, 6)},
        {"spacing": (-1, 1)},
        {"shape": (4, 5), "spacing": (2, 2)},
        {"interp": "bspline6"},
        {"padding": "mirror-ish"},
        {"dtype": "float7"},
    ],
    ids=str,
)
def test_options_that_make_no_sense_are_refused(rng, options):
    with pytest.raises(InputError):
        warpcli.apply(noise(rng, SHAPES[2]), ["translate:1,0"], **options)


def test_a_nibabel_image_is_a_field_on_its_own_grid(engine, rng):
    volume, shape = random_volume(rng), (7, 8, 6)
    vectors, affine = smooth_field(rng, shape), random_affine(rng, shape)
    result = warpcli.apply(volume, [warpcli.Transform("world", nifti(vectors, affine))], **engine)
    assert_close(result.data, volume_at(volume, world_points(shape, affine) + vectors))
    assert_close(result.affine, affine)
    with pytest.raises(warpcli.InputError, match="field as its file"):
        warpcli.apply(volume, [warpcli.Transform("mrtrix", nifti(vectors, affine))])
