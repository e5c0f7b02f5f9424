"""A run may fail, be killed or have company at any moment; --resume then does just what is left."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
from helpers import assert_same, nifti, saved

import warpcli

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="uses POSIX signals")

NAMES = ["a", "b", "c"]
VOLUME = np.arange(120, dtype=np.float32).reshape(6, 5, 4)
BATCH = ["batch", "in", "-t", "pixel:shift.txt", "--out-dir", "out", "--jobs", "1"]

# Python loads this in every worker. It acts on the nth system call of a kind whose arguments hold some text.
HOOK = """
import os, signal, sys, time

def hook(event, arguments, seen=[]):
    if event == {event!r} and {text!r} in str(arguments):
        seen.append(event)
        if {nth} in (None, len(seen)):
            {action}

if "warpcli-worker" in sys.argv:
    sys.addaudithook(hook)
"""
KILL_ALL = "os.killpg(0, signal.SIGKILL)"
WAIT = "open('waiting', 'w').close(); any(time.sleep(0.01) for _ in iter(lambda: os.path.exists('go'), True))"


def shift(steps):
    Path("shift.txt").write_text(f"1 0 0 {steps}\n0 1 0 0\n0 0 1 0\n")
    age("shift.txt", steps)


def age(name, seconds=100):
    """Clocks tick too slowly to tell two quick writes apart."""
    os.utime(name, (seconds, seconds))


@pytest.fixture(autouse=True)
def study(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("WARPCLI_DEVICE", "cpu")
    Path("in").mkdir()
    for name in NAMES:
        saved(nifti(VOLUME, np.eye(4)), f"in/{name}.nii.gz")
    shift(1)


@pytest.fixture
def resume(cli):
    """Resume, and return the first letter of each job's status."""

    def run(*more, arguments=BATCH):
        result = cli(*arguments, *more, "--resume", "--report", "report.json")
        assert result.exit_code < 2, result.stderr
        statuses = "".join(row["status"][0] for row in json.loads(Path("report.json").read_text()))
        assert result.exit_code == ("f" in statuses)
        return statuses

    return run


@pytest.fixture
def start(tmp_path):
    """Start a run in a process group of its own, with a hook in its workers."""
    started = []

    def run(*more, event="", text="", nth=1, action="pass"):
        folder = tmp_path / f"hook{len(started)}"
        folder.mkdir()
        (folder / "sitecustomize.py").write_text(HOOK.format(event=event, text=text, nth=nth, action=action))
        search_path = os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))
        started.append(
            subprocess.Popen(
                [sys.executable, "-m", "warpcli", *BATCH, *more],
                env=os.environ | {"PYTHONPATH": search_path},
                stderr=run.stderr,
                text=True,
                start_new_session=True,
                # A shell makes its background jobs ignore Ctrl-C.
                preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            )
        )
        return started[-1]

    run.stderr = subprocess.PIPE
    yield run
    for process in started:
        with process, suppress(ProcessLookupError):
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)


def ended(process):
    messages = process.communicate(timeout=60)[1]
    assert "Traceback" not in messages
    return process.returncode, messages


def wait_for(name):
    for _ in range(6000):
        if Path(name).exists():
            return
        time.sleep(0.01)
    pytest.fail(f"{name} never appeared")


def assert_shifted(name, steps):
    assert_same(np.asarray(nib.load(name).dataobj), np.pad(VOLUME, ((steps, 0), (0, 0), (0, 0)))[:6])


def assert_only_whole_outputs(names=NAMES, steps=1):
    """And their records: no partial file, draft or lock."""
    there = {path.as_posix() for path in Path("out").rglob("*") if path.is_file()}
    assert there == {
        form.format(n) for n in names for form in ("out/{}.nii.gz", "out/.warpcli/{}.nii.gz.json")
    }
    for name in names:
        assert_shifted(f"out/{name}.nii.gz", steps)


@pytest.mark.slow
def test_a_truncated_scan_fails_alone_until_it_is_mended(resume):
    whole = Path("in/b.nii.gz").read_bytes()
    Path("in/b.nii.gz").write_bytes(whole[:-40])
    assert resume() == "dfd"
    assert_only_whole_outputs("ac")
    assert resume() == "sfs"
    Path("in/b.nii.gz").write_bytes(whole)
    assert resume() == "sds"
    assert_only_whole_outputs()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("action", "words"),
    [
        ("os.kill(os.getpid(), signal.SIGKILL)", "killed by signal 9"),
        ("raise MemoryError", "Out of memory"),
    ],
)
def test_a_worker_in_trouble_fails_its_job_only(start, action, words):
    status, messages = ended(start(event="os.rename", text="-b.nii.gz", action=action))
    assert status == 1
    assert messages.splitlines()[-1].startswith("Failed: in/b.nii.gz")
    assert words in messages.splitlines()[-1]
    Path("out/.warpcli/b.nii.gz.json").unlink()
    assert_only_whole_outputs("ac")


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_ctrl_c_or_a_polite_kill_stops_a_job_midway_and_leaves_only_whole_outputs(start, resume, number):
    process = start("--report", "stopped.json", event="os.rename", text="b.nii.gz.draft", action=WAIT)
    wait_for("waiting")
    os.killpg(process.pid, number)
    assert ended(process)[0] == 128 + number
    assert_only_whole_outputs("a")
    rows = json.loads(Path("stopped.json").read_text())
    assert [row["error"].startswith("Not run") for row in rows] == [False, True, True]
    assert resume() == "sdd"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("event", "text", "nth", "redone"),
    [
        ("open", "b.nii.gz.draft", 1, "sdd"),
        ("os.rename", "b.nii.gz.draft", 1, "sdd"),
        ("os.rename", "-b.nii.gz", 1, "sdd"),
        ("os.rename", "b.nii.gz.draft", 2, "sdd"),
        ("os.remove", "b.nii.gz.lock", 1, "ssd"),
    ],
)
def test_after_a_kill_at_any_step_of_a_replacement_resume_does_the_rest(
    start, resume, event, text, nth, redone
):
    resume()
    shift(2)
    assert ended(start("--resume", event=event, text=text, nth=nth, action=KILL_ALL))[0] == -signal.SIGKILL
    assert resume() == redone
    assert_only_whole_outputs(steps=2)


@pytest.mark.slow
def test_an_output_that_a_killed_run_had_just_put_in_place_is_known_as_its_own(start, resume):
    ended(start(event="os.rename", text="b.nii.gz.draft", nth=2, action=KILL_ALL))
    assert_shifted("out/b.nii.gz", 1)
    shift(2)
    assert resume() == "ddd"
    assert_only_whole_outputs(steps=2)


@pytest.mark.slow
def test_a_worker_that_outlives_its_run_finishes_its_job_and_takes_no_other(start, resume):
    process = start(event="os.rename", text="-b.nii.gz", action=WAIT)
    wait_for("waiting")
    process.kill()
    Path("go").touch()
    ended(process)
    assert_only_whole_outputs("ab")
    assert resume() == "ssd"


@pytest.mark.slow
def test_two_runs_at_once_write_each_output_once_and_spare_each_others_partial_files(start):
    first = start("--resume", "--report", "1.json", event="os.rename", text="-a.nii.gz", action=WAIT)
    wait_for("waiting")
    second = start("--resume", "--report", "2.json", event="fcntl.flock", action="open('go', 'w').close()")
    assert (ended(first)[0], ended(second)[0]) == (0, 0)
    for rows in zip(*(json.loads(Path(f"{n}.json").read_text()) for n in (1, 2)), strict=True):
        assert sorted(row["status"] for row in rows) == ["done", "skipped"]
    assert_only_whole_outputs()


@pytest.mark.slow
def test_only_what_changes_the_result_makes_an_output_stale(resume):
    assert resume() == "ddd"
    assert resume("--threads", "1", "--jobs", "2", "-i", "bilinear", "--overwrite") == "sss"
    age("in/a.nii.gz")
    Path("out/c.nii.gz").unlink()
    assert resume() == "dsd"
    shift(2)
    assert resume() == "ddd"
    assert_only_whole_outputs(steps=2)
    assert resume("-i", "nearest") == "ddd"


@pytest.mark.slow
def test_a_file_that_only_another_file_names_makes_an_output_stale(resume):
    def elastix(name, x, initial):
        Path(name).write_text(
            f'(Transform "TranslationTransform")\n(NumberOfParameters 3)\n(TransformParameters {x} 0 0)\n'
            f'(InitialTransformParametersFileName "{initial}")\n(HowToCombineTransforms "Compose")\n'
            "(FixedImageDimension 3)\n(MovingImageDimension 3)\n(Size 6 5 4)\n(Index 0 0 0)\n"
            "(Spacing 1 1 1)\n(Origin 0 0 0)\n(Direction -1 0 0 0 -1 0 0 0 1)\n"
        )
        age(name, x)

    arguments = ["batch", "in", "-t", "last.txt", "--out-dir", "out", "--jobs", "1"]
    elastix("first.txt", 1, "NoInitialTransform")
    elastix("last.txt", 1, "first.txt")
    assert [resume(arguments=arguments) for _ in range(2)] == ["ddd", "sss"]
    elastix("first.txt", 2, "NoInitialTransform")
    assert resume(arguments=arguments) == "ddd"
    assert_only_whole_outputs(steps=3)


@pytest.mark.slow
def test_both_files_of_a_pair_and_a_companion_count(resume):
    nib.save(nib.Nifti1Pair(VOLUME, np.eye(4)), "pair.hdr")
    arguments = ["batch", "pair.hdr", "--out-dir", "out", "--coverage", "out/mask.nii"]
    assert [resume(arguments=arguments) for _ in range(2)] == ["d", "s"]
    for change, name in [(age, "pair.img"), (os.remove, "out/pair.img"), (os.remove, "out/mask.nii")]:
        change(name)
        assert resume(arguments=arguments) == "d"


@pytest.mark.slow
def test_what_warpcli_did_not_write_is_kept_until_overwrite(cli, resume):
    resume("--only", "stem=a,b")
    for name in "bc":
        Path(f"out/{name}.nii.gz").write_text("my work")
    assert cli(*BATCH).exit_code == 2
    assert resume() == "sff"
    assert {Path(f"out/{name}.nii.gz").read_text() for name in "bc"} == {"my work"}
    assert resume("--overwrite") == "sdd"
    assert_only_whole_outputs()


@pytest.mark.slow
def test_an_output_that_was_only_touched_or_cut_short_is_made_again(resume):
    resume()
    age("out/a.nii.gz")
    os.truncate("out/b.nii.gz", 50)
    assert resume("--threads", "3") == "dds"
    assert_only_whole_outputs()


@pytest.mark.slow
def test_a_damaged_record_is_made_again(resume):
    resume()
    for name, text in zip(NAMES, ["", "[1]", '{"version": 1, "written": 5}'], strict=True):
        Path(f"out/.warpcli/{name}.nii.gz.json").write_text(text)
    assert [resume(), resume()] == ["ddd", "sss"]


@pytest.mark.slow
def test_a_record_says_what_made_its_output_and_a_newer_one_is_left_alone(cli, resume):
    cli(*BATCH, "-i", "cubic")
    path = Path("out/.warpcli/a.nii.gz.json")
    record = json.loads(path.read_text())
    assert (record["version"], record["warpcli"]) == (1, warpcli.__version__)
    assert record["job"] == {
        "command": "apply",
        "options": {"input": "../in/a.nii.gz", "output": "a.nii.gz", "interp": "cubic"},
        "transforms": [{"format": "pixel", "data": "../shift.txt"}],
    }
    assert record["read"].keys() == {"../in/a.nii.gz", "../shift.txt"}
    status = Path("out/a.nii.gz").stat()
    assert record["written"] == {"a.nii.gz": [status.st_size, status.st_mtime_ns]}
    path.write_text('{"version": 2}')
    assert resume("-i", "cubic") == "fss"
    assert "newer warpcli" in Path("report.json").read_text()


def test_a_study_that_was_moved_is_up_to_date_from_any_folder(resume, tmp_path):
    resume()
    Path("moved").mkdir()
    for name in ("in", "out", "shift.txt"):
        shutil.move(name, "moved")
    arguments = ["batch", tmp_path / "moved/in", "-t", "pixel:moved/shift.txt", "--out-dir", "./moved/out/"]
    assert resume(arguments=arguments) == "sss"


@pytest.mark.slow
def test_outputs_among_the_inputs_are_not_taken_for_inputs_the_second_time(cli, resume):
    beside = ["--out-dir", "in", "--out-name", "{stem}_mni{ext}"]
    assert resume(*beside, "--only", "stem=b") == "d"
    assert resume(*beside) == "dsd"
    assert cli("batch", "in/a.nii.gz", "in/a_mni.nii.gz", *beside, "--resume").exit_code == 2
    shutil.rmtree("in/.warpcli")
    assert cli(*BATCH, *beside, "--overwrite").exit_code == 2


@pytest.mark.slow
def test_a_worker_reads_a_shared_field_and_reference_once_even_past_a_failed_job(start):
    saved(nifti(np.zeros((6, 5, 4, 3), np.float32), np.eye(4)), "field.nii.gz")
    saved(nifti(VOLUME, np.eye(4)), "field_grid.nii.gz")
    for name in "ac":
        shutil.copy("shift.txt", f"{name}.txt")
    chain = ["-t", "pixel:{stem}.txt", "-t", "world:field.nii.gz", "-r", "field_grid.nii.gz", "--overwrite"]
    for at, (only, status) in enumerate([("a", 0), ("a,b,c", 1)]):
        note = f"open('opened{at}', 'a').write('x')"
        process = start(*chain, f"--only=stem={only}", event="open", text="'field", nth=None, action=note)
        assert ended(process)[0] == status
    assert Path("opened1").read_text() == Path("opened0").read_text()


@pytest.mark.slow
def test_a_terminal_gets_one_bar_with_a_clock_and_no_line_for_each_job(start):
    terminal, start.stderr = os.openpty()
    process = start(event="os.rename", text="-b.nii.gz", action=WAIT)
    os.close(start.stderr)
    with os.fdopen(terminal, "rb", buffering=0) as screen:
        shown = b""
        while b"1/3" not in shown:
            shown += screen.read(1000)
        Path("go").touch()
        while b"3 done" not in shown:
            shown += screen.read(1000)
        assert process.wait(60) == 0
    assert b" 33%|" in shown and b"| 1/3 [00:" in shown
    assert shown.strip().count(b"\n") == 0
