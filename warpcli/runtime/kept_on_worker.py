"""Objects that a Dask worker keeps from one task to the next, until they have been idle for a while."""

import threading
import time
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import count
from typing import TYPE_CHECKING, Any, TypeVar

from warpcli.runtime.threads import Background

if TYPE_CHECKING:
    from distributed import Worker

T = TypeVar("T")

POLL_SECONDS = 0.1
# A timer, since a run that is killed cannot tell the workers that it is over.
_SECONDS_IDLE = 10.0


@dataclass
class _Kept:
    value: Any
    close: Callable[[Any], object]
    users: int = 0
    last_used: float = 0.0


# A `local` cluster's workers share this process, so the worker is part of the key.
_kept: "dict[tuple[Worker, Hashable, int], _Kept]" = {}
_lock = threading.Lock()


def is_closing(worker: "Worker") -> bool:
    return worker.status.name in ("closing", "closed", "failed")


def drop_expired() -> None:
    """Drop the objects that no task uses, if they have idled or their worker closes."""
    with _lock:
        for place, kept in list(_kept.items()):
            if not kept.users and (is_closing(place[0]) or time.monotonic() - kept.last_used > _SECONDS_IDLE):
                # In the background, since stopping a process takes a while.
                Background(partial(kept.close, _kept.pop(place).value))


def _watch() -> None:
    while _kept:
        time.sleep(POLL_SECONDS)
        drop_expired()


@contextmanager
def kept_on_worker(
    worker: "Worker",
    key: Hashable,
    make: Callable[[int], T],
    *,
    shared: bool,
    close: Callable[[T], object] = lambda value: None,
) -> Iterator[T]:
    """Lend a task the object that its worker keeps under `key`. `make` creates it, and must be quick.

    Tasks that run at once use one object if it is `shared`. Otherwise each has its own: they are numbered
    from 0, and `make` is told the number. `close` is called on an object when it is dropped.
    """
    with _lock:
        places = ((worker, key, number) for number in count())
        place = next(place for place in places if shared or place not in _kept or not _kept[place].users)
        if place not in _kept:
            _kept[place] = _Kept(make(place[2]), close)
            if len(_kept) == 1:
                Background(_watch)
        kept = _kept[place]
        kept.users += 1
    try:
        yield kept.value
    finally:
        with _lock:
            kept.users, kept.last_used = kept.users - 1, time.monotonic()
