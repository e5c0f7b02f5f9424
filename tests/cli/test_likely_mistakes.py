"""A likely mistake is answered with its cause, and following the hint makes the line work."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

# In the subject's folder. `<wrong|mended>` marks what following the hint changes.
T1 = "apply T1w.nii.gz a.nii.gz"
EPI = "apply epi.nii.gz a.nii.gz"
SECTION = "apply ../../sections/moving.png a.png"
PAIRS = "../../sections/pairs.csv"
BEADS = "apply ../../stack/beads.ome.tif a.ome.tif"
ANTS = "antsApplyTransforms -i T1w.nii.gz -r T1w.nii.gz -o a.nii.gz"
AFFINE = "0GenericAffine.mat"
MISTAKES = {
    f"{T1} --spacing <4 4 4|4,4,4>": "with no space: --spacing 4,4,4",
    f"{T1} --crop <1:9, 2:9, 3:|1:9,2:9,3:>": "with no space: --crop 1:9,2:9,3:",
    f"{T1} -t translate:<1 2 3|1,2,3>": "with no space: -t translate:1,2,3",
    f"{T1} <--voxel-size|--spacing> 4": "Did you mean '--spacing'?",
    f"{T1} <--target|--reference> sbref.nii.gz": "Did you mean '--reference'?",
    f"{T1} --spacing 4 <--shape|--canvas> 9,9,9": "use --spacing with --canvas",
    f"{T1} <--crop|--crop-to> labels.nii.gz": "For a mask, use --crop-to",
    f"{T1} --crop 1:9,1:9 <|--ndim 2>": "To leave z alone, add --ndim 2",
    f"{T1} <--reorient|--orient> LAS": "use --orient",
    f"{T1} <--padding|--margin> 5": "To add voxels, use --margin",
    f"{T1} --margin <5mm|2>": "counts the output's voxels",
    f"{SECTION} --shape <200|200,auto>": "200,auto keeps the proportions",
    f"{SECTION} <--rotate 30|-t rotate:30>": "It is a transform: -t rotate:",
    "apply <-i T1w.nii.gz -o|T1w.nii.gz> a.nii.gz": "Give INPUT OUTPUT with no flag",
    "apply ../../ct</IM0001.dcm ../../ct/IM0002.dcm|> a.nii.gz": "For slices, name their folder",
    "apply ../../ct</*.dcm|> a.nii.gz": "Only batch and run expand patterns",
    "apply ../../ct a<.dcm|.nii.gz>": "reads but does not write. Write .nii.gz",
    "apply ../../ct a.nii.gz --series <1|2>": "has no series 1, only 2",
    f"{T1} -t {AFFINE} <|-t> 1Warp.nii.gz": "Give each transform its own -t",
    f"{T1} -t {AFFINE}< --invert|,invert>": "as in -t FILE,invert",
    f"{T1} -t <velocity:velocity.nii.gz|pixel:velocity.nii.gz,velocity>,resize": "FORMAT:FILE,velocity",
    f"{EPI} <--fieldmap |-t fieldmap:>fieldmap.nii.gz": "-t fieldmap:FILE",
    f"{EPI} -t <|fieldmap:>fieldmap.nii.gz": "A B0 map in Hz is fieldmap:fieldmap.nii.gz",
    f"{EPI} -t fieldmap:fieldmap.nii.gz,readout=<40|0.04>": "in seconds",
    f"{T1} -t fieldmap:fieldmap.nii.gz<|,pe=j-,readout=0.035>": "as in ,pe=j-,readout=0.035",
    f"{SECTION} -t <tps:{PAIRS}|landmarks:{PAIRS},model=tps>": "landmarks:FILE,model=tps",
    f"{SECTION} -t landmarks:{PAIRS},<|model=>rigid": "Did you mean 'model=rigid'?",
    f"{SECTION} -t <bigwarp|landmarks>:{PAIRS}": "is landmarks:FILE",
    "apply ../../<card.png|photos/desk.jpg> a.png -t lens:../../photos/camera.yml": "pictures of 560x420",
    f"{BEADS} -t <|translate:>../../stack/drift.csv": "A table of shifts is translate:",
    f"{BEADS} --ndim 2 -t pixel:../../stack/dyes.npy<|,per=channel>": "The count fits ,per=channel",
    f"<apply|points> tracts.tck a.tck -t {AFFINE}": "Move it with warpcli points",
    f"<apply|points> ../../landmarks.csv a.csv -t {AFFINE}": "Move it with warpcli points",
    f"<points|apply> T1w.nii.gz a.nii.gz -t {AFFINE}": "is an image, not a file of points",
    f"<|as> {ANTS}": "warpcli as antsApplyTransforms",
    f"as <{ANTS} --dry-run|--dry-run {ANTS}>": "Put it before the tool's name",
    f"<as applywarp -i T1w -r T1w -o a -w|{T1} -t> 1Warp.nii.gz": "Use warpcli apply with -t 1Warp.nii.gz",
    f"<as flirt -in T1w -ref T1w -out a -applyxfm -init|{T1} -t> {AFFINE}": "says that it is itk, not fsl",
    "batch T1w.nii.gz --dry-run <-o|--out-dir> out": "Did you mean '--out-dir'?",
    "<|run> jobs/p.yaml --dry-run": "warpcli run jobs/p.yaml",
    "run jobs/p.yaml --dry-run --set scan=<|../>labels.nii.gz": "Relative paths count from jobs",
}
STEP_MISTAKES = {
    'crop: <1:9,2:,3:|"1:9,2:,3:">': 'Quote it, as in "1:9,2:,3:"',
    'crop: [1:9, <2:|"2:">, 3:9]': "ends in a colon",
    "crop: [<1, 9, 1, 9, 1, 9|1:9, 1:9, 1:9>]": "cannot be '1,9,1,9,1,9'. Give START:END",
    f"transform: ../{AFFINE}<\n    invert: true|,invert>": '"FILE,invert"',
    f"transform: <|../>{AFFINE}": "paths count from that file's folder",
}


def both_ways(text):
    return (re.sub(r"<(.*)\|(.*)>", side, text, flags=re.DOTALL) for side in (r"\1", r"\2"))


@pytest.fixture
def in_subjects_folder(sample_data, tmp_path, monkeypatch):
    shutil.copytree(sample_data, tmp_path / "samples")
    monkeypatch.chdir(folder := tmp_path / "samples/subjects/sub-01")
    (folder / "jobs").mkdir()
    pipeline = 'vars: {scan: ../T1w.nii.gz}\nsteps: {a: {input: "{scan}", output: a.nii}}'
    (folder / "jobs/p.yaml").write_text(pipeline)


@pytest.mark.parametrize(("line", "words"), MISTAKES.items())
@pytest.mark.usefixtures("in_subjects_folder")
def test_the_hint_mends_the_line(cli, line, words):
    wrong, mended = (cli(*shlex.split(typed)) for typed in both_ways(line))
    assert wrong.exit_code == 2 and words in wrong.stderr
    assert mended.exit_code == 0 and "Warning" not in mended.stderr, mended.stderr


@pytest.mark.slow
@pytest.mark.parametrize(("text", "words"), STEP_MISTAKES.items())
@pytest.mark.usefixtures("in_subjects_folder")
def test_the_hint_mends_the_step(cli, text, words):
    def run(lines):
        step = "steps:\n  a:\n    input: ../T1w.nii.gz\n    output: a.nii\n    "
        Path("jobs/p.yaml").write_text(step + lines)
        return cli("run", "jobs/p.yaml", "--strict")

    wrong, mended = map(run, both_ways(text))
    assert wrong.exit_code and words in wrong.stderr
    assert mended.exit_code == 0, mended.stderr


@pytest.mark.usefixtures("in_subjects_folder")
def test_one_slice_of_a_series_is_read_with_a_note_of_the_rest(cli):
    shutil.copy("../../ct/IM0026.dcm", "alone.dcm")
    among_others = cli("apply", "../../ct/IM0026.dcm", "a.nii", "--strict")
    assert among_others.exit_code == 0 and "name the folder ../../ct." in among_others.stderr
    assert "passed-over" not in cli("apply", "alone.dcm", "b.nii").stderr


@pytest.mark.usefixtures("in_subjects_folder")
def test_no_extension_is_offered_that_cannot_be_written(cli):
    offered = cli("apply", "../../ct", "ct").stderr.partition("Use one of:")[2].split()
    assert ".nii.gz" in offered and not {".dcm", ".mnc", ".brik"} & set(offered)
