"""A store is built in a hidden folder beside its name, which outlives an interruption.

The folder holds a lock and one run's folder: the store, its journal, and what job it is of. Each run gives
that folder a new name, so that nothing of an earlier run, such as a task on a cluster, can write in it.
"""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from warpcli.errors import InputError, MachineError
from warpcli.io.atomic_writes import check_output, renaming, writing
from warpcli.io.lock_files import holding
from warpcli.io.partial_files import PARTIAL_PREFIX, short_name
from warpcli.runtime.context import warn
from warpcli.runtime.provenance import Provenance

VERSION = 1
_RUN, _REPLACED = "run-", "replaced"
_AFRESH = "Leave out --resume to start afresh."


@dataclass(frozen=True)
class Run:
    folder: Path

    @property
    def store(self) -> Path:
        return self.folder / "store"

    @property
    def journal(self) -> Path:
        return self.folder / "journal"

    @property
    def state(self) -> Path:
        return self.folder / "job.json"


def _is_of(run: Run, provenance: Provenance, path: Path, insist: bool) -> bool:
    """Whether the job may go on from this run. With `insist`, another job's work is not given up silently."""
    try:
        state = json.loads(run.state.read_bytes())
        if state["version"] != VERSION:
            change = "by another version of warpcli"
        elif (changed := provenance.change_since(state)) is None:
            return True
        elif changed:
            change = f"before {os.path.normpath(path.parent / changed)} changed"
        else:
            change = "with other options or transforms"
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        return False
    if insist:
        raise InputError(f"{path} cannot be resumed: it was begun {change}.", _AFRESH)
    return False


def _begin(work: Path, path: Path, provenance: Provenance | None, resume: bool, insist: bool) -> Run:
    if os.path.lexists(work / _REPLACED) and not os.path.lexists(path):
        # A kill fell between the two renames of `publish`.
        (work / _REPLACED).rename(path)
    run = Run(work / f"{_RUN}{os.urandom(6).hex()}")
    for earlier in map(Run, list(work.glob(f"{_RUN}*")) if provenance and resume else ()):
        if provenance and earlier.journal.exists() and _is_of(earlier, provenance, path, insist):
            earlier.folder.rename(run.folder)
            break
    for other in [entry for entry in work.iterdir() if entry != run.folder and entry.name != "lock"]:
        _discard(other)
    run.store.mkdir(parents=True, exist_ok=True)
    if provenance and not run.state.exists():
        run.state.write_text(json.dumps({"version": VERSION, **provenance._asdict()}, indent=1))
    return run


def _discard(entry: Path) -> None:
    """Renamed first: what a kill leaves of it must not pass for a run, or for a store to put back."""
    waste = entry.rename(entry.with_name(f"waste-{os.urandom(6).hex()}"))
    shutil.rmtree(waste, ignore_errors=True) if waste.is_dir() and not waste.is_symlink() else waste.unlink()


@contextmanager
def building(path: Path, provenance: Provenance | None, resume: bool, insist: bool) -> Iterator[Run]:
    """Yield a run that nobody else writes. If it fails, it stays where `--resume` could go on from it."""
    work = path.with_name(PARTIAL_PREFIX + short_name(path.name)).absolute()
    with writing(path), ExitStack() as stack:
        try:
            stack.enter_context(holding(work / "lock", wait=False))
        except BlockingIOError:
            raise MachineError(f"Another run is writing {path}.", "Wait for it, or stop it.") from None
        run, keep = _begin(work, path, provenance, resume, insist), False
        resumed = run.journal.exists()
        try:
            yield run
        except BaseException as error:
            # Bad input would stop the same job again.
            keep = resumed or (
                bool(provenance) and run.journal.exists() and not isinstance(error, InputError)
            )
            if keep:
                warn("unfinished", f"{path} is unfinished. Add --resume to go on, or delete {work}.")
            raise
        finally:
            with suppress(OSError):
                if not keep:
                    _discard(run.folder)


def _images_within(group: Path) -> Iterator[Path]:
    """It looks into groups only, so it lists no chunks."""
    for member in sorted(filter(Path.is_dir, group.iterdir())):
        files = (member / name for name in ("zarr.json", ".zgroup", ".zattrs"))
        texts = {file.name: file.read_bytes() for file in files if file.is_file()}
        if any(b'"multiscales"' in text for text in texts.values()):
            yield member
        elif ".zgroup" in texts or b'"group"' in texts.get("zarr.json", b""):
            yield from _images_within(member)


def check_replaceable(path: Path, overwrite: bool) -> None:
    """One image replaces one image: not its labels, nor the other wells of a plate."""
    check_output(path, overwrite, store=True)
    if path.is_dir() and (other := next(_images_within(path), None)):
        raise InputError(
            f"{path} holds another image, {other}, which --overwrite would delete with it.",
            hint="Choose another name, or move that image away.",
        )


def publish(run: Run, path: Path, overwrite: bool) -> None:
    """Give the whole store its name. A folder cannot be renamed over another, so the old one steps aside."""
    check_replaceable(path, overwrite)
    replaced = run.folder.with_name(_REPLACED)
    try:
        with renaming(path, run.store):
            if os.path.lexists(path):
                path.rename(replaced)
            run.store.rename(path)
    finally:
        if os.path.lexists(replaced):
            _discard(replaced) if os.path.lexists(path) else replaced.rename(path)
