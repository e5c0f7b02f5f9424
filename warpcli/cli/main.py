"""The `warpcli` command."""

import os
import signal
import sys
from types import FrameType

import click

from warpcli import __version__
from warpcli.cli.build import DeclaredCommand
from warpcli.commands import COMMANDS


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


@click.group(
    "warpcli",
    cls=_Commands,
    commands=[DeclaredCommand(command) for command in COMMANDS.values()],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.version_option(__version__, prog_name="warpcli")
def main() -> None:
    """Warp pictures and volumes by any tool's matrices and displacement fields."""


def _terminate(number: int, frame: FrameType | None) -> None:
    sys.exit(128 + number)


def run() -> None:
    """The process's entry point."""
    # Only 4x4 matrices meet BLAS here, and starting its threads delays every run.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # A scheduler's polite kill then unwinds, and takes the partial file with it.
    signal.signal(signal.SIGTERM, _terminate)
    main()
