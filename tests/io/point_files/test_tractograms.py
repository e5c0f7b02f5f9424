"""`.tck` and `.trk`. `tests/stored/points/make.py` has MRtrix's part."""

import tracemalloc

import nibabel as nib
import numpy as np
import pytest
from helpers import PROJECT, assert_close, homogeneous, move, nifti, saved
from nibabel.streamlines.trk import header_2_dtype
from point_files import KINDS, MOTION, TURN, VERTICES, made, read_streamlines, transform_file

import warpcli

STORED = PROJECT / "tests/stored/points"
GRID = homogeneous(TURN * (-3, 4, 5), (40, -30, -20))
both = pytest.mark.parametrize("name", ["a.tck", "a.trk"])


@pytest.fixture
def target(tmp_path):
    return saved(nifti(np.zeros((5, 6, 7), np.uint8), GRID), tmp_path / "target.nii")


@pytest.mark.parametrize("stored", ["by_warp.tck", "reread.tck"])
def test_a_field_moves_streamlines_as_mrtrix_does_and_reads(stored, engine, tmp_path):
    field, output = f"mrtrix:{STORED / 'warp.nii.gz'},invert", tmp_path / "a.tck"
    warpcli.points(STORED / "tracks.tck", field, output, strict=True, **engine)
    ours, theirs = (nib.streamlines.load(path) for path in (output, STORED / stored))
    assert list(map(len, ours.streamlines)) == list(map(len, theirs.streamlines)) == [2, 9, 5, 14]
    assert_close(ours.streamlines.get_data(), theirs.streamlines.get_data())
    assert (STORED / "tracks.tck").read_bytes().startswith(output.read_bytes()[: ours.header["_offset_data"]])


@pytest.mark.parametrize(("word", "dtype"), [("Float32BE", ">f4"), ("Float64LE", "<f8")])
def test_a_tck_keeps_its_type_and_its_empty_streamlines(word, dtype, tmp_path):
    header = f"mrtrix tracks\ncount: 2\ndatatype: {word}\nfile: . 64\nEND\n".encode().ljust(64, b"\0")
    rows = np.array([[np.nan] * 3, [1, 2, 3], [np.nan] * 3, [np.inf] * 3])
    (tmp_path / "a.tck").write_bytes(header + rows.astype(dtype).tobytes())
    result = warpcli.points(tmp_path / "a.tck", "translate:1,1,1", tmp_path / "b.tck", strict=True)
    assert result.output.read_bytes() == header + (rows + 1).astype(dtype).tobytes()


@pytest.mark.parametrize("swapped", [False, True])
def test_a_trk_takes_the_targets_grid_and_keeps_its_scalars_and_properties(swapped, target, tmp_path):
    raw = (path := made(tmp_path, "a.trk")).read_bytes()
    if swapped:
        parts = np.frombuffer(raw[:1000], header_2_dtype), np.frombuffer(raw[1000:], "i4")
        path.write_bytes(b"".join(part.byteswap().tobytes() for part in parts))
    warpcli.points(path, transform_file(tmp_path), tmp_path / "b.trk", target=target, strict=True)
    before, after = nib.streamlines.load(path), nib.streamlines.load(tmp_path / "b.trk")
    assert_close(after.streamlines.get_data(), move(MOTION, VERTICES))
    assert np.allclose(after.affine, GRID)
    assert after.header["dimensions"].tolist() == [5, 6, 7]
    assert after.header["voxel_order"].decode() == "".join(nib.aff2axcodes(GRID))
    old, new = before.tractogram, after.tractogram
    assert np.array_equal(old.data_per_point["fa"].get_data(), new.data_per_point["fa"].get_data())
    assert np.array_equal(old.data_per_streamline["weight"], new.data_per_streamline["weight"])


@pytest.mark.parametrize("options", [{"spacing": 1}, {"fit": True}])
def test_a_trk_gets_the_grid_that_apply_gives_its_image(options, target, tmp_path):
    chain = transform_file(tmp_path)
    result = warpcli.points(made(tmp_path, "a.trk"), chain, tmp_path / "b.trk", source=target, **options)
    image, header = warpcli.apply(target, chain, **options), nib.streamlines.load(result.output).header
    assert_close(header["voxel_to_rasmm"], image.affine)
    assert (tuple(header["dimensions"]), result.warnings) == (image.data.shape, [])


def test_a_trk_needs_a_target_even_in_a_dry_run(refused, tmp_path):
    made(tmp_path, "a.trk")
    refused("points a.trk b.trk -t translate:1,2,3 --dry-run", "--target")


@pytest.mark.slow
@both
def test_a_long_tractogram_streams_within_the_budget(name, rng, target, tmp_path):
    """One streamline is longer than a block."""
    lines = [rng.normal(0, 20, (length, 3)) for length in (*rng.integers(1, 400, 1500), 5000, 3)]
    KINDS[name][0](tmp_path / name, lines)
    call = (tmp_path / name, transform_file(tmp_path), output := tmp_path / f"out-{name}")
    warpcli.points(*call, target=target, engine="fused")
    whole = output.read_bytes()
    tracemalloc.start()
    warpcli.points(*call, target=target, engine="fused", memory="4M", overwrite=True)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < len(whole) / 2
    assert output.read_bytes() == whole
    assert_close(read_streamlines(output), move(MOTION, np.vstack(lines)))


def with_count(raw, name, count):
    if name == "a.tck":
        return raw.replace(b"0000000003", b"%010d" % count)
    return raw[:988] + count.to_bytes(4, "little") + raw[992:]


@both
def test_a_header_that_miscounts_its_streamlines_is_heard_of(name, refused, target, tmp_path):
    raw = (path := made(tmp_path, name)).read_bytes()
    line = f"points {name} out-{name} -t translate:1,2,3 -r target.nii --strict"
    for count, words in {4: "3 of the 4 streamlines", 2_000_000_000: name, 2: "its header says 2"}.items():
        path.write_bytes(with_count(raw, name, count))
        refused(line, words)
    path.write_bytes(with_count(raw, name, 0))
    assert_close(warpcli.points(path, "translate:1,1,1", strict=True).data, VERTICES + 1)


@pytest.mark.parametrize("length", [2**31 - 1, -1])
def test_a_streamline_longer_than_its_trk_is_refused(length, refused, target, tmp_path):
    raw = (path := made(tmp_path, "a.trk")).read_bytes()
    path.write_bytes(raw[:1000] + length.to_bytes(4, "little", signed=True) + raw[1004:])
    refused("points a.trk b.trk -t translate:1,2,3 -r target.nii", "which it does not hold")


@both
def test_a_tractogram_may_be_empty(name, target, tmp_path):
    nib.streamlines.save(nib.streamlines.Tractogram(affine_to_rasmm=np.eye(4)), tmp_path / name)
    result = warpcli.points(tmp_path / name, "translate:1,2,3", tmp_path / f"out-{name}", target=target)
    assert result.data.shape == (0, 3) and not nib.streamlines.load(result.output).streamlines


def test_each_sample_streamline_has_one_y_in_the_template(sample_data):
    subject = sample_data / "subjects/sub-01"
    moved = warpcli.points(subject / "tracts.tck", [subject / "0GenericAffine.mat", subject / "1Warp.nii.gz"])
    assert_close(moved.data[:, 1], np.repeat(np.arange(-30.0, 31, 2), 41), 0.06)
