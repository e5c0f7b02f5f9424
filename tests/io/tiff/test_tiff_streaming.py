"""TIFF and `.npy` in parts, against the arrays that tifffile, Pillow and NumPy wrote or read."""

import shutil
import sys
from dataclasses import replace

import numpy as np
import PIL.Image
import pytest
import tifffile
from helpers import peak_of_turning

from warpcli.errors import InputError, WarpWarning
from warpcli.geometry.grid import Box, Grid
from warpcli.io.image import Image, Meaning, WriteOptions
from warpcli.io.image_files import open_image, write_image
from warpcli.io.tiff.chunk_index import PageRun
from warpcli.runtime.context import job_context

pytestmark = pytest.mark.filterwarnings("error::warpcli.errors.WarpWarning")

STORAGES = [
    {},
    {"byteorder": ">", "bigtiff": True, "rowsperstrip": 5},
    {"tile": (16, 32)},
    {"tile": (16, 16), "byteorder": ">"},
    {"compression": "zlib", "predictor": True, "rowsperstrip": 7, "byteorder": ">"},
    {"compression": "lzw", "tile": (32, 16)},
]
GREY = {"photometric": "minisblack"}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "in.tif"


@pytest.fixture
def decoded(monkeypatch):
    chunks, decode = [], PageRun.decode
    monkeypatch.setattr(PageRun, "decode", lambda run, chunk: chunks.append(chunk) or decode(run, chunk))
    return chunks


def noise(*shape, dtype=np.uint16):
    return np.random.default_rng(0).integers(0, np.iinfo(dtype).max, shape, dtype)


def assert_boxes(path, expected, memory=8192):
    """`expected` is `[frame, z, y, x, channel]`. The cache is so small that a scratch file takes over."""
    random, sides = np.random.default_rng(1), np.array(expected.shape[3:0:-1])
    with job_context(memory=memory):
        image = open_image(path)
        for _ in range(25):
            frame, start = int(random.integers(image.frames)), random.integers(sides)
            box = Box(tuple(start.tolist()), tuple((random.integers(sides - start) + 1).tolist()))
            np.testing.assert_array_equal(image.read(frame, box), expected[frame][box.slices], strict=True)
        np.testing.assert_array_equal(image.read_all(), expected, strict=True)


@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize(
    ("axes", "settings"),
    [
        ("YX", GREY),
        ("ZYX", GREY),
        ("TZCYX", GREY | {"ome": True}),
        ("CZTYX", GREY | {"ome": True}),
        ("ZYXS", {"photometric": "rgb"}),
        ("TZSYX", {"photometric": "rgb", "planarconfig": "separate"}),
        ("XZY", GREY),
        ("ZYXT", GREY),
        ("ZYX", GREY | {"volumetric": True}),
    ],
)
def test_any_box_of_any_layout(path, storage, axes, settings):
    samples = noise(*({"T": 2, "Z": 5, "C": 2, "S": 3, "Y": 37, "X": 45}[axis] for axis in axes))
    if "volumetric" in settings and "tile" in storage:
        storage = storage | {"tile": (2, *storage["tile"])}
    tifffile.imwrite(path, samples, metadata={"axes": axes}, **storage, **settings)
    named = axes.replace("S", "C")
    named += "".join(axis for axis in "TZYXC" if axis not in named)
    full = samples.reshape(samples.shape + (1,) * (5 - samples.ndim))
    assert_boxes(path, full.transpose([named.index(axis) for axis in "TZYXC"]))


def test_pages_that_are_each_stored_their_own_way(path):
    samples = noise(12, 37, 45)
    with tifffile.TiffWriter(path) as writer:
        for index, page in enumerate(samples):
            storage = {k: v for k, v in STORAGES[index // 4 * 2].items() if k != "byteorder"}
            writer.write(page, metadata=None, description="x" * index**3, **storage)
    assert_boxes(path, samples[None, ..., None])


def test_imagej_hyperstack_with_one_directory(path):
    samples = noise(2, 5, 3, 37, 45)
    tifffile.imwrite(path, samples, imagej=True, truncate=True, byteorder=">", metadata={"axes": "TZCYX"})
    with tifffile.TiffFile(path) as file:
        assert len(file.pages) == 1
    assert_boxes(path, np.moveaxis(samples, 2, -1))


@pytest.mark.parametrize("storage", [{}, {"compression": "zlib", "rowsperstrip": 8}])
def test_ome_planes_in_other_files(tmp_path, storage):
    samples = noise(3, 37, 45)
    planes = "".join(
        f'<TiffData FirstZ="{z}" IFD="0" PlaneCount="1"><UUID FileName="{z}.ome.tif">urn:uuid:{z}</UUID>'
        "</TiffData>"
        for z in range(3)
    )
    for z, page in enumerate(samples):
        description = (
            f'<?xml version="1.0"?><OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" '
            f'UUID="urn:uuid:{z}"><Image ID="Image:0"><Pixels ID="Pixels:0" DimensionOrder="XYZCT" '
            f'Type="uint16" SizeX="45" SizeY="37" SizeZ="3" SizeC="1" SizeT="1">{planes}'
            "</Pixels></Image></OME>"
        )
        tifffile.imwrite(tmp_path / f"{z}.ome.tif", page, description=description, metadata=None, **storage)
    assert_boxes(tmp_path / "0.ome.tif", samples[None, ..., None])


@pytest.mark.parametrize("orientation", range(1, 9))
def test_boxes_are_upright_and_in_displayed_colours(path, orientation):
    settings = {"photometric": "separated", "compression": "zlib", "tile": (16, 16)}
    tifffile.imwrite(path, noise(37, 45, 4, dtype="u1"), extratags=[(274, "H", 1, orientation)], **settings)
    with PIL.Image.open(path) as opened:
        assert_boxes(path, np.asarray(opened.convert("RGB"))[None, None])


@pytest.mark.parametrize(("mode", "compression"), [("1", "raw"), ("1", "group4"), ("RGB", "jpeg")])
def test_strips_that_libtiff_wrote(path, mode, compression):
    picture = PIL.Image.fromarray(noise(37, 45, 3, dtype="u1")).convert(mode)
    picture.save(path, compression=compression, tiffinfo={278: 16})
    stored = np.atleast_3d(tifffile.imread(path)).astype(np.uint8)
    assert_boxes(path, stored[None, None] * np.uint8(255 if mode == "1" else 1))


def test_blank_tiles_of_a_sparse_file_are_zeros(path):
    tile = noise(16, 16)
    tifffile.imwrite(path, iter([tile, None, None, tile]), shape=(32, 32), dtype="u2", tile=(16, 16))
    assert_boxes(path, np.block([[tile, tile * 0], [tile * 0, tile]])[None, None, ..., None])


def test_only_the_tiles_that_a_box_meets_are_decoded_and_only_once(path, decoded):
    tifffile.imwrite(path, noise(5, 64, 64), compression="zlib", tile=(16, 16))
    image = open_image(path)
    for _ in range(2):
        image.read(0, Box((15, 16, 2), (2, 16, 1)))
    assert decoded == [36, 37]


def test_strips_beyond_the_cache_are_not_decoded_again_and_again(path, decoded):
    tifffile.imwrite(path, samples := noise(20, 37, 45), compression="zlib")
    assert_boxes(path, samples[None, ..., None])
    assert len(decoded) <= 5 * 20


def test_without_room_for_a_scratch_file_reading_is_slow_but_right(path, monkeypatch):
    tifffile.imwrite(path, samples := noise(20, 37, 45), compression="zlib")
    usage = shutil.disk_usage(path)._replace(free=100)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    with pytest.warns(WarpWarning, match="TMPDIR"):
        assert_boxes(path, samples[None, ..., None])


def test_a_strip_beyond_the_budget_draws_a_warning(path):
    tifffile.imwrite(path, samples := noise(37, 45), compression="zlib")
    with pytest.warns(WarpWarning, match="3.33 kB.*--memory"):
        assert_boxes(path, samples[None, None, ..., None], memory=2000)


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "storage"), [("strip", {"rowsperstrip": 8}), ("tile", {"tile": (16, 32)})])
def test_an_unreadable_chunk_is_named(path, kind, storage):
    tifffile.imwrite(path, samples := noise(5, 37, 45), compression="zlib", **storage)
    with tifffile.TiffFile(path) as file:
        offset = file.pages[3].dataoffsets[1]
    data = path.read_bytes()
    path.write_bytes(data[:offset] + b"broken" + data[offset + 6 :])
    image = open_image(path)
    np.testing.assert_array_equal(image.read(0, Box((0, 0, 0), (45, 37, 3)))[..., 0], samples[:3])
    for box in (None, Box((0, 0, 3), (45, 37, 1))):
        with pytest.raises(InputError, match=rf"in\.tif.* {kind} 2 of page 4"):
            image.read(0, box)
    path.write_bytes(data[:-10])
    with pytest.raises(InputError, match=rf"{kind} \d of page 5.*truncated"):
        open_image(path).read(0, Box((0, 0, 0), (1, 1, 1)))


class Metered:
    """Notes the largest block that a writer asks for."""

    def __init__(self, samples):
        self.samples, self.largest, self.total = samples, 0, 0

    def read(self, frame, box):
        block = self.samples[frame][box.slices]
        self.largest, self.total = max(self.largest, block.nbytes), self.total + block.nbytes
        return block


def written_in_parts(path, samples, axes, memory, spacing=None, meaning=None, **options):
    frames, depth, height, width, channels = samples.shape
    grid = Grid.of_samples((width, height, depth)[: 2 + ("z" in axes)], spacing, calibrated=bool(spacing))
    store = Metered(samples)
    image = Image("input", grid, samples.dtype, store, axes, frames, channels, meaning or Meaning())
    with job_context(memory=memory):
        write_image(path, replace(image, slab_bytes=memory // 8), WriteOptions(**options))
    assert store.total == samples.nbytes
    assert list(path.parent.iterdir()) == [path]
    return store.largest


@pytest.mark.parametrize("compression", [None, 1])
def test_a_page_beyond_the_budget_is_written_in_tiles(path, compression):
    samples = noise(1, 1, 600, 1000, 3, dtype="u1")
    assert written_in_parts(path, samples, "yxc", 1600_000, compression=compression, threads=2) <= 200_000
    with PIL.Image.open(path) as opened:
        assert opened.tag_v2[322] == 256
        np.testing.assert_array_equal(np.asarray(opened), samples[0, 0])


@pytest.mark.slow
@pytest.mark.parametrize("compression", [None, 1])
@pytest.mark.parametrize(("name", "tiled"), [("out.tif", False), ("out.ome.tif", True)])
def test_channel_pages_are_written_from_one_pass_in_bands(tmp_path, name, tiled, compression):
    samples = noise(2, 2, 270, 300, 3)
    largest = written_in_parts(tmp_path / name, samples, "tzcyx", 100_000, (1, 2, 3), compression=compression)
    assert largest <= (256 * 256 * 6 if tiled else 12_500)
    with tifffile.TiffFile(tmp_path / name) as file:
        assert (file.pages.first.is_tiled, file.is_imagej) == (tiled, not tiled)
        np.testing.assert_array_equal(file.asarray(), np.moveaxis(samples, -1, 2))


@pytest.mark.parametrize("memory", [800, 20_000, 10**7])
@pytest.mark.parametrize("is_complex", [False, True])
def test_frames_last_array_is_written_in_parts(tmp_path, memory, is_complex):
    samples, out = noise(3, 4, 9, 11, 1 + is_complex).astype(np.float32), tmp_path / "out.npy"
    axes, meaning = "xyzt" + "c" * is_complex, Meaning(complex=is_complex)
    assert written_in_parts(out, samples, axes, memory, meaning=meaning) <= memory // 8
    expected = samples.view(np.complex64) if is_complex else samples
    np.testing.assert_array_equal(np.load(out), np.moveaxis(expected[..., 0], 0, -1), strict=True)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_the_peak_follows_the_budget_and_not_the_stack(path, tmp_path):
    peaks = []
    for side in (160, 320):
        tifffile.imwrite(path, np.ones((side,) * 3, np.uint16), compression="zlib")
        peaks.append(peak_of_turning(path, tmp_path / f"{side}.tif"))
    assert peaks[1] - peaks[0] < 320**3 * 2 / 2
