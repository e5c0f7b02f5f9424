"""TIFF pictures, stacks and hyperstacks, against tifffile, Pillow and SimpleITK."""

import itertools
from dataclasses import replace

import numpy as np
import PIL.Image
import pytest
import SimpleITK as sitk
import tifffile

from warpcli.errors import InputError, MachineError, WarpWarning
from warpcli.geometry.grid import Grid
from warpcli.io.image import ArrayReader, Image, Meaning, ReadOptions, WriteOptions
from warpcli.io.image_files import open_image, write_image
from warpcli.io.tiff import writing

pytestmark = pytest.mark.filterwarnings("error::warpcli.errors.WarpWarning")

INDICES = ReadOptions(keep_indices=True)
TYPES = ["u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f4", "f8"]


def noise(*shape, dtype="u1"):
    random, dtype = np.random.default_rng(0), np.dtype(dtype)
    if dtype.kind == "f":
        return random.normal(size=shape).astype(dtype)
    return random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype)


def image_of(samples, axes, spacing=None, **meaning):
    """`samples` is `[frame, z, y, x, channel]`."""
    frames, depth, height, width, channels = samples.shape
    grid = Grid.of_samples((width, height, depth)[: 2 + ("z" in axes)], spacing, calibrated=bool(spacing))
    return Image(
        "input", grid, samples.dtype, ArrayReader(samples), axes, frames, channels, Meaning(**meaning)
    )


def written(path, image, **options):
    write_image(path, image, WriteOptions(**options))
    return path


def write_pages(path, pages, **settings):
    with tifffile.TiffWriter(path) as writer:
        for page in pages:
            writer.write(page, **settings)


def overwrite_tags(path, **tags):
    with tifffile.TiffFile(path, mode="r+") as file:
        for name, value in tags.items():
            file.pages.first.tags[name].overwrite(value)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "in.tif"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out.tif"


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("compression", [None, 6])
def test_every_type_keeps_every_digit(path, out, dtype, compression):
    samples = noise(6, 10, dtype=dtype)
    tifffile.imwrite(path, samples, byteorder=">", compression="lzw", tile=(16, 16))
    image = open_image(path)
    assert (image.axes, image.dtype) == ("yx", np.dtype(dtype))
    np.testing.assert_array_equal(image.read()[0, ..., 0], samples, strict=True)
    with tifffile.TiffFile(written(out, image, compression=compression, threads=2)) as file:
        assert file.pages.first.compression.name == ("ADOBE_DEFLATE" if compression else "NONE")
        np.testing.assert_array_equal(file.asarray(), samples, strict=True)


def test_half_floats_are_widened(path):
    tifffile.imwrite(path, samples := noise(6, 10, dtype="f2"))
    np.testing.assert_array_equal(open_image(path).read()[0, ..., 0], samples.astype("f4"), strict=True)


def test_complex_is_two_channels(path, out):
    parts = noise(2, 6, 10, 2, dtype="f4")
    tifffile.imwrite(path, samples := parts.view(np.complex64)[..., 0])
    image = open_image(path)
    assert image.meaning.complex
    np.testing.assert_array_equal(image.read(), parts, strict=True)
    np.testing.assert_array_equal(tifffile.imread(written(out, image)), samples, strict=True)


def test_planar_rgb_has_channels_last(path):
    tifffile.imwrite(path, planes := noise(3, 6, 10), photometric="rgb", planarconfig="separate")
    image = open_image(path)
    assert image.axes == "yxc"
    np.testing.assert_array_equal(image.read()[0], planes.transpose(1, 2, 0))


@pytest.mark.parametrize(
    ("samples", "settings"),
    [
        (noise(6, 10), {"photometric": "miniswhite"}),
        (noise(6, 10) > 127, {"photometric": "miniswhite"}),
        (noise(6, 10) > 127, {"photometric": "minisblack"}),
        (noise(6, 10, 4), {"photometric": "separated"}),
        (noise(6, 10, 4), {"photometric": "rgb", "extrasamples": ["unassalpha"]}),
        (noise(6, 10), {"photometric": "palette", "colormap": noise(3, 256, dtype="u2")}),
        (np.full((16, 16, 3), (200, 50, 9), np.uint8), {"photometric": "rgb", "compression": "jpeg"}),
    ],
)
def test_colours_are_as_pillow_displays_them(path, samples, settings):
    tifffile.imwrite(path, samples, **settings)
    image = open_image(path)
    with PIL.Image.open(path) as opened:
        expected = opened.convert({"1": "L", "P": "RGB", "CMYK": "RGB"}.get(opened.mode, opened.mode))
    assert (image.meaning.alpha, image.read().dtype) == (expected.mode == "RGBA", np.uint8)
    np.testing.assert_array_equal(image.read()[0], np.atleast_3d(np.asarray(expected)))


def test_four_bits_span_the_range(path):
    tifffile.imwrite(path, np.array([[0x0F, 0x12]], np.uint8), metadata=None)
    overwrite_tags(path, ImageWidth=4, BitsPerSample=4)
    assert open_image(path).read().ravel().tolist() == [0, 255, 17, 34]


def test_associated_alpha_is_made_straight(path):
    stored = np.array([[[10, 20, 51, 51], [0, 0, 0, 0], [1, 2, 3, 255]]], np.uint8)
    tifffile.imwrite(path, stored, photometric="rgb", extrasamples=["assocalpha"])
    assert open_image(path).read()[0, 0].tolist() == [[50, 100, 255, 51], [0, 0, 0, 0], [1, 2, 3, 255]]


@pytest.mark.parametrize(
    ("samples", "settings", "wording"),
    [
        (noise(6, 10, 3), {"photometric": "cielab"}, "CIELAB"),
        (noise(6, 10, 3), {"photometric": "ycbcr", "subsampling": (1, 1)}, "YCBCR"),
        (noise(6, 10, dtype="f4"), {"photometric": "miniswhite"}, "white as zero"),
        (noise(6, 10, 5), {"photometric": "rgb", "extrasamples": [2, 0]}, "behind its alpha"),
        (noise(2, 5, 6, 10), {}, "axes"),
        (noise(5, 6, 10), {"metadata": {"axes": "EYX"}}, " 5, height 6"),
    ],
)
def test_what_would_be_misread_is_refused_by_name(path, samples, settings, wording):
    tifffile.imwrite(path, samples, **settings)
    with pytest.raises(InputError, match=rf"in\.tif.*{wording}"):
        open_image(path)


def test_palette_stack_keeps_its_indices(path, out):
    indices, colours = noise(2, 6, 10), noise(3, 256)
    tifffile.imwrite(path, indices, photometric="palette", colormap=colours.astype(np.uint16) * 257)
    np.testing.assert_array_equal(open_image(path).read(), colours.T[indices])
    with PIL.Image.open(written(out, open_image(path, INDICES))) as opened:
        opened.seek(1)
        np.testing.assert_array_equal(np.asarray(opened), indices[1])
        np.testing.assert_array_equal(np.asarray(opened.convert("RGB")), colours.T[indices[1]])


def test_palette_that_does_not_fit_is_not_passed_over(out):
    palette, indices = np.array([[1, 2, 3, 255], [4, 5, 6, 0]], np.uint8), noise(1, 1, 6, 10, 1) % 3
    with pytest.warns(WarpWarning, match="transparency"), pytest.raises(InputError, match="index 2"):
        written(out, image_of(indices, "yx", palette=palette))
    with pytest.warns(WarpWarning, match="int32, without their palette"):
        written(out, image_of(indices.astype(np.int32), "yx", palette=palette))
    np.testing.assert_array_equal(tifffile.imread(out), indices.squeeze())


@pytest.mark.parametrize("orientation", range(1, 9))
def test_orientation_is_applied(path, orientation):
    samples = noise(6, 10, 3)
    tifffile.imwrite(path, samples, resolution=(100, 200), extratags=[(274, "H", 1, orientation)])
    image = open_image(path)
    with PIL.Image.open(path) as opened:
        # Pillow turns a TIFF upright as it loads it.
        expected = np.asarray(opened)
    assert image.grid.sizes == expected.shape[1::-1]
    assert image.meaning.dpi == ((200, 100) if orientation > 4 else (100, 200))
    np.testing.assert_array_equal(image.read()[0], expected)


@pytest.mark.parametrize("unit", ["inch", "centimeter", "none"])
def test_spacing_is_simpleitks_and_metadata_carries_over(path, out, unit):
    tifffile.imwrite(path, noise(6, 10, 3), resolution=(100, 200), resolutionunit=unit, iccprofile=b"profile")
    image = open_image(path)
    assert image.grid.kind == "plain"
    np.testing.assert_allclose(image.grid.spacing[:2], sitk.ReadImage(path).GetSpacing())
    with PIL.Image.open(written(out, image)) as opened:
        assert opened.info["icc_profile"] == b"profile"
    np.testing.assert_allclose(sitk.ReadImage(out).GetSpacing(), sitk.ReadImage(path).GetSpacing())


@pytest.mark.parametrize("settings", [{}, {"metadata": None}, {"contiguous": True}, {"compression": "zlib"}])
@pytest.mark.parametrize("shape", [(3, 6, 10), (12, 6, 10), (2, 6, 10, 3)])
def test_equal_pages_are_a_volume(path, settings, shape):
    write_pages(path, pages := noise(*shape), **settings)
    image = open_image(path)
    assert (image.axes, image.grid.sizes) == ("zyxc"[: len(shape)], (10, 6, shape[0]))
    np.testing.assert_array_equal(image.read().reshape(shape), pages)


@pytest.mark.parametrize("metadata", [{}, None])
@pytest.mark.parametrize(
    ("count", "odd", "wording"),
    [(1, noise(32, 32), "size"), (11, noise(7, 64), "size"), (11, noise(64, 64, dtype="i1"), "type")],
)
def test_unequal_pages_are_refused(path, metadata, count, odd, wording):
    pages = list(noise(count, 64, 64))
    pages.insert(4, odd)
    write_pages(path, pages, metadata=metadata)
    with pytest.raises(InputError, match=f"unequal pages: page {min(count, 4) + 1} has another {wording}"):
        open_image(path)


@pytest.mark.parametrize("settings", [{"metadata": None}, {}])
@pytest.mark.parametrize("place", ["before", "after", "inside"])
def test_thumbnails_and_pyramids_are_passed_over(path, settings, place):
    samples = noise(64, 64)
    with tifffile.TiffWriter(path) as writer:
        if place == "before":
            writer.write(samples[:5, :7], subfiletype=1, **settings)
        writer.write(samples, subifds=1 if place == "inside" else None, **settings)
        if place != "before":
            writer.write(samples[::2, ::2], subfiletype=1, **settings)
    image = open_image(path)
    assert image.axes == "yx"
    np.testing.assert_array_equal(image.read()[0, ..., 0], samples)


def test_several_images_in_a_file_are_refused(tmp_path):
    write_pages(path := tmp_path / "in.ome.tif", noise(2, 5, 6, 10))
    with pytest.raises(InputError, match="2 separate images") as refusal:
        open_image(path)
    assert "bfconvert -series" in refusal.value.hint


@pytest.mark.parametrize(("unit", "mm"), [("micron", 1e-3), ("\\u00B5m", 1e-3), ("nm", 1e-6), ("mm", 1)])
def test_imagej_hyperstack_keeps_axes_and_calibration(path, out, unit, mm):
    samples = noise(2, 4, 3, 6, 10, dtype="u2")
    metadata = {"axes": "TZCYX", "unit": unit, "spacing": 3, "finterval": 250, "tunit": "ms"}
    tifffile.imwrite(path, samples, imagej=True, resolution=(2, 4), metadata=metadata)
    image = open_image(path)
    assert (image.axes, image.grid.kind, image.meaning.time_step) == ("tzcyx", "calibrated", 0.25)
    np.testing.assert_allclose(image.grid.spacing, np.array([0.5, 0.25, 3]) * mm)
    np.testing.assert_array_equal(image.read_all(), np.moveaxis(samples, 2, -1))
    with tifffile.TiffFile(written(out, image)) as file:
        assert (file.series[0].axes, file.pages.first.resolution) == ("TZCYX", (2, 4))
        assert (file.imagej_metadata["spacing"], file.imagej_metadata["finterval"]) == (3, 0.25)
        assert file.imagej_metadata["unit"] == ("um" if mm == 1e-3 else unit)
        np.testing.assert_array_equal(file.asarray(), samples)


def test_ome_hyperstack_keeps_its_calibration(path, tmp_path):
    samples = noise(2, 5, 3, 6, 10, dtype="u2")
    sizes = {"PhysicalSizeX": 0.3, "PhysicalSizeY": 0.5, "PhysicalSizeZ": 700, "PhysicalSizeZUnit": "nm"}
    tifffile.imwrite(
        path,
        samples,
        ome=True,
        photometric="minisblack",
        metadata={"axes": "CTZYX", "TimeIncrement": 2, **sizes},
    )
    image = open_image(path)
    assert (image.axes, image.meaning.length_unit, image.meaning.time_step) == ("ctzyx", "um", 2)
    np.testing.assert_allclose(image.grid.spacing, [3e-4, 5e-4, 7e-4])
    np.testing.assert_array_equal(image.read_all(), np.moveaxis(samples, 0, -1))
    with tifffile.TiffFile(written(tmp_path / "out.OME.tif", image)) as file:
        pixels = tifffile.xml2dict(file.ome_metadata)["OME"]["Image"]["Pixels"]
        np.testing.assert_array_equal(file.asarray(), samples)
    assert [pixels[f"PhysicalSize{axis}"] for axis in "XYZ"] == [0.3, 0.5, 0.7]
    assert (pixels["PhysicalSizeZUnit"], pixels["TimeIncrement"]) == ("µm", 2)


def test_doubtful_calibration_draws_a_warning(path):
    tifffile.imwrite(path, noise(5, 6, 10), imagej=True, metadata={"axes": "ZYX", "unit": "furlong"})
    with pytest.warns(WarpWarning, match="furlong"):
        assert open_image(path).grid.kind == "plain"
    metadata = {"axes": "ZYX", "PhysicalSizeX": 2, "PhysicalSizeY": 2}
    tifffile.imwrite(path, noise(5, 6, 10), ome=True, metadata=metadata)
    with pytest.warns(WarpWarning, match="no voxel size along z"):
        np.testing.assert_allclose(open_image(path).grid.spacing, 0.002)


def test_resized_grid_writes_its_own_pixel_size(path, out):
    tifffile.imwrite(path, noise(6, 10), imagej=True, resolution=(2, 2), metadata={"unit": "um"})
    image = open_image(path)
    assert (image.grid.kind, image.grid.ndim, image.meaning.dpi) == ("calibrated", 2, None)
    resized = replace(image, grid=image.grid.resized((5, 6, 1)), reader=ArrayReader(noise(1, 1, 6, 5, 1)))
    with tifffile.TiffFile(written(out, resized)) as file:
        assert (file.pages.first.resolution, file.imagej_metadata["unit"]) == ((1, 2), "um")


@pytest.mark.parametrize(("dtype", "kind"), [("i2", "imagej"), ("i4", "ome"), ("f8", "ome")])
def test_anatomical_volume_is_pages_of_slices_with_its_voxel_size(out, dtype, kind):
    samples = noise(1, 3, 6, 10, 1, dtype=dtype)
    image = replace(image_of(samples, "xyz"), grid=Grid.in_world((10, 6, 3), np.diag([-2, -0.5, 3, 1])))
    with tifffile.TiffFile(written(out, image)) as file:
        assert (file.series[0].kind, file.series[0].axes, len(file.pages)) == (kind, "ZYX", 3)
        np.testing.assert_array_equal(file.asarray(), samples.squeeze(), strict=True)
    np.testing.assert_allclose(open_image(out).grid.spacing, [2, 0.5, 3])


def test_64_bit_labels_keep_their_voxel_size_but_are_not_ome(out, tmp_path):
    image = image_of(noise(1, 3, 6, 10, 1, dtype="i8"), "xyz", (2, 0.5, 3))
    with pytest.warns(WarpWarning, match="other programs will not see the voxel size"):
        np.testing.assert_allclose(open_image(written(out, image)).grid.spacing, [2, 0.5, 3])
    with pytest.raises(InputError, match=r"int64.*--dtype"):
        written(tmp_path / "out.ome.tif", image)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["out.tif", "out.ome.tif"])
@pytest.mark.parametrize("spacing", [None, (0.5, 2, 4)])
@pytest.mark.parametrize("axes", ["yxc", "cyx", "zyxc", "tcyx", "xyztc"])
def test_no_axis_is_taken_for_another(tmp_path, name, spacing, axes):
    channel_kinds = [(1, False), (2, False), (2, True), (3, False), (4, False), (4, True), (5, False)]
    cases = itertools.product([1, 3], [1, 3], channel_kinds, [("u1", None), ("u2", 1)])
    for length, width, (channels, alpha), (dtype, compression) in cases:
        frames, depth = (length if axis in axes else 1 for axis in "tz")
        samples = noise(frames, depth, 4, width, channels, dtype=dtype)
        image = image_of(samples, axes, spacing and spacing[: 2 + ("z" in axes)], alpha=alpha)
        result = open_image(written(tmp_path / name, image, overwrite=True, compression=compression))
        np.testing.assert_array_equal(result.read_all(), samples, strict=True)
        assert (result.meaning.alpha, result.grid.kind) == (alpha, image.grid.kind)
        # ImageJ and OME cannot tell a volume of one slice from a picture.
        ndim = 2 + (depth > 1)
        np.testing.assert_allclose(result.grid.spacing[:ndim], image.grid.spacing[:ndim])


def test_large_stack_is_bigtiff(out, monkeypatch):
    monkeypatch.setattr(writing, "_CLASSIC_BYTES", 100)
    samples = noise(1, 3, 6, 10, 1)
    with tifffile.TiffFile(written(out, image_of(samples, "zyx", (1, 2, 3)))) as file:
        assert (file.is_bigtiff, file.is_ome) == (True, True)
        np.testing.assert_array_equal(file.asarray(), samples.squeeze())


@pytest.mark.parametrize("name", ["out.tif", "out.ome.tif"])
@pytest.mark.parametrize("compression", [None, 1])
def test_stack_is_pulled_in_slabs_and_a_failure_leaves_no_file(tmp_path, name, compression):
    class FailingLate:
        def read(self, frame, box):
            if box.start[2]:
                raise ZeroDivisionError
            return np.zeros((*box.shape[::-1], 1), np.uint8)

    image = Image("input", Grid.of_samples((1024, 1024, 20)), np.dtype("u1"), FailingLate(), "zyx")
    with pytest.raises(ZeroDivisionError):
        written(tmp_path / name, image, compression=compression, threads=2)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["out.tif", "out.jpg", "out.png"])
def test_write_that_falls_one_byte_short_fails(tmp_path, name):
    resource = pytest.importorskip("resource")
    image = image_of(noise(1, 1, 60, 100, 3), "yxc")
    whole = written(tmp_path / name, image).read_bytes()
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(whole) - 1, limits[1]))
    try:
        with pytest.raises(MachineError, match=name):
            written(tmp_path / name, image, overwrite=True)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [whole]


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"metadata": None},
        {"imagej": True},
        {"ome": True},
        {"compression": "jpeg"},
        {"compression": "lzw"},
    ],
)
def test_stack_cut_anywhere_is_refused_or_whole(path, settings, caplog):
    tifffile.imwrite(path, noise(5, 6, 10), **settings)
    data, whole = path.read_bytes(), open_image(path)
    expected = whole.read_all()
    for length in range(0, len(data), 13):
        path.write_bytes(data[:length])
        try:
            samples = open_image(path).read_all()
        except InputError as error:
            assert path.name in str(error)
        else:
            # tifffile leaves a few unused bytes behind the last page's tags.
            assert length > len(data) - 32
            np.testing.assert_array_equal(samples, expected)
    assert not caplog.text


def test_missing_ome_planes_are_not_read_as_zeros(path):
    tifffile.imwrite(path, noise(5, 6, 10), ome=True, metadata={"axes": "ZYX"})
    tifffile.tiffcomment(path, tifffile.tiffcomment(path).replace('SizeZ="5"', 'SizeZ="7"'))
    with pytest.raises(InputError, match="missing"):
        open_image(path).read()


def test_huge_header_is_refused_before_allocating(path):
    tifffile.imwrite(path, noise(6, 10), metadata=None)
    overwrite_tags(path, ImageWidth=3 * 10**6, ImageLength=3 * 10**6, RowsPerStrip=3 * 10**6)
    with pytest.raises(InputError, match=r"in\.tif.*3000000x3000000.*9 TB"):
        open_image(path).read()
