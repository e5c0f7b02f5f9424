"""Objects that a Dask worker keeps from one task to the next, until they have been idle for a while."""

import threading
import time
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from distributed import Worker

T = TypeVar("T")

POLL_SECONDS = 0.1
# A timer, since a run that is killed cannot tell the workers that it is over.
_SECONDS_IDLE = 10.0


@dataclass
class _Kept:
    value: Any
    close: Callable[[Any], object] | None
    users: int = 0
    last_used: float = 0.0


# A `local` cluster's workers share this process, so the worker is part of the key.
_kept: "dict[tuple[Worker, Hashable, int], _Kept]" = {}
_lock = threading.Lock()


def is_closing(worker: "Worker") -> bool:
    return worker.status.name in ("closing", "closed", "failed")


def _drop_if_expired(place: "tuple[Worker, Hashable, int]") -> bool:
    """Drop an object that no task uses, if it has idled or its worker closes. Return whether it is gone."""
    with _lock:
        if (kept := _kept.get(place)) is None:
            return True
        if kept.users or not (is_closing(place[0]) or time.monotonic() - kept.last_used > _SECONDS_IDLE):
            return False
        del _kept[place]
    if kept.close:
        kept.close(kept.value)
    return True


def _watch(place: "tuple[Worker, Hashable, int]") -> None:
    while not _drop_if_expired(place):
        time.sleep(POLL_SECONDS)


def drop_expired() -> None:
    """Free now what the workers of a closed `local` cluster kept, rather than a moment later."""
    for place in list(_kept):
        _drop_if_expired(place)


@contextmanager
def kept_on_worker(
    worker: "Worker",
    key: Hashable,
    make: Callable[[int], T],
    *,
    shared: bool,
    close: Callable[[T], object] | None = None,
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
            threading.Thread(target=_watch, args=(place,), daemon=True).start()
        kept = _kept[place]
        kept.users += 1
    try:
        yield kept.value
    finally:
        with _lock:
            kept.users, kept.last_used = kept.users - 1, time.monotonic()
