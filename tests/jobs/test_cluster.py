"""Batches on real Dask clusters, all of them on loopback."""

import json
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import numpy as np
import pytest
from dask_clusters import cluster_in_process
from PIL import Image

import warpcli
from warpcli.runtime import dask_cluster
from warpcli.runtime.context import job_context

pytest.importorskip("distributed")
psutil = pytest.importorskip("psutil")
pytestmark = [
    pytest.mark.skipif(sys.platform == "win32", reason="the faults are POSIX signals"),
    pytest.mark.filterwarnings("ignore:.*Failed:warpcli.WarpWarning"),
]

SHIFT = "translate:2,0"
LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]

# Every Python process of a test loads this. A job's name says what befalls it as a file takes its name.
FAULTS = """
import os, signal, sys, time

def first_time(mark):
    try:
        os.mkdir(os.path.join(os.path.dirname(__file__), mark))
    except FileExistsError:
        return False
    return True

def kill_worker():
    os.kill(os.getppid(), signal.SIGKILL)
    os.kill(os.getpid(), signal.SIGKILL)

def hook(event, arguments):
    if event not in ("os.rename", "os.remove"):
        return
    name = os.path.basename(arguments[event == "os.rename"])
    if name == "crash.png":
        os.kill(os.getpid(), signal.SIGKILL)
    if name == "midway.png" and first_time("midway") or name == "late.png.lock" and first_time("late"):
        kill_worker()
    if name == "bystander.png" and first_time("bystander") or name == "stuck.png" and first_time("stuck"):
        time.sleep(600)
    if name == "killer.png":
        while not os.path.exists(os.path.join(os.path.dirname(__file__), "bystander")):
            time.sleep(0.02)
        kill_worker()

sys.addaudithook(hook)
"""


def until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def picture(name):
    return np.random.default_rng(list(name.encode())).integers(1, 256, (6, 8), dtype=np.uint8)


def study(*names):
    for name in names:
        Image.fromarray(picture(name)).save(f"in/{name}.png")


def assert_only_whole_outputs(*names):
    found = {str(path.relative_to("out")) for path in Path("out").rglob("*") if path.is_file()}
    assert {name for name in found if not name.endswith(".json")} == {f"{name}.png" for name in names}
    for name in names:
        assert np.array_equal(Image.open(f"out/{name}.png"), np.pad(picture(name), [(0, 0), (2, 0)])[:, :-2])


def batch(scheduler, **options):
    return warpcli.batch("in", SHIFT, out_dir="out", scheduler=scheduler, **options).details


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("in").mkdir()
    Path("faults").mkdir()
    Path("faults/sitecustomize.py").write_text(FAULTS)
    monkeypatch.syspath_prepend(Path(warpcli.__file__).parents[1])
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "faults"), prepend=os.pathsep)
    monkeypatch.setenv("WARPCLI_DEVICE", "cpu")


@pytest.fixture
def start():
    """Start a Python command in a process group, which ends with the test."""

    def end(process):
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()

    def run(*arguments, **keywords):
        command = [sys.executable, *map(str, arguments)]
        process = subprocess.Popen(command, start_new_session=True, text=True, **keywords)
        stack.callback(end, process)
        return process

    with ExitStack() as stack:
        yield run


@pytest.fixture
def dask():
    """A scheduler with no worker yet. `scale` adds ones of two threads, in this process."""
    with cluster_in_process(workers=0, threads=2, scheduler_file="scheduler.json") as started:
        yield started


@pytest.fixture
def dask_worker(dask, start):
    """Start `dask worker` as a user would, in a folder of its own."""

    def run(*options):
        arguments = [dask.scheduler_address, *LOOPBACK, "--no-nanny", "--memory-limit", 0, *options]
        return start("-m", "distributed.cli.dask_worker", *arguments, cwd="faults")

    return run


@pytest.mark.slow
def test_a_script_with_no_main_guard_gets_a_silent_local_cluster(start):
    study("a", "b", "c")
    call = f"warpcli.batch('in', '{SHIFT}', out_dir='out', scheduler='local')"
    Path("script.py").write_text(f"import warpcli\nprint('once')\nprint({call}.details['done'])\n")
    script = start("script.py", stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    assert script.communicate() == ("once\n3\n", "")
    assert_only_whole_outputs("a", "b", "c")
    assert batch(None, resume=True)["skipped"] == 3


def test_a_local_cluster_listens_on_loopback_only_and_not_afterwards():
    def listening():
        family = [psutil.Process(), *psutil.Process().children(recursive=True)]
        return {c.laddr for process in family for c in process.net_connections() if c.status == "LISTEN"}

    before = listening()
    with dask_cluster.connected("local", 2):
        assert {address.ip for address in listening() - before} == {"127.0.0.1"}
    assert listening() <= before


def test_tasks_go_out_in_a_window_and_equal_ones_all_run_and_are_forgotten(dask):
    dask.scale(1)
    taken, results = [], []
    with dask_cluster.connected(dask.scheduler_address, 1) as client:
        for _, result in dask_cluster.mapped(client, os.urandom, (taken.append(8) or 8 for _ in range(12))):
            assert len(taken) - len(results) <= 2
            results.append(result)
        until(lambda: not dask.scheduler.tasks)
    assert len(set(results)) == 12


@pytest.mark.slow
def test_a_cluster_resumes_a_local_run_and_a_bad_file_or_a_crash_fails_alone(dask):
    dask.scale(1)
    study("a")
    batch(None)
    study("b", "crash", "d")
    Path("in/cut.png").write_bytes(Path("in/a.png").read_bytes()[:40])
    details = batch("scheduler.json", resume=True)
    assert (details["skipped"], details["done"]) == (1, 2)
    errors = {failure["input"]: failure["error"] for failure in details["failures"]}
    assert errors.keys() == {"in/crash.png", "in/cut.png"}
    assert "killed by signal 9" in errors["in/crash.png"]
    assert_only_whole_outputs("a", "b", "d")


@pytest.mark.slow
def test_jobs_end_right_when_their_workers_are_killed_before_or_after_the_last_write(dask, dask_worker):
    study("a", "late", "midway", "z")
    workers = [dask_worker("--nthreads", 1) for _ in range(3)]
    details = batch(dask.scheduler_address, jobs=1)
    assert [worker.poll() for worker in workers].count(-signal.SIGKILL) == 2
    assert (details["done"], details["failures"]) == (4, [])
    assert_only_whole_outputs("a", "late", "midway", "z")


@pytest.mark.slow
def test_a_job_that_kills_every_worker_does_not_fail_the_one_beside_it(dask, dask_worker):
    def restart():
        for _ in range(2):
            worker = dask_worker("--nthreads", 2)
            until(lambda: dask.scheduler.workers)
            ready.set()
            worker.wait()
            with suppress(ProcessLookupError):
                os.killpg(worker.pid, signal.SIGKILL)
        dask_worker("--nthreads", 2)

    study("bystander", "killer")
    dask.scheduler.allowed_failures, ready = 0, threading.Event()
    (supervisor := threading.Thread(target=restart, daemon=True)).start()
    ready.wait()
    details = batch(dask.scheduler_address)
    supervisor.join()
    assert [failure["input"] for failure in details["failures"]] == ["in/killer.png"]
    assert "Every worker that took it died" in details["failures"][0]["error"]
    assert_only_whole_outputs("bystander")


@pytest.mark.slow
def test_ctrl_c_stops_a_job_on_its_worker_and_leaves_only_whole_outputs(dask, start):
    dask.scale(1)
    study("a", "stuck", "z")
    arguments = ["in", "-t", SHIFT, "--out-dir", "out", "--jobs", 1, "--scheduler", dask.scheduler_address]
    run = start("-m", "warpcli", "batch", *arguments, "--quiet", stderr=subprocess.PIPE)
    until(Path("faults/stuck").exists)
    run.send_signal(signal.SIGINT)
    assert (run.communicate()[1].splitlines()[1:], run.returncode) == (["Interrupted."], 130)
    until(lambda: not any(worker.state.executing for worker in dask.workers.values()))
    assert_only_whole_outputs("a")


@pytest.mark.slow
def test_a_run_says_that_it_waits_for_workers_and_goes_on_when_one_comes(dask, caplog, monkeypatch):
    def add_worker():
        until(lambda: "Waiting for workers" in caplog.text)
        dask.scale(1)

    monkeypatch.setattr(dask_cluster, "_SECONDS_WITHOUT_WORKERS", 0)
    study("a")
    threading.Thread(target=add_worker, daemon=True).start()
    assert batch(dask.scheduler_address)["done"] == 1
    assert caplog.text.count("Waiting for workers") == 1


@pytest.mark.slow
def test_a_scheduler_lost_midway_is_an_error_and_the_report_keeps_what_was_done(start):
    study("a", "stuck")
    options = [*LOOPBACK, "--scheduler-file", "scheduler.json"]
    scheduler = start("-m", "distributed.cli.dask_scheduler", "--port", 0, *options)
    start("-m", "distributed.cli.dask_worker", *options)
    until(lambda: Path("scheduler.json").exists() and Path("scheduler.json").read_text().endswith("}"))
    with (
        job_context(on_job_end=lambda row, total: row and scheduler.kill()),
        pytest.raises(warpcli.MachineError, match=r"scheduler was lost.*--resume"),
    ):
        batch("scheduler.json", jobs=1, report="report.json")
    rows = json.loads(Path("report.json").read_text())
    assert [row["input"] for row in rows if row["status"] == "done"] == ["in/a.png"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("package", "words"),
    [("raise ImportError('No module')", "cannot import warpcli"), ("__version__ = '0.0'", "has warpcli 0.0")],
)
def test_a_worker_without_this_warpcli_is_named(dask, dask_worker, package, words):
    study("a")
    Path("faults/warpcli.py").write_text(package)
    dask_worker()
    with pytest.raises(warpcli.MachineError, match=f"The worker tcp://127.0.0.1:[0-9]+ {words}"):
        batch(dask.scheduler_address)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
def test_a_worker_that_lacks_the_inputs_or_keeps_the_outputs_is_an_error(dask, dask_worker):
    study("a")
    dask_worker()
    # Each process has a folder of its own under this name, as each node has its /tmp.
    own = "/proc/self/cwd"
    with pytest.raises(warpcli.MachineError, match=r"does not see the file .*a\.png"):
        warpcli.batch(f"{own}/in/a.png", SHIFT, out_dir="out", scheduler=dask.scheduler_address)
    with pytest.raises(warpcli.MachineError, match=r"a\.png, but that did not arrive here"):
        warpcli.batch("in", SHIFT, out_dir=f"{own}/out", scheduler=dask.scheduler_address)


@pytest.mark.parametrize("port", ["closed", "silent"])
def test_an_unreachable_scheduler_is_named(cli, monkeypatch, port):
    monkeypatch.setattr(dask_cluster, "_SECONDS_TO_CONNECT", 0.2)
    study("a")
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"tcp://127.0.0.1:{server.getsockname()[1]}"
        if port == "closed":
            server.close()
        result = cli("batch", "in", "-t", SHIFT, "--out-dir", "out", "--scheduler", address)
    assert result.exit_code == 1
    assert result.stderr.startswith(f"Error: No Dask scheduler answers at {address}.")
    assert not Path("out").exists()


@pytest.mark.parametrize("text", [None, "", "[]", '{"port": 1}', '{"address": "pigeon://127.0.0.1"}'])
def test_a_missing_or_bad_scheduler_file_is_refused(text):
    study("a")
    if text is not None:
        Path("scheduler.json").write_text(text)
    with pytest.raises(warpcli.InputError, match=r"(scheduler\.json|pigeon).*--scheduler-file"):
        batch("scheduler.json")


def test_without_dask_the_error_says_how_to_install_it(monkeypatch):
    study("a")
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(warpcli.InputError, match=r'pip install "warpcli\[dask\]"'):
        batch("local")
