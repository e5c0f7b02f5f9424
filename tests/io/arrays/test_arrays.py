"""Arrays, tensors and `.npy` files, against NumPy."""

import subprocess
import sys
from dataclasses import replace

import nibabel as nib
import numpy as np
import pytest

import warpcli
from warpcli.errors import InputError
from warpcli.io.arrays.in_memory import to_array
from warpcli.io.arrays.npy import load_array
from warpcli.io.image import Meaning, ReadOptions, WriteOptions
from warpcli.io.image_files import open_image, write_image


def counting(shape, dtype="int32"):
    return np.arange(np.prod(shape)).reshape(shape).astype(dtype)


@pytest.fixture
def saved(tmp_path):
    def save(array):
        np.save(tmp_path / "in.npy", array)
        return tmp_path / "in.npy"

    return save


@pytest.fixture
def written(tmp_path):
    """Write an image a row at a time, so that every slab must find its place, and load the file."""

    def write(image, **options):
        write_image(tmp_path / "out.npy", replace(image, slab_bytes=1), WriteOptions(**options))
        return np.load(tmp_path / "out.npy")

    return write


@pytest.mark.parametrize(
    ("shape", "ndim", "channels", "axes"),
    [
        ((6, 7), None, None, "yx"),
        ((3, 6, 7), 3, None, "zyx"),
        ((6, 7, 3), 2, None, "yxc"),
        ((6, 7, 1), None, "last", "yxc"),
        ((3, 6, 7), None, "first", "cyx"),
        ((3, 6, 7), 2, "last", "yxc"),
        ((5, 6, 7, 2), None, None, "zyxc"),
        ((2, 5, 6, 7), None, "first", "czyx"),
        ((2, 6, 7, 3), 2, None, "tyxc"),
        ((2, 3, 6, 7), 2, "first", "tcyx"),
        ((2, 5, 6, 7, 3), 3, None, "tzyxc"),
        ((2, 3, 5, 6, 7), None, "first", "tczyx"),
    ],
)
def test_an_array_keeps_its_own_order_of_axes(saved, written, shape, ndim, channels, axes):
    array = counting(shape)
    image = open_image(saved(array), ReadOptions(ndim, channels))
    sizes = dict(zip(axes, shape, strict=True))
    assert image.axes == axes
    assert (image.frames, *image.grid.shape, image.channels) == tuple(sizes.get(axis, 1) for axis in "txyzc")
    in_store_order = np.einsum(f"{axes}->{''.join(axis for axis in 'tzyxc' if axis in axes)}", array)
    np.testing.assert_array_equal(image.read_all().ravel(), in_store_order.ravel())
    np.testing.assert_array_equal(to_array(image), array, strict=True)
    np.testing.assert_array_equal(written(image), array, strict=True)


def test_three_axes_are_refused_where_nothing_tells_them_apart():
    with pytest.raises(InputError, match="--ndim"):
        open_image(counting((6, 7, 3)))


@pytest.mark.parametrize(("shape", "ndim"), [((3, 6, 7), 2), ((4, 5, 6, 7), None), ((8, 3, 6, 7), 2)])
def test_what_looks_like_channels_first_is_refused(shape, ndim):
    with pytest.raises(InputError, match="--channels first"):
        open_image(counting(shape), ReadOptions(ndim))


@pytest.mark.parametrize(
    ("stored", "dtype"),
    [("?", "u1"), ("f2", "f4"), (">f2", "f4"), (">i2", "i2"), (">f8", "f8"), ("u8", "u8")],
)
@pytest.mark.parametrize("order", ["C", "F"])
def test_values_come_in_a_native_type_that_engines_take(saved, stored, dtype, order):
    array = counting((6, 7), stored).copy(order)
    image = open_image(saved(array))
    assert image.dtype == np.dtype(dtype)
    np.testing.assert_array_equal(image.read()[0, :, :, 0], array.astype(dtype), strict=True)


@pytest.mark.parametrize("shape", [(6, 7), (6, 7, 3)])
@pytest.mark.parametrize("stored", ["c8", ">c16"])
def test_complex_values_are_two_channels_and_are_joined_again(written, shape, stored):
    array = np.asfortranarray(counting(shape) * (1 - 2j), stored)
    image = open_image(array, ReadOptions(ndim=2))
    assert (image.channels, image.meaning.complex) == (2, True)
    np.testing.assert_array_equal(image.read()[0, :, :, 1], np.atleast_3d(array.imag)[..., 0])
    for result in (to_array(image), written(image)):
        np.testing.assert_array_equal(result, array.astype(stored.lstrip(">")), strict=True)


def test_an_array_is_not_copied():
    array = counting((2, 3, 6, 7))[..., ::-1]
    assert np.shares_memory(to_array(open_image(array, ReadOptions(2, "first"))), array)


def test_an_unaligned_array_is_aligned_for_the_kernels():
    array = np.zeros(6 * 7 * 4 + 1, "u1")[1:].view("f4").reshape(6, 7)
    assert not array.flags.aligned
    assert open_image(array).read().flags.aligned


@pytest.mark.parametrize("device", ["cpu", "cuda"])
@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "float16"])
def test_a_tensor_is_taken_as_it_comes(cuda, device, dtype):
    import torch

    array = counting((6, 7), "f4")
    tensor = torch.tensor(array, dtype=getattr(torch, dtype), device=device, requires_grad=True)
    np.testing.assert_array_equal(to_array(open_image(tensor)), array, strict=True)


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.array([[{}, {}]]), "type object"),
        (np.array([["a", "b"]]), "type <U1"),
        (np.zeros((2, 2), "i2,i2"), "cannot be warped"),
        (np.zeros((0, 5)), "empty"),
        (np.zeros(5), r"shape \(5,\)"),
        (np.float32(1), r"shape \(\)"),
        (np.zeros((1,) * 6), "shape"),
    ],
)
def test_what_is_no_image_is_refused(saved, array, cause):
    with pytest.raises(InputError, match=rf"in\.npy.*{cause}"):
        open_image(saved(array))
    with pytest.raises(InputError, match=cause):
        open_image(array)


@pytest.mark.parametrize(
    ("kept", "cause"), [(0, "empty"), (40, "cannot be read"), (-1, "cut short.*168 bytes")]
)
def test_a_truncated_file_is_refused(saved, kept, cause):
    path = saved(counting((6, 7)))
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(InputError, match=rf"in\.npy.*{cause}"):
        load_array(path)


@pytest.mark.parametrize(
    ("shape", "channels", "order"),
    [
        ((5, 4), None, (1, 0)),
        ((5, 4, 3), "first", (2, 1, 0)),
        ((5, 4, 3, 2), None, (2, 1, 0, 3)),
        ((5, 4, 3, 2), "first", (3, 2, 1, 0)),
        ((5, 4, 3, 2, 6), None, (3, 2, 1, 0, 4)),
        ((5, 4, 3, 2, 6), "first", (3, 4, 2, 1, 0)),
    ],
)
def test_a_volume_is_written_z_y_x(written, shape, channels, order):
    data = counting(shape)
    result = written(open_image(nib.Nifti1Image(data, np.eye(4))), channels=channels)
    np.testing.assert_array_equal(result, data.transpose(order), strict=True)


def test_a_complex_series_is_written_complex(written):
    data = counting((5, 4, 3, 2)) * (1 + 2j)
    result = written(open_image(nib.Nifti1Image(data, np.eye(4))))
    np.testing.assert_array_equal(result, data.transpose(2, 1, 0, 3), strict=True)


def test_a_stack_with_channels_first_is_written_with_them_last(written):
    data = counting((2, 5, 6, 7))
    stack = replace(open_image(data, ReadOptions(channels="first")), meaning=Meaning())
    np.testing.assert_array_equal(written(stack), np.moveaxis(data, 0, -1))


def test_arrays_load_no_other_library():
    code = "import sys, warpcli.io.image_files as f; f.open_image([[1, 2]]); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not {"torch", "nibabel", "isal", "PIL", "imageio", "tifffile"} & set(loaded.split())


@pytest.mark.filterwarnings("error")
def test_torch_takes_a_read_only_array_without_a_warning():
    import torch

    picture = counting((5, 6), "float32")
    picture.flags.writeable = False
    # It would else warn only once in a process.
    torch.set_warn_always(True)
    try:
        moved = warpcli.apply(picture, "translate:0.5,0", engine="torch", device="cpu", interp="nearest")
    finally:
        torch.set_warn_always(False)
    np.testing.assert_array_equal(moved.data, picture)


def test_the_advice_on_a_batch_in_torchs_layout_works_at_the_shell_and_for_its_reference(
    cli, saved, tmp_path
):
    batch = counting((8, 16, 12, 12), "float32")
    path, output = saved(batch), tmp_path / "out.npy"
    line = ["apply", path, output, "-t", "flip:x", "-r", path, "--overwrite"]
    advice = cli(*line).stderr.partition("If it is, pass ")[2].partition(";")[0]
    followed = cli(*line, *advice.split())
    assert followed.exit_code == 0
    assert "Warning" not in followed.stderr
    np.testing.assert_array_equal(np.load(output), batch[..., ::-1])
