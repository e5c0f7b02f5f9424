"""Contenders take turns at one job, so that a busy machine slows them all alike."""

import os
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

import numpy as np

HEADER = "| job | warpcli | peer | the peer's | times as fast |\n| --- | --- | --- | --- | --- |"
CORES = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count()
WARPCLI = [sys.executable, "-m", "warpcli"]

# A child starts with its parent's peak memory, so a small process stands between.
_MEASURE = """
import os, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ), 0)
print(time.perf_counter() - start, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024))
sys.exit(os.waitstatus_to_exitcode(status))
"""


def _remove(path):
    shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)


@dataclass
class Process:
    """A whole command, start-up and files included. `needs` is a program, or else a Python module."""

    name: str
    words: list
    output: Path
    needs: str = ""

    @property
    def installed(self):
        return bool(find_spec(self.needs) if self.needs else shutil.which(self.words[0]))

    def run(self):
        _remove(self.output)
        words = [sys.executable, "-S", "-c", _MEASURE, *map(str, self.words)]
        done = subprocess.run(words, capture_output=True, text=True)
        if done.returncode:
            sys.exit(f"{self.name} failed:\n{done.stderr}")
        seconds, peak = map(float, done.stdout.splitlines()[-1].split())
        return seconds, peak

    def result(self):
        return self.output

    def size(self):
        return self.output.stat().st_size if self.output.is_file() else None


@dataclass
class Call:
    """A function in this process, which returns its result. `peak` gives the last call's memory."""

    name: str
    function: Callable
    needs: str = ""
    peak: Callable = lambda: None
    clock = time.perf_counter

    @property
    def installed(self):
        return not self.needs or bool(find_spec(self.needs))

    def run(self):
        start = self.clock()
        self.function()
        return self.clock() - start, self.peak()

    def result(self):
        return self.function()

    def size(self):
        return None


def _figures(contender, runs):
    seconds, peaks = zip(*runs, strict=True)
    median = statistics.median(seconds)
    figures = [f"{median:.2f} s" if median >= 0.2 else f"{median * 1e3:.0f} ms"]
    figures += [f"{max(peaks) / 1e6:.0f} MB"] if peaks[0] else []
    figures += [f"file {size / 1e6:.3g} MB"] if (size := contender.size()) else []
    return ", ".join(figures)


def close(tolerance, share=0.999, load=np.asarray):
    """A check that this share of the values agree. Tools differ at the edge, and on ties."""

    def check(ours, theirs):
        a, b = load(ours), load(theirs)
        assert a.shape == b.shape, f"the shapes are {a.shape} and {b.shape}"
        agreeing = np.mean(np.abs(a.astype(np.float32) - b) <= tolerance)
        assert agreeing >= share, (
            f"only {agreeing:.2%} of {theirs if load is not np.asarray else 'them'} agree"
        )

    return check


@dataclass
class Contest:
    ours: Process | Call
    peers: list
    check: Callable
    most_runs: int = 1000

    def hold(self, name, runs):
        peers = [peer for peer in self.peers if peer.installed]
        contenders = [self.ours, *peers]
        # The first round warms the caches, and is not counted unless a job is too long to repeat.
        count = min(runs, self.most_runs)
        rounds = [[each.run() for each in contenders] for _ in range(count + (self.most_runs > 1))][-count:]
        ours, *others = zip(*rounds, strict=True)
        lines = []
        for peer, theirs in zip(peers, others, strict=True):
            self.check(self.ours.result(), peer.result())
            ratio = statistics.median(b[0] / a[0] for a, b in zip(ours, theirs, strict=True))
            lines.append(f"{peer.name} | {_figures(peer, theirs)} | {ratio:.2g} |")
        first, *rest = lines or ["| | |"]
        return "\n".join(
            [f"| {name} | {_figures(self.ours, ours)} | {first}", *(f"| | | {line}" for line in rest)]
        )
