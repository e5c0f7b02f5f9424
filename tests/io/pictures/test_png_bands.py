"""A PNG decoded in bands gives what libpng gives for the whole file, or is left to it."""

import struct
import zlib

import imagecodecs
import numpy as np
import pytest

from warpcli.errors import InputError
from warpcli.io.image_files import open_image
from warpcli.io.pictures import png_bands

HEIGHT, WIDTH = 41, 23


@pytest.fixture(autouse=True)
def small_bands(monkeypatch):
    monkeypatch.setattr(png_bands, "BAND_BYTES", 150)


def chunk(kind, body=b""):
    return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))


def filtered_lines(pixel_bytes=3):
    """Any bytes are sound rows, behind any of the five filters."""
    rng = np.random.default_rng(0)
    lines = rng.integers(0, 256, (HEIGHT, 1 + WIDTH * pixel_bytes), np.uint8)
    lines[:, 0] = 4 - np.arange(HEIGHT) % 5
    return lines.tobytes()


def png_file(stream, bits=8, colour_type=2, piece=500, before=b""):
    head = chunk(b"IHDR", struct.pack(">II5B", WIDTH, HEIGHT, bits, colour_type, 0, 0, 0))
    pixels = b"".join(chunk(b"IDAT", stream[at : at + piece]) for at in range(0, len(stream), piece))
    return b"\x89PNG\r\n\x1a\n" + head + before + pixels + chunk(b"IEND")


def read(path, data):
    path.write_bytes(data)
    return open_image(path).read()[0]


@pytest.mark.parametrize("piece", [1, 500, 10**6])
@pytest.mark.parametrize("bits", [8, 16])
@pytest.mark.parametrize(("colour_type", "channels"), [(0, 1), (4, 2), (2, 3), (6, 4)])
def test_bands_give_libpngs_values(colour_type, channels, bits, piece):
    gamma, stream = (
        chunk(b"gAMA", struct.pack(">I", 100_000)),
        zlib.compress(filtered_lines(channels * bits // 8)),
    )
    data = png_file(stream, bits, colour_type, piece, before=gamma)
    np.testing.assert_array_equal(
        png_bands.decode_in_bands(data), np.atleast_3d(imagecodecs.png_decode(data))
    )


def test_long_runs_are_inflated_across_bands():
    data = png_file(zlib.compress(b"\1" * len(filtered_lines())))
    np.testing.assert_array_equal(png_bands.decode_in_bands(data), imagecodecs.png_decode(data))


def test_a_colour_key_and_spare_rows_are_left_to_libpng(tmp_path):
    keyed = png_file(zlib.compress(filtered_lines()), before=chunk(b"tRNS", bytes(6)))
    for data in (keyed, png_file(zlib.compress(filtered_lines() * 2))):
        np.testing.assert_array_equal(read(tmp_path / "in.png", data), imagecodecs.png_decode(data))


def flipped(data, at):
    changed = bytearray(data)
    changed[at] ^= 1
    return bytes(changed)


STREAM = zlib.compress(filtered_lines(), 0)
DAMAGED = {
    "a chunk's checksum": flipped(png_file(STREAM), -13),
    "a bit of a chunk": flipped(png_file(STREAM), 1500),
    "a bit of the stream": png_file(flipped(STREAM, 1500)),
    "a cut stream": png_file(STREAM[:-100]),
    "too few rows": png_file(zlib.compress(filtered_lines()[:-70])),
    "no such filter": png_file(zlib.compress(filtered_lines()[:-70] + b"\5" * 70)),
    "an unknown critical chunk": png_file(STREAM, before=chunk(b"ABCD")),
}


@pytest.mark.parametrize("damage", DAMAGED)
def test_damage_is_refused(tmp_path, damage):
    with pytest.raises(InputError, match=r"in\.png"):
        read(tmp_path / "in.png", DAMAGED[damage])
