"""PNG, JPEG, WebP, BMP and GIF, against Pillow, imagecodecs and SimpleITK."""

import struct
import subprocess
import sys
import zlib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import imagecodecs
import numpy as np
import PIL.Image
import PIL.ImageOps
import pytest
import SimpleITK as sitk

from warpcli.errors import InputError, WarpWarning
from warpcli.geometry.grid import Grid
from warpcli.io.image import ArrayReader, Image, Meaning, ReadOptions, WriteOptions
from warpcli.io.image_files import open_image, write_image

pytestmark = pytest.mark.filterwarnings("error::warpcli.errors.WarpWarning")

INDICES = ReadOptions(keep_indices=True)
# Entries 1 and 3 are one colour, and must stay two labels.
PALETTE = np.array([[9, 8, 7, 255], [200, 0, 0, 255], [0, 90, 0, 255], [200, 0, 0, 255]], np.uint8)
LABELS = (np.arange(6 * 10).reshape(6, 10, 1) // 7 % 4).astype(np.uint8)
PROFILE = bytes(16) + b"RGB " + bytes(range(200))


def noise(channels, dtype=np.uint8, size=(6, 10)):
    return np.random.default_rng(0).integers(0, np.iinfo(dtype).max, (*size, channels), dtype, endpoint=True)


def picture(samples, **meaning):
    height, width, channels = samples.shape
    meaning.setdefault("alpha", channels in (2, 4))
    grid, store = Grid.of_samples((width, height)), ArrayReader(samples[None, None])
    return Image("input", grid, samples.dtype, store, "yxc", channels=channels, meaning=Meaning(**meaning))


def written(path, image, **options):
    write_image(path, image, WriteOptions(**options))
    return path


def by_pillow(path, mode=None):
    with PIL.Image.open(path) as opened:
        return np.atleast_3d(np.asarray(opened.convert(mode) if mode else opened))


def info(path):
    with PIL.Image.open(path) as opened:
        return opened.info


def indexed():
    image = PIL.Image.fromarray(LABELS[..., 0])
    image.putpalette(PALETTE[:, :3].tobytes())
    return image


def with_opacity(opacity):
    return np.column_stack([PALETTE[:, :3], opacity]).astype(np.uint8)


def exif(**tags):
    result = PIL.Image.Exif()
    for name, value in tags.items():
        result[PIL.Image.ExifTags.Base[name]] = value
    return result


def png_file(width, height, bits, colour_type, rows, interlace=0, chunks=()):
    header = struct.pack(">IIBBBBB", width, height, bits, colour_type, 0, 0, interlace)
    parts = [b"IHDR" + header, *chunks, b"IDAT" + zlib.compress(rows), b"IEND"]
    framed = (struct.pack(">I", len(part) - 4) + part + struct.pack(">I", zlib.crc32(part)) for part in parts)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


def read_in_new_process(path):
    """The process prints the modules that it loaded."""
    code = "import sys, warpcli.io.image_files as f; f.open_image(sys.argv[1]).read(); print(*sys.modules)"
    return subprocess.run([sys.executable, "-c", code, path], capture_output=True, text=True, check=True)


class FailingStore:
    def read(self, frame, box):
        raise ZeroDivisionError


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_png_keeps_depth_and_channels(tmp_path, dtype, channels):
    samples = noise(channels, dtype)
    (tmp_path / "in.png").write_bytes(imagecodecs.png_encode(samples))
    image = open_image(tmp_path / "in.png")
    assert (image.dtype, image.channels, image.meaning.alpha) == (dtype, channels, channels in (2, 4))
    assert (image.axes, image.grid.sizes) == ("yx" if channels == 1 else "yxc", (10, 6))
    np.testing.assert_array_equal(image.read()[0], samples, strict=True)
    output = imagecodecs.png_decode(written(tmp_path / "out.png", image).read_bytes())
    np.testing.assert_array_equal(np.atleast_3d(output), samples, strict=True)


@pytest.mark.parametrize("extension", ["png", "bmp", "gif"])
def test_one_bit_is_0_and_255(tmp_path, extension):
    bits = noise(1) > 127
    PIL.Image.fromarray(bits[..., 0]).save(path := tmp_path / f"in.{extension}")
    samples = open_image(path).read()[0]
    assert samples.dtype == np.uint8
    assert (samples == bits * 255).all()


def test_interlaced_png_is_read_quietly(tmp_path):
    (path := tmp_path / "in.png").write_bytes(png_file(2, 2, 8, 0, bytes([0, 1, 0, 2, 0, 3, 4]), interlace=1))
    assert open_image(path).read()[0, ..., 0].tolist() == [[1, 2], [3, 4]]
    assert not read_in_new_process(path).stderr


@pytest.mark.parametrize(("extension", "channels"), [("png", 1), ("png", 3), ("gif", 1)])
def test_colour_key_becomes_alpha(tmp_path, extension, channels):
    samples = noise(channels)
    key = tuple(samples[0, 0].tolist()) if channels == 3 else int(samples[0, 0, 0])
    path = tmp_path / f"in.{extension}"
    PIL.Image.fromarray(samples.squeeze()).save(path, transparency=key, optimize=False)
    image = open_image(path)
    assert image.meaning.alpha
    np.testing.assert_array_equal(image.read()[0, ..., :-1], samples)
    np.testing.assert_array_equal(image.read()[0, ..., -1], (samples != key).any(-1) * 255)


@pytest.mark.parametrize(
    ("extension", "transparency", "opacity"),
    [
        ("png", None, [255] * 4),
        ("png", bytes([0, 128]), [0, 128, 255, 255]),
        ("png", 2, [255, 255, 0, 255]),
        ("gif", None, [255] * 4),
        ("gif", 2, [255, 255, 0, 255]),
        ("bmp", None, [255] * 4),
    ],
)
def test_palette_gives_colours_or_indices_and_is_written_back(tmp_path, extension, transparency, opacity):
    path, palette = tmp_path / f"in.{extension}", with_opacity(opacity)
    indexed().save(path, optimize=False, **({} if transparency is None else {"transparency": transparency}))
    colours = palette[LABELS[..., 0]]
    np.testing.assert_array_equal(open_image(path).read()[0], colours[..., : 4 if transparency else 3])

    image = open_image(path, INDICES)
    assert not image.meaning.alpha
    np.testing.assert_array_equal(image.read()[0], LABELS, strict=True)
    np.testing.assert_array_equal(image.meaning.palette, palette, strict=True)
    output = written(tmp_path / f"out.{extension}", image)
    np.testing.assert_array_equal(by_pillow(output), LABELS)
    np.testing.assert_array_equal(by_pillow(output, "RGBA"), colours)


@pytest.mark.parametrize("extension", ["png", "gif", "bmp", "webp"])
@pytest.mark.parametrize("greys", [[0, 255], [0, 1], [7]])
def test_short_grey_palettes_keep_their_colours(tmp_path, extension, greys):
    palette, indices = np.array([[grey] * 3 + [255] for grey in greys], np.uint8), LABELS % len(greys)
    path = written(tmp_path / f"out.{extension}", picture(indices, palette=palette))
    np.testing.assert_array_equal(by_pillow(path, "RGBA"), palette[indices[..., 0]])


@pytest.mark.parametrize(("bits", "greys"), [(8, [0, 255]), (4, [0, 255]), (4, list(range(16)))])
def test_bmp_with_a_grey_palette_that_pillow_scrambles_is_refused(tmp_path, bits, greys):
    table = b"".join(bytes([grey] * 3 + [0]) for grey in greys)
    row = bytes([0, 1, 1, 0]) if bits == 8 else bytes([0x01, 0x10, 0, 0])
    header = struct.pack("<IiiHHIIiiII", 40, 4, 1, 1, bits, 0, 4, 0, 0, len(greys), 0)
    start = 54 + len(table)
    (path := tmp_path / "in.bmp").write_bytes(
        b"BM" + struct.pack("<III", start + 4, 0, start) + header + table + row
    )
    with pytest.raises(InputError, match=f"{bits} bits with a short grey palette"):
        open_image(path)


def test_format_without_palettes_gets_the_colours(tmp_path):
    palette = with_opacity([0, 128, 255, 255])
    path = written(tmp_path / "out.webp", picture(LABELS, palette=palette))
    np.testing.assert_array_equal(by_pillow(path), palette[LABELS[..., 0]])


@pytest.mark.parametrize("extension", ["png", "jpg", "gif"])
def test_index_beyond_the_palette_is_refused(tmp_path, extension):
    with pytest.raises(InputError, match=r"index 4.*4 colours.*--fill"):
        written(tmp_path / f"out.{extension}", picture(LABELS + 1, palette=PALETTE))
    assert not list(tmp_path.iterdir())


def test_wider_indices_are_written_as_values_with_a_warning(tmp_path):
    with pytest.warns(WarpWarning, match="uint16, without their palette"):
        path = written(tmp_path / "out.png", picture(LABELS.astype(np.uint16) * 300, palette=PALETTE))
    np.testing.assert_array_equal(by_pillow(path), LABELS.astype(int) * 300)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("kind", ["jpg", "png", "webp", "palette.png"])
def test_orientation_is_applied_and_not_written(tmp_path, kind, orientation):
    source = indexed() if kind == "palette.png" else PIL.Image.fromarray(noise(3))
    source.save(path := tmp_path / f"in.{kind}", exif=exif(Orientation=orientation))
    with PIL.Image.open(path) as opened:
        expected = np.atleast_3d(np.asarray(PIL.ImageOps.exif_transpose(opened)))
    image = open_image(path, INDICES)
    assert image.grid.sizes == expected.shape[1::-1]
    np.testing.assert_array_equal(image.read()[0], expected)
    output = written(tmp_path / "out.png", image)
    np.testing.assert_array_equal(by_pillow(output), expected)
    assert "exif" not in info(output)


def test_turning_upright_swaps_the_resolution(tmp_path):
    PIL.Image.fromarray(noise(3)).save(path := tmp_path / "in.jpg", exif=exif(Orientation=6), dpi=(100, 200))
    image = open_image(path)
    assert image.meaning.dpi == (200, 100)
    np.testing.assert_allclose(image.grid.spacing, [0.127, 0.254, 1])


@pytest.mark.parametrize(
    ("extension", "settings", "dpi"),
    [
        ("jpg", {"dpi": (100, 200)}, (100, 200)),
        ("jpg", {}, None),
        ("jpg", {"exif": exif(Make="camera")}, None),
        ("jpg", {"exif": exif(XResolution=300, YResolution=150, ResolutionUnit=2)}, (300, 150)),
        ("png", {"dpi": (127, 254)}, (127, 254)),
        ("bmp", {"dpi": (127, 254)}, (127, 254)),
    ],
)
def test_spacing_is_simpleitks(tmp_path, extension, settings, dpi):
    PIL.Image.fromarray(noise(3)).save(path := tmp_path / f"in.{extension}", **settings)
    image = open_image(path)
    assert image.grid.kind == "plain"
    assert image.meaning.dpi == (dpi and pytest.approx(dpi, rel=1e-4))
    np.testing.assert_allclose(image.grid.spacing[:2], sitk.ReadImage(path).GetSpacing())


@pytest.mark.parametrize(
    ("name", "samples", "palette"),
    [
        ("a.png", noise(3), None),
        ("a.png", noise(3, np.uint16), None),
        ("a.png", LABELS, PALETTE),
        ("a.jpg", noise(3), None),
    ],
)
def test_profile_and_resolution_carry_over(tmp_path, name, samples, palette):
    path = written(tmp_path / name, picture(samples, palette=palette, icc_profile=PROFILE, dpi=(127, 254)))
    assert (info(path)["icc_profile"], info(path)["dpi"]) == (PROFILE, pytest.approx((127, 254)))
    assert open_image(path).meaning.icc_profile == PROFILE


@pytest.mark.parametrize(
    ("name", "meaning", "wording"),
    [
        ("a.bmp", {"icc_profile": PROFILE}, "ICC profile"),
        ("a.gif", {"icc_profile": PROFILE}, "ICC profile"),
        ("a.webp", {"icc_profile": bytes(16) + b"GRAY"}, "ICC profile"),
        ("a.webp", {"dpi": (300, 300)}, "300 DPI"),
        ("a.jpg", {"dpi": (70_000, 70_000)}, "DPI"),
    ],
)
def test_lost_metadata_draws_a_warning(tmp_path, name, meaning, wording):
    with pytest.warns(WarpWarning, match=wording):
        path = written(tmp_path / name, picture(noise(1), **meaning))
    assert not {"icc_profile", "dpi"} & {
        key for key, value in info(path).items() if value and value != (0, 0)
    }


def test_cmyk_jpeg_is_rgb_without_its_profile(tmp_path):
    PIL.Image.new("CMYK", (10, 6), (255, 0, 0, 55)).save(path := tmp_path / "in.jpg", icc_profile=b"inks")
    with pytest.warns(WarpWarning, match="CMYK"):
        image = open_image(path)
    assert (image.channels, image.meaning.alpha, image.meaning.icc_profile) == (3, False, None)
    np.testing.assert_allclose(image.read()[0, 0, 0], [0, 200, 200], atol=2)


def test_camera_jpeg_gives_its_first_picture(tmp_path):
    first, preview = PIL.Image.new("RGB", (10, 6), "white"), PIL.Image.new("RGB", (5, 3))
    first.save(path := tmp_path / "IMG.JPG", "MPO", save_all=True, append_images=[preview])
    np.testing.assert_array_equal(open_image(path).read(), np.full((1, 6, 10, 3), 255))


@pytest.mark.parametrize("extension", ["gif", "png", "webp"])
def test_animation_is_refused_with_its_length(tmp_path, extension):
    first, *rest = (PIL.Image.new("RGB", (10, 6), colour) for colour in ("red", "green", "blue"))
    first.save(path := tmp_path / f"in.{extension}", save_all=True, append_images=rest)
    with pytest.raises(InputError, match="animation of 3 frames"):
        open_image(path)


@pytest.mark.parametrize(
    ("name", "content"), [("a.png", "JPEG"), ("a.jpg", "PNG"), ("Größe [1].GIF", "WEBP")]
)
def test_content_decides_how_a_file_is_read(tmp_path, name, content):
    PIL.Image.fromarray(noise(3)).save(path := tmp_path / name, content)
    np.testing.assert_array_equal(open_image(path).read()[0], by_pillow(path))


@pytest.mark.parametrize(
    ("extension", "channels"), [("webp", 3), ("webp", 4), ("bmp", 1), ("bmp", 3), ("gif", 1), ("gif", 3)]
)
@pytest.mark.parametrize("compression", [None, 9])
def test_lossless_formats_are_exact(tmp_path, extension, channels, compression):
    samples = noise(channels)[::-1]
    samples[0, :, -1] = 0
    path = written(tmp_path / f"out.{extension}", picture(samples), compression=compression)
    np.testing.assert_array_equal(by_pillow(path, {1: "L", 3: "RGB", 4: "RGBA"}[channels]), samples)
    np.testing.assert_array_equal(open_image(path).read()[0], samples)
    assert open_image(path).meaning.dpi is None


def test_jpeg_has_full_colour_resolution_and_the_quality_asked_for(tmp_path):
    samples = noise(3, size=(32, 32))
    best = written(tmp_path / "best.jpg", picture(samples), quality=100)
    small = written(tmp_path / "small.jpeg", picture(samples), quality=20)
    np.testing.assert_allclose(by_pillow(best).astype(int), samples, atol=4)
    assert small.stat().st_size < best.stat().st_size / 2


def test_png_compression_trades_size_only(tmp_path):
    samples = np.tile(noise(3), (20, 20, 1))
    paths = [written(tmp_path / f"{n}.png", picture(samples), compression=n) for n in (0, 9)]
    assert paths[0].stat().st_size > samples.size > 10 * paths[1].stat().st_size
    for path in paths:
        np.testing.assert_array_equal(by_pillow(path), samples)


@pytest.mark.parametrize("clear_rows", [2, 6])
def test_gif_keeps_clear_pixels(tmp_path, clear_rows):
    samples = noise(4)
    samples[..., 3] = 255
    samples[:clear_rows] = 0
    np.testing.assert_array_equal(by_pillow(written(tmp_path / "a.gif", picture(samples)), "RGBA"), samples)


def test_gif_warns_of_what_it_loses(tmp_path):
    samples = noise(4, size=(40, 40))
    with pytest.warns(WarpWarning) as caught:
        result = by_pillow(written(tmp_path / "a.gif", picture(samples)), "RGBA")
    assert "partial transparency" in str(caught[0].message)
    assert "holds 255 colours" in str(caught[1].message)
    opaque = samples[..., 3] >= 128
    np.testing.assert_array_equal(result[..., 3], opaque * 255)
    assert np.abs(result.astype(int) - samples)[opaque, :3].mean() < 20


def test_fourth_channel_of_an_array_becomes_alpha_with_a_warning(tmp_path):
    with pytest.warns(WarpWarning, match="becomes opacity"):
        path = written(tmp_path / "a.png", picture(noise(4), alpha=False))
    np.testing.assert_array_equal(by_pillow(path), noise(4))


@pytest.mark.parametrize(
    ("name", "changes", "wording"),
    [
        ("a.png", {"dtype": np.dtype("float32")}, "float32.*--dtype uint8 or --dtype uint16"),
        ("a.png", {"dtype": np.dtype("int16")}, "int16.*--dtype"),
        ("a.webp", {"dtype": np.dtype("uint16")}, "uint16.*--dtype uint8"),
        ("a.png", {"channels": 5}, "at most 4 channels"),
        ("a.jpg", {"channels": 2}, "1 or 3 channels"),
        ("a.jpg", {"channels": 4, "meaning": Meaning(alpha=True)}, "no alpha"),
        ("a.jpg", {"meaning": Meaning(palette=with_opacity([0] * 4))}, "no alpha"),
        ("a.png", {"channels": 2, "meaning": Meaning(complex=True)}, "complex"),
        ("a.png", {"grid": Grid.of_samples((10, 6, 2))}, "10x6x2 volume"),
        ("a.gif", {"frames": 3}, "3 frames"),
        ("a.jpg", {"grid": Grid.of_samples((65_501, 1))}, "65500 pixels"),
        ("a.webp", {"grid": Grid.of_samples((1, 16_384))}, "16383 pixels"),
        ("a.gif", {"grid": Grid.of_samples((65_536, 1))}, "65535 pixels"),
        ("a.bmp", {"grid": Grid.of_samples((70_000, 70_000))}, "4 GB"),
    ],
)
def test_what_a_format_cannot_hold_is_refused_before_reading(tmp_path, name, changes, wording):
    with pytest.raises(InputError, match=f"{name}.*{wording}"):
        written(tmp_path / name, replace(picture(noise(1)), reader=FailingStore(), **changes))
    assert not list(tmp_path.iterdir())


def test_one_slice_of_a_volume_is_a_picture(tmp_path):
    image = replace(picture(noise(1)), grid=Grid.in_world((10, 6, 1), np.diag([-1.0, -1, 1, 1])), axes="xyz")
    np.testing.assert_array_equal(by_pillow(written(tmp_path / "a.png", image)), noise(1))


def test_failure_of_the_image_passes_through_and_leaves_no_file(tmp_path):
    with pytest.raises(ZeroDivisionError):
        written(tmp_path / "a.png", replace(picture(noise(1)), reader=FailingStore()))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("kind", ["png", "palette.png", "jpg", "webp", "bmp", "gif"])
def test_file_cut_anywhere_is_refused(tmp_path, kind):
    source = indexed() if kind == "palette.png" else PIL.Image.fromarray(noise(3, size=(8, 8)))
    source.save(path := tmp_path / f"in.{kind}")
    data = path.read_bytes()
    for length in (*range(0, len(data) - 14, 7), *range(len(data) - 14, len(data))):
        path.write_bytes(data[:length])
        with pytest.raises(InputError, match=path.name):
            open_image(path, INDICES).read()


@pytest.mark.parametrize("options", [ReadOptions(), INDICES])
def test_png_with_a_flipped_bit_is_refused(tmp_path, options):
    indexed().save(path := tmp_path / "in.png", compress_level=0)
    data = bytearray(path.read_bytes())
    data[-25] ^= 1
    path.write_bytes(data)
    with pytest.raises(InputError, match=r"in\.png"):
        open_image(path, options).read()


def test_huge_header_opens_but_is_refused_before_allocating(tmp_path):
    (path := tmp_path / "in.png").write_bytes(png_file(10**6, 10**6, 16, 6, bytes(9)))
    image = open_image(path)
    assert image.grid.sizes == (10**6, 10**6)
    with pytest.raises(InputError, match=r"in\.png.*1000000x1000000.*8 TB"):
        image.read()


@pytest.mark.slow
def test_more_pixels_than_pillow_allows(tmp_path):
    side = 13_600
    (path := tmp_path / "in.png").write_bytes(
        png_file(side, side, 1, 0, (b"\0" + b"\xff" * (side // 8)) * side)
    )
    samples = open_image(path).read()
    assert (samples.shape, samples.min()) == ((1, side, side, 1), 255)


def test_threads_share_one_decoding(tmp_path):
    image = open_image(written(tmp_path / "a.png", picture(noise(3, size=(300, 300)))))
    with ThreadPoolExecutor(4) as pool:
        first, *rest = pool.map(lambda _: image.read(), range(8))
    assert all(np.shares_memory(first, other) for other in rest)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["a.png", "a.jpg"])
def test_only_the_libraries_for_the_file_are_loaded(tmp_path, name):
    loaded = read_in_new_process(written(tmp_path / name, picture(noise(3)))).stdout.split()
    assert not {"imageio", "tifffile", "nibabel", "torch"} & set(loaded)
