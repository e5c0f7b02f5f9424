"""One clear error for a file that cannot be read."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from warpcli.errors import InputError, WarpError
from warpcli.runtime.files_read import cached_per_job, note_read

_POINTERS = (b"version https://git-lfs", b"/annex/")


@contextmanager
def reading(path: Path, what: str) -> Iterator[None]:
    """Turn whatever a library raises on a bad file into a refusal. `what` is like "a NIfTI volume"."""
    note_read(path)
    try:
        yield
    except (WarpError, MemoryError):
        raise
    except Exception as error:
        raise _explain(path, what, error) from error


@cached_per_job
def first_bytes(path: Path) -> bytes:
    """Enough of a transform file's start to tell what it is."""
    with reading(path, "a transform"), path.open("rb") as file:
        start = file.read(4096)
        if not start or start.startswith(_POINTERS):
            raise ValueError
    return start


def _explain(path: Path, what: str, error: Exception) -> InputError:
    start = b""
    with suppress(OSError, ValueError), path.open("rb") as file:
        start = file.read(32)
    # pathlib raises on an overlong name, and below a folder that may not be entered.
    exists = os.path.exists(path)  # noqa: PTH110
    dangling = not exists and os.path.lexists(path)
    if dangling or start.startswith(_POINTERS):
        return InputError(
            f"{path} is a pointer or a link to content that is not here.",
            hint="Fetch its content: git lfs pull, git annex get or datalad get.",
        )
    if not exists and not isinstance(error, PermissionError):
        return InputError(f"{path} does not exist.", hint="Check the path.")
    if exists and path.is_dir():
        return InputError(f"{path} is a folder, not {what}.", hint="Name a file.")
    if isinstance(error, PermissionError):
        return InputError(f"{path} cannot be read: permission denied.", hint="Check its permissions.")
    cause = "it is empty" if not start else " ".join(str(error).split()).rstrip(".") or type(error).__name__
    return InputError(
        f"{path} cannot be read as {what}: {cause}.",
        hint="If it is damaged or cut short, copy or make it again.",
    )
