"""Outlive a mapped input that is cut during a job, as `cp` cuts the file that it writes over."""

import weakref
from contextlib import suppress
from pathlib import Path

import numpy as np

from warpcli.geometry.matrices import Array
from warpcli.io.memory_maps import mapping_of
from warpcli.runtime.context import current_job
from warpcli.runtime.input_watch import MappedFile


def guarded(mapped: Array, path: Path) -> Array:
    """Return a mapped file as an array that reads as zeros once the file is cut, and so raises no SIGBUS.

    Only within a job, whose watch on its inputs then fails it; and only if the compiled helper is there.
    """
    if (watch := current_job().watch) and (mapping := mapping_of(mapped)) is not None:
        with suppress(ImportError):
            from warpcli.io._bus_errors import guard, release

            file = MappedFile(str(path), bytearray(1))
            start, flag = (np.frombuffer(part, np.uint8).ctypes.data for part in (mapping, file.lost))
            number = guard(start, len(mapping), flag)
            # `file` is passed along so that its flag lives as long as the guard.
            weakref.finalize(mapping, lambda _: release(number), file)
            watch.mapped.append(file)
    return np.asarray(mapped)
