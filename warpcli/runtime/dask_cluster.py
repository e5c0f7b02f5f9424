"""Connect to a Dask cluster, run tasks on it, and check that its workers see the same files."""

import asyncio
import json
import logging
import pickle
import re
import time
import warnings
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from concurrent import futures
from contextlib import ExitStack, contextmanager, suppress
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias, TypeVar, cast

from warpcli.errors import InputError, MachineError, WarpError
from warpcli.runtime.context import warn
from warpcli.runtime.file_stamps import SHARE_FILES_HINT, is_seen_as, stamp
from warpcli.runtime.kept_on_worker import drop_expired
from warpcli.runtime.threads import Background

if TYPE_CHECKING:
    from distributed import Client, Future, Worker
    from tornado.platform.asyncio import BaseAsyncIOLoop

T = TypeVar("T")
R = TypeVar("R")
_Answer: TypeAlias = tuple[str, bytes]
"""What a task returns: a message if the worker lacks this warpcli, or else the pickled result."""

LOCAL = "local"
_LOOPBACK = "127.0.0.1"
_SECONDS_TO_CONNECT = 5.0
SECONDS_TO_ANSWER = 30.0
_SECONDS_TO_CLOSE = 2.0
_POLL_SECONDS = 1.0
_SECONDS_WITHOUT_WORKERS = 3.0
_HINT = "Give an address such as tcp://node:8786, the file of `dask scheduler --scheduler-file`, or local."

# Warnings are shown when a command ends, which is too late to explain a wait.
_log = logging.getLogger(__name__)


def _address(scheduler: str) -> str:
    if re.fullmatch(r"\w+://.*|[^/\\]+:\d+", scheduler):
        return scheduler
    # Dask would wait for ever for a file that is not there.
    try:
        return str(json.loads(Path(scheduler).read_bytes())["address"])
    except OSError as error:
        raise InputError(
            f"The scheduler file {scheduler} cannot be read: {error.strerror}.", _HINT
        ) from error
    except (ValueError, LookupError, TypeError) as error:
        raise InputError(f"{scheduler} is not a scheduler file: JSON with an address.", _HINT) from error


@contextmanager
def _dask_silenced() -> Iterator[None]:
    names = [name for name in logging.root.manager.loggerDict if name.startswith(("distributed", "tornado"))]
    with ExitStack() as stack:
        for logger in map(logging.getLogger, names):
            stack.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.CRITICAL + 1)
        yield


def _local_cluster(workers: int) -> Any:
    """Start a cluster in this process: Dask's worker processes would run the caller's script again."""
    from distributed import LocalCluster

    return LocalCluster(
        processes=False,
        n_workers=1,
        threads_per_worker=workers,
        protocol="tcp",
        host=_LOOPBACK,
        dashboard_address=None,
        # The status pages are served with or without a dashboard.
        scheduler_kwargs={"dashboard_address": f"{_LOOPBACK}:0"},
        # A worker over its limit would pause for good, on account of what the caller holds.
        memory_limit=0,
        silence_logs=False,
    )


async def _check_handshake(address: str) -> None:
    """Connect with a timeout. A client waits for ever at a port that is silent, as a dashboard's is."""
    from distributed import Security
    from distributed.comm.core import connect

    async with asyncio.timeout(_SECONDS_TO_CONNECT):
        await (await connect(address, **Security().get_connection_args("client"))).close()


def _client(address: str) -> "Client":
    from distributed import Client
    from distributed.versions import VersionMismatchWarning

    try:
        # The caller's thread may run a loop already, as a notebook's does.
        Background(lambda: asyncio.run(_check_handshake(address))).result()
        with warnings.catch_warnings(record=True, action="always") as caught:
            client = Client(address, timeout=_SECONDS_TO_CONNECT, set_as_default=False)
    except (ValueError, TypeError, OverflowError) as error:
        raise InputError(f"The scheduler's address {address} cannot be used: {error}.", _HINT) from error
    except Exception as error:
        raise MachineError(
            f"No Dask scheduler answers at {address}.",
            hint="Check that `dask scheduler` runs there, and that this is its port, not its dashboard's.",
        ) from error
    if any(warning.category is VersionMismatchWarning for warning in caught):
        warn(
            "environment",
            "The cluster's Python packages differ from those here. Give it the same environment.",
        )
    return client


def _close(client: "Client") -> None:
    # A scheduler that is gone never confirms the close.
    with suppress(OSError):
        client.close(timeout=_SECONDS_TO_CLOSE)


@contextmanager
def connected(scheduler: str, workers: int) -> Iterator["Client"]:
    """Yield a client of an address, a scheduler file, or a `local` cluster for `workers` tasks at once."""
    try:
        import_module("distributed")
    except ImportError as error:
        raise InputError("--scheduler needs Dask.", 'Install it: pip install "warpcli[dask]"') from error
    with _dask_silenced(), ExitStack() as stack:
        if scheduler == LOCAL:
            # Its workers are in this process, so what they keep would stay open after the call returns.
            stack.callback(drop_expired)
            client = _client(stack.enter_context(_local_cluster(workers)).scheduler_address)
        else:
            client = _client(_address(scheduler))
        stack.callback(_close, client)
        yield client


class Place(NamedTuple):
    """Where a worker stands among those of its machine, which share the cores and the GPUs."""

    workers_before: int
    threads_before: int
    threads_on_machine: int
    share_of_cluster: float
    """Its part of the threads of all the machines."""


def place_of(worker: "Worker") -> Place:
    """On a worker: ask the scheduler who else is there."""
    from distributed import sync
    from distributed.comm.addressing import get_address_host

    # Not `get_client().nthreads()`: in a `local` cluster, that would become the caller's default client.
    everyone = sync(worker.loop, worker.scheduler.ncores, callback_timeout=SECONDS_TO_ANSWER)
    everyone[worker.address] = own = worker.identity()["nthreads"]
    host = get_address_host(worker.address)
    here = {address: count for address, count in everyone.items() if get_address_host(address) == host}
    before = [count for address, count in here.items() if address < worker.address]
    return Place(len(before), sum(before), sum(here.values()), own / sum(everyone.values()))


def stamps_for_workers(names: Iterable[str]) -> dict[str, tuple[int, int]]:
    """The size and time of those files that exist here, to send along with a task."""
    return {name: seen for name in names if (seen := stamp(name, deep=False))}


class UnseenFile(NamedTuple):
    """An input that a worker does not have, or has with other contents."""

    worker: str
    name: str

    def error(self) -> MachineError:
        return MachineError(
            f"The worker {self.worker} does not see the file {self.name} that is here.", SHARE_FILES_HINT
        )


def first_unseen(worker: str, stamps: Mapping[str, tuple[int, int]]) -> UnseenFile | None:
    """On a worker: the first file that does not match what `stamps_for_workers` found."""
    return next((UnseenFile(worker, name) for name in stamps if not is_seen_as(name, stamps[name])), None)


class WorkersDied(NamedTuple):
    """Stands for a result when Dask has given a task up, as every worker that it went to died."""

    last: str
    """The address of the last one."""


def _task() -> Callable[[str, bytes], _Answer]:
    # A nested function travels as code, so the scheduler needs no warpcli, and a worker can say it has none.
    def warpcli_task(version: str, call: bytes) -> _Answer:
        from distributed import get_worker

        who = f"The worker {get_worker().address}"
        try:
            if (found := import_module("warpcli").__version__) != version:
                return f"{who} has warpcli {found}, and this is {version}.", b""
            function, item = pickle.loads(call)
        except ImportError as error:
            return f"{who} cannot import warpcli: {error}.", b""
        return "", pickle.dumps(function(item))

    return warpcli_task


def _lost() -> MachineError:
    return MachineError(
        "The connection to the Dask scheduler was lost.",
        "Start it again, and add --resume to go on from here.",
    )


def _thread_counts(client: "Client") -> Iterator[int]:
    """Yield how many tasks the cluster can run, each time that is asked. Workers come and go."""
    threads, warned = 0, False
    next_poll = last_had_workers = time.monotonic()
    while client.status == "running":
        if (now := time.monotonic()) >= next_poll:
            try:
                threads = sum(client.nthreads(callback_timeout=SECONDS_TO_ANSWER).values())
            except Exception as error:
                raise _lost() from error
            next_poll = now + _POLL_SECONDS
        if threads:
            last_had_workers, warned = now, False
        elif not warned and now - last_had_workers > _SECONDS_WITHOUT_WORKERS:
            warned = True
            _log.warning(
                "Waiting for workers: the Dask cluster has none. Start `dask worker`, or press Ctrl-C."
            )
        yield threads
    raise _lost()


async def _fetch(future: "Future[_Answer]") -> Any:
    from distributed import KilledWorker

    try:
        problem, result = await future
    except KilledWorker as error:
        return WorkersDied(error.last_worker.address)
    except WarpError:
        raise
    except Exception as error:
        if future.status == "error":
            raise MachineError(f"A Dask worker failed with {error!r}.", "See that worker's log.") from error
        raise _lost() from error
    if problem:
        raise MachineError(problem, hint="Start every worker from the same environment as this command.")
    return pickle.loads(result)


def mapped(
    client: "Client", function: Callable[[T], R], items: Iterable[T], most_at_once: int | None = None
) -> Generator[tuple[T, R | WorkersDied], None, None]:
    """Yield each item with its result as they come, taking an item only when a worker's thread is free.

    `function` may run twice for an item whose worker died. Closing the iterator cancels the running tasks.
    """
    version, task = import_module("warpcli").__version__, _task()
    # Results are awaited on the client's own loop. The public `add_done_callback` and `result` need a thread
    # for each, and cost a third more for each task.
    waiting, loop = enumerate(items), cast("BaseAsyncIOLoop", client.loop).asyncio_loop
    running: dict[futures.Future[Any], tuple[T, Future[_Answer]]] = {}
    try:
        for threads in _thread_counts(client):
            # With no worker, one task stays queued, which is what wakes an adaptive cluster.
            window = max(1, threads)
            while len(running) < min(window, most_at_once or window) and (taken := next(waiting, None)):
                try:
                    future = client.submit(task, version, pickle.dumps((function, taken[1])), pure=False)
                except Exception as error:
                    if client.status == "running":
                        raise
                    raise _lost() from error
                # Fetched in the background: a result that is lost with its worker has to be made again.
                running[asyncio.run_coroutine_threadsafe(_fetch(future), loop)] = taken[1], future
            if not running:
                return
            for fetched in futures.wait(running, _POLL_SECONDS, futures.FIRST_COMPLETED).done:
                item, future = running.pop(fetched)
                future.release()
                yield item, fetched.result()
    finally:
        for fetched, (_, future) in running.items():
            with suppress(RuntimeError):  # The client may have closed its loop.
                fetched.cancel()
            future.release()
