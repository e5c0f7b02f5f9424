"""Make a click command from its declaration."""

import json
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import click
from click.shell_completion import CompletionItem

import warpcli
from warpcli.cli.completion import files, option_values, transform_texts
from warpcli.cli.messages import conclude_run, reporting
from warpcli.cli.usage_hints import explaining_usage
from warpcli.commands import GROUPS, RUNNING, TRANSFORM, Command
from warpcli.commands.parsing import Option, declared, flag, flag_of, settle
from warpcli.errors import InputError
from warpcli.io.head_start import start_inflating
from warpcli.io.registry import family_of
from warpcli.runtime.context import job_context
from warpcli.runtime.printable import printable
from warpcli.transforms.registry import FLAGS, FORMATS, KEYS
from warpcli.transforms.syntax import parse_transform

_PRINTING = {
    "quiet": flag(RUNNING, "Print only warnings and errors."),
    "json": flag(RUNNING, "Print the result as JSON on stdout."),
}


class _Text(click.ParamType):  # type: ignore[type-arg]
    """Left as text for the option's own parser, so that the shell, YAML and Python get the same errors."""

    name = "text"

    def __init__(self, option: Option | None = None) -> None:
        self._option = option

    def shell_complete(
        self, ctx: click.Context, param: click.Parameter, incomplete: str
    ) -> list[CompletionItem]:
        if self._option is None:
            return files(incomplete)
        if self._option is TRANSFORM:
            return transform_texts(incomplete)
        return option_values(self._option, incomplete)


def _help_of(option: Option, default: Any) -> str:
    notes = [f"${option.env}"] if option.env else []
    if default not in (None, False, ()):
        values = default if isinstance(default, tuple) else ["on" if default is True else default]
        notes.insert(0, f"default: {','.join(map(str, values))}")
    return f"{option.help}  [{'; '.join(notes)}]" if notes else option.help


def _parts_of_transform() -> list[tuple[str, str]]:
    inline = [name for name, tool in FORMATS.items() if tool.inline]
    others = sorted(FORMATS.keys() - inline)
    return [
        ("-t FORMAT:NUMBERS", f"{', '.join(inline)}; or a typed matrix."),
        ("-t FORMAT:FILE", f"{', '.join(others)}. A file that says what it is needs no FORMAT."),
        ("-t FILE,OPTION", f"{', '.join([*FLAGS, *(f'{key}=' for key in sorted(KEYS))])}."),
    ]


class _GroupedOption(click.Option):
    def __init__(self, name: str, option: Option, default: Any) -> None:
        self.group = option.group
        long = flag_of(name) + (f"/--no-{flag_of(name)[2:]}" if option.negatable else "")
        super().__init__(
            [*filter(None, [option.short]), long],
            help=_help_of(option, default),
            default=None,
            **({"metavar": option.metavar, "type": _Text(option)} if option.metavar else {"is_flag": True}),
            multiple=option.repeats,
            nargs=option.count,
        )


def _give_head_start(command: Command, values: Mapping[str, Any]) -> None:
    """Start decoding the files whose samples the job will read. The job itself reports what is mistyped."""
    if command.own_options or "memory" not in values or values.get("dry_run") or values.get("header_only"):
        return
    with suppress(InputError):
        given = settle(command.options, {key: values.get(key) for key in ("memory", "threads")}, {})
        images = [Path(values["image"])] if command.reads_image else []
        transforms = [parse_transform(text).path for text in values.get("transforms", ())]
        with job_context(memory=given["memory"]):
            start_inflating(images, filter(None, transforms), given["threads"])
            for image in images if given["threads"] != 1 else ():
                if (family := family_of(image)) and family.start_reading:
                    family.start_reading(image)


class DeclaredCommand(click.Command):
    """A click command that calls the Python function of the same name, and prints its result."""

    def __init__(self, command: Command) -> None:
        self.declaration = command
        summary = command.help.partition("\n")[0]
        super().__init__(command.name, help=command.help, short_help=summary, callback=self._run)
        del self.params

    @cached_property
    def params(self) -> list[click.Parameter]:  # type: ignore[override]
        """Made on first use, since a run needs those of one command only."""
        command = self.declaration
        options = ({"transform": TRANSFORM} if command.takes_transforms else {}) | declared(command.options)
        params: list[click.Parameter] = [
            click.Argument(
                [item.parameter],
                metavar=item.metavar,
                type=_Text(),
                nargs=-1 if item.many else 1,
                required=not (item.many or item.optional),
            )
            for item in command.arguments
        ]
        params += [
            _GroupedOption(name, option, command.defaults.get(name, option.default))
            for name, option in (options | _PRINTING).items()
        ]
        return params

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        with explaining_usage(self, ctx, args):
            try:
                return super().parse_args(ctx, args)
            except click.UsageError as error:
                # It may list the names that a shell's glob gave.
                error.message = printable(error.message)  # type: ignore[misc, unused-ignore]
                raise

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list[CompletionItem]:
        # bash splits `fsl:a.mat` at its colon, so that the file arrives as one argument too many.
        return super().shell_complete(ctx, incomplete) or transform_texts(incomplete, formats=())

    def _run(self, **values: Any) -> None:
        quiet, as_json = values.pop("quiet"), values.pop("json")
        if self.declaration.takes_transforms:
            values["transforms"] = values.pop("transform")
        with reporting(quiet):
            _give_head_start(self.declaration, values)
            result = getattr(warpcli, self.declaration.function)(**values)
        if as_json:
            click.echo(json.dumps(result.details))
        elif result.text:
            click.echo(result.text)
        if result.output and not quiet:
            done = "Already finished:" if result.details.get("up_to_date") else "Wrote"
            click.echo(f"{done} {printable(result.summary)}", err=True)
        if "failures" in result.details:
            conclude_run(result.details, quiet)

    def grouped_options(self, ctx: click.Context) -> dict[str, list[tuple[str, str]]]:
        """Each option's flags and help, under its group's title."""
        groups: dict[str, list[tuple[str, str]]] = {name: [] for name in GROUPS}
        for param in self.get_params(ctx):
            if isinstance(param, click.Option) and (record := param.get_help_record(ctx)):
                groups[getattr(param, "group", RUNNING)].append(record)
                if param.name == "transform":
                    groups[TRANSFORM.group] += _parts_of_transform()
        return {title: records for title, records in groups.items() if records}

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, records in self.grouped_options(ctx).items():
            with formatter.section(title):
                formatter.write_dl(records)

    def format_epilog(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Examples"):
            # Not wrapped, so that each can be pasted whole.
            formatter.write("".join(f"  warpcli {example}\n" for example in self.declaration.examples))
