"""What made each output: a small JSON file under `.warpcli/`, beside it.

Paths in a record count from the output's folder, so a study can be moved or run from anywhere.
"""

import hashlib
import json
import os
import pickle
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from warpcli import __version__
from warpcli.commands import COMMANDS, RUNNING
from warpcli.errors import InputError
from warpcli.io.tracking import Stamp, stamp
from warpcli.jobs.job import Job
from warpcli.options import declared

VERSION = 1
RECORDS = ".warpcli"
_LONGEST_NAME = 200


def side_file(output: str, suffix: str) -> str:
    folder, name = os.path.split(output)
    if len(encoded := os.fsencode(name)) > _LONGEST_NAME:
        name = hashlib.sha256(encoded).hexdigest()
    return os.path.join(folder, RECORDS, name + suffix)


def _plain(value: Any) -> Any:
    """As JSON. An array that Python gave is known by its digest."""
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, os.PathLike | float):
        return str(value)
    if value is None or isinstance(value, str | int):
        return value
    return f"sha256:{hashlib.sha256(pickle.dumps(value)).hexdigest()}"


class Record:
    def __init__(self, job: Job) -> None:
        self._job, self._path = job, side_file(job.output, ".json")
        self._folder = os.path.realpath(os.path.dirname(job.output) or ".")
        self._stored = self._load()

    def _load(self) -> dict[str, Any]:
        try:
            stored = json.loads(Path(self._path).read_bytes())
            version, _, _ = int(stored["version"]), stored["read"].items(), stored["written"].items()
        except (OSError, ValueError, LookupError, TypeError, AttributeError):
            # A record that is lost only means that nothing is known of its output.
            return {}
        if version > VERSION:
            raise InputError(
                f"{self._path} was written by a newer warpcli.",
                hint="Upgrade warpcli, or delete that record.",
            )
        return dict(stored)

    def _relative(self, path: str, role: str = "") -> str:
        folder, name = os.path.split(path)
        whole = os.path.join(os.path.realpath(folder or "."), name)
        if os.path.splitdrive(whole)[0] != os.path.splitdrive(self._folder)[0]:
            return whole
        return os.path.relpath(whole, self._folder)

    def _what(self) -> dict[str, Any]:
        """All that decides the result. Defaults are left out, so that a new option makes nothing stale."""
        job, command = self._job.renamed(self._relative), COMMANDS[self._job.command]
        options, values = declared(command.options), {}
        for key, value in job.values.items():
            option = options.get(key)
            idle = option and (option.group == RUNNING or key == "overwrite")
            if not idle and not (
                option and _plain(value) == _plain(command.defaults.get(key, option.default))
            ):
                values[key] = _plain(value)
        links = [{"format": spec.format, "data": spec.data, **spec.options} for spec in job.transforms]
        transforms = [{key: _plain(value) for key, value in link.items()} for link in links]
        return {"command": job.command, "options": values, "transforms": transforms}

    @property
    def warnings(self) -> list[str]:
        return list(self._stored.get("warnings", ()))

    def _unchanged(self, name: str, then: Any) -> bool:
        now = stamp(os.path.join(self._folder, name))
        return now is not None and list(now) == then

    def is_current(self) -> bool:
        stored = self._stored
        if not stored.get("finished") or stored.get("job") != self._what():
            return False
        return all(self._unchanged(*file) for part in ("read", "written") for file in stored[part].items())

    def knows(self, path: str) -> bool:
        """Whether warpcli has written a file of this name."""
        return self._relative(path) in self._stored.get("written", {})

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
        reads = {self._relative(name): then for name, then in read.items() if then}
        reads = {name: then for name, then in reads.items() if name not in stamps}
        self._save({"finished": True, "read": reads, "written": stamps, "warnings": warnings})

    def _save(self, facts: dict[str, Any]) -> None:
        self._stored = {"version": VERSION, "warpcli": __version__, "job": self._what(), **facts}
        draft = Path(side_file(self._job.output, ".draft"))
        draft.write_text(json.dumps(self._stored, indent=1) + "\n")
        draft.replace(self._path)
