"""Write one Zarr output on a Dask cluster.

Each task computes and writes one block, and returns only the sizes of its chunks.
"""

import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from functools import cached_property, partial
from typing import TYPE_CHECKING, NamedTuple, cast

from warpcli.commands import ApplyOptions
from warpcli.errors import MachineError
from warpcli.io.atomic_writes import writing
from warpcli.io.image import Image
from warpcli.io.zarr.chunk_writing import Chunks, Sizes
from warpcli.io.zarr.journal import Journal
from warpcli.io.zarr.layout import Block
from warpcli.io.zarr.writing import Writer, samples_of
from warpcli.operations.common.command_call import Call
from warpcli.operations.common.set_up import open_job, warped_image
from warpcli.runtime.context import collecting_warnings, current_job, job_context
from warpcli.runtime.dask_cluster import (
    WorkersDied,
    connected,
    first_unseen,
    mapped,
    place_of,
    stamps_for_workers,
)
from warpcli.runtime.file_stamps import SHARE_FILES_HINT, stamp
from warpcli.runtime.kept_on_worker import kept_on_worker
from warpcli.runtime.machine import usable_memory
from warpcli.runtime.warning_names import name_of

if TYPE_CHECKING:
    from distributed import Worker

# More would only make each worker read all of an input of which it needs a part.
_MOST_BYTES_A_THREAD = 1 << 29


class _Request(NamedTuple):
    """What a worker needs to set the job up for itself."""

    run_id: str
    call: Call
    inputs: dict[str, tuple[int, int]]
    """The stamps of the input files, as the client sees them."""
    options_given: tuple[str, ...]


class _BlockWriter:
    """The job on one worker. It is set up once, and the worker's tasks share it and its memory budget.

    As on one machine, one block is computed with all the threads while another is written.
    """

    def __init__(self, request: _Request, worker: "Worker") -> None:
        self._request, self._worker, self._address = request, worker, worker.address
        self._notes: list[str] = []
        values, size = request.call.values, worker.identity()
        self._threads = values["threads"] or size["nthreads"]
        share = (size["memory_limit"] or usable_memory()) // 2
        self._memory = values["memory"] or min(share, self._threads * _MOST_BYTES_A_THREAD)
        self._computing, self._blocks_in_memory = threading.Lock(), threading.Semaphore(2)

    @cached_property
    def _image(self) -> Image:
        if unseen := first_unseen(self._address, self._request.inputs):
            raise unseen.error()
        values, transforms = self._request.call.values, self._request.call.transforms
        options = cast(ApplyOptions, {**values, "threads": self._threads})
        place = place_of(self._worker)
        with collecting_warnings(
            strict=False,
            options_given=self._request.options_given,
            rank=place.workers_before,
            like_jobs=place.share_of_cluster,
        ) as warnings:
            image = warped_image(open_job(values["input"], transforms, options), options)[0]
        # The client has given the job's warnings itself, but knows nothing of this machine.
        self._notes = [message for message in warnings if name_of(message) == "environment"]
        return image

    def write(self, chunks: Chunks, block: Block) -> tuple[Sizes, list[str]]:
        with self._blocks_in_memory, job_context(memory=self._memory):
            if stamp(chunks.root, deep=False, afresh=True) is None:
                raise MachineError(
                    f"The worker {self._address} does not see the folder {chunks.root}.", SHARE_FILES_HINT
                )
            try:
                with self._computing:
                    samples, warnings = samples_of(block, self._image, chunks)
            except MemoryError as error:
                raise MachineError(
                    f"The worker {self._address} ran out of memory.",
                    "Give a smaller --memory, and add --resume.",
                ) from error
            with writing(chunks.root):
                return chunks.write(block, samples, self._threads), self._notes + warnings


def _write_block(request: _Request, chunks: Chunks, block: Block) -> tuple[Sizes, list[str]]:
    from distributed import get_worker

    worker = get_worker()
    with kept_on_worker(worker, request.run_id, lambda _: _BlockWriter(request, worker), shared=True) as kept:
        return kept.write(chunks, block)


@contextmanager
def spreading(scheduler: str, call: Call, read: Sequence[str], threads: int) -> Iterator[Writer]:
    """Connect to a cluster, and yield a writer that has its workers write the blocks.

    `read` names the input files. Its paths and those in `call` are absolute. `threads` is the size of a
    `local` cluster.
    """
    request = _Request(
        os.urandom(8).hex(), call, stamps_for_workers(read), tuple(current_job().options_given)
    )

    def write(chunks: Chunks, journal: Journal, blocks: Sequence[Block]) -> Iterator[Block]:
        with closing(mapped(client, partial(_write_block, request, chunks), blocks)) as answers:
            for block, answer in answers:
                if isinstance(answer, WorkersDied):
                    raise MachineError(
                        f"Every worker that took one of the blocks died, the last being {answer.last}.",
                        hint="If memory ran out, give a smaller --memory. Add --resume to go on from here.",
                    )
                journal.add(*answer)
                yield block

    with connected(scheduler, threads) as client:
        yield write
