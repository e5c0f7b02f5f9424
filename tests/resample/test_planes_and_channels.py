"""2D chains on stacks and volumes, and transforms for each slice or channel."""

import nibabel as nib
import numpy as np
import pytest
import tifffile
from scipy import ndimage
from scipy.spatial.transform import Rotation

import warpcli
from warpcli import Transform

Z, Y, X = 5, 14, 18


def stack_file(path, data, axes="ZYX"):
    tifffile.imwrite(
        path, data, imagej=True, resolution=(2, 2), metadata={"axes": axes, "spacing": 3, "unit": "um"}
    )
    return path


def pulled(plane, forward, order=1, shape=None):
    """What a 3x3 `pixel` matrix makes of a plane."""
    y, x = np.indices(shape or plane.shape)
    u, v, w = np.tensordot(np.linalg.inv(forward), [x, y, np.ones_like(x)], 1)
    return ndimage.map_coordinates(plane, [v / w, u / w], order=order, mode="grid-constant")


def matrices(rng, count, perspective=0.0):
    found = np.eye(3) + rng.normal(0, 1, (count, 3, 3)) * [[0.05, 0.05, 1], [0.05, 0.05, 1], [0, 0, 0]]
    found[:, 2, :2] = perspective
    return found


@pytest.fixture
def data(rng):
    return rng.random((Z, Y, X), np.float32)


@pytest.mark.parametrize("perspective", [0, 0.003])
@pytest.mark.parametrize(("interp", "order"), [("linear", 1), ("bspline", 3)])
def test_each_plane_moves_alike_and_a_nan_stays_in_its_plane(
    rng, tmp_path, data, engine, interp, order, perspective
):
    data[2, 7, 7] = np.nan
    (matrix,) = matrices(rng, 1, perspective)
    path = stack_file(tmp_path / "in.tif", data)
    found = warpcli.apply(
        path, Transform("pixel", matrix), ndim=2, interp=interp, shape=(20, 9), **engine
    ).data
    for z in (0, 1, 3, 4):
        np.testing.assert_allclose(found[z], pulled(data[z], matrix, order, (9, 20)), atol=1e-4)
    assert np.isnan(found[2]).any()


@pytest.mark.parametrize("output", ["out.tif", "out.ome.zarr"])
@pytest.mark.parametrize("memory", [None, "1M"])
def test_entries_of_all_three_axes_share_a_chain(rng, tmp_path, engine, output, memory):
    series = rng.random((2, Z, 3, Y, X), np.float32)
    dyes, sections, stage = matrices(rng, 3), matrices(rng, Z, 0.002), rng.normal(0, 1, (2, 2))
    chain = [
        Transform("pixel", dyes, per="channel"),
        Transform("pixel", sections, per="slice"),
        Transform("translate", stage),
    ]
    path = stack_file(tmp_path / "in.tif", series, "TZCYX")
    result = warpcli.apply(path, chain, tmp_path / output, memory=memory, **engine)
    for t, z, c in np.ndindex(2, Z, 3):
        shift = np.array([[1, 0, stage[t, 0]], [0, 1, stage[t, 1]], [0, 0, 1]])
        expected = pulled(series[t, z, c], shift @ sections[z] @ dyes[c])
        np.testing.assert_allclose(result.data[t, z, c], expected, atol=1e-4)


def test_large_planes_are_read_in_windows_under_little_memory(rng, tmp_path):
    data, shifts = rng.random((3, 600, 600), np.float32), rng.normal(0, 3, (3, 2))
    path, link = stack_file(tmp_path / "in.tif", data), Transform("translate", shifts, per="slice")
    found = warpcli.apply(path, link, tmp_path / "out.ome.zarr", memory="1M", interp="bspline").data
    expected = [ndimage.shift(p, s[::-1], mode="grid-constant") for p, s in zip(data, shifts, strict=True)]
    np.testing.assert_allclose(found, expected, atol=1e-4)


@pytest.mark.parametrize("count", [1, Z])
def test_flows_move_the_planes_of_an_array_and_its_points(rng, tmp_path, data, engine, count):
    flows = ndimage.gaussian_filter(rng.normal(0, 4, (count, Y, X, 2)), (0, 3, 3, 0))
    path, link = stack_file(tmp_path / "in.tif", data), Transform("pixel", flows, per="slice")
    y, x = np.indices((Y, X))
    flows = np.broadcast_to(flows, (Z, Y, X, 2))
    expected = [
        ndimage.map_coordinates(plane, [y + flow[..., 1], x + flow[..., 0]], order=1, mode="grid-constant")
        for plane, flow in zip(data, flows, strict=True)
    ]
    for image in (path, data):
        np.testing.assert_allclose(warpcli.apply(image, link, **engine).data, expected, atol=1e-5)
    ends = np.array([[8, 6, z] for z in range(Z)], float)
    starts = ends + np.pad(flows[:, 6, 8], [(0, 0), (0, 1)])
    np.testing.assert_allclose(warpcli.points(starts, link, source=path, **engine).data, ends, atol=1e-3)


@pytest.mark.parametrize("angles", [(0, 0, 0), (20, -10, 0), (90, 0, 0), (0, 80, 15)])
def test_a_rotation_is_rigid_within_a_tilted_slice(rng, tmp_path, angles):
    volume, placement = rng.random((11, 11, 4), np.float32), np.eye(4)
    placement[:3, :3] = Rotation.from_euler("xyz", angles, degrees=True).as_matrix() * (2, 2, 5)
    nib.save(nib.Nifti1Image(volume, placement), tmp_path / "in.nii")
    result = warpcli.apply(tmp_path / "in.nii", "rotate:90", ndim=2, padding="border", strict=True)
    # The first of the plane's two world axes turns towards the second, which in all these is i towards j.
    np.testing.assert_allclose(result.data, np.rot90(volume), atol=1e-4)
    np.testing.assert_allclose(result.affine, placement, atol=1e-5)


@pytest.mark.parametrize("grid", [{"factor": 2}, {"shape": (2 * X, 2 * Y)}, {"spacing": 0.00025}])
def test_a_resize_leaves_z_alone(tmp_path, data, grid):
    result = warpcli.resize(stack_file(tmp_path / "in.tif", data), ndim=2, strict=True, **grid)
    expected = ndimage.zoom(data, (1, 2, 2), order=1, mode="nearest", grid_mode=True)
    np.testing.assert_allclose(result.data, expected, atol=1e-5)
    np.testing.assert_allclose(result.grid.spacing, (0.00025, 0.00025, 0.003))


def test_a_picture_serves_as_the_reference_and_fit_holds_every_slice(tmp_path, data):
    path = stack_file(tmp_path / "in.tif", data)
    found = warpcli.apply(path, "pixel:1,0,-2;0,1,0", ndim=2, reference=np.zeros((6, 9))).data
    np.testing.assert_array_equal(found, data[:, :6, 2:11])
    shifts = np.array([[0, 0], [3, 0], [0, 0], [0, -2], [0, 0]])
    found = warpcli.apply(path, Transform("translate", shifts, per="slice"), fit=True).data
    assert found.shape == (Z, Y + 2, X + 3)
    np.testing.assert_array_equal(found[1, 2:, 3:], data[1])


def test_a_3d_link_keeps_the_chain_3d_with_a_note(tmp_path, data):
    result = warpcli.apply(stack_file(tmp_path / "in.tif", data), "translate:0,0,1", ndim=2, strict=True)
    np.testing.assert_array_equal(result.data[1:], data[:-1])
    assert "is 3D" in result.warnings[0]


def test_coverage_is_where_every_channel_reads_the_input(rng, tmp_path):
    link = Transform("translate", np.array([[2, 0], [0, 0], [0, -3]]), per="channel")
    warpcli.apply(rng.random((Y, X, 3)), link, coverage=tmp_path / "mask.npy")
    expected = np.zeros((Y, X))
    expected[:-3, 2:] = 1
    np.testing.assert_array_equal(np.load(tmp_path / "mask.npy"), expected)


@pytest.mark.parametrize(
    "text",
    [
        "1 0\n0 -2\n",
        "x,y\n1,0\n0,-2\n",
        "\ufeffFrame;Y;X\r\n0;0,0;1,0\r\n1;-2,0;0,0\r\n",
        "# y x\n0 1\n-2 0\n",
        '"x"\t"y"\n1\t0\n0\t-2',
        "# drift in x, measured\n1, 0\n0, -2\n",
    ],
)
def test_tables_of_shifts_as_people_save_them(rng, tmp_path, text):
    (tmp_path / "drift.csv").write_text(text, encoding="utf-8", newline="")
    planes = rng.random((2, Y, X))
    found = warpcli.apply(planes, f"translate:{tmp_path}/drift.csv,per=slice", padding="periodic").data
    np.testing.assert_array_equal(found, [np.roll(planes[0], 1, 1), np.roll(planes[1], -2, 0)])


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("dx,dy\n1,2\n", "no columns named x and y"),
        ("x,t\n1,2\n", "no column named y"),
        ("x,y\n", "no rows"),
        ("x,y\n1,\n", "line 2 lacks"),
        ("x y\n1 2 3\n", "under the header"),
        ("1 2 3 4\n", "wrong number"),
        ("1 2\n" * 4, "has 5 slices"),
        ("1 2 3\n" * 5, "is 3D"),
        (None, "does not exist"),
    ],
)
def test_a_bad_table_of_shifts_is_refused(tmp_path, data, text, words):
    if text:
        (tmp_path / "drift.csv").write_text(text)
    with pytest.raises(warpcli.InputError, match=words):
        warpcli.apply(data, f"translate:{tmp_path}/drift.csv,per=slice")


def test_jobs_that_cannot_keep_the_entries_apart_are_refused(rng, tmp_path, data):
    path, shifts = stack_file(tmp_path / "in.tif", data), rng.normal(0, 1, (Z, 2))
    sliced, dyed = (Transform("translate", shifts, per=per) for per in ("slice", "channel"))
    picture = np.moveaxis(data, 0, 2)
    for job, words in [
        (lambda: warpcli.apply(path, Transform("translate", shifts)), "has 1 frame"),
        (lambda: warpcli.apply(path, sliced, shape=(X, Y, 9)), "between the planes"),
        (
            lambda: warpcli.apply(path, "pixel:1,0,0;0,1,0", ndim=2, shape=(X, Y, 9)),
            "another number of slices",
        ),
        (lambda: warpcli.apply(picture, dyed, modulate=True, channels="last"), "each channel"),
        (lambda: warpcli.splat(picture, dyed, channels="last"), "each channel"),
        (lambda: warpcli.sample(picture, [[1, 1]], dyed, channels="last"), "each channel"),
        (lambda: warpcli.points([[1, 1]], dyed, source=data[0]), "each channel"),
        (
            lambda: warpcli.convert(
                tmp_path / "a.nii", Transform("world", matrices(rng, 2), per="slice"), to="itk"
            ),
            "needs the stack",
        ),
    ]:
        with pytest.raises(warpcli.InputError, match=words):
            job()


def test_other_commands_follow_the_slices(rng, tmp_path, data):
    path = stack_file(tmp_path / "in.tif", data)
    scales = np.array([np.diag([1 + z / 4, 1, 1]) for z in range(Z)])
    link = Transform("pixel", scales, per="slice")
    np.testing.assert_allclose(
        warpcli.jacobian(link, source=path).data[:, 3, 3], 1 / scales[:, 0, 0], rtol=1e-5
    )
    warpcli.convert(tmp_path / "field.npy", link, to="pixel", source=path)
    expected = [pulled(plane, scale) for plane, scale in zip(data, scales, strict=True)]
    np.testing.assert_allclose(warpcli.apply(path, f"pixel:{tmp_path}/field.npy").data, expected, atol=1e-5)
    shifts = Transform("translate", np.array([[z, 0] for z in range(Z)]), per="slice")
    np.testing.assert_allclose(warpcli.splat(path, shifts).data[3, :, 3:], data[3, :, :-3], atol=1e-6)
    np.save(tmp_path / "scales.npy", scales)
    assert "5 matrices" in warpcli.info([f"pixel:{tmp_path}/scales.npy,per=slice"]).text


@pytest.mark.parametrize(
    ("link", "grid", "window"),
    [
        ("pixel:1,0,-2;0,1,-1", {"shape": (9, 6)}, np.s_[:, 1:7, 2:11]),
        ("pixel:1,0,-2;0,1,-1,size=9,6", {"crop": "1:,:4"}, np.s_[:, 1:5, 3:11]),
        (
            Transform("pixel", np.full((Y, X, 2), (2.0, 1.0))),
            {"crop": "1:5,1:4", "margin": 1},
            np.s_[:, 1:6, 2:8],
        ),
    ],
)
def test_grid_options_leave_z_alone_on_a_stack_with_no_voxel_size(tmp_path, data, link, grid, window):
    tifffile.imwrite(path := tmp_path / "in.tif", data, imagej=True, metadata={"axes": "ZYX"})
    np.testing.assert_allclose(warpcli.apply(path, link, ndim=2, **grid).data, data[window], atol=1e-6)


def test_points_need_no_z_where_every_slice_moves_alike(rng, tmp_path, data):
    path, entries = stack_file(tmp_path / "in.tif", data), matrices(rng, Z, 0.003)
    found = warpcli.points([[6, 5]], Transform("pixel", entries[0]), source=path, ndim=2, crop="2:,1:").data
    u, v, w = entries[0] @ (6, 5, 1)
    np.testing.assert_allclose(found, [[u / w - 2, v / w - 1]], atol=1e-5)
    with pytest.raises(warpcli.errors.InputError, match="is 2D"):
        warpcli.points([[6, 5]], Transform("pixel", entries, per="slice"), source=path)


def test_a_2d_matrix_on_a_stack_is_refused_with_the_way_out(tmp_path, data, refused):
    stack_file(tmp_path / "in.tif", data)
    refused("apply in.tif out.tif -t pixel:1,0,2;0,1,1", "add --ndim 2")
