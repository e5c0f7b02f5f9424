"""Catch what a library logs while it works for warpcli. Its other users keep their log."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_this_thread = threading.local()


def _divert(record: logging.LogRecord) -> bool:
    caught = getattr(_this_thread, record.name, None)
    if caught is None or record.levelno < logging.WARNING:
        return True
    caught.append(record)
    return False


@contextmanager
def caught_log(library: str) -> Iterator[list[logging.LogRecord]]:
    """Yield a list that takes the warnings and errors that `library` logs on this thread."""
    # The filter stays, since removing one can make another thread's record skip the next.
    logging.getLogger(library).addFilter(_divert)
    setattr(_this_thread, library, [])
    try:
        yield getattr(_this_thread, library)
    finally:
        delattr(_this_thread, library)
