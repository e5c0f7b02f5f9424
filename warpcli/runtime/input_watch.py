"""Notice an input that changes during a job, whose result would be part of one file and part of another."""

import os
import stat
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from itertools import islice
from typing import NamedTuple, TypeAlias

from warpcli.errors import InputError, MachineError
from warpcli.runtime.context import current_job, job_context

_State: TypeAlias = tuple[int, ...] | None

# A job may want a few chunks of a store that has millions: looking must cost little time and memory.
_FILES_LISTED, _FILES_WATCHED = 4096, 1 << 16
_RUN_AGAIN = "Run it again once nothing else is writing or moving its inputs."


def file_state(name: str) -> _State:
    """A file's inode, size and mtime. Not its ctime, which a new hard link or a `chmod` would move."""
    try:
        status = os.stat(name)  # noqa: PTH116
    except (OSError, ValueError):
        return None
    # A folder's time moves when an output is written in it, and a pipe's as it is filled.
    return (status.st_ino, status.st_size, status.st_mtime_ns) if stat.S_ISREG(status.st_mode) else ()


def _files_below(folder: str) -> Iterator[str]:
    folders = deque([folder])
    while folders:
        with suppress(OSError), os.scandir(folders.popleft()) as entries:
            for entry in entries:
                if not entry.name.startswith("."):
                    folders += [entry.path] * entry.is_dir(follow_symlinks=False)
                    yield entry.path


class MappedFile(NamedTuple):
    name: str
    lost: bytearray
    """One byte, which is set once the mapping reads as zeros. The file may look as before by then."""


class InputWatch:
    """The state of each file when the job first came to it."""

    def __init__(self) -> None:
        self.inputs: dict[str, _State] = {}
        """The files and folders that the job has opened."""
        self.mapped: list[MappedFile] = []
        self._chunks: dict[str, _State] = {}
        self._stores: set[str] = set()

    def add(self, name: str) -> None:
        if name not in self.inputs:
            self.inputs[name] = file_state(name)

    def add_store(self, folder: str) -> None:
        """Look at a store's chunks ahead of reading them, to see one that changes before its turn."""
        if folder not in self._stores:
            self._stores.add(folder)
            for name in islice(_files_below(folder), _FILES_LISTED):
                self._chunks.setdefault(name, file_state(name))

    @contextmanager
    def reading_chunks(self, folder: str, names: Iterable[str]) -> Iterator[None]:
        """Check at once, since a chunk that has gone reads as zeros, and may be back by the job's end."""
        self.add_store(folder)
        before = {name: self._chunks[name] if name in self._chunks else file_state(name) for name in names}
        if len(self._chunks) < _FILES_WATCHED:
            self._chunks.update(before)
        yield
        _require_unchanged({folder: ()} | before)

    def check(self) -> None:
        """Refuse to go on if any file is no longer what the job read."""
        # Copies, as a thread that reads ahead may add to them.
        _require_unchanged(self.inputs.copy())
        _require_unchanged(self._chunks.copy())
        for name in (file.name for file in self.mapped if file.lost[0]):
            raise InputError(f"{name} was cut, or its disk failed, while the job was reading it.", _RUN_AGAIN)

    def accept_changes(self) -> None:
        """For when the job's own output has replaced a file, which may have been an input."""
        for states in (self.inputs, self._chunks):
            states.update({name: file_state(name) for name in list(states)})


def _require_unchanged(states: dict[str, _State]) -> None:
    for name, then in states.items():
        if (now := file_state(name)) != then:
            what = "was moved or deleted" if now is None else "changed"
            raise InputError(f"{name} {what} while the job was reading it.", _RUN_AGAIN)


@contextmanager
def watching_inputs() -> Iterator[InputWatch]:
    """Watch what the block reads. If it fails after an input has changed, that is given as the cause."""
    watch = InputWatch()
    try:
        with job_context(watch=watch):
            yield watch
    except MachineError:
        raise
    except Exception:
        watch.check()
        raise


@contextmanager
def reading_chunks(folder: os.PathLike[str], files: Iterable[str]) -> Iterator[None]:
    """Surround the reading of some `files` of the array in `folder`."""
    watch = current_job().watch
    with watch.reading_chunks(os.fspath(folder), files) if watch else nullcontext():
        yield
