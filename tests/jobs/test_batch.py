"""Which jobs a batch makes, what it refuses before any work, and what it says afterwards."""

import csv
import json
import os
import subprocess
import sys
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
from helpers import assert_same, random_volume, saved
from PIL import Image

import warpcli
from warpcli.jobs.job import Outcome
from warpcli.jobs.running import local_pool, sharing, worker_process
from warpcli.runtime import memory

PICTURE = np.arange(36, dtype=np.uint8).reshape(6, 6)


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("WARPCLI_DEVICE", "cpu")


def write(name, text=""):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(text.encode())


def pictures(*names):
    for name in names:
        write(name)
        Image.fromarray(PICTURE).save(name, "PNG")


def shift(name, columns):
    write(name, f"1 0 {columns}\n0 1 0\n")


def assert_shifted(name, columns):
    assert_same(np.asarray(Image.open(name)), np.pad(PICTURE, ((0, 0), (columns, 0)))[:, :6])


def report_rows(name):
    with Path(name).open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


@pytest.fixture
def listed(cli):
    """The jobs of a dry run."""

    def run(*arguments):
        result = cli("batch", *arguments, "--dry-run", "--json")
        assert result.exit_code == 0, result.stderr
        return json.loads(result.stdout)["jobs"]

    return run


def column(jobs, key):
    return [job[key] for job in jobs]


@pytest.mark.slow
def test_a_folder_is_mirrored_without_hidden_files_other_files_or_the_output_folder(cli):
    pictures("in/a.png", "in/deep/b.PNG", "in/.hidden.png", "in/.git/c.png", "in/out/old.png")
    write("in/notes.txt")
    assert cli("batch", "in", "-t", "rotate:90", "--out-dir", "in/out").exit_code == 0
    made = sorted(path.as_posix() for path in Path("in/out").rglob("*") if path.suffix.lower() == ".png")
    assert made == ["in/out/a.png", "in/out/deep/b.PNG", "in/out/old.png"]
    assert_same(np.asarray(Image.open("in/out/deep/b.PNG")), np.rot90(PICTURE))


def test_links_are_followed_but_not_in_a_loop_or_into_the_outputs(listed):
    pictures("in/a.png", "elsewhere/b.png", "scratch/old.png")
    for name, place in {"loop": ".", "subject": "../elsewhere", "out": "../scratch"}.items():
        Path("in", name).symlink_to(place)
    assert column(listed("in", "--out-dir", "in/out"), "input") == ["in/a.png", "in/subject/b.png"]


@pytest.mark.parametrize(
    ("inputs", "outputs"),
    [
        (["in/*.png"], ["f9.png", "f10.png"]),
        (["in/f?.png"], ["f9.png"]),
        (["in/f[0-8]*"], ["f10.png"]),
        (["in/**/*.png"], ["f9.png", "f10.png", "x/f1.png"]),
        (["in/x/f1.png"], ["f1.png"]),
        (["in/x/f1.png", "./in/f9.png", "in/f9.png"], ["x/f1.png", "f9.png"]),
        (["in/{folder}/f{n}.png"], ["x/f1.png"]),
        (["in/{name}"], ["f9.png", "f10.png", "x/f1.png"]),
    ],
)
def test_inputs_come_once_each_in_natural_order(listed, inputs, outputs):
    pictures("in/f10.png", "in/f9.png", "in/x/f1.png")
    write("in/f1.txt")
    assert column(listed(*inputs, "--out-dir", "out"), "output") == [f"out/{name}" for name in outputs]


@pytest.mark.parametrize("inputs", [["in"], ["in/a.hdr", "in/a.img"]])
def test_a_header_and_its_samples_are_one_job(listed, inputs):
    write("in/a.hdr")
    write("in/a.img")
    assert column(listed(*inputs, "--out-dir", "out"), "input") == ["in/a.hdr"]


@pytest.mark.slow
def test_each_subject_gets_its_own_transform(cli):
    for sub in (1, 2):
        pictures(f"study/sub-0{sub}/sub-0{sub}_T1.png")
        shift(f"xfm/0{sub}.txt", sub)
    pictures("study/sub-01/sub-02_T1.png")
    pattern, name = "study/sub-{sub}/sub-{sub}_{kind}.png", "{kind}/{sub}{ext}"
    assert (
        cli("batch", pattern, "-t", "pixel:xfm/{sub}.txt", "--out-dir=out", "--out-name", name).exit_code == 0
    )
    assert_shifted("out/T1/01.png", 1)
    assert_shifted("out/T1/02.png", 2)


@pytest.mark.parametrize("source", ["in", "in/{name}.nii.gz", "in/{stem}{ext}"])
def test_a_double_extension_is_one(listed, source):
    write("in/a.b.nii.gz")
    jobs = listed(source, "-t", "{dir}/{stem}.mat", "--out-dir", "out", "--out-name", "{stem}_mni{ext}")
    assert [(job["output"], job["transforms"]) for job in jobs] == [("out/a.b_mni.nii.gz", ["in/a.b.mat"])]


def test_a_captured_dir_does_not_change_the_mirrored_tree(listed):
    write("bids/dwi/dir-AP.nii")
    assert column(listed("bids/{kind}/dir-{dir}.nii", "--out-dir", "out"), "output") == ["out/dwi/dir-AP.nii"]


ODD_NAMES = ["a,invert", "b{stem}", "c[1]", "c1", "d*", "rotate:90", "e,source=x", "{{f}}", "-g é", "5"]


@pytest.mark.slow
@pytest.mark.parametrize("inputs", [["in"], ["in/{stem}.png"], [f"in/{name}.png" for name in ODD_NAMES]])
def test_what_a_name_holds_is_never_parsed(cli, inputs):
    for at, name in enumerate(ODD_NAMES):
        pictures(f"in/{name}.png")
        shift(name, at % 5)
    result = cli("batch", *inputs, "-t", "pixel:{stem}", "--out-dir=out", "--out-name={stem}.bmp", "--jobs=1")
    assert result.exit_code == 0, result.stderr
    for at, name in enumerate(ODD_NAMES):
        assert_shifted(f"out/{name}.bmp", at % 5)


def test_a_captured_name_is_no_glob_where_it_repeats(listed):
    pictures("in/[ab]/[ab]_x.png", "in/[ab]/a_x.png")
    assert column(listed("in/{s}/{s}_{k}.png", "--out-dir", "out"), "input") == ["in/[ab]/[ab]_x.png"]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_a_name_in_another_encoding_is_listed_warped_and_reported(cli):
    name = os.fsdecode(b"caf\xe9.png")
    pictures(f"in/{name}")
    assert "1 job" in cli("batch", "in", "--out-dir", "out", "--dry-run").stdout
    assert cli("batch", "in", "--out-dir", "out", "--report", "r.csv").exit_code == 0
    assert_shifted(f"out/{name}", 0)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["in/*.tif"], "matches no image"),
        (["in", "nowhere"], "nowhere matches no image"),
        (["in", "--out-name", "same.png"], "in/a.png and in/b.png would both write out/same.png"),
        (["in", "--out-dir", "in", "--overwrite"], "in/a.png is both an input and an output"),
        (["in", "--out-dir", "link", "--resume"], "both an input and an output"),
        (["in/a.png", "-r", "in/b.png", "--out-dir=in", "--out-name=b.png"], "both an input and an output"),
        (["in/a.png", "--coverage", "out/a.png"], "would both write"),
        (["in", "--out-name", "{stme}.png"], "Did you mean 'stem'?"),
        (["in", "--out-name", "{stem}"], "extension"),
        (["in", "--out-name", "/abs/{stem}.png"], "not below --out-dir"),
        (["in", "--out-dir", "in/a.png/out"], "in/a.png is not a folder"),
        (["in", "-t", "affine.mat"], "affine.mat does not exist"),
        (["in", "-r", "mni.nii"], "mni.nii does not exist"),
        (["in", "-i", "cubci"], "Did you mean 'cubic'?"),
        (["in", "--shape", "{stem},4"], "--shape cannot be 'a,4'"),
        (["in", "--only", "stem=c"], "no job has stem=c"),
        (["in", "--only", "stme=a"], "Did you mean 'stem'?"),
        (["in", "--report", "r.txt"], ".csv or .json"),
        (["in", "--report", "in/a.png/r.csv"], "not a folder"),
        (["in", "--report", "t.csv"], "t.csv already exists"),
        (["in/{x}.png", "--foreach", "t.csv", "--report", "t.csv", "--resume"], "report would replace t.csv"),
        (["in/{sub}.png", "--foreach", "t.csv"], "No column of t.csv fills a placeholder"),
        (["in", "--manifest", "t.csv"], "either inputs or --manifest"),
        ([], "either inputs or --manifest"),
    ],
)
def test_a_mistake_is_refused_before_any_work(cli, arguments, words):
    pictures("in/a.png", "in/b.png")
    write("t.csv", "x\na\n")
    Path("link").symlink_to("in")
    before = set(Path().rglob("*"))
    result = cli("batch", "--out-dir", "out", *arguments)
    assert (result.exit_code, set(Path().rglob("*"))) == (2, before)
    assert words in result.stderr


@pytest.mark.slow
def test_a_missing_subject_of_a_table_fails_and_is_listed_last(cli):
    pictures("in/007.png", "in/9.png")
    write("subjects.csv", "sub\n007\n008\n9\n")
    result = cli("batch", "in/{sub}.png", "--foreach=subjects.csv", "--out-dir=out", "--report=r.csv")
    assert result.exit_code == 1
    assert result.stderr.splitlines()[-1].startswith("Failed: in/008.png")
    assert [(row["output"], row["status"]) for row in report_rows("r.csv")] == [
        ("out/007.png", "done"),
        ("out/008.png", "failed"),
        ("out/9.png", "done"),
    ]


def test_a_row_searches_only_for_its_own_files(listed):
    pictures("in/rest_1.png", "in/rest_11.png", "in/nback_1.png", "in/rest_1+.png")
    write("t.csv", "sub\n1\n1+\n2\n")
    jobs = listed("in/{task}_{sub}.png", "--foreach", "t.csv", "--out-dir", "out")
    assert column(jobs, "input") == ["in/nback_1.png", "in/rest_1.png", "in/rest_1+.png", "in/{task}_2.png"]
    assert column(jobs, "action") == ["write", "write", "write", "fail"]


def test_tables_are_crossed_and_only_filters_them(listed):
    pictures("a.png")
    write("subjects.csv", "sub\n07\n7\n19\n")
    write("turns.csv", "angle\n30\n60\n")
    tables = ["--foreach=subjects.csv", "--foreach=turns.csv", "--only=sub=07,19", "--only=angle=60"]
    jobs = listed("a.png", "-t", "rotate:{angle}", *tables, "--out-dir=out", "--out-name={sub}.png")
    assert column(jobs, "output") == ["out/07.png", "out/19.png"]
    assert column(jobs, "transforms") == [["rotate:60"]] * 2


def test_only_keeps_the_names_that_the_whole_batch_gives(listed):
    pictures("s-1/a.png", "s-2/a.png")
    assert column(listed("s-{s}/a.png", "--only", "s=2", "--out-dir", "out"), "output") == ["out/s-2/a.png"]


@pytest.mark.parametrize(
    "text",
    [
        "sub_id,input\n007,a.png\nNA,b c.png\n",
        "\ufeffsub_id,input\r\n007,a.png\r\nNA,b c.png",
        "sub_id;input\n007;a.png\nNA;b c.png\n;\n",
        "sub_id\tinput\n007\ta.png\nNA\tb c.png\n",
        "\n,\nsub_id,input\n\n007,a.png\n , \nNA,b c.png\n\n",
        " Sub ID , INPUT \n 007 , a.png \nNA, b c.png\n",
        '"","sub_id","input"\n"1","007","a.png"\n"2","NA","b c.png"\n',
        "sub_id,input,,\n007,a.png,,\nNA,b c.png,,\n",
        "sub_id,input\r007,a.png\rNA,b c.png\r",
    ],
)
@pytest.mark.parametrize("use", [["--manifest", "t.csv"], ["{input}", "--foreach", "t.csv"]])
def test_a_table_as_people_save_it_gives_the_jobs_of_a_clean_one(listed, text, use):
    pictures("a.png", "b c.png")
    write("t.csv", text)
    jobs = listed(*use, "--out-dir", "out", "--out-name", "{sub_id}.png")
    assert [(job["input"], job["output"]) for job in jobs] == [
        ("a.png", "out/007.png"),
        ("b c.png", "out/NA.png"),
    ]


def test_an_empty_cell_is_refused_with_its_line_and_a_decimal_comma_draws_a_warning(cli):
    pictures("a.png", "b.png")
    write("t.csv", "sub;zoom;age\na;1,5;30,5\nb;;41\n")
    arguments = ["batch", "{sub}.png", "--foreach=t.csv", "-t", "scale:{zoom}", "--out-dir=out", "--dry-run"]
    assert "Error: t.csv, line 3: {zoom} is empty" in cli(*arguments).stderr
    (warning,) = cli(*arguments, "--only=sub=a").stderr.splitlines()
    assert "t.csv, line 2: zoom is 1,5, which is two numbers" in warning


@pytest.mark.parametrize("option", ["shape", "canvas", "margin"])
def test_counts_of_voxels_between_semicolons_are_not_taken_for_a_decimal_comma(cli, option):
    pictures("a.png")
    write("m.csv", f"input;output;{option}\na.png;o.png;4,3\n")
    result = cli("batch", "--manifest", "m.csv", "--strict", "--dry-run")
    assert (result.exit_code, result.stderr) == (0, "")


@pytest.mark.slow
def test_a_manifest_gives_each_row_its_files_chain_and_options(cli):
    pictures("study/a.png", "study/b.png", "study/c.png")
    shift("study/xfm/1.txt", 1)
    write(
        "study/jobs.csv",
        "transform10,input,output,transform2,Fill,id,--shape\n"
        "rotate:90,a.png,made/{id}.png,pixel:xfm/{id}.txt,,1,\n"
        ",b.png,,pixel:xfm/1.txt,0,2,\n"
        ',c.png,,flip:x,,3,"3,2"\n',
    )
    assert cli("batch", "--manifest", "study/jobs.csv", "--fill", "9", "--out-dir", "out").exit_code == 0
    moved = np.pad(PICTURE, ((0, 0), (1, 0)), constant_values=9)[:, :6]
    assert_same(np.asarray(Image.open("study/made/1.png")), np.rot90(moved))
    assert_shifted("out/b.png", 1)
    assert Image.open("out/c.png").size == (3, 2)


def test_a_column_that_fills_a_placeholder_sets_no_newer_option(cli):
    pictures("a.png")
    write("m.csv", 'input,output,series,crop,canvas\na.png,{series}_{crop}.png,T1,maize,"4,3"\n')
    assert cli("batch", "--manifest", "m.csv", "--strict").exit_code == 0
    assert Image.open("T1_maize.png").size == (4, 3)


def test_a_manifest_row_is_one_file_and_never_a_glob(listed):
    pictures("scan1.png")
    write("m.csv", "input,out-dir,out name\nscan[1].png,out,{stem}.tif\n")
    (job,) = listed("--manifest", "m.csv")
    assert (job["input"], job["output"], job["action"]) == ("scan[1].png", "out/scan[1].tif", "fail")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("image,output\na.png,o.png\n", "no column named input"),
        ("input,output\n", "no rows"),
        ("input,output\na.png,o.png\n\n,p.png\n", "line 4 has no input"),
        ("input,output\na.png,\n", "line 2 has no output"),
        ("input,output,interp\na.png,o.png,\na.png,p.png,cubci\n", "line 3: --interp cannot be 'cubci'"),
        ("input,output,transform\na.png,o.png,rotat:3\n", "line 2: 'rotat' is not a transform format"),
        ("input,output,transform\na.png,o.png,translate:1,2\n", "line 2 has 4 cells"),
        ("input,output,transform,transform1\na.png,o.png,flip:x,flip:y\n", "which comes first"),
        ("input,output,Input\na.png,o.png,a.png\n", "2 columns named input"),
        ("input,output,id\na.png,{id}.png,\n", "line 2: {id} is empty"),
    ],
)
def test_a_bad_manifest_is_refused_with_its_line(cli, text, words):
    pictures("a.png")
    write("m.csv", text)
    result = cli("batch", "--manifest", "m.csv")
    assert result.exit_code == 2
    assert words in result.stderr


@pytest.mark.parametrize(
    ("name", "words"),
    [("transforms", "To set transform"), ("interpolation", "To set interp"), ("resume", "give --resume")],
)
def test_a_column_that_looks_like_an_option_and_does_nothing_draws_a_warning(cli, name, words):
    write("m.csv", f"input,output,{name}\na.png,o.png,x\n")
    assert words in cli("batch", "--manifest", "m.csv", "--dry-run").stderr
    write("m.csv", f"input,output,{name}\na.png,{{{name}}}.png,x\n")
    assert not cli("batch", "--manifest", "m.csv", "--dry-run").stderr


@pytest.mark.slow
def test_a_report_has_each_job_in_order_and_no_formula(cli):
    pictures("=1+1.png", "z.png")
    write("@bad.png", "text")
    for name in ("r.csv", "r.json"):
        assert cli("batch", ".", "--out-dir=out", "--report", name, "--resume", "--jobs=2").exit_code == 1
    rows = report_rows("r.csv")
    assert list(rows[0])[:6] == ["input", "output", "status", "seconds", "warnings", "error"]
    assert column(rows, "input") == ["'=1+1.png", "'@bad.png", "z.png"]
    assert column(rows, "status") == ["done", "failed", "done"]
    assert rows[1]["error"].startswith("'@bad.png cannot be read")
    rows = json.loads(Path("r.json").read_text())
    assert column(rows, "input") == ["=1+1.png", "@bad.png", "z.png"]
    assert column(rows, "status") == ["skipped", "failed", "skipped"]


@pytest.mark.slow
def test_a_warning_reaches_the_log_and_every_later_report(cli):
    saved(nib.Nifti1Image(np.ones((3, 3, 3), np.float32), None), "a.nii")
    arguments = ["batch", "a.nii", "--out-dir=out", "--resume", "--report=r.json"]
    assert "Warning: out/a.nii: a.nii has neither an sform nor a qform" in cli(*arguments).stderr
    cli(*arguments)
    (row,) = json.loads(Path("r.json").read_text())
    assert row["status"] == "skipped"
    assert row["warnings"]


def test_fail_fast_starts_no_job_after_a_failure(cli):
    pictures("in/a.png", "in/c.png")
    write("in/b.png", "text")
    result = cli("batch", "in", "--out-dir=out", "--fail-fast", "--jobs=1", "--quiet")
    assert result.exit_code == 1
    assert "1 done, 1 not run, 1 failed" in result.stderr
    assert [path.name for path in Path("out").glob("*.png")] == ["a.png"]


@pytest.mark.slow
def test_a_dry_run_says_what_each_job_would_do_and_writes_nothing(cli, listed):
    for name in "abcdef":
        pictures(f"in/{name}.png")
        shift(f"{name}.txt", 1)
    arguments = ["in", "-t", "pixel:{stem}.txt", "--out-dir", "out", "--report", "r.csv"]
    cli("batch", *arguments, "--only", "stem=a,b,c")
    shift("b.txt", 2.0)
    write("out/c.png", "edited")
    write("out/d.png", "foreign")
    Path("e.txt").unlink()
    before = {path: path.stat().st_mtime_ns for path in Path().rglob("*")}
    actions = {
        "--resume": "skip replace compare refuse fail write",
        "--overwrite": "replace replace replace replace fail write",
        "--quiet": "refuse refuse refuse refuse fail write",
    }
    for flag, expected in actions.items():
        assert column(listed(*arguments, flag), "action") == expected.split()
    lines = cli("batch", *arguments, "--resume", "--dry-run").stdout.splitlines()
    assert lines[-2:] == ["write   apply in/f.png -> out/f.png -t pixel:f.txt", "6 jobs"]
    assert {path: path.stat().st_mtime_ns for path in Path().rglob("*")} == before


@pytest.mark.slow
def test_python_may_give_arrays_and_images_and_still_resume(rng):
    volume = random_volume(rng)
    saved(volume, "a.nii.gz")

    def run(columns):
        link = warpcli.Transform("pixel", np.eye(4) + columns * np.eye(4, k=3))
        return warpcli.batch("a.nii.gz", [link], reference=volume, out_dir="out", resume=True).details

    assert [run(columns)["done"] for columns in (1, 1, 2)] == [1, 0, 1]
    np.testing.assert_allclose(nib.load("out/a.nii.gz").get_fdata()[2:], volume.get_fdata()[:-2], atol=1e-5)


@pytest.mark.slow
def test_the_process_that_runs_a_batch_loads_no_numpy():
    pictures("a.png")
    script = (
        "import sys; from warpcli.cli.main import main; "
        "main('batch a.png -t rotate:90 --out-dir out --report r.csv'.split(), standalone_mode=False); "
        "assert 'numpy' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
    assert Path("out/a.png").exists()


@pytest.mark.parametrize(
    ("flags", "workers", "share"),
    [
        (["--memory", "1G"], 2, 512 << 20),
        (["--memory", "600M"], 1, 600 << 20),
        (["--memory", "600M", "--jobs", "3"], 3, 200 << 20),
        (["--memory", "64K", "--jobs", "2"], 2, 64 << 10),
        ([], 4, 512 << 20),
    ],
)
@pytest.mark.parametrize("command", ["batch", "run"])
def test_memory_bounds_the_jobs_at_once_and_is_shared_among_them(
    cli, monkeypatch, command, flags, workers, share
):
    given = []

    class InProcess(local_pool.WorkerProcess):
        def __init__(self, rank, answers):
            self.rank, self.answers = rank, answers

        def send(self, *message):
            worker_process.work(*message)
            self.answers.put((self, Outcome("done")))
            given[-1] = self.rank, given[-1].values["memory"]

        def stop(self, deadline):
            return 0

    monkeypatch.setattr(local_pool, "WorkerProcess", InProcess)
    monkeypatch.setattr(worker_process, "execute", lambda job, policy: given.append(job))
    monkeypatch.setattr(memory, "_usable_once", lambda: 4 << 30)
    monkeypatch.setattr(sharing, "free_memory", lambda: 4 << 30)
    monkeypatch.setattr(sharing, "usable_cores", lambda: 8)
    pictures(*(f"in/{name}.png" for name in "abcdef"))
    write("p.yaml", "version: 1\nsteps:\n  a:\n    input: in/{n}.png\n    output: out/{n}.png\n")
    words = ["in", "--out-dir", "out"] if command == "batch" else ["p.yaml"]
    result = cli(command, *words, "--device", "cpu", *flags)
    assert result.exit_code == 0, result.stderr
    assert set(given) == {(rank, share) for rank in range(workers)}
