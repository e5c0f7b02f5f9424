"""What a command prints. Results go to stdout; messages and progress go to stderr."""

import sys
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import click

from warpcli import progress
from warpcli.errors import WarpError, collecting_warnings

INTERRUPTED = 130
_WARNING = click.style("Warning:", fg="yellow")


class ProgressBar:
    """One line on a terminal, which appears only once the work has proved long."""

    _PATIENCE, _INTERVAL, _WIDTH = 1.0, 0.1, 30

    def __init__(self) -> None:
        self._started = time.monotonic()
        self._next = self._started + self._PATIENCE
        self._shown = False
        self._lock = threading.Lock()

    def __call__(self, share: float, count: str = "") -> None:
        with self._lock:
            now = time.monotonic()
            if now < self._next or not share:
                return
            self._next, self._shown = now + self._INTERVAL, True
            minutes, seconds = divmod(round((now - self._started) * (1 - share) / share), 60)
            bar = ("#" * int(share * self._WIDTH)).ljust(self._WIDTH, "-")
            click.echo(
                f"\r[{bar}] {share:4.0%}  {count}{minutes}:{seconds:02} left\x1b[K", err=True, nl=False
            )

    def say(self, line: str) -> None:
        with self._lock:
            self.clear()
            click.echo(line, err=True)

    def clear(self) -> None:
        if self._shown:
            self._shown = False
            click.echo("\r\x1b[K", err=True, nl=False)


class _JobLines:
    """A log gets a line for each job. A terminal gets the bar, and a line only for what needs attention."""

    def __init__(self, bar: ProgressBar, quiet: bool) -> None:
        self._bar, self._quiet, self._ended, self._skipped = bar, quiet, 0, 0

    def __call__(self, row: Mapping[str, Any], total: int) -> None:
        self._ended += 1
        self._skipped += row["status"] == "skipped"
        name, terminal = row["output"] or row["input"], sys.stderr.isatty()
        if not self._quiet and (not terminal or row["status"] == "failed"):
            self._bar.say(f"[{self._ended}/{total}] {row['status']} {name} {row['error']}".rstrip())
        for message in row["warnings"] if row["status"] != "skipped" else ():
            self._bar.say(f"{_WARNING} {name}: {message}")
        if terminal and not self._quiet:
            # What is skipped takes no time, and would make the rest look quick.
            self._bar(
                (self._ended - self._skipped) / max(1, total - self._skipped), f"{self._ended}/{total}  "
            )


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
    token = progress.listener.set(bar if sys.stderr.isatty() and not quiet else None)
    jobs_token = progress.job_listener.set(_JobLines(bar, quiet))
    try:
        with collecting_warnings() as warnings:
            try:
                yield
            finally:
                progress.listener.reset(token)
                progress.job_listener.reset(jobs_token)
                bar.clear()
                for message in warnings:
                    click.echo(f"{_WARNING} {message}", err=True)
    except WarpError as error:
        click.echo(f"{click.style('Error:', fg='red')} {error}", err=True)
        sys.exit(error.exit_status)
    except KeyboardInterrupt:
        click.echo("Interrupted.", err=True)
        sys.exit(INTERRUPTED)
