"""Run jobs on this machine, each in a worker process, so that a crash or a kill fails one job only."""

import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TypeAlias

from warpcli.errors import MachineError
from warpcli.jobs.job import Job, Outcome, Policy
from warpcli.jobs.running.one_job import clean_up_after

# Not multiprocessing: forking breaks CUDA, and spawning would run the caller's script again.
# Ctrl-C is for the run to handle, which then stops its workers.
_START = (
    "import signal, sys; signal.signal(signal.SIGINT, signal.SIG_IGN); sys.path[:] = sys.argv[2:]; "
    "from warpcli.jobs.running.worker_process import serve; serve()"
)
_SECONDS_TO_CLEAN_UP = 1.5
# glibc would hand a job's buffers back to the system, and the next job would fault them in again.
_KEEP_FREED_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(32 << 20), "MALLOC_TRIM_THRESHOLD_": str(64 << 20)}

Answers: TypeAlias = "queue.SimpleQueue[tuple[WorkerProcess, Outcome | None]]"
"""Where worker processes put their outcomes. None says that the process has ended."""


@contextmanager
def _ctrl_c_blocked() -> Iterator[None]:
    """Block SIGINT. A new process inherits that, so Ctrl-C during its start-up prints no traceback."""
    if sys.platform == "win32":
        yield
    else:
        before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        try:
            yield
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, before)


class WorkerProcess:
    """A child process that runs jobs. `rank` is its number among those on the machine, and picks a GPU."""

    def __init__(self, rank: int, answers: Answers) -> None:
        self.rank = rank
        with _ctrl_c_blocked():
            try:
                self.process = subprocess.Popen(
                    [sys.executable, "-P", "-c", _START, "warpcli-worker", *map(os.path.abspath, sys.path)],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    env={**_KEEP_FREED_MEMORY, **os.environ},
                )
                threading.Thread(target=self._listen, args=(answers,), daemon=True).start()
            except (OSError, RuntimeError) as error:
                raise MachineError(f"No worker could be started: {error}.", "Use fewer --jobs.") from error

    def _listen(self, answers: Answers) -> None:
        assert self.process.stdout
        with self.process.stdout, suppress(EOFError, pickle.UnpicklingError):
            while True:
                answers.put((self, pickle.load(self.process.stdout)))
        answers.put((self, None))

    def send(self, *message: object) -> None:
        assert self.process.stdin
        # If the process has died, `_listen` reports that.
        with suppress(OSError):
            self.process.stdin.write(pickle.dumps(message))
            self.process.stdin.flush()

    def stop(self, deadline: float | None = None) -> str:
        """Let the process exit, or kill it at the deadline. Return how it ended, in words."""
        assert self.process.stdin
        with suppress(OSError):
            self.process.stdin.close()
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(max(0, deadline - time.monotonic()) if deadline else _SECONDS_TO_CLEAN_UP)
        self.process.kill()
        status = self.process.wait()
        return f"was killed by signal {-status}" if status < 0 else f"ended with status {status}"


class LocalPool:
    """A `Pool` of up to `workers` processes, each started when a job first needs it."""

    def __init__(self, workers: int, policy: Policy) -> None:
        self._workers, self._policy = workers, policy
        self._answers: Answers = queue.SimpleQueue()
        self._free_ranks = list(range(workers))[::-1]
        self._idle: list[WorkerProcess] = []
        self._busy: dict[WorkerProcess, tuple[int, Job]] = {}

    def run(self, jobs: Iterator[tuple[int, Job]]) -> Iterator[tuple[int, Outcome]]:
        """Take each numbered job only when a worker is free for it; yield the outcomes as they come."""
        while True:
            while (self._idle or self._free_ranks) and (numbered := next(jobs, None)):
                worker = (
                    self._idle.pop() if self._idle else WorkerProcess(self._free_ranks.pop(), self._answers)
                )
                self._busy[worker] = numbered
                worker.send(numbered[1], self._policy, self._workers, worker.rank)
            if not self._busy:
                return
            worker, outcome = self._answers.get()
            if outcome:
                self._idle.append(worker)
                yield self._busy.pop(worker)[0], outcome
            else:
                yield from self._on_death(worker)

    def _on_death(self, worker: WorkerProcess) -> Iterator[tuple[int, Outcome]]:
        """Forget a process that has died, and fail the job that it had, if any."""
        ended = worker.stop()
        self._free_ranks.append(worker.rank)
        if worker not in self._busy:
            self._idle.remove(worker)
            return
        number, job = self._busy.pop(worker)
        clean_up_after(job)
        yield number, Outcome("failed", error=f"Its worker {ended}. If memory ran out, use fewer --jobs.")

    def close(self) -> None:
        for worker in self._busy:
            worker.process.terminate()
        deadline = time.monotonic() + _SECONDS_TO_CLEAN_UP
        for worker in [*self._idle, *self._busy]:
            worker.stop(deadline)
        for _, job in self._busy.values():
            clean_up_after(job)
