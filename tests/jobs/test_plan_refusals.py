"""A batch or a pipeline that cannot be planned or started says why, and writes nothing."""

import errno
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest


@pytest.fixture(autouse=True)
def inputs(refused):
    Path("in").mkdir()
    for name in ("a1", "b2"):
        np.save(f"in/{name}.npy", np.ones((4, 5), np.float32))


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("batch in -t flip:x", "needs a folder for its outputs"),
        ("run", "needs a pipeline"),
        ("batch --manifest jobs.csv --out-dir out -t flip:y", "nothing says which come first"),
        ("batch in --out-dir out/{name} --foreach names.csv --foreach names.csv", "both give {name}"),
    ],
)
def test_a_run_that_lacks_a_part_or_has_it_twice_is_refused(refused, line, words):
    Path("jobs.csv").write_text("input,transform1\nin/a1.npy,flip:x\n")
    Path("names.csv").write_text("name\na\n")
    refused(line, words)


STEP = "command: apply, input: in/a1.npy"
ONE_STEP = "steps: {one: {command: apply, input: in/a1.npy, output: out.npy, %s}}"
PIPELINES = {
    "a cell that is no option": (
        f"one: {{{STEP}, foreach: rows.csv, output: 'out/{{name}}.npy',"
        " transform: {format: pixel, values: '1,0,0;0,1,0', order: '{name}'}}",
        "",
        "order",
    ),
    "values that never meet": (
        f"one: {{{STEP}, foreach: rows.csv, output: 'out/{{name}}.npy'}}",
        "--only name=a --only run=2",
        "No job is left",
    ),
    "a table that is an output": (
        "one: {command: points, input: points.csv, foreach: rows.csv, transform: 'translate:1,2',"
        " output: '{name}/../rows.csv'}",
        "--only name=a",
        "both an input and an output",
    ),
    "an earlier step's input": (
        f"one: {{{STEP}, output: out.npy}}\n  two: {{command: apply, input: in/b2.npy, output: in/a1.npy}}",
        "",
        "would replace an earlier step's input",
    ),
}


@pytest.mark.parametrize(("steps", "options", "words"), PIPELINES.values(), ids=PIPELINES)
def test_a_pipeline_that_cannot_be_planned_is_refused_before_any_work(refused, steps, options, words):
    Path("rows.csv").write_text("name,run\na,1\nb,2\n")
    Path("points.csv").write_text("x,y\n1,2\n")
    Path("p.yaml").write_text(f"version: 1\nsteps:\n  {steps}\n")
    refused(f"run p.yaml {options}", words)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "p.yaml is empty"),
        ("steps: {one: [}", "p.yaml, line 1"),
        ('steps: "\\U99999999"', "an escape names no character"),
        ("steps: {[one]: {}}", "a key must be text"),
        (ONE_STEP % "transform: {format: pixel}", "either file or values"),
        (ONE_STEP % "foreach: {}", "foreach is empty"),
        (ONE_STEP % "foreach: {2nd: [a]}", "cannot stand in braces"),
        (ONE_STEP % "interp: ' '", "interp is empty"),
    ],
)
def test_a_pipeline_that_cannot_be_read_is_refused_with_the_cause(refused, text, words):
    Path("p.yaml").write_text(text)
    refused("run p.yaml", words)


def test_a_folder_that_cannot_be_listed_is_not_taken_for_empty(refused, monkeypatch):
    listdir = os.listdir

    def guarded(folder="."):
        if Path(folder).name == "in" and not Path(folder).is_absolute():
            raise PermissionError(errno.EACCES, "Permission denied")
        return listdir(folder)

    # Permissions do not bind root.
    monkeypatch.setattr(os, "listdir", guarded)
    refused("batch in/*.npy --out-dir out -t flip:x", "cannot be listed: Permission denied")


def test_a_machine_that_can_start_no_worker_ends_the_run_with_status_1(refused, monkeypatch):
    def fail(*arguments, **options):
        raise BlockingIOError(errno.EAGAIN, "Resource temporarily unavailable")

    monkeypatch.setattr(subprocess, "Popen", fail)
    refused("batch in --out-dir out -t flip:x --jobs 2 --device cpu", "No worker could be started", 1)


@pytest.mark.slow
def test_the_files_of_a_folder_count_towards_the_limit_on_jobs():
    # Two million files would take too long, so the limit is lowered before any module has read it.
    script = "import warpcli.runtime.limits as m; m.MOST_JOBS = 1; from warpcli.cli.main import run; run()"
    line = ["batch", "in", "--out-dir", "out", "-t", "flip:x"]
    ran = subprocess.run([sys.executable, "-c", script, *line], capture_output=True, text=True)
    assert (ran.returncode, Path("out").exists()) == (2, False)
    assert "at most 1 jobs" in ran.stderr
