"""YAML pipelines: the examples in configs/, what a file means, and what is refused."""

import json
import os
import re
import textwrap
from dataclasses import replace
from pathlib import Path

import jsonschema
import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
import yaml
from helpers import PROJECT, assert_close, assert_same, indices, move, scipy_at
from PIL import Image

import warpcli
from warpcli.commands import COMMANDS

ROOT = PROJECT
CONFIGS = sorted((ROOT / "configs").glob("*.yaml"))
PICTURE = np.arange(1, 26, dtype=np.float32).reshape(5, 5)
STEP = "steps:\n  a:\n    input: in/01.npy\n    output: out/a.npy\n"


@pytest.fixture
def example(tmp_path):
    """Run one of configs/ into a scratch folder."""

    def run(name):
        result = warpcli.run(ROOT / "configs" / f"{name}.yaml", set={"out": tmp_path}, device="cpu", jobs=1)
        assert (result.details["failures"], result.warnings) == ([], [])
        return tmp_path

    return run


@pytest.fixture
def study(tmp_path, monkeypatch):
    """A folder with `in/01.npy` and `in/007.npy`, which is not the working one."""
    folder = tmp_path / "study"
    (folder / "in").mkdir(parents=True)
    np.save(folder / "in/01.npy", PICTURE)
    np.save(folder / "in/007.npy", 7 * PICTURE)
    (folder / "subjects.csv").write_text("sub\n01\n007\n")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("WARPCLI_DEVICE", "cpu")
    return folder


@pytest.fixture
def run(cli, study):
    def run(text, *options):
        (study / "p.yaml").write_bytes(textwrap.dedent(text).encode())
        return cli("run", "study/p.yaml", "--jobs", 1, *options)

    return run


@pytest.fixture
def planned(run):
    def jobs(text, *options):
        result = run(text, "--dry-run", "--json", *options)
        assert result.exit_code == 0, result.stderr
        return json.loads(result.stdout)["jobs"]

    return jobs


def outputs(jobs):
    return [Path(job["output"]).stem for job in jobs]


def itk_registration(subject):
    field = sitk.ReadImage(subject / "1Warp.nii.gz", sitk.sitkVectorFloat64)
    affine = sitk.ReadTransform(subject / "0GenericAffine.mat")
    return [affine, sitk.DisplacementFieldTransform(field)]


def itk_resampled(image, transforms, reference, kernel=sitk.sitkLinear):
    chain, grid = sitk.CompositeTransform(transforms), sitk.ReadImage(reference)
    return sitk.GetArrayFromImage(sitk.Resample(image, grid, chain, kernel, 0, sitk.sitkFloat64)).T


def itk_jacobian(transforms, reference):
    """Central differences of where ITK's chain puts each voxel."""
    maker, grid = sitk.TransformToDisplacementFieldFilter(), sitk.ReadImage(reference)
    maker.SetReferenceImage(grid)
    field = sitk.GetArrayFromImage(maker.Execute(sitk.CompositeTransform(transforms))).transpose(2, 1, 0, 3)
    lps_from_index = np.reshape(grid.GetDirection(), (3, 3)) * grid.GetSpacing()
    slopes = np.stack(np.gradient(field, axis=(0, 1, 2)), -1) @ np.linalg.inv(lps_from_index)
    return np.linalg.det(np.eye(3) + slopes)


def voxels(path):
    return nib.load(path).get_fdata()


@pytest.mark.slow
def test_the_photos_come_out_as_the_flat_card(example, sample_data):
    out, card = (
        example("rectify_photos"),
        np.asarray(Image.open(sample_data / "card.png").convert("L"), float),
    )
    for place in ("desk", "floor", "wall"):
        flat = np.asarray(Image.open(out / f"{place}.png").convert("L"), float)
        photo = Image.open(sample_data / f"photos/{place}.jpg").convert("L")
        photo_from_card = np.linalg.inv(np.loadtxt(sample_data / f"photos/{place}_homography.txt"))
        positions = move(photo_from_card, indices((300, 400))[..., ::-1])[..., ::-1]
        assert np.abs(flat - scipy_at(photo, positions, order=3)).mean() < 1
        assert np.corrcoef(flat.ravel(), card.ravel())[0, 1] > 0.9


@pytest.mark.slow
def test_the_subjects_land_on_the_template_as_itk_puts_them(example, sample_data):
    out, template = example("subjects_to_template"), sample_data / "template.nii.gz"
    atlas = voxels(sample_data / "atlas.nii.gz")
    for name in ("sub-01", "sub-02"):
        subject = sample_data / "subjects" / name
        expected = itk_resampled(sitk.ReadImage(subject / "T1w.nii.gz"), itk_registration(subject), template)
        assert_close(voxels(out / f"{name}_T1w.nii.gz"), expected, atol=0.6)
        assert (voxels(out / f"{name}_labels.nii.gz") == atlas)[atlas > 0].mean() > 0.9
        assert_close(
            voxels(out / f"{name}_jacobian.nii.gz")[atlas > 10],
            itk_jacobian(itk_registration(subject), template)[atlas > 10],
            atol=0.02,
        )


@pytest.mark.slow
def test_the_atlas_comes_back_as_each_subjects_labels(example, sample_data):
    out = example("atlas_to_subjects")
    for name in ("sub-01", "sub-02"):
        truth = voxels(sample_data / "subjects" / name / "labels.nii.gz")
        assert (voxels(out / f"{name}_atlas.nii.gz") == truth)[truth > 0].mean() > 0.9


@pytest.mark.slow
def test_each_frame_of_the_series_lands_as_itk_puts_it(example, sample_data):
    out, subject = example("series_with_motion"), sample_data / "subjects/sub-01"
    series, warped = sitk.ReadImage(subject / "bold.nii.gz"), voxels(out / "sub-01_bold.nii.gz")
    motions = re.findall(r"\nParameters:(.*)\nFixedParameters:(.*)", (subject / "motion.txt").read_text())
    assert len(motions) == warped.shape[3] == 6
    for frame, (numbers, centre) in enumerate(motions):
        motion = sitk.AffineTransform(3)
        motion.SetParameters([float(word) for word in numbers.split()])
        motion.SetCenter([float(word) for word in centre.split()])
        chain = [motion, *itk_registration(subject)]
        expected = itk_resampled(series[:, :, :, frame], chain, sample_data / "template.nii.gz")
        assert_close(warped[..., frame], expected, atol=0.05, strays=5)
    assert voxels(out / "sub-01_mask.nii.gz")[voxels(sample_data / "atlas.nii.gz") > 10].all()


@pytest.mark.slow
def test_a_theta_gives_what_torch_gives(example, sample_data):
    import torch
    from torch.nn.functional import affine_grid, grid_sample

    out, card = example("network_theta"), np.array(Image.open(sample_data / "card.png").convert("RGB"), float)
    batch = torch.tensor(card).permute(2, 0, 1)[None]
    grid = affine_grid(torch.tensor(np.loadtxt(sample_data / "theta.txt"))[None], batch.shape, False)
    assert_close(np.load(out / "grid.npy").squeeze(), grid[0].numpy(), atol=1e-5)
    for edge in ("zeros", "border", "reflection"):
        expected = grid_sample(batch, grid, padding_mode=edge, align_corners=False)[0].permute(1, 2, 0)
        assert_close(np.asarray(Image.open(out / f"card_{edge}.png"), float), expected.numpy(), atol=0.6)


@pytest.mark.parametrize("config", CONFIGS, ids=lambda path: path.stem)
def test_the_examples_write_only_below_the_ignored_folder(config):
    for job in warpcli.run(config, dry_run=True).details["jobs"]:
        assert Path(job["output"]).resolve().parent == ROOT / "out" / config.stem


def test_the_schema_takes_the_examples_and_marks_mistakes(cli):
    schema = json.loads(cli("run", "--schema").stdout)
    jsonschema.Draft7Validator.check_schema(schema)
    validator = jsonschema.Draft7Validator(schema)
    manual = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/batches.md").read_text(), re.DOTALL)
    for text in (*(path.read_text() for path in CONFIGS), manual[0], STEP + "    align_corners: yes"):
        validator.validate(yaml.safe_load(text))
    for line in (
        "interpol: linear",
        "interp: lnear",
        "log: true",
        "command: info",
        "transform: [{rotate: 3}]",
    ):
        assert not validator.is_valid(yaml.safe_load(f"{STEP}    {line}"))


@pytest.mark.slow
@pytest.mark.parametrize("crop", ['"1:4,2:"', "[[1, 4], [2, null]]", '[[1, "{end}"], "2:"]'])
def test_a_crop_is_text_or_pairs(run, study, crop):
    text = f"{STEP}    foreach: {{end: 4}}\n    crop: {crop}"
    jsonschema.validate(yaml.safe_load(text), warpcli.run(schema=True).details["schema"])
    assert run(text).exit_code == 0
    assert_same(np.load(study / "out/a.npy"), PICTURE[2:, 1:4])


def test_a_path_that_climbs_out_of_the_files_folder_is_printed_without_it(run):
    result = run(STEP.replace("out/a.npy", "../out/a.npy"), "--report", "report.csv")
    assert "done out/a.npy" in result.stderr
    assert ".." not in result.stderr + Path("report.csv").read_text()


@pytest.mark.skipif(os.name == "nt", reason="needs symbolic links")
def test_a_path_that_climbs_out_of_a_linked_folder_still_means_the_real_parent(cli, study):
    (study / "configs").mkdir()
    (study / "configs/p.yaml").write_text(STEP.replace(": in/", ": ../in/").replace(": out/", ": ../out/"))
    Path("link").symlink_to(study / "configs")
    assert cli("run", "link/p.yaml", "--jobs", 1).exit_code == 0
    assert_same(np.load(study / "out/a.npy"), PICTURE)
    # Its record was written under one spelling, and is read under the other.
    assert "1 up to date" in cli("run", "study/configs/p.yaml", "--resume").stderr


def test_a_newly_declared_command_is_a_step_and_is_in_the_schema(planned, monkeypatch):
    monkeypatch.setitem(COMMANDS, "shrink", replace(COMMANDS["resize"], name="shrink"))
    text = STEP + "    command: shrink\n    factor: 0.5"
    assert [job["command"] for job in planned(text)] == ["shrink"]
    jsonschema.validate(yaml.safe_load(text), warpcli.run(schema=True).details["schema"])


def test_every_way_to_write_a_transform_moves_the_image_alike(run, study):
    (study / "a,invert.txt").write_text("1 0 1\n0 1 2\n")
    (study / "back.txt").write_text("1 0 -1\n0 1 -2\n")
    ways = [
        "translate:1,2",
        '["translate:1,0", "translate:0,2"]',
        "{format: translate, values: [1, 2]}",
        '{format: translate, values: "{one},{two}"}',
        '{format: pixel, values: [[1, 0, "{one}"], [0, 1, "{two}"]]}',
        '{format: pixel, values: ["1 0 1", "0 1 2"]}',
        '{format: pixel, file: "a,invert.txt"}',
        "{format: voxel, file: back.txt, invert: yes}",
        "pixel:back.txt,invert",
        '"{move}"',
    ]
    text = 'vars: {one: 1, move: "translate:{one},{two}"}\n'
    text += "defaults: {input: in/01.npy, foreach: {two: 2}}\nsteps:\n"
    text += "".join(f"  s{n}:\n    output: {n}.npy\n    transform: {way}\n" for n, way in enumerate(ways))
    assert run(text).exit_code == 0
    for number in range(len(ways)):
        assert_same(np.load(study / f"{number}.npy"), np.pad(PICTURE, ((2, 0), (1, 0)))[:5, :5])


def test_an_inverted_chain_is_reversed_with_each_link_inverted(planned):
    chains = """
chains:
  outer: [flip:x, {chain: inner, invert: true}, {chain: inner, invert: false}]
  inner: [rotate:90, "scale:2,invert"]
"""
    (job,) = planned(STEP + "    transform: {chain: outer, invert: true}" + chains)
    assert job["transforms"] == [
        "scale:2",
        "rotate:90,invert",
        "rotate:90",
        "scale:2,invert",
        "flip:x,invert",
    ]


def test_foreach_crosses_its_entries_and_keeps_values_as_text(planned):
    text = """
        steps:
          a:
            foreach:
              - subjects.csv
              - x: [010, no, 1.10]
            input: in/{sub}.npy
            output: out/{sub}_{x}.npy
    """
    assert outputs(planned(text)) == [f"{sub}_{x}" for sub in ("01", "007") for x in ("010", "no", "1.10")]
    assert outputs(planned(text, "--only", "sub=007", "--only", "x=no")) == ["007_no"]


def test_set_reaches_the_variables_that_use_a_variable(planned):
    text = """
        vars:
          name: "{prefix}-{sub}-{{prefix}}"
          prefix:
        steps:
          a: {input: "in/{sub}.npy", output: "{name}.npy"}
    """
    assert outputs(planned(text, "--set", "prefix=a=b,c")) == ["a=b,c-01-{prefix}", "a=b,c-007-{prefix}"]


def test_a_default_reaches_the_steps_that_have_its_key_and_yields_to_their_own(run, study):
    text = """
        defaults: {input: in/01.npy, transform: "translate:9,0", fill: 3, factor: 2, interp: nearest}
        steps:
          default: {output: default.npy}
          own: {output: own.npy, fill: 4}
          unset: {output: unset.npy, fill: null}
          resized: {output: resized.npy, command: resize}
    """
    assert run(text).exit_code == 0
    for name, fill in {"default": 3, "own": 4, "unset": 0}.items():
        assert_same(np.load(study / f"{name}.npy"), np.full_like(PICTURE, fill))
    assert_same(np.load(study / "resized.npy"), PICTURE.repeat(2, 0).repeat(2, 1))


@pytest.mark.slow
def test_the_command_lines_device_comes_before_the_files(run):
    text = STEP + "    device: cuda:99"
    assert run(text).exit_code == 1
    assert run(text, "--device", "cpu", "--threads", 1).exit_code == 0


def test_a_file_as_editors_save_it_gives_the_same_jobs(planned):
    text = STEP + "    transform: rotate:30\n    fit: true\n"
    assert planned("\ufeff---\n" + text.replace("\n", " \t\r\n") + "\r\n---\r\n") == planned(text)
    assert planned(text.replace("input: ", "input: &x ").replace("fit: true", "reference: *x")) == planned(
        text
    )


@pytest.mark.slow
def test_a_walk_through_a_folder_passes_over_the_outputs_in_it(run, planned):
    text = 'steps:\n  a: {input: in, output: "in/done/{stem}.npy"}'
    assert run(text).exit_code == 0
    assert [job["action"] for job in planned(text, "--resume")] == ["skip", "skip"]


DEPENDENT = """
    steps:
      first:
        foreach: subjects.csv
        input: in/{sub}.npy
        transform: flip:x
        output: one/{sub}.npy
      second:
        input: one/{sub}.npy
        transform: flip:y
        output: two/{sub}.npy
"""


def statuses(run, study, *options):
    result = run(DEPENDENT, "--report", study / "report.json", *options)
    return result.exit_code, [row["status"] for row in json.loads((study / "report.json").read_text())]


def test_a_dry_run_finds_the_outputs_that_are_not_yet_made(planned, study):
    assert [Path(job["input"]) for job in planned(DEPENDENT)[2:]] == [
        Path("study/one/01.npy"),
        Path("study/one/007.npy"),
    ]
    assert not (study / "one").exists()


def test_warping_an_earlier_output_works_and_warns(run, study):
    assert "interpolated twice" in run(DEPENDENT).stderr
    assert_same(np.load(study / "two/007.npy"), 7 * PICTURE[::-1, ::-1])


@pytest.mark.slow
def test_step_runs_only_the_steps_named_in_the_files_order(run, planned, study):
    assert run(DEPENDENT, "--step", "first").exit_code == 0
    assert not (study / "two").exists()
    assert [job["step"] for job in planned(DEPENDENT, "--step", "second")] == ["second"] * 2
    assert planned(DEPENDENT, "--step", "second", "--step", "first") == planned(DEPENDENT)


@pytest.mark.slow
def test_a_failure_skips_only_what_depends_on_it_and_resume_makes_it_up(run, study):
    (study / "in/01.npy").write_bytes(b"cut short")
    assert statuses(run, study) == (1, ["failed", "done", "skipped", "done"])
    np.save(study / "in/01.npy", PICTURE)
    assert statuses(run, study, "--resume") == (0, ["done", "skipped", "done", "skipped"])
    assert_same(np.load(study / "two/01.npy"), PICTURE[::-1, ::-1])


@pytest.mark.slow
def test_an_old_output_does_not_stand_in_for_a_subject_that_is_now_missing(run, study):
    assert run(DEPENDENT).exit_code == 0
    (study / "in/01.npy").unlink()
    assert statuses(run, study, "--overwrite") == (1, ["failed", "done", "skipped", "done"])


def doubling(count, line):
    return "".join(line.format(this=n + 1, last=n) for n in range(count))


REFUSALS = {
    # Keys and values.
    "unknown key": (STEP + "    interpol: cubic", 5, "Did you mean 'interp'?"),
    "another command's key": (STEP + "    command: points\n    interp: cubic", 6, "(points) has no key"),
    "unknown section": (STEP + "default:\n  fit: true", 5, "Did you mean 'defaults'?"),
    "unknown default": (STEP + "defaults:\n  pading: zeros", 6, "Did you mean 'padding'?"),
    "repeated key": (STEP + "    align-corners: true\n    align_corners: true", 6, "twice"),
    "repeated step": (STEP + "  a:\n    input: x", 5, "twice"),
    "the run's option": (STEP + "    overwrite: true", 5, "Pass --overwrite"),
    "bad value": (STEP + "    interp: cubik", 5, "Did you mean 'cubic'?"),
    "bad filled value": (STEP + "    foreach: {k: [cubik]}\n    interp: '{k}'", 6, "'cubic'"),
    "no value": (STEP + "    transform:\n    fit: true", 5, "has no value"),
    "list for a file": (STEP + "    reference: [a, b]", 5, "one value"),
    "no output": ("steps:\n  a:\n    input: x", 2, "has no output"),
    "no step": ("version: 1\nsteps:", 2, "no steps"),
    "list of steps": ("steps:\n  - input: x", 1, "must be a mapping"),
    "no step's command": (STEP + "    command: info", 5, "no command"),
    "later version": ("version: 2\nnovelty: 1", 1, "upgrade"),
    "no match": (STEP.replace("01", "02"), 3, "matches no image"),
    "one output for two": (STEP.replace("01", "*"), 2, "would both write"),
    # Placeholders and variables.
    "unknown placeholder": (STEP + "    reference: '{mnl}'\nvars: {mni: x}", 5, "Did you mean 'mni'?"),
    "unknown in a chain": (STEP + "    transform: {chain: c}\nchains:\n  c: '{x}.mat'", 7, "step a"),
    "mistyped in an input": (STEP.replace("in/01.npy", "'{dat}/01.npy'") + "vars: {data: in}", 3, "'data'"),
    "variable and column": (STEP + "    foreach: subjects.csv\nvars: {sub: 01}", 5, "line 6 give {sub}"),
    "variable and built-in": (STEP + "vars:\n  stem: x", 6, "built-in"),
    "rows for entries": (STEP + "    foreach:\n      - {s: 1}\n      - {s: 2}", 7, "crossed"),
    "placeholder in foreach": (STEP + "    foreach: {s: ['{t}']}", 5, "only variables"),
    "empty foreach": (STEP + "    foreach: {s: []}", 5, "empty"),
    "missing table": (STEP + "    foreach: none.csv", 5, "does not exist"),
    "empty folder": (STEP + "    coverage: '{out}/m.npy'\nvars: {out: ''}", 5, "root"),
    "loop of variables": (STEP + "vars:\n  a: '{b}'\n  b: '{a}'", 6, "a -> b -> a"),
    # Transforms.
    "unknown chain": (STEP + "    transform: {chain: fwd}\nchains: {forward: flip:x}", 5, "'forward'"),
    "chain as text": (STEP + "    transform: [chain:c]\nchains: {c: flip:x}", 5, "{chain: c}"),
    "loop of chains": (STEP + "chains:\n  a: {chain: a}", 6, "a -> a"),
    "bad format": (STEP + "    transform:\n      file: a\n      format: fls", 7, "'fsl'"),
    "bad option": (STEP + "    transform:\n      file: a\n      outside: egde", 7, "'edge'"),
    "bad flag": (STEP + "    transform:\n      file: a\n      invert: maybe", 7, "true or false"),
    "values of no format": (STEP + "    transform: {values: [1, 2]}", 5, "Add a format"),
    "values of no numbers": (STEP + "    transform: {format: pixel, values: a.txt}", 5, "under file"),
    "ants' brackets": (STEP + "    transform:\n      - [a.mat, 1]", 6, "FILE,invert"),
    # YAML's own traps.
    "bare placeholder": (STEP + "    reference: {sub}", 5, '"{sub}"'),
    "bare start": (STEP + "    reference: {out}/a.nii  # note", 5, '"{out}/a.nii"'),
    "bare item": (STEP + "    transform:\n      - {xfm}/{sub}.mat", 6, '"{xfm}/{sub}.mat"'),
    "bare in brackets": (STEP + "    transform: [flip:x, sub-{sub}/a.mat]", 5, '"sub-{sub}/a.mat"'),
    "bare glob": (STEP + "    reference: *.nii", 5, '"*.nii"'),
    "glob like an alias": (STEP + "    reference: *T1w", 5, "Quote"),
    "cut numbers": (STEP + "    transform: [flip:x, rotate:0,0,30, scale:2]", 5, '"rotate:0,0,30"'),
    "cut option": (STEP + "    transform: [0a.mat,invert]", 5, '"0a.mat,invert"'),
    "cut in braces": (STEP + "    transform: {format: scale, values: 1,2}", 5, "quote"),
    "space after a format": (STEP + "    transform:\n      - rotate: 30", 6, '"rotate:..."'),
    "two colons": (STEP + "    transform: rotate: 30", 5, "Quote"),
    "tab": (STEP + "\tfit: true", 5, "tabs"),
    "no-break space": (STEP + "vars:\xa0\n  a: x\nchains:\xa0{}\n  b: x", 7, "no-break"),
    "bad escape": (STEP + '    reference: "C:\\data"', 5, "single quotes"),
    "silent escape": (STEP + '    reference: "C:\\brain"', 5, "single quotes"),
    "control character": (STEP + "    fit: \x07", 5, "character"),
    "open quote": (STEP + '    reference: "a\n    fit: true', 6, "from line 5"),
    "merge": (STEP + "    <<: {fit: true}", 5, "defaults"),
    "tag": (STEP + "    fit: !!python/name:os.getcwd x", 5, "no tags"),
    "two documents": (STEP + "---\n" + STEP, 6, "second document"),
    # What would take for ever.
    "too many jobs": (STEP + f"    foreach: { {k: [*range(10)] for k in 'abcdefg'} }", 5, "at most"),
    "a long variable often": (STEP + f"    fill: {['{a}'] * 2000}\nvars:\n  a: {'1' * 9000}", 5, "grows"),
    "deep nesting": ("steps: " + "[" * 100_000, 1, "deep"),
    "alias of itself": ("steps: &a [*a]", 1, "no anchor"),
    "alias explosion": (
        "a0: &a0 x\n" + doubling(60, "a{this}: &a{this} [*a{last}, *a{last}]\n"),
        19,
        "aliases",
    ),
    "variable explosion": (
        STEP + "vars:\n  a0: x\n" + doubling(60, "  a{this}: '{{a{last}}}{{a{last}}}'\n"),
        21,
        "grows",
    ),
    "deep variables": (STEP + "vars:\n" + doubling(2000, "  a{last}: '{{a{this}}}'\n"), 39, "deep"),
    "chain explosion": (
        STEP + "chains:\n  a0: flip:x\n" + doubling(60, "  a{this}: [chain: a{last}, chain: a{last}]\n"),
        16,
        "links",
    ),
}


@pytest.mark.parametrize("case", REFUSALS)
def test_a_mistake_is_refused_with_its_line_before_any_work(run, study, case):
    text, line, words = REFUSALS[case]
    result = run(text)
    assert result.exit_code == 2
    assert f"p.yaml, line {line}: " in result.stderr
    assert words in result.stderr
    assert not (study / "out").exists()


@pytest.mark.parametrize("options", [("--only", "sub=01"), ("--step", "a")])
def test_an_unknown_placeholder_is_refused_in_a_step_that_has_no_job_left(run, options):
    result = run(STEP + "  b:\n    foreach: {sub: [02]}\n    input: x\n    output: '{sbu}.npy'", *options)
    assert result.exit_code == 2
    assert "line 8: the step b has no placeholder {sbu}. Did you mean 'sub'?" in result.stderr


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (("--set", "outt=x"), "Did you mean 'out'?"),
        (("--step", "b"), "no step 'b'"),
        (("--only", "sub=01"), "no job has the placeholder"),
        (("--device", "gpu"), "--device cannot be"),
    ],
)
def test_a_mistyped_option_is_refused(run, options, words):
    result = run(STEP + "vars: {out: x}", *options)
    assert result.exit_code == 2
    assert words in result.stderr


@pytest.mark.slow
def test_a_row_whose_glob_finds_nothing_holds_back_the_jobs_that_need_its_output(cli, tmp_path):
    np.save(tmp_path / "scan-01-a.npy", np.eye(3))
    np.save(tmp_path / "moved-02.npy", np.eye(3))
    (tmp_path / "p.yaml").write_text("""
version: 1
steps:
  first: {foreach: {sub: ["01", "02"]}, input: "scan-{sub}-*.npy", output: "moved-{sub}.npy"}
  second: {input: "moved-{sub}.npy", output: "last-{sub}.npy"}
""")
    assert cli("run", tmp_path / "p.yaml", "--overwrite").exit_code == 1
    assert [path.name for path in tmp_path.glob("last-*")] == ["last-01.npy"]


def test_splat_sample_scatter_and_upsample_voxels_are_pipeline_steps(cli, tmp_path):
    np.save(tmp_path / "image.npy", np.array([[1.0, 2.0, 3.0]]))
    (tmp_path / "points.csv").write_text("x,y\n2,0\n")
    (tmp_path / "voxels.csv").write_text("batch,x,y,z\n0,1,1,1\n")
    (tmp_path / "p.yaml").write_text("""
version: 1
steps:
  push: {command: splat, input: image.npy, transform: "translate:1,0", output: pushed.npy}
  read: {command: sample, input: pushed.npy, points: points.csv, output: values.csv}
  put: {command: scatter, input: values.csv, reference: image.npy, output: put.npy}
  grow: {command: upsample-voxels, input: voxels.csv, kernel-size: 1, range: 4, output: fine.npy}
""")
    assert cli("run", tmp_path / "p.yaml").exit_code == 0
    assert np.load(tmp_path / "put.npy").tolist() == [[0, 0, 2]]
    assert np.load(tmp_path / "fine.npy").tolist() == [[0, 2, 2, 2]]
