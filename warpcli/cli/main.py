"""The `warpcli` command."""

import click

from warpcli import __version__
from warpcli.cli.as_command import as_command
from warpcli.cli.click_commands import DeclaredCommand
from warpcli.cli.usage_hints import command_hint
from warpcli.commands import COMMANDS
from warpcli.runtime.process_exit import exiting_cleanly
from warpcli.runtime.process_start import start_quickly


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] not in self.commands and not ctx.resilient_parsing:
            ctx.fail(f"There is no command '{args[0]}'. {command_hint(args[0], self.commands)}")
        return super().resolve_command(ctx, args)

    def format_epilog(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Next"):
            formatter.write_dl(
                [
                    ("warpcli COMMAND --help", "Its options, and examples that run in a clone."),
                    ('eval "$(_WARPCLI_COMPLETE=bash_source warpcli)"', "Tab completion in bash."),
                ]
            )


@click.group(
    "warpcli",
    cls=_Commands,
    commands=[*map(DeclaredCommand, COMMANDS.values()), as_command],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.version_option(__version__, prog_name="warpcli")
def main() -> None:
    """Warp pictures and volumes by any tool's matrices and displacement fields."""


def run() -> None:
    """The process's entry point."""
    start_quickly()
    with exiting_cleanly():
        main()
