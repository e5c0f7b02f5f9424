"""What a Dask worker does with a job.

The job runs in a process of its own, as in a local run. So it can be stopped, which a thread cannot, and its
crash takes neither the Dask worker nor the jobs on that worker's other threads.
"""

import queue
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from warpcli.errors import InputError
from warpcli.jobs.job import Job, Outcome, Policy
from warpcli.jobs.output_locks import is_locked
from warpcli.jobs.resume_records import Record
from warpcli.jobs.running.local_pool import Answers, WorkerProcess
from warpcli.jobs.running.one_job import clean_up_after
from warpcli.runtime.dask_cluster import UnseenFile, first_unseen, place_of
from warpcli.runtime.file_stamps import Stamp
from warpcli.runtime.kept_on_worker import POLL_SECONDS, is_closing, kept_on_worker

if TYPE_CHECKING:
    from distributed import Worker


class JobRequest(NamedTuple):
    """A job as it is sent to the cluster. Its paths are absolute."""

    number: int
    job: Job
    policy: Policy
    most_at_once: int | None
    inputs: dict[str, tuple[int, int]]
    """The stamps of the files that it reads, as the client sees them."""
    record: Stamp
    """The stamp of its resume record before it was sent."""


def _is_cancelled(worker: "Worker") -> bool:
    # Dask has no public call by which a running task learns that it was cancelled.
    task = worker.state.tasks.get(worker.get_current_task())
    return is_closing(worker) or task is None or task.state == "cancelled"


class _JobProcess:
    """Runs a Dask worker's jobs one at a time. The process stays for the next, with the files it has read."""

    def __init__(self, worker: "Worker", index: int) -> None:
        self._worker, self._index = worker, index
        self._process: WorkerProcess | None = None

    def attempt(self, job: Job, policy: Policy, most_at_once: int | None) -> Outcome | str:
        """Return the job's outcome. If the process died or was cancelled, return how it ended."""
        if self._process is None:
            place = place_of(self._worker)
            self._on_machine = place.threads_on_machine
            self._answers: Answers = queue.SimpleQueue()
            self._process = WorkerProcess(place.threads_before + self._index, self._answers)
        at_once = min(self._on_machine, most_at_once or self._on_machine)
        self._process.send(job, policy, at_once, self._process.rank)
        while not _is_cancelled(self._worker):
            with suppress(queue.Empty):
                return self._answers.get(timeout=POLL_SECONDS)[1] or self.stop()
        return self.stop()

    def stop(self) -> str:
        process, self._process = self._process, None
        if process is None:
            return ""
        process.process.terminate()
        return process.stop()


def _was_begun(job: Job) -> bool:
    """Whether this is a retry. Dask sends a job again when its worker has died, and does not say so."""
    with suppress(InputError):
        return is_locked(job.output) or Record(job).is_current()
    return False


def run_request(request: JobRequest) -> Outcome | UnseenFile:
    """The Dask task. A job whose process dies gets a second attempt, since a shared machine may kill any."""
    from distributed import Reschedule, get_worker

    worker, job, policy = get_worker(), request.job, request.policy
    if unseen := first_unseen(worker.address, request.inputs):
        return unseen
    make = partial(_JobProcess, worker)
    with kept_on_worker(worker, _JobProcess, make, shared=False, close=_JobProcess.stop) as process:
        for is_retry in (_was_begun(job), True):
            if is_retry and not policy.overwrite:
                policy = replace(policy, resume=True)
            if isinstance(ended := process.attempt(job, policy, request.most_at_once), Outcome):
                return ended
            clean_up_after(job)
            if _is_cancelled(worker):
                raise Reschedule
    died = f"Its process on {worker.address} {ended}, twice."
    return Outcome("failed", error=f"{died} If memory ran out, use fewer --jobs.")
