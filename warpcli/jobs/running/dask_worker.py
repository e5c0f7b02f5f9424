"""A job on a Dask worker.

It runs in a process of its own, as in a local run. So it can be stopped, which a thread cannot, and its crash
takes neither the Dask worker nor the jobs on that worker's other threads.
"""

import queue
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from weakref import WeakKeyDictionary

from distributed import Reschedule, Status, Worker, get_worker
from distributed.comm.addressing import get_address_host
from distributed.utils import sync

from warpcli.errors import InputError
from warpcli.jobs.job import Job, Outcome, Policy
from warpcli.jobs.output_locks import is_claimed
from warpcli.jobs.resume_records import Record
from warpcli.jobs.running.local_pool import SECONDS_TO_UNWIND, Answers, WorkerProcess, how_it_ended
from warpcli.jobs.running.one_job import clear_after
from warpcli.runtime.dask_cluster import SECONDS_TO_ANSWER
from warpcli.runtime.file_stamps import is_seen_as

_SECONDS_BETWEEN_LOOKS = 0.1
# A run that was killed cannot say that it is over.
_SECONDS_IDLE = 10.0


@dataclass(frozen=True)
class Order:
    job: Job
    policy: Policy
    inputs: dict[str, tuple[int, int]]
    """How they look to the run."""
    most_at_once: int | None


@dataclass(frozen=True)
class NotSeen:
    """The answer of a worker to which an input is missing, or is another file."""

    worker: str
    name: str


def _is_closing(worker: Worker) -> bool:
    return worker.status in (Status.closing, Status.closed, Status.failed)


def _is_called_off(worker: Worker) -> bool:
    task = worker.state.tasks.get(worker.get_current_task())
    return _is_closing(worker) or task is None or task.state == "cancelled"


def _place_on_machine(worker: Worker) -> tuple[int, int]:
    """How many of its machine's Dask threads come before this worker's, and how many there are."""
    everyone = sync(worker.loop, worker.scheduler.ncores, callback_timeout=SECONDS_TO_ANSWER)
    everyone[worker.address] = worker.state.nthreads
    host = get_address_host(worker.address)
    here = {address: count for address, count in everyone.items() if get_address_host(address) == host}
    return sum(count for address, count in here.items() if address < worker.address), sum(here.values())


class _Slot:
    """One of a Dask worker's places for a job. Its process stays for the next, with what jobs share."""

    def __init__(self, index: int) -> None:
        self._index, self._in_use = index, threading.Lock()
        self._process: WorkerProcess | None = None

    def _start(self, worker: Worker) -> WorkerProcess:
        before, self._neighbours = _place_on_machine(worker)
        self._answers: Answers = queue.SimpleQueue()
        self._process, self._last_used = WorkerProcess(before + self._index, self._answers), time.monotonic()
        threading.Thread(target=self._retire, args=(worker, self._process), daemon=True).start()
        return self._process

    def _retire(self, worker: Worker, process: WorkerProcess) -> None:
        while self._process is process:
            time.sleep(_SECONDS_BETWEEN_LOOKS)
            with self._in_use:
                unwanted = _is_closing(worker) or time.monotonic() - self._last_used > _SECONDS_IDLE
                if unwanted and self._process is process:
                    self._stop(process)

    def _stop(self, process: WorkerProcess) -> int:
        self._process = None
        process.process.terminate()
        return process.stop(time.monotonic() + SECONDS_TO_UNWIND)

    def _answer(self, worker: Worker) -> Outcome | None:
        while not _is_called_off(worker):
            with suppress(queue.Empty):
                return self._answers.get(timeout=_SECONDS_BETWEEN_LOOKS)[1]
        return None

    def attempt(self, worker: Worker, order: Order, policy: Policy) -> Outcome | int:
        """Return how the job ended, or else the status with which its process did."""
        with self._in_use:
            process = self._process or self._start(worker)
            at_once = min(self._neighbours, order.most_at_once or self._neighbours)
            process.send(order.job, policy, at_once, process.turn)
            outcome = self._answer(worker)
            self._last_used = time.monotonic()
            return outcome or self._stop(process)


_slots: WeakKeyDictionary[Worker, list[_Slot]] = WeakKeyDictionary()


def _was_begun(job: Job) -> bool:
    """Dask sends a job again when its worker has died, and does not say so."""
    with suppress(InputError):
        return is_claimed(job.output) or Record(job).is_current()
    return False


def _in_slot(slot: _Slot, worker: Worker, order: Order) -> Outcome:
    """A second attempt, since a kill on a shared machine is often no fault of the job's."""
    for again in (_was_begun(order.job), True):
        policy = replace(order.policy, resume=True) if again and not order.policy.overwrite else order.policy
        if isinstance(ended := slot.attempt(worker, order, policy), Outcome):
            return ended
        how = how_it_ended(ended)
        clear_after(order.job)
        if _is_called_off(worker):
            raise Reschedule
    return Outcome(
        "failed", error=f"Its process on {worker.address} {how}, twice. If memory ran out, use fewer --jobs."
    )


def fulfil(order: Order) -> Outcome | NotSeen:
    worker = get_worker()
    for name, there in order.inputs.items():
        if not is_seen_as(name, there):
            return NotSeen(worker.address, name)
    free = _slots.setdefault(worker, [_Slot(index) for index in reversed(range(worker.state.nthreads))])
    slot = free.pop()
    try:
        return _in_slot(slot, worker, order)
    finally:
        free.append(slot)
