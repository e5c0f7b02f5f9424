"""Temporary files for samples that do not fit in memory."""

import shutil
import tempfile
import threading
import weakref
from pathlib import Path

import numpy as np

from warpcli.geometry.matrices import Array
from warpcli.io.atomic_writes import writing
from warpcli.runtime.memory import room_for, show_size


def scratch_shortage(size: int) -> str | None:
    """Return the words for a message if the temporary folder has fewer than `size` bytes free."""
    folder = tempfile.gettempdir()
    if size > (free := shutil.disk_usage(folder).free):
        return f"A scratch copy needs {show_size(size)}, but {folder} has {show_size(free)}"
    return None


def goes_to_scratch(size: int, share: float) -> bool:
    """Whether `size` bytes exceed a `Share` of the budget, and the temporary folder has room for them."""
    return size > room_for(share) and not scratch_shortage(size)


class ScratchFile:
    """A file that has no name, and so cannot be left behind. Several threads may use it.

    It lies in the temporary folder, or else `beside` an output, which its errors then name.
    """

    def __init__(self, size: int = 0, beside: Path | None = None) -> None:
        folder = beside.parent if beside else Path(tempfile.gettempdir())
        self._name_in_errors, self._lock = beside or folder, threading.Lock()
        with writing(self._name_in_errors):
            # Unbuffered, so that a mapping sees each write at once.
            self._file = tempfile.TemporaryFile(buffering=0, dir=folder)  # noqa: SIM115
            self.close = weakref.finalize(self, self._file.close)
            self._file.truncate(size)

    def write(self, data: bytes | memoryview, offset: int | None = None) -> int:
        """Write at `offset`, or else where the last read or write ended. Return where the data starts."""
        left = memoryview(data)
        with self._lock, writing(self._name_in_errors):
            start = self._file.tell() if offset is None else self._file.seek(offset)
            while left:
                left = left[self._file.write(left) :]
        return start

    def read(self, offset: int, length: int) -> bytes:
        with self._lock:
            self._file.seek(offset)
            return self._file.read(length)

    def mapped(self) -> Array:
        """Return the file's bytes as a read-only array, which stays valid once the file is closed."""
        with writing(self._name_in_errors):
            return np.asarray(np.memmap(self._file, np.uint8, "r"))
