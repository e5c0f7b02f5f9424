"""Apply `threads` to torch while the engine works, and leave the caller's own setting as it was."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import torch

_lock = threading.Lock()
# For each limit now in force on any thread: the limit, and the count that it replaced.
_active: list[tuple[int, int]] = []


@contextmanager
def thread_limit(threads: int | None) -> Iterator[None]:
    """Run this Python thread's torch operations on `threads` threads; None keeps torch's own count."""
    with _lock:
        # Each Python thread has its own count, but starts from the last one that any thread set. So what
        # a new thread finds may be another's limit, which must not be put back as if it were the caller's.
        found = torch.get_num_threads()
        before = next((replaced for limit, replaced in _active if limit == found), found)
        limit = threads or before
        if limit != found:
            torch.set_num_threads(limit)
        _active.append((limit, before))
    try:
        yield
    finally:
        with _lock:
            _active.remove((limit, before))
            if limit != before:
                torch.set_num_threads(before)
