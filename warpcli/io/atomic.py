"""An output appears whole or not at all."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

from warpcli.errors import InputError, MachineError

PARTIAL_PREFIX = ".warpcli-partial-"

Guard = Callable[[Path, Path], None]
"""It is given an output's name and its finished partial file, and may refuse."""
_watch: ContextVar[tuple[str, Guard | None]] = ContextVar("writes", default=("", None))


def check_output(path: Path, overwrite: bool) -> None:
    """Refuse an output that cannot be written, before any work is spent on it."""
    if os.path.isdir(path):  # noqa: PTH112 (pathlib raises on an overlong name)
        raise InputError(f"{path} is a folder.", hint="Name the output file, with its extension.")
    if not overwrite and os.path.lexists(path):
        raise InputError(f"{path} already exists.", hint="Pass --overwrite to replace it.")


def check_folder(folder: Path) -> None:
    """Refuse a folder that cannot be made or written in, before any work is spent."""
    nearest = next(filter(os.path.lexists, (folder, *folder.parents)))
    if not nearest.is_dir():
        raise InputError(f"{nearest} is not a folder.", hint="Choose another place for the outputs.")
    if not os.access(nearest, os.W_OK | os.X_OK):
        raise InputError(f"{nearest} cannot be written in.", hint="Choose another folder.")


@contextmanager
def watching_writes(token: str, before_rename: Guard | None = None) -> Iterator[None]:
    """Put `token` in the names of partial files, and show each to a guard just before it takes its name."""
    reset = _watch.set((token, before_rename))
    try:
        yield
    finally:
        _watch.reset(reset)


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn the system's refusals into warpcli's."""
    try:
        yield
    except (PermissionError, NotADirectoryError, FileExistsError) as error:
        raise InputError(f"{path} cannot be written: {error.strerror}.", "Choose another folder.") from error
    except OSError as error:
        raise MachineError(
            f"{path} could not be written: {error.strerror or error}.",
            hint="Free some space or choose another folder; nothing was replaced.",
        ) from error


@contextmanager
def replacing(path: Path, overwrite: bool) -> Iterator[Path]:
    """Yield a hidden name beside `path`, with its extensions, that becomes `path` if the block succeeds."""
    check_output(path, overwrite)
    token, guard = _watch.get()
    partial = path.with_name(f"{PARTIAL_PREFIX}{token}{os.urandom(6).hex()}-{path.name[-40:]}")
    try:
        with writing(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            yield partial
            check_output(path, overwrite)
            if guard:
                guard(path, partial)
            partial.replace(path)
    finally:
        with suppress(OSError):
            partial.unlink()


def write_text(path: Path, text: str, overwrite: bool) -> None:
    with replacing(path, overwrite) as partial:
        partial.write_text(text, encoding="utf-8", newline="")
