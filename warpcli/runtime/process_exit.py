"""How the command and its workers end, on their own or when they are told to stop."""

import atexit
import os
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

_SECONDS_TO_CLEAN_UP = 2.0


def _exit_on_signals() -> None:
    """Exit by an exception, which removes partial files. A second signal must not cut that short."""
    deaf_until = 0.0

    def leave(number: int, frame: object) -> None:
        nonlocal deaf_until
        if time.monotonic() >= deaf_until:
            deaf_until = time.monotonic() + _SECONDS_TO_CLEAN_UP
            sys.exit(128 + number)

    # SLURM and the like send this before they kill.
    signal.signal(signal.SIGTERM, leave)
    # A terminal that closes sends this, which `nohup` has the process ignore.
    if sys.platform != "win32" and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        signal.signal(signal.SIGHUP, leave)


@contextmanager
def exiting_cleanly() -> Iterator[None]:
    """Surround all that a process does, so that a signal leaves no partial file and ends in no crash."""
    status = 0

    def skip_shutdown() -> None:
        # Unloading the modules takes a twentieth of a small job. And Python ends a thread that comes back
        # from C++ meanwhile, which C++ answers with SIGABRT.
        for stream in filter(None, (sys.stdout, sys.stderr)):
            with suppress(OSError, ValueError):
                stream.flush()
        os._exit(status)

    # Registered before the libraries load, and so called after they have tidied up.
    atexit.register(skip_shutdown)
    _exit_on_signals()
    try:
        yield
    except SystemExit as error:
        status = error.code if isinstance(error.code, int) else int(error.code is not None)
        raise
    except BaseException:
        status = 1
        raise
