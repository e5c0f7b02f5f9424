"""Send jobs to a Dask cluster that shares this machine's files, and check what comes back."""

import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing
from dataclasses import replace

from warpcli.errors import MachineError
from warpcli.jobs.job import Job, Outcome, Policy
from warpcli.jobs.output_locks import is_locked
from warpcli.jobs.resume_records import side_file
from warpcli.jobs.running.dask_worker import JobRequest, run_request
from warpcli.jobs.running.one_job import clean_up_after
from warpcli.operations.common.command_call import absolute
from warpcli.runtime.dask_cluster import UnseenFile, WorkersDied, connected, mapped, stamps_for_workers
from warpcli.runtime.file_stamps import SHARE_FILES_HINT, has_changed, stamp

_SECONDS_TO_CLEAN_UP = 2.0

_Answer = Outcome | UnseenFile | WorkersDied


def _outcome_of(request: JobRequest, answer: _Answer) -> Outcome:
    """Judge a worker's answer. One that has files of its own under these names has not done the job."""
    job = request.job
    if isinstance(answer, WorkersDied):
        clean_up_after(job)
        died = f"Every worker that took it died, the last being {answer.last}."
        return Outcome("failed", error=f"{died} If memory ran out, give the workers more.")
    if isinstance(answer, UnseenFile):
        if job.thumbnail_only:
            return Outcome("failed", error=f"The worker {answer.worker} does not see the same output.")
        if has_changed(answer.name, request.inputs[answer.name]):
            return Outcome("failed", error=f"{answer.name} changed while the job waited. Run it again.")
        raise answer.error()
    if answer.error or job.thumbnail_only:
        return answer
    if has_changed(side_file(job.output, ".json"), request.record):
        # A second attempt finds nothing to do if the first died after its last write.
        return replace(answer, status="done")
    if answer.status == "done" or request.record is None:
        raise MachineError(f"A worker wrote {job.output}, but that did not arrive here.", SHARE_FILES_HINT)
    return answer


class DaskPool:
    """A `Pool` on a Dask cluster. `workers` sizes a `local` one; any other has a size of its own."""

    def __init__(self, scheduler: str, workers: int, policy: Policy, most_at_once: int | None = None) -> None:
        self._policy, self._most_at_once = policy, most_at_once
        self._pending_outputs: set[str] = set()
        self._connection, self._running = ExitStack(), ExitStack()
        self._client = self._connection.enter_context(connected(scheduler, workers))

    def _request(self, number: int, given: Job) -> JobRequest:
        job = given.renamed(absolute)
        inputs = stamps_for_workers([job.output] if job.thumbnail_only else job.files("input"))
        record = stamp(side_file(job.output, ".json"))
        self._pending_outputs.add(job.output)
        return JobRequest(number, job, self._policy, self._most_at_once, inputs, record)

    def _send(self, requests: Iterable[JobRequest], most: int | None) -> Iterator[tuple[JobRequest, _Answer]]:
        return self._running.enter_context(closing(mapped(self._client, run_request, requests, most)))

    def _finish(self, request: JobRequest, answer: _Answer) -> tuple[int, Outcome]:
        self._pending_outputs.remove(request.job.output)
        return request.number, _outcome_of(request, answer)

    def run(self, jobs: Iterator[tuple[int, Job]]) -> Iterator[tuple[int, Outcome]]:
        suspects = []
        for request, answer in self._send((self._request(*job) for job in jobs), self._most_at_once):
            if isinstance(answer, WorkersDied):
                suspects.append(request)
            else:
                yield self._finish(request, answer)
        # Dask blames all the jobs that a worker held when it died. One at a time, only the cause fails.
        for request, answer in self._send(suspects, 1) if suspects else ():
            yield self._finish(request, answer)

    def close(self) -> None:
        with self._connection:
            # The workers stop a job that is cancelled, and it removes its partial files and its lock.
            self._running.close()
            deadline = time.monotonic() + _SECONDS_TO_CLEAN_UP
            while any(map(is_locked, self._pending_outputs)) and time.monotonic() < deadline:
                time.sleep(0.05)
