"""Write a run's report, a row for each job, as CSV, JSON or HTML."""

import csv
import json
import os
import tempfile
from array import array
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, TextIO

from warpcli.errors import InputError, MachineError
from warpcli.io.atomic_writes import check_folder, check_output, replacing, writing
from warpcli.jobs.job import Job, Outcome, Thumbnail
from warpcli.jobs.output_locks import locking
from warpcli.jobs.report.html_page import write_page

COLUMNS = ("input", "output", "status", "seconds", "warnings", "error", "step")


def row_of(job: Job, outcome: Outcome) -> dict[str, Any]:
    seconds, warnings = round(outcome.seconds, 3), list(outcome.warnings)
    cells = job.input, job.output, outcome.status, seconds, warnings, outcome.error, job.step
    return dict(zip(COLUMNS, cells, strict=True))


def _as_text(cell: Any) -> Any:
    """A cell for CSV. One that starts like a formula is quoted, or a spreadsheet would run it."""
    text = " ".join(cell) if isinstance(cell, list) else cell
    return f"'{text}" if isinstance(text, str) and text.lstrip().startswith(tuple("=+-@")) else text


def _write_csv(file: TextIO, rows: Iterable[Mapping[str, Any]]) -> None:
    writer = csv.writer(file)
    writer.writerow(COLUMNS)
    writer.writerows([_as_text(row[column]) for column in COLUMNS] for row in rows)


def _write_json(file: TextIO, rows: Iterable[Mapping[str, Any]]) -> None:
    file.write("[")
    file.writelines(f"{',' * (at > 0)}\n{json.dumps(row)}" for at, row in enumerate(rows))
    file.write("\n]\n")


_WRITERS = {".csv": _write_csv, ".json": _write_json, ".html": write_page}


def check_report(path: Path) -> None:
    if path.suffix.lower() not in _WRITERS:
        raise InputError(f"A report cannot be {path.name}.", f"End its name in {' or '.join(_WRITERS)}.")
    check_output(path, overwrite=True)
    check_folder(path.parent)


class Report:
    """Collects the rows in a temporary file, so that memory does not grow with the jobs done."""

    def __init__(self, path: Path, jobs: Sequence[Job]) -> None:
        self._path, self._jobs = path, jobs
        with writing(path):
            self._spool = tempfile.TemporaryFile()  # noqa: SIM115 (closed by `write`)
        self._failure: OSError | None = None
        self._offsets = array("q", [-1]) * len(jobs)
        self._kind = path.suffix.lower()

    def needs_thumbnail(self, job: Job) -> bool:
        """Whether the report has a thumbnail of this job's output."""
        return self._kind == ".html" and job.writes_image and not self._failure

    def add(self, number: int, row: Mapping[str, Any]) -> None:
        """A full disk stops no job: `write` tells of it."""
        try:
            if not self._failure:
                self._offsets[number] = self._spool.seek(0, os.SEEK_END)
                self._spool.write(json.dumps(row).encode() + b"\n")
                self._spool.flush()
        except OSError as error:
            self._failure = error

    def add_thumbnail(self, number: int, thumbnail: Thumbnail) -> None:
        if not self._failure:
            self.add(number, self._row_at(self._offsets[number]) | {"thumbnail": thumbnail})

    def _row_at(self, offset: int) -> dict[str, Any]:
        self._spool.seek(offset)
        row: dict[str, Any] = json.loads(self._spool.readline())
        return row

    def __iter__(self) -> Iterator[dict[str, Any]]:
        """In the order of the jobs, however they finished."""
        for job, offset in zip(self._jobs, self._offsets, strict=True):
            if offset < 0:
                yield row_of(job, Outcome("skipped", error="Not run: the run was stopped."))
            else:
                yield self._row_at(offset)

    def write(self) -> None:
        try:
            if self._failure:
                raise MachineError(
                    f"{self._path} could not be written: {self._failure.strerror}, "
                    f"in {tempfile.gettempdir()}, where its rows are collected.",
                    hint="The jobs' outputs are kept. Free some space or set TMPDIR, and add --resume.",
                )
            with (
                locking([str(self._path)]),
                replacing(self._path, overwrite=True) as partial,
                partial.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file,
            ):
                _WRITERS[self._kind](file, self)
        finally:
            # Closing tries once more to write what did not fit.
            with suppress(OSError):
                self._spool.close()
