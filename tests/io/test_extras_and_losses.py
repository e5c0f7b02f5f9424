"""What a file says besides its samples reaches the output, or a warning names it."""

import gzip
import json
import struct
import zlib
from xml.etree import ElementTree

import nibabel as nib
import numpy as np
import PIL.Image
import PIL.PngImagePlugin
import pytest
import tifffile

import warpcli
from warpcli.errors import StrictError

RAMP = np.arange(256, dtype=np.uint8)
GREEN = np.stack([0 * RAMP, RAMP, 0 * RAMP])
FIRE = np.stack([RAMP, RAMP[::-1], RAMP // 2])


def noise(*shape, dtype="u2"):
    return np.random.default_rng(0).integers(0, 250, shape).astype(dtype)


def flipped(source, name, **options):
    output = source.with_name(name)
    warpcli.apply(source, "flip:x", output, strict=True, **options)
    return output


def imagej(folder, samples, axes="YX", entries=None, **tags):
    tifffile.imwrite(
        folder / "in.tif", samples, imagej=True, metadata={"axes": axes, **(entries or {})}, **tags
    )
    return folder / "in.tif"


def ome(folder, samples, axes, **entries):
    tifffile.imwrite(
        folder / "in.ome.tif", samples, photometric="minisblack", metadata={"axes": axes, **entries}
    )
    return folder / "in.ome.tif"


def elements(path, name):
    with tifffile.TiffFile(path) as file:
        return [
            found.attrib for found in ElementTree.fromstring(file.ome_metadata).findall(f".//{{*}}{name}")
        ]


@pytest.mark.parametrize("dtype", ["u1", "u2", "f4"])
def test_inverted_table_changes_no_value(tmp_path, dtype):
    source = imagej(tmp_path, samples := noise(6, 8, dtype=dtype), photometric="miniswhite")
    with tifffile.TiffFile(flipped(source, "out.tif")) as file:
        assert file.pages.first.photometric == tifffile.PHOTOMETRIC.MINISWHITE
        np.testing.assert_array_equal(file.asarray(), samples[:, ::-1], strict=True)
    with pytest.raises(StrictError, match="inverted lookup table"):
        flipped(source, "out.nii")


@pytest.mark.parametrize("interp", ["linear", "nearest"])
@pytest.mark.parametrize("name", ["out.tif", "out.ome.tif", "out.png"])
def test_lookup_table_stays_a_table(tmp_path, name, interp):
    source = imagej(tmp_path, samples := noise(6, 8, dtype="u1"), colormap=FIRE.astype("u2") * 256)
    with PIL.Image.open(flipped(source, name, interp=interp)) as picture:
        np.testing.assert_array_equal(picture, samples[:, ::-1])
        assert picture.getpalette() == FIRE.T.ravel().tolist()


@pytest.mark.parametrize(("c0", "c1", "dtype"), [(-32768, 1, "i2"), (-1024, 0.5, "f4"), (0, 1, "u2")])
def test_calibrated_values_are_read_as_real_ones(tmp_path, c0, c1, dtype):
    source = imagej(tmp_path, samples := noise(6, 8), entries={"cf": 0, "c0": c0, "c1": c1, "vunit": "HU"})
    with tifffile.TiffFile(flipped(source, "out.tif")) as file:
        real = (c0 + c1 * samples[:, ::-1].astype(float)).astype(dtype)
        np.testing.assert_array_equal(file.asarray(), real, strict=True)
        assert file.imagej_metadata["vunit"] == "HU"


def test_calibration_curve_is_kept_or_named(tmp_path):
    source = imagej(tmp_path, noise(6, 8), entries=(curve := {"cf": 1, "c0": 1.5, "c1": 2.5, "c2": 0.25}))
    with tifffile.TiffFile(flipped(source, "out.tif")) as file:
        assert curve.items() <= file.imagej_metadata.items()
    with pytest.raises(StrictError, match="calibration curve"):
        flipped(source, "out.npy")


@pytest.mark.slow
def test_channel_names_and_colours_cross_every_family_that_holds_them(tmp_path):
    names = ['β-tubulin <&"{0}">', "DAPI"]
    source = ome(tmp_path, noise(3, 2, 6, 8), "ZCYX", Channel={"Name": names, "Color": [16711935, 65535]})
    with tifffile.TiffFile(stack := flipped(source, "a.tif")) as file:
        assert file.imagej_metadata["Labels"] == names * 3
        np.testing.assert_array_equal(file.imagej_metadata["LUTs"][0], GREEN)
    store = flipped(stack, "b.ome.zarr")
    channels = json.loads((store / "zarr.json").read_text())["attributes"]["ome"]["omero"]["channels"]
    assert [(c["label"], c["color"]) for c in channels] == [(names[0], "00FF00"), (names[1], "0000FF")]
    channels = elements(back := flipped(store, "c.ome.tif"), "Channel")
    assert [(c["Name"], c["Color"]) for c in channels] == [(names[0], "16711935"), (names[1], "65535")]
    assert "PhysicalSizeX" not in elements(back, "Pixels")[0]
    with pytest.raises(StrictError, match="channel names"):
        flipped(source, "d.nii")
    (store / "labels" / "cells").mkdir(parents=True)
    with pytest.raises(StrictError, match="labels/cells"):
        flipped(store, "e.ome.zarr")


@pytest.mark.parametrize("options", [{}, {"memory": "1M", "compression": 1}])
@pytest.mark.parametrize("axes", ["TCZYX", "CTZYX", "ZTCYX", "CZTYX", "ZCTYX", "TZCYX"])
def test_planes_keep_their_order(tmp_path, axes, options):
    source = ome(tmp_path, samples := noise(2, 3, 2, 250, 300, dtype="f4"), axes)
    with tifffile.TiffFile(flipped(source, "out.tif", **options)) as file:
        assert file.series[0].axes == axes
        np.testing.assert_array_equal(file.asarray(), samples[..., ::-1])


def test_origin_follows_the_grid(tmp_path):
    entries = {"unit": "um", "xorigin": -40, "yorigin": -24}
    source = imagej(tmp_path, noise(6, 8), entries=entries, resolution=(2, 2))
    plane = elements(stage := flipped(source, "a.ome.tif"), "Plane")[0]
    assert (float(plane["PositionX"]), float(plane["PositionY"]), plane["PositionXUnit"]) == (20, 12, "µm")
    warpcli.resize(stage, tmp_path / "b.tif", factor=0.5, strict=True)
    with tifffile.TiffFile(tmp_path / "b.tif") as file:
        # The first pixel is 1 micron wide, and lies between those at 20 and 20.5.
        assert (file.imagej_metadata["xorigin"], file.imagej_metadata["yorigin"]) == (-20.25, -12.25)
    with pytest.raises(StrictError, match="origin"):
        flipped(source, "c.nii")


def test_a_cropped_reference_warns_with_the_shift_that_lines_it_up(tmp_path):
    source = imagej(tmp_path, noise(12, 16), entries={"unit": "um", "xorigin": -40}, resolution=(2, 2))
    warpcli.apply(source, output=(part := tmp_path / "part.tif"), crop="4:10,3:8")
    with pytest.raises(StrictError, match="translate:-4,-3"):
        warpcli.apply(source, reference=part, strict=True)
    lined_up = warpcli.apply(source, "translate:-4,-3", reference=part, strict=True)
    assert np.array_equal(lined_up.data, noise(12, 16)[3:8, 4:10])


def test_tiff_warns_only_of_a_place_that_it_does_not_have(tmp_path):
    nib.save(nib.Nifti1Image(noise(4, 5, 6), np.diag([-2.0, -2, 3, 1])), tmp_path / "lps.nii")
    nib.save(nib.Nifti1Image(noise(4, 5, 6), np.diag([2.0, 2, 3, 1])), tmp_path / "ras.nii")
    flipped(tmp_path / "lps.nii", "a.tif")
    with pytest.raises(StrictError, match="orientation"):
        flipped(tmp_path / "ras.nii", "b.tif")


@pytest.mark.parametrize(
    ("mode", "options"), [("L", {}), ("L", {"compression": 6}), ("P", {"interp": "nearest"})]
)
def test_gamma_is_kept_and_only_an_unusual_one_is_missed(tmp_path, mode, options):
    for gamma in (45455, 45000, 100000):
        chunks = PIL.PngImagePlugin.PngInfo()
        chunks.add(b"gAMA", struct.pack(">I", gamma))
        source = tmp_path / f"{gamma}.png"
        PIL.Image.fromarray(noise(6, 8, dtype="u1")).convert(mode).save(source, pnginfo=chunks)
        with PIL.Image.open(flipped(source, f"out{gamma}.png", **options)) as picture:
            assert picture.info["gamma"] == gamma / 100000
    flipped(tmp_path / "45455.png", "a.jpg")
    with pytest.raises(StrictError, match="gamma"):
        flipped(tmp_path / "100000.png", "b.jpg")


def test_afni_keeps_its_labels_and_not_its_old_grid(tmp_path):
    volume = nib.Nifti1Image(noise(4, 6, 8, 2, dtype="f4"), np.eye(4))
    text = b"""<AFNI_attributes NIfTI_nums="4,6,8,2,1,16" ni_form="ni_group" >
<AFNI_atr ni_type="String" ni_dimen="1" atr_name="BRICK_LABS" >\n "beta~t"\n</AFNI_atr>
<AFNI_atr ni_type="float" ni_dimen="3" atr_name="DELTA" >\n 1 1 1\n</AFNI_atr>\n</AFNI_attributes>"""
    volume.header.extensions.append(nib.nifti1.Nifti1Extension(4, text))
    nib.save(volume, source := tmp_path / "in.nii")
    warpcli.resize(source, tmp_path / "out.nii", factor=0.5, strict=True)
    root = ElementTree.fromstring(nib.load(tmp_path / "out.nii").header.extensions[0].content.rstrip(b"\0"))
    assert root.get("NIfTI_nums") == "2,3,4,2,1,16"
    assert [(entry.get("atr_name"), entry.text.strip()) for entry in root] == [("BRICK_LABS", '"beta~t"')]
    with pytest.raises(StrictError, match="AFNI"):
        flipped(source, "out.mgz")


def test_what_programs_fill_in_by_themselves_passes_strict(tmp_path):
    volume = nib.Nifti1Image(noise(4, 6, 8), np.eye(4))
    text = b"""<AFNI_atr atr_name="BRICK_LABS" >\n "#0"\n</AFNI_atr>
<AFNI_atr atr_name="HISTORY_NOTE" >\n "3dcalc -a in.nii"\n</AFNI_atr>"""
    volume.header.extensions.append(nib.nifti1.Nifti1Extension(4, text))
    nib.save(volume, source := tmp_path / "in.nii")
    assert np.array_equal(nib.load(flipped(source, "out.mgz")).dataobj, noise(4, 6, 8)[::-1])
    source = ome(tmp_path, noise(6, 8), "YX", Channel={"Name": "Channel 0", "Color": -2139062017})
    assert np.array_equal(PIL.Image.open(flipped(source, "out.png")), noise(6, 8)[:, ::-1])


def test_a_picture_or_a_mask_of_coverage_need_not_keep_the_place(tmp_path):
    samples = noise(6, 8, dtype="u1")
    nib.save(nib.Nifti1Image(samples, np.diag([2.0, 2, 3, 1])), source := tmp_path / "in.nii")
    assert np.array_equal(PIL.Image.open(flipped(source, "out.png")), samples[::-1].T)
    flipped(source, "out.nii", coverage=tmp_path / "mask.tif")
    assert tifffile.imread(tmp_path / "mask.tif").all()
    source = imagej(tmp_path, samples, entries={"unit": "um", "xorigin": -40}, resolution=(2, 2))
    warpcli.jacobian("scale:2", tmp_path / "change.nii", reference=source, strict=True)
    assert np.allclose(nib.load(tmp_path / "change.nii").dataobj, 0.25)


def test_no_data_is_the_fill_and_is_not_blended_in_silence(tmp_path):
    heights = noise(6, 8, dtype="i2")
    heights[2, 3] = -9999
    tifffile.imwrite(source := tmp_path / "in.tif", heights, extratags=[(42113, "s", 0, "-9999", True)])
    warpcli.apply(source, "translate:1,0", tmp_path / "out.tif", strict=True)
    with tifffile.TiffFile(tmp_path / "out.tif") as file:
        assert (file.pages.first.nodata, set(file.asarray()[:, 0])) == (-9999, {-9999})
    assert not warpcli.apply(source, "translate:1,0", fill=0).data[:, 0].any()
    with pytest.raises(StrictError, match="no-data cells"):
        warpcli.apply(source, "translate:0.5,0", strict=True)
    with pytest.raises(StrictError, match="no-data cells"):
        warpcli.sample(source, [[2.5, 2]], strict=True)


def test_clear_palette_entry_is_the_fill(tmp_path):
    PIL.Image.fromarray(noise(6, 8, dtype="u1")).convert("P").save(tmp_path / "in.png", transparency=253)
    assert set(warpcli.apply(tmp_path / "in.png", "translate:1,0", interp="nearest").data[:, 0]) == {253}


def test_signed_16_bits_keep_their_table(tmp_path):
    line = {"cf": 0, "c0": -32768, "c1": 1}
    source = imagej(tmp_path, noise(2, 6, 8), "ZYX", line, colormap=FIRE.astype("u2") * 256)
    with tifffile.TiffFile(flipped(flipped(source, "a.tif"), "b.tif")) as file:
        np.testing.assert_array_equal(file.pages.first.colormap >> 8, FIRE)
        np.testing.assert_array_equal(file.asarray(), noise(2, 6, 8).astype(int) - 32768)


@pytest.mark.parametrize("code", [6, 14])
def test_a_header_with_a_history_passes_strict(cli, tmp_path, code):
    volume = nib.Nifti1Image(np.ones((4, 5, 6), np.float32), np.eye(4))
    volume.header.extensions.append(nib.nifti1.Nifti1Extension(code, b"made from DICOM"))
    nib.save(volume, tmp_path / "in.nii")
    run = cli("apply", tmp_path / "in.nii", tmp_path / "out.nii", "--strict")
    assert run.exit_code == 0
    assert "[history]" in run.output


def notes_of(cli, source, name, *options):
    """The notes of a strict job, which must pass."""
    run = cli("apply", source, source.with_name(name), "-t", "flip:x", "--strict", *options)
    assert run.exit_code == 0, run.stderr
    return [line for line in run.stderr.splitlines() if line.endswith("[left-out]")]


def test_an_array_notes_what_other_files_warn_of(cli, tmp_path):
    source = ome(
        tmp_path, noise(2, 6, 8), "CYX", Channel={"Name": ["GFP", "DAPI"]}, PhysicalSizeX=2, PhysicalSizeY=2
    )
    (note,) = notes_of(cli, source, "out.npy")
    assert "channel names" in note


@pytest.mark.parametrize("name", ["out.nii", "out.mgz", "out.ome.zarr", "out.npy", "out.png", "out.tif"])
def test_a_profile_and_a_palette_are_kept_or_noted(cli, tmp_path, name):
    picture = PIL.Image.fromarray(noise(6, 8, dtype="u1")).convert("P")
    picture.save(tmp_path / "in.png", icc_profile=b"a profile" * 20)
    notes = notes_of(cli, tmp_path / "in.png", name, "-i", "nearest")
    lost = [what for what in ("ICC profile", "palette") if any(f"keep the {what}" in n for n in notes)]
    assert lost == ([] if name.endswith((".png", ".tif")) else ["ICC profile", "palette"])


@pytest.mark.parametrize(
    ("source", "name", "lost"),
    [("in.png", "a.jpg", 1), ("in.png", "a.tif", 1), ("in.png", "a.png", 0), ("in.png", "a.nii", 0),
     ("in.png", "a.ome.zarr", 1), ("in.tif", "a.png", 1), ("in.tif", "a.tif", 0)],
)  # fmt: skip
def test_a_voxel_size_is_kept_or_noted(cli, tmp_path, source, name, lost):
    PIL.Image.fromarray(noise(6, 8, dtype="u1")).save(png := tmp_path / "in.png")
    scale, plain = b"sCAL\x010.5\x000.25", png.read_bytes()
    chunk = struct.pack(">I", len(scale) - 4) + scale + struct.pack(">I", zlib.crc32(scale))
    png.write_bytes(plain[:33] + chunk + plain[33:])
    imagej(tmp_path, noise(6, 8, dtype="u1"), entries={"unit": "mm"}, resolution=(2, 4))
    assert ["voxel size" in note for note in notes_of(cli, tmp_path / source, name)] == [True] * lost
    if name == "a.nii":
        assert nib.load(tmp_path / name).header.get_zooms() == (0.5, 0.25)
    if (source, name) == ("in.png", "a.png"):
        assert scale in (tmp_path / name).read_bytes()


@pytest.mark.parametrize("numbered", [True, False])
@pytest.mark.parametrize("suffix", [".mgz", ".mgh"])
def test_freesurfers_colour_table_is_kept_or_noted(cli, tmp_path, suffix, numbered):
    def text(words):
        return struct.pack(">i", len(words) + 1) + words + b"\0"

    entries = [struct.pack(">i", n) * numbered + text(b"label %d" % n) + bytes(16) for n in range(200)]
    start = struct.pack(">3i", 1, -2, 200) if numbered else struct.pack(">2i", 1, 200)
    table = start + text(b"LUT.txt") + struct.pack(">i", 200) * numbered + b"".join(entries)
    command = struct.pack(">iq", 3, 11) + b"mri_convert"
    content = nib.MGHImage(noise(4, 5, 6, dtype="i4"), np.eye(4)).to_bytes() + command + table + command
    (source := tmp_path / f"in{suffix}").write_bytes(gzip.compress(content) if suffix == ".mgz" else content)
    assert not notes_of(cli, source, "out.mgz", "-i", "nearest")
    assert gzip.decompress((tmp_path / "out.mgz").read_bytes())[284 + 4 * 120 + 20 :] == table
    for name in ("out.nii", "out.ome.zarr"):
        (note,) = notes_of(cli, source, name, "-i", "nearest")
        assert "colour table" in note


def test_imagejs_labels_stay_with_frames_and_are_noted_of_slices(cli, tmp_path):
    labels = {"Labels": ["before", "during", "after"]}
    assert not notes_of(cli, imagej(tmp_path, noise(3, 6, 8), "TYX", labels), "frames.tif")
    with tifffile.TiffFile(tmp_path / "frames.tif") as file:
        assert file.imagej_metadata["Labels"] == labels["Labels"]
    (note,) = notes_of(cli, imagej(tmp_path, noise(3, 6, 8), "ZYX", labels), "slices.tif")
    assert "labels of single planes" in note
