"""BMPs with bit masks, built by Microsoft's description of the headers, and read back by Pillow."""

import struct

import numpy as np
import PIL.Image
import pytest

import warpcli
from warpcli.errors import InputError
from warpcli.io.image_files import open_image

RNG = np.random.default_rng(0)


def masked(path, words, masks, header=108, compression=3, top_down=False):
    height, width = words.shape
    rows = np.pad(words if top_down else words[::-1], ((0, 0), (0, width * words.itemsize % 4 // 2)))
    sizes = (header, width, -height if top_down else height, 1, 8 * words.itemsize, compression)
    info = struct.pack(f"<IiiHHI20x{len(masks)}I", *sizes, *masks).ljust(header, b"\0")
    start = 14 + len(info)
    path.write_bytes(struct.pack("<2sI4xI", b"BM", start + rows.nbytes, start) + info + rows.tobytes())
    return path


@pytest.mark.parametrize("top_down", [False, True])
@pytest.mark.parametrize(
    ("dtype", "masks", "header"),
    [
        ("<u2", (0xF00, 0xF0, 0xF, 0xF000), {}),
        ("<u2", (0x7C00, 0x3E0, 0x1F, 0x8000), {"header": 56}),
        ("<u2", (0xF00, 0xF0, 0xF), {"header": 40}),
        ("<u4", (0xFF00, 0xFF0000, 0xFF000000, 0xFF), {"header": 124}),
        ("<u4", (0xFF0000, 0xFF00, 0xFF, 0xFF000000), {"header": 40, "compression": 6}),
    ],
)
def test_each_mask_gives_a_channel(tmp_path, dtype, masks, header, top_down):
    words = RNG.integers(0, np.iinfo(dtype).max, (4, 5)).astype(dtype)
    image = open_image(masked(tmp_path / "a.bmp", words, masks, top_down=top_down, **header))
    assert image.meaning.alpha == (len(masks) == 4)
    expected = np.stack([(words & mask) / mask * 255 for mask in masks], -1)
    np.testing.assert_allclose(image.read()[0], expected, atol=0.5, rtol=0)


def test_a_cut_file_and_masks_that_8_bits_cannot_hold_are_refused(tmp_path):
    path = masked(tmp_path / "a.bmp", np.ones((4, 5), "<u2"), (0xF00, 0xF0, 0xF, 0xF000))
    path.write_bytes(path.read_bytes()[:-3])
    with pytest.raises(InputError, match="truncated"):
        open_image(path).read()
    with pytest.raises(InputError, match="1 to 8 bits"):
        open_image(masked(path, np.ones((4, 5), "<u4"), (0x3FF00000, 0xFFC00, 0x3FF, 0)))


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
def test_alpha_is_written(tmp_path, mode):
    picture = PIL.Image.fromarray(RNG.integers(0, 256, (4, 5, 4), np.uint8)).convert(mode)
    picture.save(tmp_path / "a.png", dpi=(127, 254))
    warpcli.apply(tmp_path / "a.png", ["flip:x"], output=tmp_path / "a.bmp", interp="nearest", strict=True)
    with PIL.Image.open(tmp_path / "a.bmp") as result, PIL.Image.open(tmp_path / "a.png") as source:
        np.testing.assert_array_equal(result, np.asarray(source.convert("RGBA"))[:, ::-1])
        assert result.info["dpi"] == pytest.approx((127, 254), abs=0.01)
