"""What a command prints. Results go to stdout; messages and progress go to stderr."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

import click

from warpcli import progress
from warpcli.errors import WarpError, collecting_warnings

INTERRUPTED = 130


class ProgressBar:
    """One line on a terminal, which appears only once the work has proved long."""

    _PATIENCE, _INTERVAL, _WIDTH = 1.0, 0.1, 30

    def __init__(self) -> None:
        self._started = time.monotonic()
        self._next = self._started + self._PATIENCE
        self._shown = False
        self._lock = threading.Lock()

    def __call__(self, share: float) -> None:
        with self._lock:
            now = time.monotonic()
            if now < self._next or not share:
                return
            self._next, self._shown = now + self._INTERVAL, True
            minutes, seconds = divmod(round((now - self._started) * (1 - share) / share), 60)
            bar = ("#" * int(share * self._WIDTH)).ljust(self._WIDTH, "-")
            click.echo(f"\r[{bar}] {share:4.0%}  {minutes}:{seconds:02} left\x1b[K", err=True, nl=False)

    def clear(self) -> None:
        if self._shown:
            self._shown = False
            click.echo("\r\x1b[K", err=True, nl=False)


@contextmanager
def reporting(quiet: bool) -> Iterator[None]:
    """Show a job's progress and warnings, and turn its failure into a message and an exit status."""
    bar = ProgressBar()
    token = progress.listener.set(bar if sys.stderr.isatty() and not quiet else None)
    try:
        with collecting_warnings() as warnings:
            try:
                yield
            finally:
                progress.listener.reset(token)
                bar.clear()
                for message in warnings:
                    click.echo(f"{click.style('Warning:', fg='yellow')} {message}", err=True)
    except WarpError as error:
        click.echo(f"{click.style('Error:', fg='red')} {error}", err=True)
        sys.exit(error.exit_status)
    except KeyboardInterrupt:
        click.echo("Interrupted.", err=True)
        sys.exit(INTERRUPTED)
