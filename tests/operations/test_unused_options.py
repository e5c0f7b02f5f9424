"""An option that has no effect draws a note, and the same option where it acts draws none."""

import json
import shlex
import shutil
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
from PIL import Image

import warpcli
from warpcli.commands import COMMANDS
from warpcli.commands.parsing import declared
from warpcli.io.registry import FAMILY_OF, writer_heeds
from warpcli.operations.common.unused_link_options import WHY_UNUSED_IN_LINK
from warpcli.operations.common.unused_options import WHY_UNUSED
from warpcli.transforms.registry import FLAGS, KEYS


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch, rng):
    monkeypatch.chdir(tmp_path)
    colours = rng.integers(0, 256, (12, 16, 3), np.uint8)
    Image.fromarray(colours).save("p.png")
    Image.fromarray(colours).save("p.jpg")
    np.save("chw.npy", rng.random((3, 12, 16)))
    np.save("four_axes.npy", rng.random((5, 6, 8, 3)))
    np.save("hw.npy", rng.random((12, 16)))
    volume = rng.random((8, 9, 10), np.float32)
    nib.save(nib.Nifti1Image(volume, np.diag([2, 2, 2, 1.0])), "v.nii")
    nib.save(nib.Nifti1Image(volume[1:], np.diag([2.1, 2, 2, 1.0])), "other.nii")
    nib.save(nib.Nifti1Image(np.pad(volume[2:, 2:, 2:], (2, 0)), np.diag([2, 2, 2, 1.0])), "mask.nii")
    nib.save(nib.Nifti1Image(volume, np.eye(4) + 0.3 * np.eye(4, k=1)), "tilted.nii")
    field = nib.Nifti1Image(np.full((8, 9, 10, 1, 3), 0.3, np.float32), np.diag([2, 2, 2, 1.0]))
    field.header.set_intent("vector")
    nib.save(field, "warp.nii")
    shift = np.array([[1, 0, 0.25], [0, 1, 0.1]])
    np.save("m.npy", shift)
    np.savez("m.npz", a=shift, b=np.eye(3))
    np.save("flow.npy", np.full((2, 12, 16), 0.5))
    np.save("values.npy", [5.0])
    np.save("pts.npy", [[2.5, 3]])
    np.save("mm.npy", [[4.0, 5, 6]])
    Path("m.txt").write_text("1 0 0 1\n0 1 0 0\n0 0 1 0\n0 0 0 1\n")
    Path("pts.csv").write_text("x,y,mass\n2.5,3,7\n")


MOVED_POINTS = "points mm.npy o.npy -t rotate:30"
# The option, a job that does not use it, and a job that does. `@` is where the option goes.
CASES = [
    ("--fill 9", "resize p.png o.png --factor 2", "resize p.png o.png --factor 2 -p zeros"),
    ("--fill 9", "apply p.png o.png -t rotate:9 -p periodic", "apply p.png o.png -t rotate:9 -p cutoff"),
    (
        "--fill 9",
        "apply v.nii o.nii -t warp.nii -p border",
        "apply v.nii o.nii -t warp.nii,outside=fill -t translate:3,0,0 -p border",
    ),
    ("--fill 9", "scatter pts.csv o.npy -r hw.npy --onto", "scatter pts.csv o.npy -r hw.npy"),
    *(
        (option, "apply v.nii o.nii -t rotate:9 --header-only", "apply v.nii o.nii -t rotate:9")
        for option in ("--interp cubic", "--padding border", "--fill 9")
    ),
    ("--ties even", "sample p.png pts.csv o.csv", "sample p.png pts.csv o.csv -i nearest"),
    ("--antialias", "apply p.png o.png --shape 9,7 -i nearest", "apply p.png o.png --shape 9,7"),
    ("--clip", "resize hw.npy o.npy --factor 2", "resize hw.npy o.npy --factor 2 -i cubic"),
    ("--clip", "resize hw.npy o.npy --factor 2 -i label", "resize hw.npy o.npy --factor 2 -i bspline2"),
    ("--align-corners", "apply p.png o.png --shape 32,24", "apply p.png o.png -t rotate:30 -p reflection"),
    ("--align-corners", "splat p.png o.png -t pixel:m.npy", "splat p.png o.png -t theta:m.npy"),
    (
        "--align-corners",
        "convert o.txt -t pixel:m.npy --source p.png --to pixel",
        "convert o.txt -t pixel:m.npy --source p.png --to theta",
    ),
    ("--quality 20", "apply p.jpg o.png -t flip:x", "apply p.png o.jpg -t flip:x"),
    ("--compression 9", "jacobian o.nii -t warp.nii", "jacobian o.nii.gz -t warp.nii"),
    ("--compression 9", "convert o.txt -t world:m.txt --to itk", "convert o.nii.gz -t warp.nii --to itk"),
    ("--ndim 3", "apply p.png o.png -t flip:x", "apply chw.npy o.npy -t flip:x"),
    ("--ndim 2", "apply v.nii o.nii -t world:m.txt", "resize four_axes.npy o.npy --factor 2"),
    ("--channels first", "apply p.png o.png -t flip:x", "apply p.png o.npy -t flip:x"),
    ("--channels first", "apply hw.npy o.npy -t flip:x", "apply hw.npy o.npy -t flip:x -r chw.npy"),
    ("--channels first", "info v.nii", "info chw.npy"),
    ("--column mass2", "sample hw.npy pts.npy o.npy", "sample p.png pts.csv o.csv"),
    (
        "--column mass",
        "scatter pts.csv o.npy -r hw.npy --values values.npy",
        "scatter pts.csv o.npy -r hw.npy",
    ),
    *(
        (option, f"{MOVED_POINTS} --source v.nii", f"{MOVED_POINTS} --source v.nii --voxel")
        for option in (
            *("--fit", "--shape 5,5,5", "--spacing 3", "--orient LAS"),
            *("--crop 1:,:,:", "--crop-to mask.nii", "--margin 1", "--canvas 4,4,4"),
        )
    ),
    ("--deoblique", "convert o.txt -t world:m.txt --to itk", f"{MOVED_POINTS} --source tilted.nii --voxel"),
    (",key=a", "apply p.png o.png -t pixel:m.npy@", "apply p.png o.png -t pixel:m.npz@"),
    (
        ",components=first",
        "apply v.nii o.nii -t world:warp.nii@",
        "convert o.npy --to grid --source p.png -t pixel:flow.npy@ -t pixel:flow.npy@",
    ),
    (",modulate", "jacobian o.nii -t scale:2@ -r v.nii", "apply v.nii o.nii -t scale:1.1@"),
    (",target=other.nii", "apply v.nii o.nii -t warp.nii@", "apply v.nii o.nii -t world:m.txt@"),
    (
        ",target=other.nii",
        "apply v.nii o.nii -r v.nii -t world:m.txt@",
        "apply v.nii o.nii -r v.nii -t pixel:m.txt@",
    ),
    (",source=other.nii", "apply v.nii o.nii -t world:m.txt@", "apply v.nii o.nii -t world:m.txt@,invert"),
]
# Both readings of a field that is the same everywhere agree.
SAME_EITHER_WAY = {",components=first"}


def outcome(cli, job, option):
    """Run a job with an option, and return its notes and what it made."""
    line = job.replace("@", option) if "@" in job else f"{job} {option}"
    result = cli(*shlex.split(line))
    made = [result.stdout, *(path.read_bytes() for path in Path().glob("o.*"))]
    for path in Path().glob("o.*"):
        path.unlink()
    return result.exit_code, [line for line in result.stderr.splitlines() if "[unused]" in line], made


@pytest.mark.parametrize(("option", "job"), [case[:2] for case in CASES])
def test_an_option_that_changes_nothing_draws_one_note_that_strict_lets_pass(cli, option, job):
    job += " --strict" * (not job.startswith("info"))
    status, (note,), made = outcome(cli, job, option)
    assert status == 0
    assert f"{option.lstrip(',').split()[0].partition('=')[0]}" in note.partition("has no effect")[0]
    assert outcome(cli, job, "") == (0, [], made)


@pytest.mark.parametrize(("option", "job"), [case[::2] for case in CASES])
def test_an_option_that_changes_the_result_draws_none(cli, option, job):
    status, notes, made = outcome(cli, job, option)
    assert (status, notes) == (0, [])
    assert option in SAME_EITHER_WAY or outcome(cli, job, "")[2] != made


@pytest.mark.parametrize(
    "job",
    [
        "apply v.nii o.nii -t flip:x --ndim 3 --ties auto --no-antialias --compression 0 --threads 1",
        "apply p.png o.png -t flip:x --ndim 2 --channels last -p border --fill 0 --level 0 --overwrite",
        "apply v.nii o.nii -t warp.nii,target=v.nii,source=v.nii",
        "resize p.png o.png --factor 2 -i nearest",
        "info p.png chw.npy --channels first",
    ],
)
def test_a_value_that_agrees_with_what_happens_draws_none(cli, job):
    assert outcome(cli, job, "")[:2] == (0, [])


def test_a_target_that_is_not_needed_may_still_be_missing(cli):
    status, notes, _ = outcome(cli, "apply v.nii o.nii -t warp.nii,target=gone.nii", "")
    assert (status, len(notes)) == (0, 1)


def test_info_says_that_a_transform_has_no_levels():
    assert "--level has no effect" in warpcli.info("warp.nii", level=1).warnings[0]


def test_an_array_in_memory_is_not_compressed():
    assert "in memory" in warpcli.apply("p.png", "flip:x", compression=5).warnings[0]


@pytest.mark.parametrize("extension", [name for name, family in FAMILY_OF.items() if family.write])
@pytest.mark.parametrize(("option", "values"), [("quality", (10, 90)), ("compression", (0, 9))])
def test_a_familys_record_says_which_files_an_option_changes(extension, option, values):
    if FAMILY_OF[extension].extra:
        pytest.importorskip(FAMILY_OF[extension].extra)
    ramp, sizes = np.add.outer(np.arange(90), np.arange(90) ** 2 // 60).astype(np.uint8), []
    if extension == ".seg.nrrd":
        ramp = nib.Nifti1Image(ramp[..., None].repeat(5, 2), np.eye(4))
    for value in values:
        warpcli.apply(ramp, output=f"{value}/o{extension}", **{option: value})
        sizes.append(sum(path.stat().st_size for path in Path(str(value)).rglob("*") if path.is_file()))
    assert (sizes[0] != sizes[1]) == writer_heeds(f"o{extension}", option)


def notes_in_report():
    rows = json.loads(Path("report.json").read_text())
    return [sum("[unused]" in text for text in row["warnings"]) for row in rows]


def test_a_step_draws_no_note_for_what_it_inherits():
    Path("p.yaml").write_text(
        "defaults: {input: p.png, transform: 'pixel:m.npy,key=a', quality: 80, fill: 9, padding: border}\n"
        "steps: {inherits: {output: a.png}, states: {output: b.png, quality: 80}}"
    )
    warpcli.run("p.yaml", report="report.json", strict=True, jobs=1)
    assert notes_in_report() == [0, 1]


@pytest.mark.slow
def test_a_batch_draws_no_note_for_an_option_that_suits_some_of_its_files():
    for inputs, notes in ((["p.png", "p.jpg", "chw.npy"], [0, 0, 0]), (["p.png"], [2])):
        warpcli.batch(
            inputs, "flip:x", out_dir="out", quality=80, channels="first", report="report.json", jobs=1
        )
        assert notes_in_report() == notes
        shutil.rmtree("out")
        Path("report.json").unlink()


def test_a_manifest_that_names_every_output_has_no_use_for_out_name():
    for table, notes in (("input,output\np.png,a.png\n", 1), ("input,out_dir\np.png,a\n", 0)):
        Path("jobs.csv").write_text(table)
        assert len(warpcli.batch(manifest="jobs.csv", out_name="b.png", dry_run=True).warnings) == notes


def test_printing_the_schema_says_that_it_runs_no_pipeline():
    assert "p.yaml is not used" in warpcli.run("p.yaml", schema=True).warnings[0]
    assert not warpcli.run(schema=True).warnings


NEVER_NOTED = {
    "they say how to run, and are often set for every job": "ignore strict device engine threads memory "
    "overwrite resume dry_run fail_fast jobs",
    "they act wherever they are not refused": "dtype factor preview coverage header_only "
    "modulate reorient layout bvecs scheduler to order reduce onto values stride kernel_size range log only "
    "report foreach manifest set step lps",
    "they act, or state what is so anyway": "source target reference voxel field absolute levels",
    "batch and run speak of these themselves": "out_dir out_name schema",
}
NEVER_NOTED_IN_LINK = {"invert", "absolute", "outside", "order", "per", "center", "size"}
NEVER_NOTED_IN_LINK |= {"velocity", "steps", "resize", "pe", "readout", "model"}


def test_every_option_has_been_considered():
    """A new option needs a row in `WHY_UNUSED` and in `CASES`, or a place in `NEVER_NOTED`."""
    options = {name for command in COMMANDS.values() for name in declared(command.options)}
    assert options == {*WHY_UNUSED, *" ".join(NEVER_NOTED.values()).split()}
    assert {*FLAGS, *KEYS} == {*WHY_UNUSED_IN_LINK, *NEVER_NOTED_IN_LINK}
    tried = {option.strip(",-").split()[0].partition("=")[0].replace("-", "_") for option, *_ in CASES}
    assert tried | {"level", "series"} == {*WHY_UNUSED, *WHY_UNUSED_IN_LINK}
