"""Run work on threads that inherit the job's context and never hold up an exit."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextvars import copy_context
from functools import partial
from typing import Generic, TypeVar

T = TypeVar("T")


class Background(Generic[T]):
    """Work that starts now, on a thread of its own."""

    def __init__(self, work: Callable[[], T]) -> None:
        self._error: BaseException | None = None
        self._thread = threading.Thread(
            target=copy_context().run, args=(self._run, work), name="warpcli-background", daemon=True
        )
        self._thread.start()

    def _run(self, work: Callable[[], T]) -> None:
        try:
            self._value = work()
        except BaseException as error:
            self._error = error

    def wait(self) -> None:
        self._thread.join()

    def result(self) -> T:
        self.wait()
        if self._error:
            raise self._error
        return self._value


def run_all(work: Callable[[T], object], items: Sequence[T], threads: int) -> None:
    """Call `work` on every item. A failure, or Ctrl-C, stops the other threads after their current item."""
    waiting = list(items)[::-1]

    def drain() -> None:
        try:
            while True:
                try:
                    item = waiting.pop()
                except IndexError:
                    return
                work(item)
        finally:
            waiting.clear()

    def help_out(busy: "threading.Lock") -> None:
        with busy:
            drain()

    # Ctrl-C can come while a thread is started or joined, and a thread left in a kernel aborts Python's exit.
    locks = [threading.Lock() for _ in range(min(threads, len(items)) - 1)]
    try:
        others = [Background(partial(help_out, busy)) for busy in locks]
        drain()
        for other in others:
            other.result()
    finally:
        waiting.clear()
        for busy in locks:
            with busy:
                pass


def made_ahead(items: Iterator[T]) -> Iterator[T]:
    """Yield the items, none of which is None, while another thread makes the next."""
    following = Background(partial(next, items, None))
    try:
        while (item := following.result()) is not None:
            following = Background(partial(next, items, None))
            yield item
    finally:
        following.wait()
