"""One Zarr output over a Dask cluster. A task names a block, and answers with the sizes of its chunks."""

import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, cast

from warpcli.commands import ApplyOptions
from warpcli.errors import MachineError
from warpcli.io.atomic_writes import writing
from warpcli.io.image import Image
from warpcli.io.zarr.chunk_writing import Chunks, Sizes
from warpcli.io.zarr.journal import Journal
from warpcli.io.zarr.layout import Block
from warpcli.io.zarr.writing import Writer, samples_of
from warpcli.operations.common.calls import Call
from warpcli.operations.common.set_up import set_up
from warpcli.runtime.context import dropping_warnings, job_context
from warpcli.runtime.dask_cluster import WorkersDied, connected, mapped
from warpcli.runtime.file_stamps import SHARE_FILES_HINT, is_seen_as, stamp
from warpcli.runtime.machine import usable_memory

if TYPE_CHECKING:
    from distributed import Worker

# More would only make each worker read all of an input of which it needs a part.
_MOST_BYTES_A_THREAD = 1 << 29
# A run that was killed cannot say that it is over.
_SECONDS_IDLE = 10.0


@dataclass(frozen=True)
class _Order:
    token: str
    call: Call
    inputs: dict[str, tuple[int, int]]
    """How they look to the run."""


class _Shop:
    """A job on one worker. It is set up once, and its threads share one budget.

    As on one machine, one block is made with all the threads while another is written.
    """

    def __init__(self, order: _Order, worker: "Worker") -> None:
        self._order, self._address, values = order, worker.address, order.call.values
        self._threads = values["threads"] or worker.state.nthreads
        share = (worker.memory_manager.memory_limit or usable_memory()) // 2
        self._memory = values["memory"] or min(share, self._threads * _MOST_BYTES_A_THREAD)
        self._making, self._holding = threading.Lock(), threading.Semaphore(2)
        self.tasks = 0
        self.closing: threading.Timer | None = None

    @cached_property
    def _image(self) -> Image:
        for name, there in self._order.inputs.items():
            if not is_seen_as(name, there):
                raise MachineError(
                    f"The worker {self._address} does not see the file {name} that is here.", SHARE_FILES_HINT
                )
        _, values, transforms = self._order.call
        options = cast(ApplyOptions, {**values, "threads": self._threads})
        # The run has given these warnings itself.
        with dropping_warnings():
            return set_up(values["input"], transforms, options, silent=True).image

    def write(self, chunks: Chunks, block: Block) -> tuple[Sizes, list[str]]:
        with self._holding, job_context(memory=self._memory):
            if stamp(chunks.root, deep=False, afresh=True) is None:
                raise MachineError(
                    f"The worker {self._address} does not see the folder {chunks.root}.", SHARE_FILES_HINT
                )
            try:
                with self._making:
                    samples, warnings = samples_of(block, self._image, chunks)
            except MemoryError as error:
                raise MachineError(
                    f"The worker {self._address} ran out of memory.",
                    "Give a smaller --memory, and add --resume.",
                ) from error
            with writing(chunks.root):
                return chunks.write(block, samples, self._threads), warnings


_shops: dict[tuple[str, str], _Shop] = {}
_shops_lock = threading.Lock()


def _close_shops(token: str) -> None:
    with _shops_lock:
        for key in [key for key, shop in _shops.items() if key[0] == token and not shop.tasks]:
            del _shops[key]


def _write_block(order: _Order, chunks: Chunks, block: Block) -> tuple[Sizes, list[str]]:
    from distributed import get_worker

    worker = get_worker()
    with _shops_lock:
        shop = _shops.setdefault((order.token, worker.address), _Shop(order, worker))
        shop.tasks += 1
    try:
        return shop.write(chunks, block)
    finally:
        with _shops_lock:
            shop.tasks -= 1
            if shop.closing:
                shop.closing.cancel()
            shop.closing = threading.Timer(_SECONDS_IDLE, _close_shops, [order.token])
            shop.closing.daemon = True
            shop.closing.start()


@contextmanager
def spreading(scheduler: str, call: Call, read: Sequence[str], threads: int) -> Iterator[Writer]:
    """The paths in `call` and `read` are absolute. `threads` is the size of a `local` cluster."""
    order = _Order(
        os.urandom(8).hex(), call, {name: seen for name in read if (seen := stamp(name, deep=False))}
    )

    def write(chunks: Chunks, journal: Journal, blocks: Sequence[Block]) -> Iterator[Block]:
        with closing(mapped(client, partial(_write_block, order, chunks), blocks)) as answers:
            for block, answer in answers:
                if isinstance(answer, WorkersDied):
                    raise MachineError(
                        f"Every worker that took one of the blocks died, the last being {answer.last}.",
                        hint="If memory ran out, give a smaller --memory. Add --resume to go on from here.",
                    )
                journal.add(*answer)
                yield block

    try:
        with connected(scheduler, threads) as client:
            yield write
    finally:
        # Those of a `local` cluster, which are in this process.
        _close_shops(order.token)
