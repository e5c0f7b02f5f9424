"""Jobs on a Dask cluster that shares this machine's files."""

import time
from collections.abc import Generator, Iterable, Iterator
from contextlib import ExitStack, closing
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from warpcli.errors import MachineError
from warpcli.jobs.job import Job, Outcome, Policy
from warpcli.jobs.output_locks import is_claimed
from warpcli.jobs.resume_records import side_file
from warpcli.jobs.running.one_job import clear_after
from warpcli.operations.common.calls import absolute
from warpcli.runtime.dask_cluster import WorkersDied, connected, mapped
from warpcli.runtime.file_stamps import SHARE_FILES_HINT, Stamp, has_changed, stamp

if TYPE_CHECKING:
    from warpcli.jobs.running.dask_worker import NotSeen, Order

_SECONDS_TO_UNWIND = 2.0


class _Sent(NamedTuple):
    number: int
    job: Job
    record: Stamp
    """How its record looked before."""


def _checked(sent: _Sent, order: "Order", answer: "Outcome | NotSeen") -> Outcome:
    """A worker with files of its own under these names must not pass for having done the job."""
    if not isinstance(answer, Outcome):
        if sent.job.only_drawn:
            return Outcome("failed", error=f"The worker {answer.worker} does not see the same output.")
        if has_changed(answer.name, order.inputs[answer.name]):
            return Outcome("failed", error=f"{answer.name} changed while the job waited. Run it again.")
        raise MachineError(
            f"The worker {answer.worker} does not see the file {answer.name} that is here.", SHARE_FILES_HINT
        )
    if answer.error or sent.job.only_drawn:
        return answer
    if has_changed(side_file(sent.job.output, ".json"), sent.record):
        # A second attempt finds nothing to do if the first died after its last write.
        return replace(answer, status="done")
    if answer.status == "done" or sent.record is None:
        raise MachineError(
            f"A worker wrote {sent.job.output}, but that did not arrive here.", SHARE_FILES_HINT
        )
    return answer


class ClusterPool:
    """`workers` is for a `local` cluster; any other has a size of its own."""

    def __init__(self, scheduler: str, workers: int, policy: Policy, most_at_once: int | None = None) -> None:
        self._policy, self._most_at_once = policy, most_at_once
        self._sent: dict[str, _Sent] = {}
        self._connection, self._under_way = ExitStack(), ExitStack()
        self._client = self._connection.enter_context(connected(scheduler, workers))

    def _orders(self, jobs: Iterable[tuple[int, Job]]) -> Iterator["Order"]:
        from warpcli.jobs.running.dask_worker import Order

        for number, given in jobs:
            job = given.renamed(absolute)
            names = [job.output] if job.only_drawn else job.files("input")
            inputs = {name: seen for name in names if (seen := stamp(name, deep=False))}
            self._sent[job.output] = _Sent(number, job, stamp(side_file(job.output, ".json")))
            yield Order(job, self._policy, inputs, self._most_at_once)

    def _answers(
        self, orders: Iterable["Order"], most_at_once: int | None
    ) -> Generator[tuple["Order", "Outcome | NotSeen | WorkersDied"], None, None]:
        from warpcli.jobs.running.dask_worker import fulfil

        return self._under_way.enter_context(closing(mapped(self._client, fulfil, orders, most_at_once)))

    def _ended(self, order: "Order", answer: "Outcome | NotSeen | WorkersDied") -> tuple[int, Outcome]:
        sent = self._sent.pop(order.job.output)
        if isinstance(answer, WorkersDied):
            clear_after(sent.job)
            died = f"Every worker that took it died, the last being {answer.last}."
            answer = Outcome("failed", error=f"{died} If memory ran out, give the workers more.")
        return sent.number, _checked(sent, order, answer)

    def run(self, jobs: Iterator[tuple[int, Job]]) -> Iterator[tuple[int, Outcome]]:
        suspects = []
        for order, answer in self._answers(self._orders(jobs), self._most_at_once):
            if isinstance(answer, WorkersDied):
                suspects.append(order)
            else:
                yield self._ended(order, answer)
        # Dask blames all the jobs that a worker held when it died. One at a time, only the cause fails.
        for order, answer in self._answers(suspects, 1) if suspects else ():
            yield self._ended(order, answer)

    def close(self) -> None:
        with self._connection:
            # The workers stop a job that is cancelled, and it takes its partial files away.
            self._under_way.close()
            deadline = time.monotonic() + _SECONDS_TO_UNWIND
            while any(map(is_claimed, self._sent)) and time.monotonic() < deadline:
                time.sleep(0.05)
