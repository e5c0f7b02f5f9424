"""`as applywarp` and `as flirt`, against SciPy in FSL's millimetres. FSL itself was not run."""

import shlex
import shutil
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
from helpers import STORED_FILES, assert_close, homogeneous, indices, move, noise
from scipy import ndimage

INPUT, REFERENCE = ((9, 10, 8), (2, 2.2, 2.5)), ((8, 7, 9), (-2.2, 2.5, 2.1))
MATRIX = homogeneous(np.array([[1, 0.11, 0], [-0.09, 1, 0.05], [0.02, 0, 0.97]]), (0.7, -1.3, 0.9))
OTHER = homogeneous(np.eye(3) * 1.03, (-0.8, 0.6, 0.3))
FLIRT, APPLYWARP = "flirt -in in -ref ref -out out", "applywarp -i in -r ref -o out"


def save(name, values, sizes, intent=0):
    image = nib.Nifti1Image(values, homogeneous(np.diag(sizes), (3, -9, -7)))
    image.header.set_intent(intent)
    nib.save(image, f"{name}.nii.gz")
    return values


def fsl_from_index(shape, sizes):
    flipped = sizes[0] > 0
    return homogeneous(np.diag([-sizes[0], *sizes[1:]]), ((shape[0] - 1) * sizes[0] * flipped, 0, 0))


def fsl_mm(grid=REFERENCE):
    return move(fsl_from_index(*grid), indices(grid[0]))


def read_at(values, mm, grid=INPUT, fill=0.0, order=1, margin=0, mode="nearest"):
    at = move(np.linalg.inv(fsl_from_index(*grid)), mm)
    inside = ((at > -margin - 1e-6) & (at < np.add(grid[0], margin - 1 + 1e-6))).all(-1)
    found = ndimage.map_coordinates(values, np.moveaxis(at, -1, 0), float, order, mode, fill)
    return np.where(inside, found, fill)


def back(matrix, mm):
    return move(np.linalg.inv(matrix), mm)


def background(values):
    rim = np.ones(values.shape, bool)
    rim[2:-2, 2:-2, 2:-2] = False
    return np.sort(values[rim])[rim.sum() // 10]


@pytest.fixture
def image(tmp_path, monkeypatch, rng):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("FSLOUTPUTTYPE", raising=False)
    save("ref", np.zeros(REFERENCE[0], np.uint8), REFERENCE[1])
    np.savetxt("a.mat", MATRIX)
    np.savetxt("b.mat", OTHER)
    return save("in", noise(rng, INPUT[0]) + 1, INPUT[1])


@pytest.fixture
def run(cli, image, engine, monkeypatch):
    for key, value in engine.items():
        monkeypatch.setenv(f"WARPCLI_{key.upper()}", value)

    def output_of(line, name="out.nii.gz"):
        result = cli("as", *line.split())
        assert result.exit_code == 0, result.output
        return np.asarray(nib.load(name).dataobj)

    return output_of


@pytest.mark.parametrize(("name", "order"), [("trilinear", 1), ("nearestneighbour", 0), ("spline", 3)])
def test_flirt_gives_its_background_past_the_last_centre(run, image, name, order):
    expected = read_at(image, back(MATRIX, fsl_mm()), fill=background(image), order=order, mode="mirror")
    assert_close(run(f"{FLIRT} -applyxfm -init a.mat -dof 6 -interp {name}"), expected, 1e-4)


@pytest.mark.parametrize(
    ("more", "margin", "stated"),
    [("-paddingsize 0.8", 0.8, False), ("-2D", 1, False), ("-paddingsize 1 -setbackground -4", 1, True)],
)
def test_flirt_goes_on_past_the_edge_as_far_as_it_is_told(run, image, more, margin, stated):
    edge = {"fill": -4, "mode": "grid-constant"} if stated else {"fill": background(image)}
    expected = read_at(image, back(MATRIX, fsl_mm()), margin=margin, **edge)
    assert_close(run(f"{FLIRT} -applyxfm -init a.mat {more}"), expected, 1e-4)


def test_a_spline_that_only_stretches_each_axis_has_the_same_edge(run, image):
    expected = read_at(image, back(OTHER, fsl_mm()), order=3, mode="mirror")
    assert_close(run(f"{APPLYWARP} --premat=b.mat --interp=spline"), expected, 1e-4)


def test_each_frame_has_its_own_background(run, image):
    series = save("in", np.stack([image, image * 3], -1), INPUT[1])
    frames = [read_at(each, fsl_mm(), fill=background(each)) for each in np.moveaxis(series, -1, 0)]
    assert_close(run(f"{FLIRT} -applyxfm"), np.stack(frames, -1), 1e-4)


def test_applyisoxfm_rounds_counts_down_and_keeps_fsls_first_voxel(run, image):
    expected = read_at(image, fsl_mm(((7, 9, 8), (2.3, 2.3, 2.3))), fill=background(image))
    assert_close(run("flirt -in in -ref in -out out -applyisoxfm 2.3"), expected, 1e-4)
    assert_close(
        nib.load("out.nii.gz").affine @ (6, 0, 0, 1), nib.load("in.nii.gz").affine @ (8, 0, 0, 1), 1e-4
    )


def test_nearest_rounds_halves_up_in_fsls_own_order(run):
    ramp = save("in", np.arange(4, dtype="f4")[:, None, None] + np.zeros((4, 3, 3), "f4"), (2, 2, 2))
    found = run("flirt -in in -ref in -out out -applyisoxfm 1 -interp nearestneighbour -setbackground 9")
    assert found[::-1, 0, 0].tolist() == [*ramp[::-1, 0, 0][[0, 1, 1, 2, 2, 3, 3]], 9]


def test_omat_gets_the_matrix_that_the_headers_imply(run, image):
    found = run(f"{FLIRT} -applyxfm -usesqform -omat out.mat")
    ref_from_in = np.linalg.inv(nib.load("ref.nii.gz").affine) @ nib.load("in.nii.gz").affine
    matrix = fsl_from_index(*REFERENCE) @ ref_from_in @ np.linalg.inv(fsl_from_index(*INPUT))
    assert_close(np.loadtxt("out.mat"), matrix, 1e-4)
    assert_close(found, read_at(image, back(matrix, fsl_mm()), fill=background(image)), 1e-4)


@pytest.mark.parametrize(
    ("line", "top", "dtype"),
    [
        (f"{FLIRT} -applyxfm", 1, "float32"),
        (f"{FLIRT} -applyxfm", 4, "int16"),
        (f"{FLIRT} -applyxfm -datatype char", 1, "uint8"),
        (APPLYWARP, 99, "float32"),
        (APPLYWARP, 101, "int16"),
        (f"{APPLYWARP} --datatype=double", 101, "float64"),
    ],
)
def test_integers_become_floats_where_their_range_is_narrow(run, line, top, dtype):
    values = np.zeros(INPUT[0], np.int16)
    # Away from the middle slice, which is looked at first.
    values[3:7, 3:7, :2] = top
    save("in", values, INPUT[1])
    assert run(line).dtype == dtype


@pytest.mark.parametrize("kind", ["--rel", "--abs", "guessed relative", "guessed absolute", "marked"])
@pytest.mark.parametrize("matrices", ["", "--premat=a.mat", "--premat=a.mat --postmat=b.mat"])
def test_applywarp_chains_its_links_in_fsls_millimetres(run, image, rng, kind, matrices):
    grid = ((6, 6, 6), (3, 3.5, 3))
    shifts = noise(rng, (6, 6, 6, 3)) - 0.5
    stored = shifts + fsl_mm(grid).astype("f4") if "abs" in kind else shifts
    save("warp", stored, grid[1], intent=2006 * (kind == "marked"))
    mm = back(OTHER, fsl_mm()) if "postmat" in matrices else fsl_mm()
    mm = mm + np.stack([read_at(shifts[..., axis], mm, grid, fill=1e6) for axis in range(3)], -1)
    expected = read_at(image, back(MATRIX, mm) if matrices else mm)
    flag = kind if kind.startswith("--") else "--abs" * (kind == "marked")
    assert_close(run(f"{APPLYWARP} -w warp {flag} {matrices}"), expected, 1e-4)


def test_coefficients_are_linear_between_fnirts_own_voxels(run, image):
    from fsl.data.image import Image
    from fsl.transform import fnirt

    shutil.copy(STORED_FILES / "fsl/coefficients.nii", "coef.nii")
    header = nib.load("coef.nii").header
    shape = tuple(int(header[f"qoffset_{axis}"]) for axis in "xyz")
    grid = (shape, (-float(header["intent_p1"]), float(header["intent_p2"]), float(header["intent_p3"])))
    save("own", np.zeros(shape, np.uint8), grid[1])
    spline = fnirt.readFnirt("coef.nii", Image("in.nii.gz"), Image("own.nii.gz"))
    positions = spline.asDeformationField(defType="absolute").data
    at = back(OTHER, fsl_mm())
    mm = np.stack([read_at(positions[..., axis], at, grid, fill=1e6) for axis in range(3)], -1)
    expected = read_at(image, mm)
    assert expected.any()
    assert_close(run(f"{APPLYWARP} -w coef --postmat=b.mat"), expected, 1e-4)


def test_a_series_takes_stacked_matrices_and_a_mask(run, image, rng):
    save("in", np.stack([image, image], -1), INPUT[1])
    np.savetxt("both.mat", np.vstack([MATRIX, OTHER]))
    mask = save("mask", noise(rng, REFERENCE[0]), np.abs(REFERENCE[1]))
    frames = [read_at(image, back(OTHER @ each, fsl_mm())) * mask[::-1] for each in (MATRIX, OTHER)]
    assert_close(run(f"{APPLYWARP} --premat=both.mat --postmat=b.mat -m mask"), np.stack(frames, -1), 1e-4)


def test_fsloutputtype_replaces_the_extension(run, image, monkeypatch):
    monkeypatch.setenv("FSLOUTPUTTYPE", "NIFTI")
    assert_close(run("applywarp --in=in.nii --ref=in --out=out.nii.gz --usesqform", "out.nii"), image, 0)
    assert not Path("out.nii.gz").exists()


@pytest.mark.parametrize(
    "line", [f"{FLIRT} -applyxfm -init a.mat", f"{APPLYWARP} --premat=a.mat --postmat=b.mat"]
)
def test_the_printed_command_differs_only_in_the_edge_that_its_comment_names(cli, image, line):
    printed = cli("as", "--dry-run", *line.split()).stdout
    assert not Path("out.nii.gz").exists() and "centre" in printed.partition("#")[2]
    cli(*shlex.split(printed, comments=True)[1:])
    mm = back(MATRIX if "flirt" in line else OTHER @ MATRIX, fsl_mm())
    expected = read_at(image, mm, fill=background(image) * ("flirt" in line), margin=0.5)
    assert_close(nib.load("out.nii.gz").get_fdata(), expected, 1e-4)


@pytest.mark.parametrize(
    ("line", "named"),
    [
        (f"{FLIRT} -init a.mat -dof 6", "without -applyxfm"),
        (f"{FLIRT} -applyxfm -interp sinc -omat out.mat", "sinc"),
        (f"{FLIRT} -applyisoxfm 2.4", "-noresampblur"),
        (f"{FLIRT} -applyisoxfm 0", "-applyisoxfm 0"),
        (f"{FLIRT} -applyxfm -paddingsize 2", "-paddingsize 2"),
        (f"{FLIRT} -applyxfm -fieldmap map", "-fieldmap"),
        (f"{FLIRT} -applyxfm -init", "-init"),
        (f"{FLIRT} -applyxfm -bogus", "-bogus"),
        ("flirt -in in -ref ref -applyxfm", "-out"),
        (f"{APPLYWARP} --interp=sinc", "sinc"),
        (f"{APPLYWARP} -s", "--super"),
        (f"{APPLYWARP} --superlevel=a", "--superlevel"),
        (f"{APPLYWARP} --paddingsize=1", "--paddingsize"),
        (f"{APPLYWARP} --abs --rel", "--abs"),
        (f"{APPLYWARP} -m in", "--mask"),
        (f"{APPLYWARP} -w missing", "missing"),
        ("aplywarp", "Did you mean 'applywarp'?"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(refused, image, line, named):
    refused(f"as {line}", named)
