"""NIfTI and MGH files, against nibabel and SimpleITK."""

import gzip
import threading
import tracemalloc
import zlib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk

from warpcli.errors import InputError
from warpcli.geometry.grid import Box, Grid
from warpcli.io.arrays.in_memory import to_array
from warpcli.io.image import ArrayReader, Image, Meaning, ReadOptions, WriteOptions
from warpcli.io.image_files import check_writable, open_image, volume_header, write_image
from warpcli.runtime import machine
from warpcli.runtime.context import collecting_warnings

OBLIQUE = nib.affines.from_matvec(nib.eulerangles.euler2mat(0.3, -0.2, 0.1) * [-2, 3, 4], [10, -20, 30])
RGB = np.dtype([(letter, "u1") for letter in "RGB"])
RGBA = np.dtype([(letter, "u1") for letter in "RGBA"])


def noise(shape, dtype="int16"):
    return np.random.default_rng(0).integers(0, 200, shape).astype(dtype)


def nifti(data, matrix=OBLIQUE, kind=nib.Nifti1Image, **fields):
    volume = kind(data, matrix, dtype=data.dtype)
    for field, value in fields.items():
        volume.header[field] = value
    return volume


def values(volume):
    return np.asarray(volume.dataobj)


@pytest.fixture
def saved(tmp_path):
    def save(volume, name="in.nii.gz"):
        nib.save(volume, tmp_path / name)
        return tmp_path / name

    return save


@pytest.fixture
def patched(tmp_path):
    """Save with header fields that nibabel would correct."""

    def save(data, name="in.nii", **fields):
        content = nifti(data).to_bytes()
        header = nib.Nifti1Header(content[:348], check=False)
        for field, value in fields.items():
            header[field] = value
        content = header.binaryblock + content[348:]
        (tmp_path / name).write_bytes(gzip.compress(content) if name.endswith(".gz") else content)
        return tmp_path / name

    return save


@pytest.fixture
def rewritten(tmp_path):
    def write(source, name="out.nii.gz", **options):
        write_image(tmp_path / name, open_image(source), WriteOptions(**options))
        return nib.load(tmp_path / name)

    return write


@pytest.mark.parametrize("extension", [".nii", ".nii.gz", ".hdr", ".img.gz"])
@pytest.mark.parametrize(
    ("shape", "axes"),
    [
        ((5, 4), "xy"),
        ((5, 4, 1), "xyz"),
        ((5, 4, 3, 1), "xyzt"),
        ((5, 4, 3, 2), "xyzt"),
        ((5, 4, 3, 1, 1), "xyztc"),
        ((5, 4, 1, 1, 2), "xyztc"),
        ((5, 4, 3, 2, 6), "xyztc"),
    ],
)
def test_every_shape_survives_in_every_kind_of_file(saved, rewritten, extension, shape, axes):
    data = noise(shape)
    image = open_image(saved(nifti(data), "in" + extension))
    assert (image.axes, image.grid.ndim) == (axes, min(len(shape), 3))
    np.testing.assert_array_equal(to_array(image), data, strict=True)
    output = rewritten(image, "out" + extension)
    np.testing.assert_array_equal(values(output), data, strict=True)
    np.testing.assert_allclose(output.affine, OBLIQUE, atol=1e-5)


@pytest.mark.parametrize("name", ["in.nii", "in.nii.gz"])
@pytest.mark.parametrize("order", ["<", ">"])
@pytest.mark.parametrize("code", ["i1", "u2", "i4", "i8", "u8", "f4", "f8", "c8", "c16"])
def test_every_type_is_exact_and_native(saved, rewritten, code, order, name):
    data = noise((5, 4, 3, 2), code)
    data += np.iinfo(code).max - 200 if code in ("i4", "i8", "u8") else 1 / 3 if code[0] == "f" else 0
    data += 1j * data[::-1] if code[0] == "c" else 0
    header = nib.Nifti1Header(endianness=order)
    image = open_image(saved(nib.Nifti1Image(data, OBLIQUE, header, dtype=data.dtype), name))
    assert image.read(1).dtype == image.dtype == data.real.dtype
    np.testing.assert_array_equal(to_array(image), data, strict=True)
    np.testing.assert_array_equal(values(rewritten(image)), data, strict=True)


@pytest.mark.parametrize("colour", [RGB, RGBA])
def test_colours_are_channels_and_come_back_packed(saved, rewritten, colour):
    parts = noise((5, 4, 3, len(colour)), "u1")
    data = parts.view(colour)[..., 0]
    image = open_image(saved(nifti(data)))
    assert (image.axes, image.meaning.alpha) == ("xyzc", colour == RGBA)
    np.testing.assert_array_equal(to_array(image), parts)
    np.testing.assert_array_equal(values(rewritten(image)), data, strict=True)


def test_three_uint8_components_do_not_become_colours(saved, rewritten):
    assert rewritten(saved(nifti(noise((5, 4, 3, 1, 3), "u1")))).shape == (5, 4, 3, 1, 3)


def retyped(image, dtype):
    return replace(image, dtype=np.dtype(dtype), reader=ArrayReader(image.read_all().astype(dtype)))


def test_colours_of_another_type_go_on_the_fifth_axis(rewritten):
    parts = noise((5, 4, 3, 3), "u1")
    output = rewritten(retyped(open_image(nifti(parts.view(RGB)[..., 0])), "f4"))
    np.testing.assert_array_equal(values(output), parts[:, :, :, None].astype("f4"), strict=True)


@pytest.mark.parametrize(
    ("stored", "dtype", "name"),
    [("c8", "i2", "o.nii"), ("c8", "f4", "o.mgz"), ("f8", "f8", "o.mgz"), ("i8", "i8", "o.mgh")],
)
def test_a_type_that_the_format_cannot_hold_is_refused(tmp_path, stored, dtype, name):
    image = retyped(open_image(nifti(noise((5, 4, 3), stored))), dtype)
    with pytest.raises(InputError, match=rf"{name}.*--dtype"):
        check_writable(tmp_path / name, image, overwrite=False)


@pytest.mark.parametrize("name", ["in.nii", "in.nii.gz"])
def test_a_slope_gives_real_values_in_float32(patched, rewritten, name):
    path = patched(noise((5, 4, 3, 2)), name, scl_slope=0.37, scl_inter=-30)
    expected = nib.load(path).get_fdata().astype("f4")
    for source in (path, nib.load(path)):
        assert open_image(source).dtype == np.float32
        np.testing.assert_array_equal(to_array(open_image(source)), expected, strict=True)
    np.testing.assert_array_equal(values(rewritten(path)), expected, strict=True)


@pytest.mark.parametrize("slope", [0, np.nan])
def test_a_slope_of_zero_or_nan_is_unscaled(patched, slope):
    data = noise((5, 4, 3))
    image = open_image(patched(data, scl_slope=slope, scl_inter=7))
    np.testing.assert_array_equal(to_array(image), data, strict=True)


@pytest.mark.parametrize("unit", ["meter", "micron", "unknown"])
def test_grids_are_in_mm_and_are_written_in_their_own_unit(saved, rewritten, unit):
    volume = nifti(noise((5, 4, 3)))
    volume.header.set_xyzt_units(unit)
    path = saved(volume)
    np.testing.assert_allclose(open_image(path).grid.spacing, sitk.ReadImage(path).GetSpacing(), rtol=1e-5)
    output = rewritten(path)
    assert output.header.get_xyzt_units()[0] == unit
    np.testing.assert_allclose(output.affine, OBLIQUE, atol=1e-5)


def test_space_comes_from_the_grid_and_meaning_from_the_input(saved, rewritten):
    series = nifti(noise((5, 4, 3, 2)), np.eye(4), toffset=1.5, cal_max=9, intent_code=3, intent_p1=12)
    series.header.set_zooms((1, 1, 1, 720))
    series.header.set_xyzt_units("micron", "msec")
    series.header.set_dim_info(0, 1, 2)
    series.header["slice_code"], series.header["slice_duration"] = 1, 0.1
    series.header.extensions.append(nib.nifti1.Nifti1Extension("comment", b"stale"))
    template = nifti(noise((5, 4, 3)), cal_min=5)
    template.set_sform(OBLIQUE, 4)
    template.set_qform(OBLIQUE, 1)
    template.header.set_xyzt_units("mm")
    image = open_image(saved(series))
    assert (image.meaning.time_step, len(image.meaning.header.extensions)) == (pytest.approx(0.72), 1)

    header = rewritten(replace(image, grid=open_image(template).grid)).header
    expected = {"sform_code": 4, "qform_code": 1, "toffset": 1.5, "cal_max": 9, "cal_min": 0, "intent_p1": 12}
    expected |= {"intent_code": 3, "dim_info": 0, "slice_code": 0, "slice_duration": 0}
    assert {field: header[field] for field in expected} == expected
    assert (header.get_xyzt_units(), header.extensions) == (("mm", "msec"), [])
    np.testing.assert_allclose(header.get_zooms(), (2, 3, 4, 720), rtol=1e-6)
    np.testing.assert_allclose(header.get_qform(), OBLIQUE, atol=1e-5)


@pytest.mark.parametrize(
    ("sform_code", "qform_code", "warning"), [(2, 0, ""), (0, 1, ""), (2, 1, "disagree"), (0, 0, "neither")]
)
def test_the_form_in_force_is_nibabels_and_codes_are_kept(
    patched, rewritten, sform_code, qform_code, warning
):
    path = patched(noise((5, 4, 3)), sform_code=sform_code, qform_code=qform_code, qoffset_x=13)
    with collecting_warnings() as warnings:
        image = open_image(path)
    assert [warning in line for line in warnings] == [True] * bool(warning)
    output = rewritten(image)
    assert (output.header["sform_code"], output.header["qform_code"]) == (sform_code, qform_code)
    for matrix in (image.grid.world_from_index, output.affine):
        np.testing.assert_allclose(matrix, nib.load(path).affine, atol=1e-5)


def test_the_rounding_of_a_quaternion_is_no_disagreement():
    with collecting_warnings() as warnings:
        for angle in np.geomspace(1e-6, 1e-1, 40):
            matrix = nib.affines.from_matvec(nib.eulerangles.euler2mat(np.pi - angle, 0.01, 0.02))
            volume = nifti(np.broadcast_to(np.uint8(0), (256, 256, 256)), matrix)
            volume.set_qform(matrix, 1)
            open_image(volume)
    assert warnings == []


def test_a_shear_is_kept_and_the_qform_dropped(rewritten):
    sheared = np.diag([2.0, 3, 4, 1])
    sheared[1, 2] = 1.5
    with collecting_warnings():
        output = rewritten(nifti(noise((5, 4, 3)), sheared, qform_code=1))
    assert output.header["qform_code"] == 0
    np.testing.assert_allclose(output.affine, sheared)


@pytest.mark.parametrize("row", [(0, 0, 0, 0), (np.nan, 0, 0, 0), (1, 0, 0, np.inf)])
def test_a_singular_matrix_is_refused_but_the_bare_header_can_be_had(patched, row):
    path = patched(noise((5, 4, 3)), srow_x=row, pixdim=(0, -2, 0, 1, 1, 1, 1, 1))
    with pytest.raises(InputError, match=r"in\.nii.*singular"):
        open_image(path)
    assert volume_header(path)["pixdim"][:3].tolist() == [0, -2, 0]


def test_a_2d_grid_is_the_first_two_axes_of_the_world(rewritten):
    expected = np.eye(4)
    expected[:2, [0, 1, 3]] = OBLIQUE[:2, [0, 1, 3]]
    np.testing.assert_allclose(open_image(nifti(noise((5, 4)))).grid.world_from_index, expected)

    coronal = np.array([[2, 0, 0, 0], [0, 1e-8, -1, 0], [0, 3, 0, 0], [0, 0, 0, 1]])
    image = open_image(nifti(noise((5, 4)), coronal))
    np.testing.assert_allclose(image.grid.world_from_index, np.diag([2, 3, 1, 1]))
    np.testing.assert_allclose(rewritten(image).affine, coronal)


def test_nifti_2_stays_so_and_takes_over_for_long_sides(saved, rewritten):
    assert type(rewritten(saved(nifti(noise((5, 4, 3)), kind=nib.Nifti2Image)))) is nib.Nifti2Image
    wide = noise((2, 40000))
    output = rewritten(wide, "wide.nii")
    assert type(output) is nib.Nifti2Image
    np.testing.assert_array_equal(values(output), wide.T)


@pytest.mark.parametrize(
    ("name", "files"), [("É[1].NII.GZ", ["É[1].NII.GZ"]), ("a.IMG", ["a.HDR", "a.IMG"]), ("a.MGZ", ["a.MGZ"])]
)
def test_names_may_be_in_any_case(tmp_path, name, files):
    data = noise((5, 4, 3))
    write_image(tmp_path / name, open_image(nifti(data)), WriteOptions())
    assert sorted(path.name for path in tmp_path.iterdir()) == files
    np.testing.assert_array_equal(to_array(open_image(tmp_path / files[0])), data)


def test_the_other_half_of_a_pair_is_not_overwritten(tmp_path):
    (tmp_path / "a.img").write_text("mine")
    with pytest.raises(InputError, match=r"a\.img already exists"):
        write_image(tmp_path / "a.hdr", open_image(noise((5, 4))), WriteOptions())
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_analyze_is_refused(saved):
    with pytest.raises(InputError, match="Analyze"):
        open_image(saved(nib.AnalyzeImage(noise((5, 4, 3)), None), "old.hdr"))


@pytest.mark.parametrize("extension", [".mgz", ".mgh"])
@pytest.mark.parametrize("shape", [(5, 4, 3), (5, 4, 3, 2)])
@pytest.mark.parametrize("dtype", ["u1", "i2", "i4", "f4"])
def test_mgh_keeps_its_type_place_and_footer(saved, rewritten, extension, shape, dtype):
    data = noise(shape, dtype)
    volume = nib.MGHImage(data, OBLIQUE)
    volume.header["tr"], volume.header["te"] = 2000, 30
    image = open_image(saved(volume, "in" + extension))
    output = rewritten(image, "out" + extension)
    np.testing.assert_array_equal(values(output), data.astype(">" + dtype), strict=True)
    np.testing.assert_allclose(output.affine, OBLIQUE, atol=1e-4)
    assert (output.header["tr"], output.header["te"]) == (2000, 30)


def test_tr_changes_unit_between_mgz_and_nifti(saved, rewritten, tmp_path):
    volume = nib.MGHImage(noise((5, 4, 3, 2)), OBLIQUE)
    volume.header["tr"] = 2000
    header = rewritten(saved(volume, "in.mgz")).header
    assert (header.get_zooms()[3], header.get_xyzt_units(), header["sform_code"]) == (2, ("mm", "sec"), 1)
    assert rewritten(tmp_path / "out.nii.gz", "back.mgz").header["tr"] == 2000


@pytest.mark.parametrize(("shape", "ndim"), [((4, 5), 2), ((3, 4, 5), 3), ((6, 5, 3), 2)])
def test_an_array_is_written_as_simpleitk_writes_it(tmp_path, shape, ndim):
    data = noise(shape, "u1")
    write_image(tmp_path / "ours.nii", open_image(data, ReadOptions(ndim=ndim)), WriteOptions())
    ours, theirs = sitk.ReadImage(tmp_path / "ours.nii"), sitk.GetImageFromArray(data, len(shape) > ndim)
    np.testing.assert_array_equal(sitk.GetArrayFromImage(ours), data, strict=True)
    np.testing.assert_allclose(ours.GetDirection(), theirs.GetDirection(), atol=1e-6)
    assert (ours.GetOrigin(), ours.GetSpacing()) == (theirs.GetOrigin(), theirs.GetSpacing())


def test_a_batch_with_channels_first_becomes_five_axes(rewritten):
    data = noise((2, 3, 4, 5, 6), "f4")
    output = rewritten(open_image(data, ReadOptions(channels="first")))
    np.testing.assert_array_equal(values(output), data.transpose(4, 3, 2, 0, 1))


def test_a_fresh_header_passes_its_intent_through(rewritten):
    header = nib.Nifti1Header()
    header["intent_code"], header["intent_name"], header["descrip"] = 1007, b"NREG_TRANS", b"field"
    store = ArrayReader(noise((1, 3, 4, 5, 3), "f4"))
    grid = Grid.in_world((5, 4, 3), OBLIQUE)
    output = rewritten(Image("field", grid, np.dtype("f4"), store, "xyztc", 1, 3, Meaning(header=header)))
    assert (output.shape, output.header["sform_code"]) == ((5, 4, 3, 1, 3), 1)
    assert (output.header.get_intent(), output.header["descrip"]) == (("vector", (), "NREG_TRANS"), b"field")


def test_a_nibabel_image_gives_its_own_array_not_its_headers_type():
    data = noise((5, 4, 3), "f4") / 7
    result = to_array(open_image(nib.Nifti1Image(data, OBLIQUE, dtype="int16")))
    assert np.shares_memory(result, data)
    np.testing.assert_array_equal(result, data, strict=True)


@pytest.mark.parametrize("name", ["in.nii", "in.nii.gz"])
def test_blocks_can_be_read_in_any_order_from_many_threads(saved, name):
    data = noise((9, 8, 7, 12))
    image = open_image(saved(nifti(data), name))
    frames = np.random.default_rng(0).integers(0, 12, 60).tolist()
    with ThreadPoolExecutor(4) as pool:
        blocks = list(pool.map(lambda frame: image.read(frame, Box((1, 2, 3), (4, 3, 2))), frames))
    np.testing.assert_array_equal(np.array(blocks)[..., 0].T, data[1:5, 2:5, 3:5, frames])


def test_a_long_series_streams_from_file_to_file(saved, tmp_path):
    data = np.zeros((64, 64, 32, 200), "f4", order="F")
    path = saved(nifti(data))
    tracemalloc.start()
    try:
        write_image(tmp_path / "out.nii.gz", open_image(path), WriteOptions(threads=2))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < data.nbytes / 5


@pytest.mark.parametrize("name", ["in.nii", "in.nii.gz"])
def test_a_file_can_be_rewritten_in_place(saved, rewritten, name):
    data = noise((5, 4, 3, 2))
    np.testing.assert_array_equal(values(rewritten(saved(nifti(data), name), name, overwrite=True)), data)


def test_several_gzip_members_are_one_stream(tmp_path):
    data = noise((20, 20, 20))
    content = nifti(data).to_bytes()
    (tmp_path / "in.nii.gz").write_bytes(gzip.compress(content[:5000]) + gzip.compress(content[5000:]))
    np.testing.assert_array_equal(to_array(open_image(tmp_path / "in.nii.gz")), data)


def test_no_flipped_bit_gives_wrong_voxels(saved):
    data = noise((20, 20, 20, 2))
    path = saved(nifti(data))
    content, rng, refused = path.read_bytes(), np.random.default_rng(0), 0
    for position in rng.integers(30, len(content), 100):
        damaged = bytearray(content)
        damaged[position] ^= 1 << rng.integers(8)
        path.write_bytes(damaged)
        try:
            with collecting_warnings():
                np.testing.assert_array_equal(to_array(open_image(path)), data)
        except InputError:
            refused += 1
    assert refused > 90


def test_a_bad_checksum_is_refused_on_every_read(saved):
    path = saved(nifti(noise((40, 40, 40))))
    path.write_bytes(path.read_bytes()[:-8] + bytes(8))
    for image in (open_image(path), open_image(nib.load(path))) * 2:
        with pytest.raises(InputError, match=r"in\.nii\.gz.*CRC"):
            image.read()


@pytest.mark.parametrize("name", ["in.nii", "in.nii.gz", "in.mgz", "in.mgh", "in.img"])
@pytest.mark.parametrize("kept", [0, 0.001, 0.6])
def test_a_truncated_file_is_refused(saved, name, kept):
    path = saved(nifti(noise((30, 30, 30))), name)
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * kept)])
    with pytest.raises(InputError, match=name):
        open_image(path).read()


@pytest.mark.parametrize("name", ["in.nii", "in.nii.gz"])
@pytest.mark.parametrize(("side", "size"), [(30000, "54 TB"), (10, "2 kB")])
def test_a_header_that_claims_more_than_the_file_holds_is_refused(patched, name, side, size):
    with pytest.raises(InputError, match=size):
        open_image(patched(noise((5, 4, 3)), name, dim=(3, side, side, side, 1, 1, 1, 1))).read()


def test_a_frame_larger_than_memory_is_refused_before_reading(patched, monkeypatch):
    monkeypatch.setattr(machine, "usable_memory", lambda: 10**8)
    image = open_image(patched(noise((64, 64, 64)), "in.nii.gz", dim=(3, 500, 500, 400, 1, 1, 1, 1)))
    with pytest.raises(InputError, match="200 MB of memory"):
        image.read()


@pytest.mark.parametrize(
    "fields",
    [
        {"dim": (1, 60, 1, 1, 1, 1, 1, 1)},
        {"dim": (3, 5, -4, 3, 1, 1, 1, 1)},
        {"dim": (3, 5, 0, 3, 1, 1, 1, 1)},
        {"dim": (6, 1, 1, 1, 1, 6, 10, 1)},
        {"datatype": 999},
        {"vox_offset": np.nan},
    ],
)
def test_a_senseless_header_is_refused(patched, fields):
    with pytest.raises(InputError, match=r"in\.nii"):
        open_image(patched(noise((5, 4, 3)), **fields))


@pytest.mark.slow
@pytest.mark.parametrize("compression", [None, 0, 3, 6])
def test_gzip_output_is_one_member_and_the_same_for_any_threads(tmp_path, compression):
    data = noise((70, 128, 128), "f4")
    contents = set()
    for threads in (1, 2, 5):
        path = tmp_path / f"{threads}.nii.gz"
        options = WriteOptions(threads=threads, compression=compression)
        write_image(path, open_image(data, ReadOptions(ndim=3)), options)
        contents.add(path.read_bytes())
    (content,) = contents
    member = zlib.decompressobj(wbits=31)
    assert member.decompress(content)[352:] == data.tobytes()
    assert member.eof and not member.unused_data
    assert (len(content) > data.nbytes) == (compression == 0)


@pytest.mark.parametrize("name", ["out.nii.gz", "out.nii", "out.hdr.gz", "out.mgz"])
@pytest.mark.parametrize("error", [InputError("bad field"), KeyboardInterrupt()])
def test_a_failure_while_writing_passes_through_and_leaves_nothing(tmp_path, name, error):
    class Failing:
        def read(self, frame, box):
            if frame == 2:
                raise error
            return noise((64, 64, 64, 1))

    image = Image("warp", Grid.in_world((64, 64, 64), OBLIQUE), np.dtype("i2"), Failing(), "xyzt", frames=3)
    with pytest.raises(type(error)) as raised:
        write_image(tmp_path / name, image, WriteOptions(threads=2))
    assert raised.value is error
    assert not list(tmp_path.iterdir())
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("warpcli-deflate")]
