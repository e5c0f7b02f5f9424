"""Fax codes, colours of 9 to 15 bits, and the parts of a multi-file OME-TIFF."""

import numpy as np
import PIL.Image
import pytest
import tifffile

import warpcli
from warpcli.errors import InputError
from warpcli.io.image_files import open_image

RNG = np.random.default_rng(0)


@pytest.mark.parametrize(
    ("compression", "tags"),
    [("tiff_ccitt", {}), ("group3", {}), ("group3", {292: 1}), ("group3", {292: 5}), ("group4", {})],
)
@pytest.mark.parametrize(
    "layout", [{}, {278: 7}, {266: 2}, {262: 0}], ids=["plain", "strips", "lsb", "white"]
)
def test_a_fax_is_what_libtiff_wrote(tmp_path, compression, tags, layout):
    pages = RNG.random((2, 30, 45)) < 0.3
    first, second = map(PIL.Image.fromarray, pages)
    settings = {"compression": compression, "tiffinfo": tags | layout, "append_images": [second]}
    first.save(path := tmp_path / "a.tif", save_all=True, **settings)
    np.testing.assert_array_equal(open_image(path).read()[..., 0], pages * 255)


def test_a_run_of_no_length_is_two_changes_of_colour(tmp_path):
    # By T.6. Row 1: horizontal mode with 2 white and 0 black, again with 3 white and 3 black. Row 2: two V0.
    bits = "001" "0111" "0000110111" "001" "1000" "10" "11" + "000000000001" * 2  # fmt: skip
    data = np.packbits([int(bit) for bit in bits]).tobytes()
    tifffile.imwrite(
        path := tmp_path / "a.tif", np.zeros((2, 8), bool), photometric="miniswhite", metadata=None
    )
    start = path.stat().st_size
    path.write_bytes(path.read_bytes() + data)
    with tifffile.TiffFile(path, mode="r+") as file:
        for tag, value in {"Compression": 4, "StripOffsets": start, "StripByteCounts": len(data)}.items():
            file.pages[0].tags[tag].overwrite(value)
    with PIL.Image.open(path) as by_libtiff:
        np.testing.assert_array_equal(open_image(path).read()[0, ..., 0], by_libtiff.convert("L"))


@pytest.mark.parametrize("bits", [10, 12, 14])
@pytest.mark.parametrize("channels", [1, 3, 4])
def test_white_stays_white_and_grey_keeps_its_counts(tmp_path, bits, channels):
    stored = RNG.integers(0, 2**bits, (6, 8, channels), np.uint16)
    stored[0, 0] = 2**bits - 1
    model = "rgb" if channels > 1 else "minisblack"
    tifffile.imwrite(path := tmp_path / "a.tif", stored.squeeze(), bitspersample=bits, photometric=model)
    expected = stored / (2**bits - 1) * 65535 if channels > 1 else stored
    np.testing.assert_allclose(open_image(path).read()[0], expected, atol=0.5, rtol=0)


def ome(uuid, content):
    schema = "http://www.openmicroscopy.org/Schemas/OME/2016-06"
    return f'<OME xmlns="{schema}" UUID="urn:uuid:{uuid}">{content}</OME>'


def write_set(folder, metadata_file):
    """Write two wells of three slices, a file to a slice. The metadata is a companion, or in the first."""
    wells, images = RNG.integers(0, 256, (2, 3, 10, 12), np.uint8), ""
    for well in range(2):
        planes = "".join(
            f'<TiffData FirstZ="{z}" IFD="0" PlaneCount="1">'
            f'<UUID FileName="{well}{z}.ome.tif">urn:uuid:{well}{z}</UUID></TiffData>'
            for z in range(3)
        )
        images += (
            f'<Image ID="Image:{well}"><Pixels DimensionOrder="XYZCT" Type="uint8" SizeX="12" SizeY="10" '
            f'SizeZ="3" SizeC="1" SizeT="1" PhysicalSizeX="{well + 1}" PhysicalSizeY="2" PhysicalSizeZ="5">'
            f"{planes}</Pixels></Image>"
        )
    for well, z in np.ndindex(2, 3):
        name = f"{well}{z}.ome.tif"
        content = images if name == metadata_file else f'<BinaryOnly MetadataFile="{metadata_file}"/>'
        tifffile.imwrite(folder / name, wells[well, z], description=ome(f"{well}{z}", content), metadata=None)
    if metadata_file.endswith(".ome"):
        (folder / metadata_file).write_text(ome("set", images))
    return wells


@pytest.mark.parametrize("metadata_file", ["set.companion.ome", "00.ome.tif"])
@pytest.mark.parametrize(("well", "z"), [(0, 1), (1, 0), (1, 2)])
def test_any_part_opens_its_whole_image(tmp_path, metadata_file, well, z):
    wells = write_set(tmp_path, metadata_file)
    image = open_image(tmp_path / f"{well}{z}.ome.tif")
    np.testing.assert_array_equal(image.read()[..., 0], wells[well])
    np.testing.assert_allclose(image.grid.spacing, np.array([well + 1, 2, 5]) / 1000)


@pytest.mark.parametrize(("gone", "said"), [("set.companion.ome", "multi-file"), ("02.ome.tif", "missing")])
def test_an_incomplete_set_is_not_read_in_silence(tmp_path, gone, said):
    write_set(tmp_path, "set.companion.ome")
    (tmp_path / gone).unlink()
    with pytest.raises(warpcli.WarpError, match=said):
        warpcli.apply(tmp_path / "01.ome.tif", strict=True)


def test_the_metadata_of_another_set_is_refused(tmp_path):
    write_set(tmp_path, "set.companion.ome")
    companion = tmp_path / "set.companion.ome"
    companion.write_text(companion.read_text().replace("urn:uuid:", "urn:uuid:f"))
    with pytest.raises(InputError, match="does not list it"):
        open_image(tmp_path / "01.ome.tif")


def shorten_first_strip(path, length):
    with tifffile.TiffFile(path, mode="r+") as file:
        (whole,) = file.pages[0].databytecounts
        file.pages[0].tags["StripByteCounts"].overwrite((length(whole),))


@pytest.mark.parametrize("share", [0.3, 0.6, 0.9])
@pytest.mark.parametrize(
    ("compression", "tags"),
    [("tiff_ccitt", {}), ("group3", {}), ("group3", {266: 2}), ("group3", {292: 1}), ("group4", {}),
     ("jpeg", {}), ("jpegxr", {}), ("tiff_lzw", {}), ("packbits", {}), ("tiff_adobe_deflate", {})],
)  # fmt: skip
def test_a_strip_whose_byte_count_is_too_short_is_refused(tmp_path, compression, tags, share):
    grey, path = np.random.default_rng(1).integers(0, 255, (40, 64), "u1"), tmp_path / "a.tif"
    if compression == "jpegxr":
        tifffile.imwrite(path, grey, compression=compression)
    else:
        picture = PIL.Image.fromarray(grey > 127 if compression.startswith(("group", "tiff_c")) else grey)
        picture.save(path, compression=compression, tiffinfo=tags)
    open_image(path).read()
    shorten_first_strip(path, lambda whole: int(whole * share))
    with pytest.raises(InputError, match="strip 1 of page 1"):
        open_image(path).read()


@pytest.mark.parametrize("missing", [1, 2])
@pytest.mark.parametrize("compression", ["jpeg", "group4"])
def test_a_strip_that_lacks_only_its_end_mark_is_read(tmp_path, compression, missing):
    picture = PIL.Image.fromarray(np.random.default_rng(1).integers(0, 255, (40, 64), "u1"))
    picture.convert("L" if compression == "jpeg" else "1").save(
        path := tmp_path / "a.tif", compression=compression
    )
    with PIL.Image.open(path) as by_libtiff:
        expected = np.asarray(by_libtiff.convert("L"))
    shorten_first_strip(path, lambda whole: whole - missing)
    np.testing.assert_array_equal(open_image(path).read()[0, ..., 0], expected)
