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

INTERRUPTED = 130
_WARNING = click.style("Warning:", fg="yellow")


def _clock(seconds: float) -> str:
    minutes, seconds = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours}:{minutes:02}:{seconds:02}" if hours else f"{minutes}:{seconds:02}"


class ProgressBar:
    """One line on a terminal, which appears only once the work has proved long."""

    _PATIENCE, _INTERVAL, _WIDTH = 1.0, 0.2, 30

    def __init__(self) -> None:
        self._lock, self._closed = threading.Lock(), threading.Event()
        self._ticker: threading.Thread | None = None
        self._shown = False
        self.restart()

    def restart(self) -> None:
        self._started = self._told = time.monotonic()
        self._share, self._count, self._pace = 0.0, "", 0.0

    def __call__(self, share: float, count: str = "", pace: float | None = None) -> None:
        """`pace` is the share that the time so far has paid for, where that is not `share`."""
        with self._lock:
            self._share, self._count, self._told = share, count, time.monotonic()
            self._pace = share if pace is None else pace
            if self._ticker is None:
                # A job may take minutes, and the line should neither be missing nor stand still meanwhile.
                self._ticker = threading.Thread(target=self._tick, daemon=True)
                self._ticker.start()

    def _tick(self) -> None:
        while not self._closed.wait(self._INTERVAL):
            with self._lock:
                if (now := time.monotonic()) > self._started + self._PATIENCE and not self._closed.is_set():
                    self._shown = True
                    click.echo(f"\r{self._line(now)}\x1b[K", err=True, nl=False)

    def _line(self, now: float) -> str:
        left = self._started + (self._told - self._started) / self._pace - now if 0 < self._pace < 1 else -1
        clock = f"{_clock(left)} left" if left >= 0 else f"{_clock(now - self._started)} so far"
        words = f"{int(self._share * 100):3}%  {self._count}{clock}"
        # A line that wraps cannot be drawn over.
        columns = (os.get_terminal_size(sys.stderr.fileno()).columns or 80) - 1
        width = max(0, min(self._WIDTH, columns - len(words) - 3))
        return f"[{('#' * int(self._share * width)).ljust(width, '-')}] {words}"[:columns]

    def say(self, line: str) -> None:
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
    """A log gets a line for each job. A terminal gets the bar, and a line only for what needs attention."""

    def __init__(self, bar: ProgressBar, quiet: bool) -> None:
        self._bar, self._quiet, self._ended, self._skipped = bar, quiet, 0, 0
        self._terminal = sys.stderr.isatty()

    def __call__(self, row: Mapping[str, Any], total: int) -> None:
        if row:
            self._tell(row, total)
        else:
            self._bar.restart()
        if self._terminal and not self._quiet:
            # What is skipped takes no time, and would make the rest look quick.
            pace = (self._ended - self._skipped) / max(1, total - self._skipped)
            self._bar(self._ended / total, f"{self._ended}/{total}  ", pace)

    def _tell(self, row: Mapping[str, Any], total: int) -> None:
        self._ended += 1
        self._skipped += row["status"] == "skipped"
        name = row["output"] or row["input"]
        if not self._quiet and (not self._terminal or row["status"] == "failed"):
            self._bar.say(f"[{self._ended}/{total}] {row['status']} {name} {row['error']}".rstrip())
        for message in row["warnings"] if row["status"] != "skipped" else ():
            self._bar.say(f"{_WARNING} {name}: {message}")


def conclude_run(details: Mapping[str, Any], quiet: bool) -> None:
    """The tally, then the failures, which so are the last thing in a log."""
    words = {"done": "done", "skipped": "up to date", "not_run": "not run", "failed": "failed"}
    if details["failures"] or not quiet:
        tally = ", ".join(f"{details[key]} {word}" for key, word in words.items() if details[key])
        click.echo(
            f"{details['jobs']} job{'s' * (details['jobs'] > 1)} in {details['seconds']:.1f} s: {tally}.",
            err=True,
        )
    for failure in details["failures"]:
        name = failure["input"] or failure["output"]
        click.echo(f"{click.style('Failed:', fg='red')} {name}: {failure['error']}", err=True)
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
                    click.echo(f"{_WARNING} {message}", err=True)
    except WarpError as error:
        click.echo(f"{click.style('Error:', fg='red')} {error}", err=True)
        sys.exit(error.exit_status)
    except KeyboardInterrupt:
        click.echo("Interrupted.", err=True)
        sys.exit(INTERRUPTED)
