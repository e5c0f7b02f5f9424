"""JPEG's pixels and refusals are Pillow's, though libjpeg is called without it."""

import io
from dataclasses import replace

import numpy as np
import PIL.Image
import pytest
import SimpleITK as sitk

from warpcli.errors import InputError
from warpcli.geometry.grid import Grid
from warpcli.io.image import ArrayReader, Image, Meaning, WriteOptions
from warpcli.io.image_files import open_image, write_image

KINDS = {
    "4:2:0": {},
    "4:2:2": {"subsampling": 1},
    "4:4:4": {"subsampling": 0},
    "progressive": {"progressive": True},
    "restarts": {"restart_marker_blocks": 1},
    "stored as RGB": {"keep_rgb": True},
    # A camera's thumbnail holds an end marker of its own.
    "an end marker in the header": {"comment": b"\xff\xd8\xff\xd9"},
}


def noise(*shape):
    return np.random.default_rng(0).integers(0, 256, shape, np.uint8)


def saved_by_pillow(samples, **settings):
    picture = PIL.Image.fromarray(samples[..., 0] if samples.shape[2] == 1 else samples)
    picture.save(file := io.BytesIO(), "JPEG", **settings)
    return file.getvalue()


def read_by_pillow(data):
    return np.atleast_3d(np.asarray(PIL.Image.open(io.BytesIO(data))))


def read(path, data):
    path.write_bytes(data)
    return open_image(path).read()[0]


def image_of(samples, **meaning):
    height, width, channels = samples.shape
    grid, reader = Grid.of_samples((width, height)), ArrayReader(samples[None, None])
    return Image("input", grid, samples.dtype, reader, "yxc", channels=channels, meaning=Meaning(**meaning))


def written(path, image, **options):
    write_image(path, image, WriteOptions(overwrite=True, **options))
    return path.read_bytes()


@pytest.mark.parametrize("after", [b"", bytes(9), b"\xff\xd8\xff\xe0 a second picture, or a video"])
@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("kind", KINDS)
def test_decoded_values_are_pillows(tmp_path, kind, channels, after):
    data = saved_by_pillow(noise(37, 51, channels), **KINDS[kind])
    np.testing.assert_array_equal(read(tmp_path / "in.jpg", data + after), read_by_pillow(data))


@pytest.mark.parametrize("kind", KINDS)
def test_a_file_cut_at_any_byte_of_its_scans_is_refused(tmp_path, kind):
    data = saved_by_pillow(noise(9, 17, 3), quality=20, **KINDS[kind])
    for length in range(data.index(b"\xff\xda"), len(data)):
        with pytest.raises(InputError, match=r"in\.jpg"):
            read(tmp_path / "in.jpg", data[:length])
    with pytest.raises(InputError, match="truncated"):
        read(tmp_path / "in.jpg", data[:-5])


def test_a_file_cut_in_a_long_segment_between_scans_is_refused(tmp_path):
    data = saved_by_pillow(noise(9, 17, 3), progressive=True)
    with pytest.raises(InputError, match="truncated"):
        read(tmp_path / "in.jpg", data[: data.rindex(b"\xff\xda")] + b"\xff\xfe\xff\xff")


def test_whole_pixels_with_padding_in_place_of_the_end_marker_are_read(tmp_path):
    data = saved_by_pillow(noise(9, 17, 3))
    np.testing.assert_array_equal(read(tmp_path / "in.jpg", data[:-2] + bytes(64)), read_by_pillow(data))


# One band; a last band of one row; more bands than there are restart markers; the longest sides.
@pytest.mark.slow
@pytest.mark.parametrize("size", [(1, 1), (65, 8191), (601, 8185), (9, 65_500), (65_500, 9)])
@pytest.mark.parametrize("channels", [1, 3])
def test_joined_bands_hold_the_pixels_of_one_pass(tmp_path, size, channels):
    samples, path = noise(*size, channels)[::-1, ::-1], tmp_path / "out.jpg"
    (whole := tmp_path / "whole.jpg").write_bytes(saved_by_pillow(samples, quality=60, subsampling=0))
    written(path, image_of(samples), quality=60)
    for decode in (PIL.Image.open, lambda file: sitk.GetArrayFromImage(sitk.ReadImage(file))):
        np.testing.assert_array_equal(decode(path), decode(whole))


def test_threads_and_memory_change_no_byte(tmp_path):
    image, path = image_of(noise(300, 8000, 3)), tmp_path / "out.jpg"
    assert written(path, image, threads=3) == written(path, replace(image, slab_bytes=1), threads=1)


def test_a_profile_of_several_segments_is_kept(tmp_path):
    profile = bytes(16) + b"RGB " + noise(150_000).tobytes()
    data = written(tmp_path / "out.jpg", image_of(noise(4, 5, 3), icc_profile=profile, dpi=(299.6, 72)))
    info = PIL.Image.open(io.BytesIO(data)).info
    assert (info["icc_profile"], info["dpi"]) == (profile, (300, 72))
