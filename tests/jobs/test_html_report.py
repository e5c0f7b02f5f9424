"""The HTML report of batches and pipelines, and `--strict` in them."""

import base64
import io
import json
import os
import re
import sys
import tracemalloc
from html.parser import HTMLParser
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from helpers import nifti, saved
from PIL import Image
from scipy import ndimage

import warpcli
from warpcli.jobs.job import Job, Outcome, Thumbnail
from warpcli.jobs.report.writing import Report, row_of
from warpcli.runtime.context import job_context

STILL = "translate:0,0"
REPORT = ["--out-dir", "out", "--report", "r.html", "--jobs", "1"]


class Page(HTMLParser):
    """The report as a browser would take it apart."""

    def __init__(self):
        super().__init__()
        self.text, self.tags, self.jobs, self._job = "", [], [], None
        self.feed(Path("r.html").read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, attributes := dict(attributes)))
        if tag == "article":
            self._job = SimpleNamespace(group=attributes["class"], text="", picture=None)
            self.jobs.append(self._job)
        if tag == "img":
            self._job.picture = Image.open(io.BytesIO(base64.b64decode(attributes["src"].partition(",")[2])))

    def handle_endtag(self, tag):
        if tag == "article":
            self._job = None

    def handle_data(self, data):
        (self._job or self).text += data

    @property
    def order(self):
        return [(job.group, Path(re.search("Output: (.*)", job.text)[1]).stem) for job in self.jobs]

    @property
    def scores(self):
        return [float(score) for job in self.jobs for score in re.findall(r"alignment ([\d.]+)", job.text)]


def clouds(seed=0, shape=(48, 64)):
    smooth = ndimage.gaussian_filter(np.random.default_rng(seed).random(shape), 3)
    return np.interp(smooth, (smooth.min(), smooth.max()), (1, 255)).astype(np.uint8)


def study(*names):
    for name in names:
        Image.fromarray(clouds()).save(f"in/{name}.png")


def warned_of(name):
    """A CMYK picture with a profile draws a warning."""
    Image.fromarray(clouds()).convert("CMYK").save(f"in/{name}.jpg", quality=100, icc_profile=b"ink")


def in_workers(monkeypatch, code):
    """Every Python process that starts from now on runs `code` at each of its audit events."""
    hook = f"import os, sys\ndef hook(event, arguments):\n    {code}\nsys.addaudithook(hook)\n"
    Path("sitecustomize.py").write_text(hook)
    monkeypatch.setenv("PYTHONPATH", str(Path.cwd()), prepend=os.pathsep)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("WARPCLI_DEVICE", "cpu")
    Path("in").mkdir()
    Image.fromarray(clouds()).save("ref.png")


@pytest.mark.slow
def test_failures_come_first_then_outliers_then_warned_jobs(cli):
    study(*"abcde")
    warned_of("w")
    Image.fromarray(clouds()[::-1]).save("in/x.png")
    Path("in/z.png").write_text("no picture")
    # Against a reference with noise, no job matches so exactly that JPEG's losses would stand out.
    noise = np.random.default_rng(1).integers(0, 20, (48, 64), np.uint8)
    Image.fromarray(clouds() // 2 + noise).save("ref.png")
    assert cli("batch", "in", "-t", STILL, "-r", "ref.png", *REPORT).exit_code == 1
    page = Page()
    assert page.order == [
        ("failed", "z"),
        ("outlier", "x"),
        ("warned", "w"),
        *(("other", n) for n in "abcde"),
    ]
    assert "8 jobs: 7 done, 1 failed. 1 outlier, 1 with warnings." in page.text
    assert "median absolute deviation" in page.text
    assert "Error: in/z.png" in page.jobs[0].text
    assert "CMYK" in page.jobs[2].text
    assert [job.picture is not None for job in page.jobs] == [False] + [True] * 7


def report_of(scores, webp=""):
    jobs = [Job("apply", {"output": f"{step}{at}.png"}, step=step) for at, (step, _) in enumerate(scores)]
    report = Report(Path("r.html"), jobs)
    for at, (job, (_, score)) in enumerate(zip(jobs, scores, strict=True)):
        report.add(at, row_of(job, Outcome("done")))
        report.add_thumbnail(at, Thumbnail(webp, score=score))
    report.write()


def test_a_score_is_judged_only_among_enough_others_of_its_step():
    steps = {
        "alike": [0.8, 0.8, 0.8, 0.8, 0.75, 0.3, 1.0],
        "low": [0.3, 0.31, 0.29, 0.3, 0.3],
        "wide": [0.3, 0.4, 0.5, 0.6, 0.7],
        "few": [0.8, 0.8, 0.8, 0.1],
    }
    report_of([(step, score) for step, scores in steps.items() for score in scores])
    assert [name for group, name in Page().order if group == "outlier"] == ["alike5"]


@pytest.mark.slow
def test_thumbnails_are_not_held_in_memory():
    tracemalloc.start()
    try:
        report_of([("step", 0.5)] * 400, webp="A" * 20_000)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < Path("r.html").stat().st_size / 8


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse these names")
def test_names_stay_text_and_the_page_asks_for_nothing():
    names = ["<img src=x onerror=alert(1)>", "\"'><script>&amp;<!--"]
    study(*names, "a\u202eb\n", os.fsdecode(b"\xff"))
    Path("in/<h2>.png").write_text("no picture")
    with pytest.warns(warpcli.WarpWarning, match="Failed"):
        warpcli.batch("in", STILL, out_dir="out", report="r.html", jobs=1)
    page = Page()
    assert {name for _, name in page.order} == {*names, "<h2>", r"a\u202eb\n", r"\udcff"}
    tags = [tag for tag, _ in page.tags]
    assert (tags.count("script"), tags.count("img"), tags.count("h2")) == (1, 4, 0)
    links = [value for _, given in page.tags for key, value in given.items() if key in ("src", "href")]
    assert all(link.startswith("data:image/") for link in links)


@pytest.mark.slow
def test_a_resumed_run_draws_what_it_skips_without_redoing_it(cli):
    study("a", "b")
    cli("batch", "in", "-t", STILL, "-r", "ref.png", "--out-dir", "out")
    before = {path: path.stat().st_mtime_ns for path in Path("out").rglob("*")}
    cli("batch", "in", "-t", STILL, "-r", "ref.png", "--resume", *REPORT)
    assert {path: path.stat().st_mtime_ns for path in Path("out").rglob("*")} == before
    assert "2 jobs: 2 up to date." in Page().text
    assert Page().scores == [1, 1]


@pytest.mark.slow
def test_a_reference_is_compared_where_the_output_lies(cli):
    Image.fromarray(np.pad(clouds(), [(0, 0), (9, 0)])).save("in/wide.png")
    study("same")
    saved(nifti(clouds(shape=(24, 20, 16)), np.diag([-2.0, 2, 3, 1])), "head.nii")
    Path("jobs.csv").write_text(
        "input;output;transform;reference;fit;shape;spacing\n"
        "in/wide.png;out/fit.png;translate:-9,0;ref.png;true;;\n"
        "in/same.png;out/shape.png;translate:0,0;ref.png;;100,60;\n"
        "in/same.png;out/target.png;translate:0,0,target=ref.png;;;;\n"
        "head.nii;out/spacing.nii;translate:0,0,0;head.nii;;;1.7\n"
        "head.nii;out/array.npy;translate:0,0,0;head.nii;;;\n"
    )
    result = cli("batch", "--manifest", "jobs.csv", "-p", "border", *REPORT[2:])
    assert result.exit_code == 0, result.stderr
    assert Page().scores == pytest.approx([1] * 5, abs=0.05)


@pytest.mark.slow
def test_a_pipeline_draws_images_and_lists_the_rest(cli):
    study("a")
    Path("points.csv").write_text("x,y\n1,2\n")
    Path("p.yaml").write_text(
        "steps:\n"
        "  <small>: {command: resize, input: in/a.png, output: out/a.png, factor: 0.5}\n"
        "  marks: {command: points, input: points.csv, output: out/p.csv, transform: 'translate:1,0'}\n"
    )
    assert cli("run", "p.yaml", *REPORT[2:]).exit_code == 0
    image, table = Page().jobs
    assert "<small>" in image.text
    drawn = np.asarray(image.picture.convert("L").resize((64, 48)))
    assert np.corrcoef(drawn.ravel(), clouds().ravel())[0, 1] > 0.9
    assert table.picture is None
    assert "Not drawn" not in table.text


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["os._exit(9)", "1 / 0"])
def test_a_failure_to_draw_fails_no_job(cli, monkeypatch, fault):
    study("a", "b")
    in_workers(monkeypatch, f"if event == 'open' and str(arguments[0]) == 'out/a.png': {fault}")
    assert cli("batch", "in", "-t", STILL, "--fail-fast", *REPORT).exit_code == 0
    first, second = Page().jobs
    assert "2 jobs: 2 done." in Page().text
    assert "Not drawn" in first.text
    assert second.picture


@pytest.mark.slow
def test_an_output_is_drawn_alone_if_its_reference_is_cut_short(cli):
    head = nifti(np.random.default_rng(0).random((48, 48, 40)), np.eye(4))
    saved(head, "in/head.nii")
    whole = Path(saved(head, "ref.nii.gz")).read_bytes()
    Path("ref.nii.gz").write_bytes(whole[:-500])
    assert cli("batch", "in", "-r", "ref.nii.gz", *REPORT).exit_code == 0
    (job,) = Page().jobs
    assert job.picture
    assert "No comparison: ref.nii.gz" in job.text


@pytest.mark.slow
def test_other_reports_draw_nothing(cli, monkeypatch):
    study("a")
    in_workers(monkeypatch, "if event == 'import' and 'thumbnail' in arguments[0]: os.mkdir('drew')")
    cli("batch", "in", "-t", STILL, "--out-dir", "first", "--report", "r.json")
    assert not Path("drew").exists()
    cli("batch", "in", "-t", STILL, *REPORT)
    assert Path("drew").exists()


@pytest.mark.slow
def test_a_cluster_draws_the_same_page(cli):
    pytest.importorskip("distributed")
    study("a", "b")
    arguments = ["batch", "in", "-t", "rotate:3", "-r", "ref.png", "--resume", *REPORT]
    cli(*arguments)
    local = Page()
    Path("out/b.png").unlink()
    assert cli(*arguments, "--scheduler", "local", "--strict").exit_code == 0
    assert "1 done, 1 up to date" in Page().text
    assert len(local.scores) == 2
    assert Page().scores == local.scores


def test_a_strict_run_that_is_stopped_still_writes_its_page():
    def interrupt(row, total):
        if row:
            raise KeyboardInterrupt

    study("a", "b")
    with (
        job_context(on_job_end=interrupt),
        pytest.raises(KeyboardInterrupt),
        pytest.warns(warpcli.WarpWarning, match="Stopped after 1"),
    ):
        warpcli.batch("in", STILL, out_dir="out", report="r.html", jobs=1, strict=True)
    assert Page().order == [("not-run", "b"), ("other", "a")]


@pytest.mark.slow
@pytest.mark.parametrize("command", [["batch", "in", "-t", STILL, "--out-dir", "out"], ["run", "p.yaml"]])
def test_strict_fails_the_job_that_warns_and_no_other(cli, command):
    study("a")
    warned_of("w")
    Path("p.yaml").write_text("steps:\n  copy: {input: in, output: 'out/{stem}.png'}\n")
    result = cli(*command, "--strict", "--json")
    (failure,) = json.loads(result.stdout)["failures"]
    assert (result.exit_code, failure["input"]) == (1, "in/w.jpg")
    assert "CMYK" in failure["error"]
    assert [path.name for path in Path("out").glob("*.*g")] == ["a.png"]


def test_strict_from_python_returns_the_failures():
    warned_of("w")
    with pytest.warns(warpcli.WarpWarning, match="Failed.*CMYK"):
        assert warpcli.batch("in", STILL, out_dir="out", strict=True).details["failed"] == 1


@pytest.mark.parametrize(
    ("command", "words"),
    [
        (["batch", "--manifest", "jobs.csv", "--strict"], "only a placeholder"),
        (["run", "p.yaml", "--strict"], "interpolated twice"),
        (["run", "strict.yaml"], "interpolated twice"),
    ],
)
def test_strict_refuses_a_plan_that_warns_before_any_work(cli, command, words):
    study("a")
    Path("jobs.csv").write_text("input,output,interpolation\nin/a.png,out/a.png,cubic\n")
    steps = "steps:\n  a: {input: in/a.png, output: out/a.png}\n  b: {input: out/a.png, output: out/b.png}\n"
    Path("p.yaml").write_text(steps)
    Path("strict.yaml").write_text("defaults: {strict: true}\n" + steps)
    result = cli(*command)
    assert result.exit_code == 2
    assert words in result.stderr
    assert not Path("out").exists()


@pytest.mark.slow
def test_under_strict_an_output_that_drew_warnings_is_not_up_to_date(cli):
    def resumed(*more):
        return json.loads(cli("batch", "in", "--out-dir", "out", "--resume", "--json", *more).stdout)

    study("a")
    warned_of("w")
    assert resumed()["done"] == 2
    assert [job["action"] for job in resumed("--strict", "--dry-run")["jobs"]] == ["skip", "replace"]
    strict = resumed("--strict")
    assert (strict["skipped"], strict["failed"]) == (1, 1)
    assert resumed()["skipped"] == 2
