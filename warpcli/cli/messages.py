"""What a command prints. Results go to stdout; messages and progress go to stderr."""

import os
import sys
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import click

from warpcli.errors import WarpError
from warpcli.runtime.context import collecting_warnings
from warpcli.runtime.plurals import counted
from warpcli.runtime.printable import printable
from warpcli.runtime.warning_names import is_note

INTERRUPTED = 130


def _heading(message: str) -> str:
    return click.style("Note:", fg="cyan") if is_note(message) else click.style("Warning:", fg="yellow")


_SECONDS_BEFORE_BAR, _SECONDS_BETWEEN_DRAWS = 1.0, 0.2


class ProgressBar:
    """One line on a terminal, which appears only once the work has taken a second."""

    def __init__(self) -> None:
        self.started = time.monotonic()
        self._lock, self._closed = threading.Lock(), threading.Event()
        self._state: dict[str, Any] = {}
        self._shown = False

    def __call__(self, done: float, total: int = 1, skipped: int = 0) -> None:
        """Take a share of the work, or a count of jobs. Skipped jobs took no time, so they set no pace."""
        rate = (done - skipped) / max(time.monotonic() - self.started, 1e-3)
        layout = "{l_bar}{bar}| " + "{n}/{total} " * (total > 1) + "[{elapsed}<{remaining}]"
        with self._lock:
            if not self._state:
                # tqdm's own bar is drawn only when it is updated, and one job may take minutes.
                threading.Thread(target=self._keep_drawing, daemon=True).start()
            self._state = {"n": done, "total": total, "rate": rate, "bar_format": layout}

    def _keep_drawing(self) -> None:
        while not self._closed.wait(_SECONDS_BETWEEN_DRAWS):
            if (elapsed := time.monotonic() - self.started) > _SECONDS_BEFORE_BAR:
                self._draw(elapsed)

    def _draw(self, elapsed: float) -> None:
        from tqdm import tqdm

        # A line that wraps cannot be drawn over.
        columns = (os.get_terminal_size(sys.stderr.fileno()).columns or 80) - 1
        plain = sys.stderr.encoding != "utf-8"
        with self._lock:
            if not self._closed.is_set():
                self._shown = True
                line = tqdm.format_meter(elapsed=elapsed, ncols=columns, ascii=plain, **self._state)
                click.echo(f"\r{line}\x1b[K", err=True, nl=False)

    def say(self, line: str) -> None:
        """Print a line above the bar."""
        with self._lock:
            self._clear()
            click.echo(line, err=True)

    def close(self) -> None:
        with self._lock:
            self._closed.set()
            self._clear()

    def _clear(self) -> None:
        if self._shown:
            self._shown = False
            click.echo("\r\x1b[K", err=True, nl=False)


class _JobLines:
    """Report a batch's jobs as they end: a line each in a log; on a terminal, the bar and any problems."""

    def __init__(self, bar: ProgressBar, quiet: bool) -> None:
        self._bar, self._quiet, self._ended, self._skipped = bar, quiet, 0, 0
        self._terminal = sys.stderr.isatty()

    def __call__(self, row: Mapping[str, Any], total: int) -> None:
        if row:
            self._print_job(row, total)
        else:
            self._bar.started = time.monotonic()
        if self._terminal and not self._quiet:
            self._bar(self._ended, total, self._skipped)

    def _print_job(self, row: Mapping[str, Any], total: int) -> None:
        self._ended += 1
        self._skipped += row["status"] == "skipped"
        name = row["output"] or row["input"]
        if not self._quiet and (not self._terminal or row["status"] == "failed"):
            ending = printable(f"{row['status']} {name} {row['error']}".rstrip())
            self._bar.say(f"[{self._ended}/{total}] {ending}")
        for message in row["warnings"] if row["status"] != "skipped" else ():
            self._bar.say(f"{_heading(message)} {printable(name)}: {printable(message)}")


def conclude_run(details: Mapping[str, Any], quiet: bool) -> None:
    """Print a batch's totals and then its failures, so that a log ends with those. Exit with 1 if any."""
    words = {"done": "done", "skipped": "up to date", "not_run": "not run", "failed": "failed"}
    if details["failures"] or not quiet:
        tally = ", ".join(f"{details[key]} {word}" for key, word in words.items() if details[key])
        click.echo(f"{counted(details['jobs'], 'job')} in {details['seconds']:.1f} s: {tally}.", err=True)
    for failure in details["failures"]:
        name, error = failure["input"] or failure["output"], failure["error"]
        told = printable(error if error.startswith(f"{name} ") else f"{name}: {error}")
        click.echo(f"{click.style('Failed:', fg='red')} {told}", err=True)
    if details["failures"]:
        sys.exit(1)


@contextmanager
def reporting(quiet: bool) -> Iterator[None]:
    """Show a job's progress and warnings, and turn its failure into a message and an exit status."""
    bar = ProgressBar()
    on_progress = bar if sys.stderr.isatty() and not quiet else None
    try:
        with collecting_warnings(on_progress=on_progress, on_job_end=_JobLines(bar, quiet)) as warnings:
            try:
                yield
            finally:
                bar.close()
                for message in warnings:
                    click.echo(f"{_heading(message)} {printable(message)}", err=True)
    except WarpError as error:
        click.echo(f"{click.style('Error:', fg='red')} {printable(error)}", err=True)
        sys.exit(error.exit_status)
    except KeyboardInterrupt:
        click.echo("Interrupted.", err=True)
        sys.exit(INTERRUPTED)
