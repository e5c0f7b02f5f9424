"""Each common mistake draws one warning with the way out, and a correct job draws none."""

import json
import shutil

import nibabel as nib
import numpy as np
import pytest
from helpers import indices, nifti, noise, random_volume, saved

import warpcli

pytestmark = pytest.mark.filterwarnings("ignore::warpcli.WarpWarning")
SUBJECT = "subjects/sub-01"
AFFINE, WARP, BACK = (
    f"{SUBJECT}/{name}" for name in ("0GenericAffine.mat", "1Warp.nii.gz", "1InverseWarp.nii.gz")
)
T1 = f"{SUBJECT}/T1w.nii.gz"


@pytest.fixture(autouse=True)
def in_sample_data(monkeypatch, sample_data):
    monkeypatch.chdir(sample_data)


def only_warning(result):
    (warning,) = result.warnings
    assert "\n" not in warning
    return warning


@pytest.mark.slow
@pytest.mark.parametrize(
    ("image", "chain", "options"),
    [
        (T1, [AFFINE, WARP], {}),
        ("template.nii.gz", [BACK, f"{AFFINE},invert"], {"reference": T1, "interp": "bspline"}),
        ("atlas.nii.gz", ["rotate:10"], {"interp": "label"}),
        ("atlas.nii.gz", ["flip:x"], {}),
        ("atlas.nii.gz", [], {"interp": "nearest", "spacing": 9}),
        (f"{SUBJECT}/bold.nii.gz", [f"{SUBJECT}/motion.txt", AFFINE, WARP], {}),
        ("card.png", ["scale:20"], {}),
        ("card.png", ["scale:0.1"], {"antialias": True}),
        ("card.png", ["scale:0.5", "rotate:45"], {"fit": True}),
        ("card.png", ["translate:5000,0"], {"padding": "periodic"}),
        ("photos/desk.jpg", ["pixel:photos/desk_homography.txt"], {"shape": (400, 300)}),
    ],
)
def test_a_correct_job_draws_none(engine, image, chain, options):
    assert warpcli.apply(image, chain, strict=True, **options, **engine).warnings == []


def test_an_empty_result_gives_both_extents(engine):
    volume = nifti(noise(np.random.default_rng(0), (10, 10, 10)), np.diag([2.0, 2, 2, 1]))
    warning = only_warning(warpcli.apply(volume, "translate:100,0,0", **engine))
    assert "reads x -101 to -81, y -1 to 19, z -1 to 19 mm" in warning
    assert "spans x -1 to 19," in warning


def test_a_slice_inside_a_volume_overlaps_it_either_way(rng):
    volume, thin = random_volume(rng, (40, 40, 40)), random_volume(rng, (12, 12, 1))
    assert (
        warpcli.apply(thin, reference=volume).warnings == warpcli.apply(volume, reference=thin).warnings == []
    )


def test_forms_that_disagree(rng, tmp_path):
    volume = random_volume(rng)
    volume.set_qform(np.eye(4), 1, update_affine=False)
    assert "qform" in only_warning(warpcli.apply(saved(volume, tmp_path / "in.nii")))


def test_strict_makes_a_warning_exit_2_with_no_output(cli, sample_data, tmp_path):
    shutil.copy("card.png", old := tmp_path / "out.png")
    job = ("apply", "card.png", old, "-t", "scale:0.2", "--overwrite")
    refused = cli(*job, "--strict")
    assert (refused.exit_code, "--antialias" in refused.stderr) == (2, True)
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [(sample_data / "card.png").read_bytes()]
    assert len(json.loads(cli(*job, "--json").stdout)["warnings"]) == 1
    assert cli(*job, "--strict", "--ignore", "shrinking,labels").exit_code == 0


def test_strict_names_the_check_that_ignore_takes(cli, tmp_path):
    assert (
        "--ignore shrinking"
        in cli("apply", "card.png", tmp_path / "a.png", "-t", "scale:0.2", "--strict").stderr
    )


def test_strict_lets_fnirts_coefficients_through(sample_data):
    stored = sample_data.parent / "tests" / "stored" / "fsl"
    chain, options = stored / "coefficients.nii", {"reference": stored / "left.nii.gz", "ignore": "shrinking"}
    assert warpcli.apply(stored / "right.nii.gz", chain, strict=True, **options).warnings == []


@pytest.mark.parametrize("strict", [True, 1, "yes"])
def test_strict_stops_a_batch_at_a_warning_about_its_plan(tmp_path, sample_data, strict):
    (tmp_path / "jobs.csv").write_text(
        f"input,output,interpolation\n{sample_data / 'card.png'},a.png,cubic\n"
    )
    with pytest.raises(warpcli.InputError, match="To set interp"):
        warpcli.batch(manifest=tmp_path / "jobs.csv", strict=strict)


def test_a_companion_that_warns_does_so_before_any_file_is_written(rng, tmp_path):
    volume = nib.Nifti1Image(noise(rng, (6, 6, 6)), None)
    result = warpcli.apply(volume, output=tmp_path / "a.nii", coverage=tmp_path / "mask.mgz", dry_run=True)
    assert any("mask.mgz cannot say" in warning for warning in result.warnings)


def test_a_companion_with_no_folder_to_go_in_leaves_no_output(cli, tmp_path):
    (file := tmp_path / "file").touch()
    refused = cli("apply", "card.png", tmp_path / "out.png", "--coverage", file / "mask.png")
    assert (refused.exit_code, list(tmp_path.iterdir())) == (2, [file])


@pytest.mark.parametrize("reduce", ["mean", "add"])
def test_a_splat_that_lands_nowhere(engine, reduce):
    black = np.zeros((8, 8), np.float32)
    assert "lands on the output" in only_warning(
        warpcli.splat(black, "translate:50,0", reduce=reduce, **engine)
    )
    assert warpcli.splat(black, "translate:5,0", reduce=reduce, **engine).warnings == []


@pytest.mark.parametrize("memory", [None, "4M"])
def test_a_large_field_that_covers_little_draws_no_false_warning(rng, tmp_path, memory):
    volume = noise(rng, (64, 64, 64))
    positions = indices(volume.shape)[..., ::-1].astype(np.float32) + 0.3
    np.save(tmp_path / "moves.npy", np.full_like(positions, 0.3))
    chain = [f"pixel:{tmp_path / 'moves.npy'},outside=fill", "scale:0.3"]
    assert "shrinks 3.33 times" in only_warning(warpcli.apply(volume, chain, memory=memory))
    # As tools mark the voxels that have no source.
    positions[np.linalg.norm(positions - [28, 30, 34], axis=-1) > 28] = -1000
    np.save(tmp_path / "positions.npy", positions)
    assert not warpcli.apply(volume, f"pixel:{tmp_path / 'positions.npy'},absolute", memory=memory).warnings
