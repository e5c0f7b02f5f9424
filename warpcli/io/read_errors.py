"""One clear error for a file that cannot be read."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from warpcli.errors import InputError, WarpError
from warpcli.geometry.grid import show_shape
from warpcli.runtime.files_read import note_read
from warpcli.runtime.memory import require_memory
from warpcli.runtime.read_cache import cached_per_job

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
    """Return enough of a transform file's start to tell its format."""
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
        return not_found(path)
    if exists and path.is_dir():
        return InputError(f"{path} is a folder, not {what}.", hint="Name a file.")
    if isinstance(error, PermissionError):
        return InputError(f"{path} cannot be read: permission denied.", hint="Check its permissions.")
    return damaged(f"{path} cannot be read as {what}", error if start else "it is empty")


def not_found(path: Path) -> InputError:
    hint = "Check the path."
    tails = () if path.is_absolute() else (Path(*path.parts[at:]) for at in range(1, len(path.parts)))
    if "*" in str(path):
        hint = "Only batch and run expand patterns. For the slices of one volume, name their folder."
    elif there := next(filter(os.path.exists, tails), None):
        hint += f" {there} exists, but in a pipeline or a manifest, paths count from that file's folder."
    return InputError(f"{path} does not exist.", hint)


def damaged(failure: str, cause: Exception | str, what: str = "it") -> InputError:
    """Return the refusal of a damaged file. `failure` is like "a.tif cannot be read at page 3"."""
    words = " ".join(str(cause).split()).rstrip(".") or type(cause).__name__
    return InputError(
        f"{failure}: {words}.", hint=f"If it is damaged or cut short, copy or make {what} again."
    )


def require_memory_to_decode(path: Path, sizes: Sequence[int], size: int) -> None:
    """Refuse a file whose decoding takes `size` bytes, if the machine has fewer."""
    require_memory(
        size,
        f"{path}, whose header says {show_shape(sizes)},",
        hint="If that size is right, use a machine with more memory; if not, the file is damaged.",
    )
