"""What holds for every kind of point file that states its own coordinates."""

import os
import pickle
import warnings

import nibabel as nib
import numpy as np
import pytest
from helpers import assert_close, homogeneous, move, nifti, saved, world_points
from point_files import KINDS, MOTION, TURN, VERTICES, made, transform_file

import warpcli

GRID = homogeneous(TURN * (-3, 4, 5), (40, -30, -20))
each_kind = pytest.mark.parametrize("name", KINDS)


@pytest.fixture
def target(tmp_path):
    return saved(nifti(np.zeros((5, 6, 7), np.uint8), GRID), tmp_path / "target.nii")


@each_kind
def test_the_points_land_where_the_matrix_puts_them(name, engine, target, tmp_path):
    output = tmp_path / "out" / name
    result = warpcli.points(made(tmp_path, name), transform_file(tmp_path), output, target=target, **engine)
    assert_close(KINDS[name][1](output), move(MOTION, VERTICES))
    assert (result.details["points"], result.warnings) == (6, [])
    in_memory = warpcli.points(tmp_path / name, transform_file(tmp_path), **engine)
    assert_close(pickle.loads(pickle.dumps(result)).data, in_memory.data)


@each_kind
def test_sample_reads_an_image_at_them(name, tmp_path):
    grid = homogeneous(np.diag([-4.0, 4, 4]), (18, -18, -18))
    ramp = nifti(world_points((10, 10, 10), grid) @ [1.0, 10, 100], grid)
    assert_close(warpcli.sample(ramp, made(tmp_path, name)).data, VERTICES @ [1, 10, 100], 1e-3)


@each_kind
def test_info_and_a_dry_run_describe_them(name, target, tmp_path):
    path, output = made(tmp_path, name), tmp_path / "out" / name
    described = warpcli.info(path).details["files"][0]
    planned = warpcli.points(path, "translate:1,2,3", output, target=target, dry_run=True).details
    assert described["points"] == planned["points"] == 6
    units = {"a.fcsv": "LPS mm", "a.mrk.json": "LPS mm", "lh.pial": "tkregister RAS mm"}.get(name, "RAS mm")
    assert described["units"] == planned["input_units"] == planned["output_units"] == units
    assert name == "lh.pial" or np.allclose(np.subtract(described["to"], described["from"]), (14, 18, 10))
    assert not output.parent.exists()


def test_a_pipeline_moves_every_kind_and_keeps_whole_extensions(target, tmp_path):
    (tmp_path / "in").mkdir()
    for name in KINDS:
        made(tmp_path / "in", name)
    transform_file(tmp_path)
    (tmp_path / "p.yaml").write_text(
        "version: 1\ndefaults: {lps: true}\nsteps:\n moved:\n  command: points\n  input: in/*\n"
        "  output: out/{stem}_moved{ext}\n  transform: [world:push.txt]\n  target: target.nii\n"
    )
    warpcli.run(tmp_path / "p.yaml", jobs=1)
    for name, (_, read) in KINDS.items():
        assert_close(read(tmp_path / "out" / name.replace(".", "_moved.", 1)), move(MOTION, VERTICES))


@each_kind
def test_what_would_change_their_format_or_units_is_refused(name, refused, target, tmp_path):
    made(tmp_path, name)
    other = "out.trk" if name == "a.tck" else "out.tck"
    refused(f"points {name} {other} -t translate:1,2,3", "writes the kind that it read")
    refused(f"points {name} out-{name} -t translate:1,2,3 -r target.nii --voxel", "--voxel contradicts")
    (tmp_path / "flat.txt").write_text("1 0 2\n0 1 3\n0 0 1\n")
    refused(f"points {name} out-{name} -t world:flat.txt", "The dimensions differ")


@each_kind
def test_a_point_that_lands_nowhere_is_refused(name, refused, tmp_path):
    made(tmp_path, name)
    grid = homogeneous(np.eye(3) * 4, (-6, -8, -4))
    nib.save(nifti(world_points((4, 4, 4), grid).astype(np.float32), grid), tmp_path / "warp.nii")
    refused(f"points {name} out-{name} -t mrtrix:warp.nii,invert -r warp.nii", "lands nowhere")


@each_kind
def test_a_file_cut_anywhere_is_refused_or_holds_only_right_points(name, target, tmp_path):
    path = made(tmp_path, name)
    whole, expected = path.read_bytes(), warpcli.points(path, "translate:1,2,3").data
    for size in range(0, len(whole), 1 + len(whole) // 150):
        path.write_bytes(whole[:size])
        try:
            moved = warpcli.points(path, "translate:1,2,3").data
        except warpcli.InputError as error:
            assert name in str(error)
            continue
        # Only a point list does not say how many points it has.
        assert_close(moved, expected[: len(moved)] if name == "a.fcsv" else expected)


def mutated(raw, name, rng):
    """Change, lengthen or remove a byte of the header, or of the footer."""
    raw = bytearray(raw)
    places = {
        "a.fcsv": np.arange(140),
        "a.tck": np.arange(70),
        "a.trk": np.r_[:60, 236:260, 440:504, 948:952, 988:1004],
        "lh.pial": np.r_[:27, 195 : len(raw)],
    }.get(name, np.arange(len(raw)))
    new = [rng.bytes(1), b"%d" % rng.integers(10), b"\xff", b"\x7f", b"\0", b"", b"99999999999", b"-"]
    at = rng.choice(places)
    raw[at : at + 1] = new[rng.integers(len(new))]
    return raw


@pytest.mark.slow
@each_kind
def test_a_mutated_header_is_refused_or_read_as_others_read_it(name, target, tmp_path):
    """`MUTATIONS=5000` makes a longer run."""
    path, output, read = made(tmp_path, name), tmp_path / f"out-{name}", KINDS[name][1]
    whole, transform, refusals = path.read_bytes(), transform_file(tmp_path), 0
    clean = warpcli.points(path, transform).data
    for seed in range(int(os.environ.get("MUTATIONS", 60))):
        path.write_bytes(mutated(whole, name, np.random.default_rng(seed)))
        try:
            result = warpcli.points(path, transform, output, target=target, overwrite=True, strict=True)
        except warpcli.WarpError:
            refusals += 1
            continue
        try:
            with warnings.catch_warnings(action="ignore"):
                theirs = read(path)
        except Exception:
            # Another reader is stricter about what does not bear on the points.
            assert np.allclose(result.data, clean, atol=1e-3), seed
        else:
            theirs = np.reshape(theirs, (-1, 3))
            ours, atol = np.reshape(read(output), (-1, 3)), 1e-3 + 1e-5 * np.abs(theirs).max(initial=0)
            assert np.allclose(ours, move(MOTION, theirs), atol=atol), seed
    assert refusals


@pytest.mark.parametrize("name", KINDS)
def test_apply_sends_them_to_points(name, refused, tmp_path):
    refused(f"apply {made(tmp_path, name)} out.nii", "warpcli points")
