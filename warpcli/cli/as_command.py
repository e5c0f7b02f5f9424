"""`warpcli as`. All that follows the tool's name is that tool's, so it is not declared as the others are."""

import os
from collections.abc import Sequence
from pathlib import Path

import click
from click.shell_completion import CompletionItem

from warpcli.cli.completion import files, starting_with
from warpcli.cli.messages import reporting
from warpcli.errors import InputError, WarpError, did_you_mean
from warpcli.other_tools import TOOLS
from warpcli.runtime.printable import printable

# Before warpcli sets anything for itself, which a program that gets the call must not inherit.
_ENVIRONMENT = dict(os.environ)

_SUBJECT = "sample_data/subjects/sub-01"
EXAMPLES = (
    f"as antsApplyTransforms -d 3 -i {_SUBJECT}/T1w.nii.gz -r sample_data/template.nii.gz -o out/ants.nii.gz "
    f"-t {_SUBJECT}/1Warp.nii.gz -t {_SUBJECT}/0GenericAffine.mat",
    f"as --dry-run flirt -in {_SUBJECT}/T1w -ref sample_data/template -applyxfm -usesqform -noresampblur "
    "-out out/flirt",
    "as --link out/bin",
)


def _run(tool: str, words: Sequence[str], dry_run: bool) -> None:
    from warpcli.other_tools.running import run_as

    for equivalent in run_as(tool, words, dry_run):
        if dry_run:
            click.echo(os.fsencode(str(equivalent)))
        else:
            click.echo("\n".join(map(printable, str(equivalent).split("\n"))), err=True)


def _run_or_hand_on(tool: str, words: Sequence[str], launcher: Path) -> None:
    try:
        _run(tool, words, dry_run=False)
    # Whatever went wrong, nothing has been replaced, and the script is owed the tool's own answer.
    except Exception as error:
        from warpcli.other_tools.launchers import hand_on, next_program

        if (program := next_program(tool, launcher)) is None:
            click.echo(f"warpcli: there is no other {tool} on the PATH to hand this call to.", err=True)
            raise
        reason = error.message if isinstance(error, WarpError) else repr(error)
        click.echo(printable(f"warpcli: handing this call to {program}. {reason}"), err=True)
        hand_on(program, words, _ENVIRONMENT)


def _link(folder: str, dry_run: bool) -> None:
    from warpcli.other_tools.launchers import write_launchers

    names = ", ".join(path.name for path in write_launchers(Path(folder), dry_run))
    done = "Would write" if dry_run else "Wrote"
    click.echo(printable(f"{done} {names} in {folder}. Put that folder first on the PATH."), err=True)


def _complete(ctx: click.Context, param: click.Parameter, incomplete: str) -> list[CompletionItem]:
    is_tool = param.name == "words" and not ctx.params.get("words")
    return starting_with(incomplete, TOOLS) if is_tool else files(incomplete)


@click.command(
    "as",
    short_help="Run a command line of antsApplyTransforms, applywarp or flirt.",
    context_settings={"allow_interspersed_args": False},
    epilog="\b\nExamples:\n" + "\n".join(f"warpcli {example}" for example in EXAMPLES),
)
@click.option("--dry-run", is_flag=True, help="Print the equivalent command on stdout, and write nothing.")
@click.option(
    "--link",
    metavar="DIR",
    shell_complete=_complete,
    help="Write launchers under the tools' names into this folder.",
)
@click.option("--launcher", hidden=True)
@click.argument("words", metavar="[TOOL [ARGUMENT]...]", nargs=-1, shell_complete=_complete)
def as_command(dry_run: bool, link: str | None, launcher: str | None, words: tuple[str, ...]) -> None:
    """Run a command line of antsApplyTransforms, applywarp or flirt.

    It takes the tool's own arguments, with its defaults, edge and output type, overwrites as the tool does,
    and prints the equivalent warpcli command. An argument that it cannot honour is refused by name; a
    launcher hands that call to the next program of its name on the PATH.
    """
    with reporting(quiet=False):
        if (link is None) != bool(words):
            raise InputError(
                "Give either a tool with its arguments, or --link DIR.", "See warpcli as --help."
            )
        if link is not None:
            _link(link, dry_run)
        elif words[0] not in TOOLS:
            raise InputError(f"warpcli cannot run as '{words[0]}'.", did_you_mean(words[0], TOOLS))
        elif launcher:
            _run_or_hand_on(words[0], words[1:], Path(launcher))
        else:
            _run(words[0], words[1:], dry_run)
