"""Write under a hidden name and rename at the end, so that an output appears whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from warpcli.errors import InputError, MachineError
from warpcli.io.partial_files import partial_file
from warpcli.runtime.context import current_job

_STORE_MARKS = ("zarr.json", ".zgroup", ".zarray")


def check_output(path: Path, overwrite: bool, *, store: bool = False) -> None:
    """Refuse an output that cannot be written, before any work is spent on it."""
    if store:
        if os.path.lexists(path) and not any(os.path.lexists(path / mark) for mark in _STORE_MARKS):
            raise InputError(
                f"{path} is in the way, and is not a Zarr store, so not even --overwrite replaces it.",
                hint="Move it away, or choose another name.",
            )
    elif os.path.isdir(path):  # noqa: PTH112 (pathlib raises on an overlong name)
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
def renaming(path: Path, partial: Path) -> Iterator[None]:
    """Surround the step by which `partial` becomes `path`. A changed input, or a batch, may refuse it."""
    job, replaces = current_job(), os.path.lexists(path)
    if job.watch:
        job.watch.check()
    if job.before_rename:
        job.before_rename(path, partial)
    yield
    if job.watch and replaces:
        job.watch.accept_changes()


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn an `OSError` in the block, such as a full disk, into a warpcli error that names `path`."""
    try:
        yield
    except (PermissionError, NotADirectoryError, FileExistsError) as error:
        raise InputError(f"{path} cannot be written: {error.strerror}.", "Choose another folder.") from error
    except OSError as error:
        raise MachineError(
            f"{path} could not be written: {error.strerror or error}.",
            hint="Free some space or choose another folder; nothing was replaced.",
        ) from error


def _finish(path: Path, partial: Path, overwrite: bool) -> None:
    check_output(path, overwrite)
    with suppress(OSError):
        # File times tick in milliseconds. Off the tick, even a prompt rewrite changes the stamp.
        os.utime(partial, ns=(partial.stat().st_mtime_ns + 1,) * 2)


@contextmanager
def replacing(path: Path, overwrite: bool) -> Iterator[Path]:
    """Yield a hidden name beside `path`, with its extensions, that becomes `path` if the block succeeds."""
    check_output(path, overwrite)
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        with partial_file(path) as partial:
            yield partial
            _finish(path, partial, overwrite)
            with renaming(path, partial):
                partial.replace(path)


@contextmanager
def replacing_pair(header: Path, data: Path, overwrite: bool) -> Iterator[tuple[Path, Path]]:
    """As `replacing`, for a header and its data file. No header is ever left beside samples not its own."""
    check_output(header, overwrite)
    check_output(data, overwrite)
    with writing(header):
        header.parent.mkdir(parents=True, exist_ok=True)
        with partial_file(header) as new_header, partial_file(data) as new_data:
            yield new_header, new_data
            _finish(header, new_header, overwrite)
            _finish(data, new_data, overwrite)
            with renaming(header, new_header), renaming(data, new_data):
                header.unlink(missing_ok=True)
                try:
                    new_data.replace(data)
                finally:
                    # Even after a signal: the old samples are gone by now.
                    if not new_data.exists():
                        new_header.replace(header)


def write_text(path: Path, text: str, overwrite: bool) -> None:
    with replacing(path, overwrite) as partial:
        partial.write_text(text, encoding="utf-8", newline="")
