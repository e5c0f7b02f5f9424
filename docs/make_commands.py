"""Write commands.md from the commands' declarations: `python docs/make_commands.py`."""

import inspect
from collections import defaultdict
from pathlib import Path

import click

from warpcli.cli.as_command import EXAMPLES, as_command
from warpcli.cli.main import main
from warpcli.commands import COMMANDS, GROUPS

HEAD = """# Commands

<!-- Generated: change warpcli/commands/, then run python docs/make_commands.py -->

`warpcli COMMAND --help` prints the same. The examples run from the root of a clone. Messages and progress
go to stderr, and `--json` to stdout.

| exit status | meaning |
| --- | --- |
| 0 | done |
| 1 | some jobs failed, or the machine did (disk, memory) |
| 2 | bad usage or bad input |
| 130 | interrupted |

For tab completion of commands, options, values and files, put this in `~/.bashrc` (bash 4.4 or later):

    eval "$(_WARPCLI_COMPLETE=bash_source warpcli)"

click has `zsh_source` and `fish_source` too; only bash has been tried.
"""


def section(command, examples):
    context = click.Context(command, **main.context_settings)
    usage = " ".join([command.name, *command.collect_usage_pieces(context)])
    examples = "".join(f"warpcli {example}\n" for example in examples)
    words = inspect.cleandoc(command.help).replace("\n\n", " ")
    return f"## {command.name}\n\n`{usage}`\n\n{words}\n\n```sh\n{examples}```\n"


def option_tables():
    """Each option once, with the commands that have it."""
    groups = {title: defaultdict(list) for title in GROUPS}
    for name in COMMANDS:
        command = main.commands[name]
        for title, records in command.grouped_options(
            click.Context(command, **main.context_settings)
        ).items():
            for record in records:
                groups[title][record].append(name)
    for title, options in groups.items():
        rows = "".join(row(f"`{flags}`", text, listed(names)) for (flags, text), names in options.items())
        yield f"### {title}\n\n| option | meaning | commands |\n| --- | --- | --- |\n{rows}"


def listed(names):
    others = [name for name in COMMANDS if name not in names]
    return ", ".join(names) if len(others) > 3 else " but ".join(filter(None, ["all", ", ".join(others)]))


def row(*cells):
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |\n"


def page():
    sections = [section(main.commands[name], command.examples) for name, command in COMMANDS.items()]
    own = "It has none of the options below: see [From other tools](from-other-tools.md#warpcli-as).\n"
    return "\n".join([HEAD, *sections, section(as_command, EXAMPLES), own, "## Options\n", *option_tables()])


if __name__ == "__main__":
    Path(__file__).with_name("commands.md").write_text(page(), encoding="utf-8")
