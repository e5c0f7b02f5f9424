"""What made each output: a small JSON file under `.warpcli/`, beside it.

Paths in a record count from the output's folder, so a study can be moved or run from anywhere.
"""

import json
import os
from collections.abc import Callable, Mapping
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from warpcli import __version__
from warpcli.errors import InputError
from warpcli.io.file_names import split_path
from warpcli.io.partial_files import short_name
from warpcli.jobs.job import Job
from warpcli.operations.common.command_call import seen_from
from warpcli.runtime.file_stamps import Stamp, stamp
from warpcli.runtime.provenance import Provenance
from warpcli.runtime.warning_names import is_note, name_of

VERSION = 1
RECORDS = ".warpcli"
_PARTS = {"job": dict, "read": dict, "written": dict, "replaced": dict, "warnings": list}


def side_file(output: str, suffix: str) -> str:
    folder, name = split_path(output)
    return os.path.join(folder, RECORDS, short_name(name) + suffix)


class Record:
    """One job's resume record. A caller that looks at many can give a cached `realpath` as `real_folder`."""

    def __init__(self, job: Job, real_folder: Callable[[str], str] | None = None) -> None:
        self._job, self._path = job, side_file(job.output, ".json")
        self._real_folder: Callable[[str], str] = real_folder or cache(os.path.realpath)
        self._damaged = False
        self._stored = self._load()

    def _load(self) -> dict[str, Any]:
        try:
            with open(self._path, "rb") as file:
                stored: dict[str, Any] = json.load(file)
            if stored["version"] > VERSION:
                raise InputError(
                    f"{self._path} was written by a newer warpcli.", "Upgrade warpcli, or delete that record."
                )
            if all(isinstance(stored.get(part, kind()), kind) for part, kind in _PARTS.items()):
                return stored
        except OSError:
            return {}
        except (ValueError, LookupError, TypeError, RecursionError):
            pass
        # As a power cut leaves it.
        self._damaged = True
        return {}

    @cached_property
    def _folder(self) -> str:
        return self._real_folder(os.path.dirname(self._job.output))

    def _relative(self, path: str) -> str:
        return seen_from(self._folder, path, self._real_folder)

    def _provenance(self, read: Mapping[str, Stamp]) -> Provenance:
        return self._job.provenance(read, self._relative)

    @property
    def warnings(self) -> list[str]:
        return [
            text for text in self._stored.get("warnings", ()) if name_of(str(text)) not in self._job.ignored
        ]

    def _unchanged(self, name: str, then: Any) -> bool:
        now = stamp(os.path.join(self._folder, name))
        return now is not None and list(now) == then

    def is_current(self) -> bool:
        """Whether this same job made the outputs, and neither they nor its inputs have changed since."""
        stored = self._stored
        if self._job.strict and not all(map(is_note, self.warnings)):
            return False
        if not (stored.get("finished") and self.knows(self._job.output)):
            return False
        read_now = {
            name: list(stamp(os.path.join(self._folder, name)) or ()) for name in stored.get("read", {})
        }
        same_job = Provenance(self._provenance({}).job, read_now).change_since(stored) is None
        return same_job and all(self._unchanged(*file) for file in stored.get("written", {}).items())

    def knows(self, path: str) -> bool:
        """Whether warpcli has written a file of this name, or may have."""
        return self._damaged or self._relative(path) in self._stored.get("written", {})

    def made_from_input(self, path: str) -> bool:
        """Whether warpcli has written a file of this name from this job's input."""
        options = self._stored.get("job", {}).get("options", {})
        return self.knows(path) and options.get("input") == self._relative(self._job.input)

    def owns(self, path: str) -> bool:
        """Whether the file that is there now is the one that warpcli wrote."""
        name = self._relative(path)
        return any(
            self._unchanged(name, self._stored.get(part, {}).get(name)) for part in ("written", "replaced")
        )

    def note_writing(self, path: str, partial: Path) -> None:
        """Called before the rename, so that whichever file a kill leaves is known for warpcli's."""
        name, stored = self._relative(path), self._stored
        replaced = stored.get("replaced", {}) | ({name: list(stamp(path) or ())} if self.owns(path) else {})
        written = stored.get("written", {}) | {name: list(stamp(partial) or ())}
        self._save({"finished": False, "read": {}, "written": written, "replaced": replaced})

    def finish(self, read: Mapping[str, Stamp], written: list[str], warnings: list[str]) -> None:
        stamps = {self._relative(name): stamp(name) for name in written}
        reads = {name: then for name, then in self._provenance(read).read.items() if name not in stamps}
        self._save({"finished": True, "read": reads, "written": stamps, "warnings": warnings})

    def _save(self, facts: dict[str, Any]) -> None:
        self._stored = {"version": VERSION, "warpcli": __version__, "job": self._provenance({}).job, **facts}
        draft = Path(side_file(self._job.output, ".draft"))
        draft.write_text(json.dumps(self._stored, indent=1) + "\n")
        draft.replace(self._path)
