"""A run that is stopped while it writes ends without a crash, and what a kill leaves is cleared."""

import errno
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest

import warpcli
from warpcli.io.atomic_writes import replacing
from warpcli.runtime import threads

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="uses POSIX signals and locks")

# The command, held up while it writes, with a thread that goes in and out of the compiled kernels.
HELD_UP = """
import time
import numpy as np
import warpcli.cli.main
from warpcli.io import atomic_writes
from warpcli.runtime.threads import Background

def keep_warping():
    while True:
        warpcli.apply(np.zeros((300, 300), np.float32), "rotate:5", interp="lanczos", threads=1)

def hold_up(*_):
    Background(keep_warping)
    time.sleep(0.05)
    print(flush=True)
    time.sleep(60)

atomic_writes.renaming = hold_up
warpcli.cli.main.run()
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("in.npy", np.ones((4, 5)))


@pytest.fixture
def start_writing():
    started = []

    def start(hang_up=signal.SIG_DFL):
        before = signal.signal(signal.SIGHUP, hang_up)
        line = [sys.executable, "-c", HELD_UP, "apply", "in.npy", "out.npy"]
        started.append(run := subprocess.Popen(line, stdout=subprocess.PIPE))
        signal.signal(signal.SIGHUP, before)
        assert run.stdout.readline()
        return run

    yield start
    for run in started:
        run.kill()
        run.communicate()


def names():
    return sorted(map(str, Path().iterdir()))


def partials():
    return list(Path().glob(".warpcli-partial-*"))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP"])
def test_a_signal_gives_its_own_status_and_leaves_nothing(start_writing, name):
    run, number = start_writing(), getattr(signal, name)
    run.send_signal(number)
    assert run.wait(30) == 128 + number
    assert names() == ["in.npy"]


@pytest.mark.slow
def test_under_nohup_a_hang_up_is_ignored(start_writing):
    run = start_writing(hang_up=signal.SIG_IGN)
    run.send_signal(signal.SIGHUP)
    run.terminate()
    assert run.wait(30) == 128 + signal.SIGTERM


@pytest.mark.slow
def test_the_next_run_removes_a_killed_runs_partial_file_and_spares_a_live_ones(start_writing):
    live = start_writing()
    spared = partials()
    killed = start_writing()
    killed.kill()
    killed.wait()
    assert len(partials()) == 2
    warpcli.apply("in.npy", (), "out.npy")
    assert partials() == spared
    live.kill()
    live.wait()
    warpcli.apply("in.npy", (), "out.npy", overwrite=True)
    assert names() == ["in.npy", "out.npy"]


@pytest.mark.slow
def test_a_batch_removes_what_a_killed_apply_left(start_writing):
    killed = start_writing()
    killed.kill()
    killed.wait()
    warpcli.batch("in.npy", out_dir=".", out_name="out.npy")
    assert names() == [".warpcli", "in.npy", "out.npy"]


def test_without_locks_no_partial_file_is_taken_for_stale(monkeypatch):
    def no_locks(*_):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr("fcntl.flock", no_locks)
    with replacing(Path("out.npy"), overwrite=True) as partial:
        partial.write_text("slow")
        warpcli.apply("in.npy", (), "out.npy")
    assert Path("out.npy").read_text() == "slow"


@pytest.mark.parametrize("moment", ["start", "join"])
def test_no_thread_works_on_after_ctrl_c_has_reached_the_caller(monkeypatch, moment):
    began, working, start = threading.Event(), [], threading.Thread.start

    def work(item):
        if threading.current_thread() is not threading.main_thread():
            working.append(item)
            began.set()
            time.sleep(0.05)
            working.remove(item)
        began.wait()

    def interrupted(thread):
        if moment == "start":
            start(thread)
        began.wait()
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(threading.Thread, moment, interrupted)
        threads.run_all(work, range(4), threads=2)
    assert not working
