"""NRRD and MetaImage, against SimpleITK and pynrrd."""

import bz2
import gzip
import os
import sys

import nibabel as nib
import nrrd
import numpy as np
import pytest
import SimpleITK as sitk
from helpers import DTYPES, assert_close, assert_same, homogeneous, peak_of_turning, random_directions

import warpcli
from warpcli.io.volumes import metaimage
from warpcli.runtime.warning_names import name_of

EXTENSIONS = [".nrrd", ".nhdr", ".mha", ".mhd"]
LPS = np.diag([-1.0, -1, 1, 1])
RAMP = np.arange(24, dtype="<i2")
NRRD = "NRRD0005\ntype: short\ndimension: 3\nsizes: 4 3 2\nendian: little\n"
META = "ObjectType = Image\nNDims = 3\nDimSize = 4 3 2\nElementType = MET_SHORT\n"
STEPS = "space directions: (0,2,0) (-3,0,0) (0,0,4)\nspace origin: (1,2,3)\n"


def itk_image(rng, shape=(5, 6, 7), channels=1, dtype="float32"):
    data = rng.uniform(0, 100, (*shape[::-1], channels)).astype(dtype)
    image = sitk.GetImageFromArray(data if channels > 1 else data[..., 0], isVector=channels > 1)
    space = min(3, len(shape))
    directions = np.eye(len(shape))
    directions[:space, :space] = random_directions(rng, space)
    image.SetDirection(directions.ravel())
    image.SetSpacing(rng.uniform(1, 2, len(shape)))
    image.SetOrigin(rng.uniform(-3, 3, len(shape)))
    return image


def as_itk_has_it(image):
    """The samples as `[i, j, k, ...]`, and the matrix to RAS."""
    count, data = image.GetDimension(), sitk.GetArrayFromImage(image)
    space = min(3, count)
    matrix = np.eye(4)
    matrix[:space, :space] = (np.reshape(image.GetDirection(), (count, count)) * image.GetSpacing())[
        :space, :space
    ]
    matrix[:space, 3] = image.GetOrigin()[:space]
    return data.transpose(*range(count)[::-1], *range(count, data.ndim)), LPS @ matrix


def assert_as_in_itk(result, image):
    data, matrix = as_itk_has_it(image)
    assert_same(result.data, data)
    assert_close(result.affine, matrix)


def names_of(result):
    return [name_of(warning) for warning in result.warnings]


@pytest.mark.parametrize("extension", EXTENSIONS)
@pytest.mark.parametrize("compression", [0, 1])
@pytest.mark.parametrize(
    ("shape", "channels"), [((5, 6, 7), 1), ((5, 6, 7), 2), ((5, 6), 1), ((5, 6), 3), ((5, 6, 7, 3), 1)]
)
def test_itks_files_are_read_and_itk_reads_ours(rng, tmp_path, extension, compression, shape, channels):
    image, given, ours = (
        itk_image(rng, shape, channels),
        tmp_path / f"in{extension}",
        tmp_path / f"list é{extension}",
    )
    sitk.WriteImage(image, given, useCompression=bool(compression))
    assert_as_in_itk(warpcli.apply(given, interp="nearest"), image)
    assert not warpcli.apply(given, [], ours, interp="nearest", compression=compression).warnings
    assert_as_in_itk(warpcli.apply(ours, interp="nearest"), sitk.ReadImage(ours))
    assert_as_in_itk(warpcli.apply(ours, interp="nearest"), image)
    if len(shape) == 4:
        assert warpcli.info(ours).details["files"][0]["seconds_per_frame"] == pytest.approx(
            image.GetSpacing()[3]
        )


@pytest.mark.parametrize("extension", [".nrrd", ".mha"])
@pytest.mark.parametrize("dtype", DTYPES)
def test_every_type_is_kept(rng, tmp_path, extension, dtype):
    sitk.WriteImage(image := itk_image(rng, dtype=dtype), given := tmp_path / f"in{extension}")
    result = warpcli.apply(given, [], tmp_path / f"out{extension}", interp="nearest")
    assert_as_in_itk(result, image)
    assert_as_in_itk(result, sitk.ReadImage(result.output))


RAW, HALVES = RAMP.tobytes(), (RAMP[:12].tobytes(), RAMP[12:].tobytes())
TYPED = " ".join(map(str, RAMP)).encode() + b"\n"
LOCAL, SPACED = "ElementDataFile = LOCAL\n", f"{NRRD}encoding: raw\nspacings: 2 -3 4\naxis mins: 5 6 7\n"
# The header, and what follows it or else the files beside it.
TYPED_FILES = {
    "ras.nrrd": (f"{NRRD}encoding: raw\nspace: RAS\n{STEPS}\n", RAW),
    "las.nrrd": (f"{NRRD}encoding: raw\nspace: left-anterior-superior\n{STEPS}\n", RAW),
    "crlf.nrrd": (f"{NRRD}encoding: raw\nspace: scanner-xyz\n{STEPS}\n".replace("\n", "\r\n"), RAW),
    "loose.nrrd": (f"{NRRD}encoding: raw\nspace: LPS\n{STEPS.replace(',', ', ')}\n", RAW + b"\n"),
    "cells.nrrd": (f"{SPACED}\n", RAW),
    "nodes.nrrd": (f"{SPACED}centers: node cell node\n\n", RAW),
    "span.nrrd": (f"{NRRD}encoding: raw\naxis mins: 5 6 7\naxis maxs: 9 9 9\n\n", RAW),
    "text.nrrd": (f"{NRRD}encoding: ascii\n\n", TYPED),
    "hex.nrrd": (f"{NRRD}encoding: hex\n\n", RAW.hex("\n", 8).encode()),
    "end.nhdr": (f"{NRRD}encoding: raw\nbyte skip: -1\ndata file: d\n", {"d": b"other" + RAW}),
    "skip.nhdr": (
        f"{NRRD}encoding: raw\nlineskip: 2\nbyteskip: 1\ndatafile: d e\n",
        {"d e": b"a\nb\nc" + RAW},
    ),
    "gzip.nhdr": (f"{NRRD}encoding: gz\nbyte skip: 3\ndata file: d\n", {"d": gzip.compress(b"abc" + RAW)}),
    "slices.nhdr": (f"{NRRD}encoding: raw\ndata file: s%02d 2 1 -1\n", {"s02": HALVES[0], "s01": HALVES[1]}),
    "list.nhdr": (f"{NRRD}encoding: raw\ndata file: LIST\nb\nc\n", {"b": HALVES[0], "c": HALVES[1]}),
    "size.mha": (f"{META}Position = 1 2 3\nElementSize = 2 3 4\n{LOCAL}", RAW),
    "turned.mha": (f"{META}Orientation = 0 1 0 0 0 1 1 0 0\nElementSpacing = 2 -3 4\n{LOCAL}", RAW),
    "letters.mha": (f"{META}AnatomicalOrientation = LPI\n{LOCAL}".replace("\n", "\r\n"), RAW),
    "big.mha": (f"{META}ElementByteOrderMSB = True\n{LOCAL}", RAMP.byteswap().tobytes()),
    "text.mha": (f"{META}BinaryData = False\n{LOCAL}", TYPED),
    "end.mhd": (f"{META}HeaderSize = -1\nElementDataFile = d\n", {"d": b"other" + RAW}),
    "skip.mhd": (f"{META}HeaderSize = 5\nElementDataFile = d\n", {"d": b"other" + RAW}),
    "slices.mhd": (f"{META}ElementDataFile = s%02d 1 2 1\n", {"s01": HALVES[0], "s02": HALVES[1]}),
    "list.mhd": (f"{META}ElementDataFile = LIST\nb\nc\n", {"b": HALVES[0], "c": HALVES[1]}),
}


@pytest.mark.parametrize("name", TYPED_FILES)
def test_a_typed_header_is_read_as_itk_reads_it(tmp_path, name):
    header, data = TYPED_FILES[name]
    files = {name: header.encode()} | (data if isinstance(data, dict) else {name: header.encode() + data})
    for file, content in files.items():
        (tmp_path / file).write_bytes(content)
    result = warpcli.apply(tmp_path / name)
    assert_same(result.data, RAMP.reshape(2, 3, 4).T)
    assert_as_in_itk(result, sitk.ReadImage(tmp_path / name))
    assert not result.warnings


def test_bzip2_is_read(tmp_path):
    (tmp_path / "a.nrrd").write_bytes(f"{NRRD}encoding: bzip2\n\n".encode() + bz2.compress(RAMP.tobytes()))
    assert_same(warpcli.apply(tmp_path / "a.nrrd").data, nrrd.read(str(tmp_path / "a.nrrd"))[0])


@pytest.mark.parametrize(
    ("more", "data", "name"),
    [
        (f'space: LPS\n{STEPS}space units: "um" "um" "um"\n', RAMP, "placement"),
        ("axis mins: 0 0 0\naxis maxs: 9 9 9\n", RAMP, "placement"),
        ("", np.tile(RAMP, 2), "damage"),
    ],
)
def test_a_doubtful_header_draws_a_warning(tmp_path, more, data, name):
    (tmp_path / "a.nrrd").write_bytes(f"{NRRD}encoding: raw\n{more}\n".encode() + data.tobytes())
    assert names_of(warpcli.apply(tmp_path / "a.nrrd")) == [name]


@pytest.mark.parametrize("extension", EXTENSIONS)
@pytest.mark.parametrize("shape", [(5, 6, 7), (8, 9)])
def test_a_field_is_itks_both_ways(rng, tmp_path, extension, shape, engine):
    moving, field = itk_image(rng, shape), itk_image(rng, shape, len(shape), "float64")
    field = sitk.GetImageFromArray(sitk.GetArrayFromImage(field) / 100, isVector=True)
    field.CopyInformation(moving)
    paths = [tmp_path / f"{name}{extension}" for name in ("moving", "field", "ours")]
    sitk.WriteImage(moving, paths[0])
    sitk.WriteImage(field, paths[1])
    expected = sitk.Resample(moving, sitk.DisplacementFieldTransform(sitk.Image(field)))
    result = warpcli.apply(paths[0], paths[1], padding="cutoff", **engine)
    assert_close(result.data, as_itk_has_it(expected)[0], atol=1e-2)
    assert "convention" not in names_of(result)
    warpcli.convert(paths[2], paths[1], to="itk", field=True)
    for ours, itks in zip(as_itk_has_it(sitk.ReadImage(paths[2])), as_itk_has_it(field), strict=True):
        assert_close(ours, itks)


def placed(kinds, **more):
    steps = iter(np.diag([2.0, 2, 2]))
    directions = [next(steps) if kind == "domain" else [np.nan] * 3 for kind in kinds]
    return {
        "space": "RAS",
        "space directions": np.array(directions),
        "kinds": kinds,
        "space origin": np.zeros(3),
        **more,
    }


QUARTER_TURN = homogeneous(np.array([[0.0, -1, 0], [1, 0, 0], [0, 0, 1]]), (8, 0, 0))
FRAME = np.array([[0.0, 0, 1], [1, 0, 0], [0, 1, 0]])


def quarter_turn(folder):
    np.savetxt(folder / "turn.txt", QUARTER_TURN)
    return f"mrtrix:{folder / 'turn.txt'}"


def test_gradients_turn_out_of_their_measurement_frame(rng, tmp_path):
    measured = np.array([[0, 0, 0], [0, 0, 0], [0.6, 0.8, 0], [0, 0.3, 0.4]])
    keys = {f"DWMRI_gradient_{n:04d}": " ".join(map(str, measured[n])) for n in (0, 2, 3)}
    keys |= {
        "modality": "DWMRI",
        "DWMRI_b-value": "1000",
        "DWMRI_NEX_0000": "2",
        "measurement frame": FRAME.T,
    }
    nrrd.write(
        str(tmp_path / "dwi.nrrd"), rng.random((4, 5, 5, 5)), placed(["vector", *["domain"] * 3], **keys)
    )
    result = warpcli.apply(tmp_path / "dwi.nrrd", quarter_turn(tmp_path), tmp_path / "out.nrrd")
    header = nrrd.read_header(str(result.output))
    written = np.array([header[f"DWMRI_gradient_{n:04d}"].split() for n in range(4)], float)
    in_ras = LPS[:3, :3] @ header["measurement frame"].T @ written.T
    assert_close(in_ras, QUARTER_TURN[:3, :3].T @ FRAME @ measured.T)
    assert (float(header["DWMRI_b-value"]), result.warnings) == (pytest.approx(1000), [])


def test_a_b_matrix_is_left_out_with_a_warning(rng, tmp_path):
    keys = {"DWMRI_b-value": "1000"} | {f"DWMRI_B-matrix_000{n}": "1 0 0 0 0 0" for n in range(2)}
    nrrd.write(
        str(tmp_path / "dwi.nrrd"), rng.random((2, 5, 5, 5)), placed(["list", *["domain"] * 3], **keys)
    )
    assert names_of(warpcli.apply(tmp_path / "dwi.nrrd", [], tmp_path / "out.nrrd")) == ["metadata"]
    assert b"DWMRI" not in (tmp_path / "out.nrrd").read_bytes()


def test_tensors_turn_within_their_measurement_frame(tmp_path):
    tensor, upper = np.array([[3.0, 1, 0.5], [1, 2, 0.2], [0.5, 0.2, 1]]), np.triu_indices(3)
    header = placed(["3D-symmetric-matrix", *["domain"] * 3], **{"measurement frame": FRAME.T})
    nrrd.write(str(given := tmp_path / "dti.nrrd"), np.tile(tensor[upper], (5, 5, 5, 1)).T, header)
    assert "directions" in names_of(warpcli.apply(given, quarter_turn(tmp_path), tmp_path / "a.nrrd"))
    assert "directions" in names_of(warpcli.apply(given, [], tmp_path / "a.nii"))
    warpcli.apply(given, quarter_turn(tmp_path), tmp_path / "b.nrrd", reorient="tensor")
    data, header = nrrd.read(str(tmp_path / "b.nrrd"))
    new_from_old = header["measurement frame"] @ LPS[:3, :3] @ QUARTER_TURN[:3, :3].T @ FRAME
    assert_close(data[:, 2, 2, 2], (new_from_old @ tensor @ new_from_old.T)[upper])
    assert header["kinds"][0] == "3D-symmetric-matrix"


@pytest.mark.parametrize("layers", [1, 3])
def test_a_segmentation_keeps_its_segments_and_gets_new_extents(tmp_path, layers, engine):
    labels = np.zeros((layers, 9, 8, 7), np.uint8)
    labels[0, 1:4, 2:5, 3:5], labels[-1, 4:7, 0:2, 1:6] = 1, 2
    keys = {"Segmentation_ConversionParameters": "Smoothing|0.5|a&Reference image geometry|1;0|b&Other|1|c&"}
    for n, (layer, label) in enumerate([(0, 1), (layers - 1, 2), (0, 9)]):
        own = {"Name": "NAME: a", "Layer": layer, "LabelValue": label, "Extent": "0 8 0 7 0 6"}
        keys |= {f"Segment{n}_{key}": value for key, value in own.items()}
    given, output = tmp_path / "in.seg.nrrd", tmp_path / "out.seg.nrrd"
    nrrd.write(
        str(given),
        labels if layers > 1 else labels[0],
        placed(["list"] * (layers > 1) + ["domain"] * 3, **keys),
    )
    given.write_bytes(given.read_bytes().replace(b"NAME", "Gefäß".encode()))
    assert not warpcli.apply(given, "translate:2,0,0", output, interp="label", **engine).warnings
    data, header = nrrd.read(str(output))
    assert_same(data.reshape(labels.shape), np.roll(labels, 1, axis=1))
    assert [header[f"Segment{n}_Extent"] for n in range(3)] == [
        "2 4 2 4 3 4",
        "5 7 0 1 1 5",
        "0 -1 0 -1 0 -1",
    ]
    assert header["kinds"] == ["list"] * (layers > 1) + ["domain"] * 3
    assert header["Segmentation_ConversionParameters"] == "Smoothing|0.5|a&Other|1|c&"
    assert warpcli.info(output).details["files"][0]["segments"][0] == "Gefäß: a (layer 0, label 1)"
    assert names_of(warpcli.apply(given, [], tmp_path / "out.nii")) == ["metadata"]
    assert nib.load(tmp_path / "out.nii").get_data_dtype() == np.uint8


@pytest.mark.parametrize("extension", EXTENSIONS)
@pytest.mark.parametrize("compressed", [False, True])
def test_cut_samples_and_a_header_that_claims_too_much_are_refused(
    refused, rng, tmp_path, extension, compressed
):
    sitk.WriteImage(itk_image(rng), header := tmp_path / f"a{extension}", useCompression=compressed)
    sound = header.read_bytes()
    header.write_bytes(sound.replace(b" 5 6 7", b" 50000 60000 70000"))
    refused(f"apply {header.name} out.nii --dry-run", "is cut short")
    header.write_bytes(sound)
    data = max(tmp_path.iterdir(), key=lambda path: path.stat().st_size)
    data.write_bytes(data.read_bytes()[:-3])
    refused(f"apply {header.name} out.nii", "cut short")
    if data != header:
        data.unlink()
        refused(f"info {header.name}", f"keeps its samples in {data.name}, which does not exist")


@pytest.fixture
def pair(rng, tmp_path):
    sitk.WriteImage(itk_image(rng), tmp_path / "a.mhd")
    return tmp_path / "a.mhd"


def test_a_data_file_is_never_taken_from_another_header(refused, pair, tmp_path):
    refused("apply a.mhd a.nhdr --overwrite", "holds those of another image")
    pair.rename(tmp_path / "b.mhd")
    refused("apply b.mhd a.mhd --overwrite", "holds those of another image")
    (tmp_path / "c.raw").write_text("mine")
    refused("apply b.mhd c.mhd", "c.raw already exists")
    refused("apply b.mhd d.mhd --coverage d.nhdr", "same file")


def test_a_pair_is_replaced_in_place(pair):
    expected = warpcli.apply(pair, "flip:x").data
    warpcli.apply(pair, "flip:x", pair, overwrite=True)
    assert_same(as_itk_has_it(sitk.ReadImage(pair))[0], expected)


def test_a_job_whose_data_file_changes_leaves_neither_file(pair, tmp_path, monkeypatch):
    def touching(image, little_endian=metaimage.little_endian):
        yield from little_endian(image)
        os.utime(tmp_path / "a.raw", (0, 0))

    monkeypatch.setattr(metaimage, "little_endian", touching)
    with pytest.raises(warpcli.InputError, match=r"a\.raw"):
        warpcli.apply(pair, [], tmp_path / "b.mhd")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.mhd", "a.raw"]


def test_two_outputs_of_a_batch_never_share_a_data_file(refused, rng, pair, tmp_path):
    nrrd.write(str(tmp_path / "other.nhdr"), rng.random((4, 4, 4)))
    refused("batch a.mhd other.nhdr --out-dir out --out-name same{ext}", "would both write")


@pytest.mark.slow
def test_resuming_knows_both_files_of_input_and_output(cli, pair, tmp_path):
    def is_redone():
        before = (data.stat().st_ino, data.stat().st_mtime_ns) if data.exists() else None
        assert cli("batch", pair, "--out-dir", tmp_path / "out", "--resume", "--jobs", 1).exit_code == 0
        return before != (data.stat().st_ino, data.stat().st_mtime_ns)

    data = tmp_path / "out" / "a.raw"
    assert is_redone()
    assert not is_redone()
    data.unlink()
    assert is_redone()
    os.utime(tmp_path / "a.raw", (0, 0))
    assert is_redone()


FLOATS = {
    ".nrrd": NRRD.replace("short", "float") + "encoding: raw\n\n",
    ".mha": META.replace("SHORT", "FLOAT") + LOCAL,
    ".mif": "mrtrix image\ndim: N,N,N,1\nvox: 1,1,1\nlayout: -1,+0,-2,+3\n"
    "datatype: Float32LE\nfile: . 112\nEND\n".ljust(120),
}


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("extension", [".nrrd", ".mha", ".mif"])
def test_an_uncompressed_file_streams(tmp_path, extension):
    peaks = []
    for side in (8, 256):
        given, output = (tmp_path / f"{name}{extension}" for name in ("in", "out"))
        given.write_text(
            FLOATS[extension].replace("4 3 2", f"{side} {side} {side}").replace("N,", f"{side},")
        )
        os.truncate(given, given.stat().st_size + 4 * side**3)
        peaks.append(peak_of_turning(given, output, overwrite=True, shape=(side // 2,) * 3))
    output.unlink()
    assert peaks[1] - peaks[0] < 48 << 20
