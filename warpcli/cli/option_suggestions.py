"""Suggest the one nearest option for a mistyped one, where click would offer three in alphabetical order."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import click

from warpcli.errors import did_you_mean

# What other tools call an option, where no spelling would find it.
_SYNONYMS = {"force": "overwrite", "fixed": "target", "moving": "source", "size": "shape", "workers": "jobs"}


def _meant(word: str, flags: Sequence[str]) -> str | None:
    """The option that a word is the start of, or another name for."""
    name = word.lstrip("-")
    starting = (flag for flag in flags if flag.startswith(f"--{_SYNONYMS.get(name, name)}"))
    return min(starting, key=len, default=None) if len(name) > 2 else None


@contextmanager
def suggesting_options(command: click.Command, ctx: click.Context, args: Sequence[str]) -> Iterator[None]:
    words = [arg.partition("=")[0] for arg in args if arg.startswith("-")]
    try:
        yield
    except click.UsageError as error:
        options = (param for param in command.get_params(ctx) if isinstance(param, click.Option))
        flags = [flag for option in options for flag in (*option.opts, *option.secondary_opts)]
        # With one dash, as FSL and MRtrix have it, `-interp cubic` is read as `-i nterp` and a stray word.
        wrong = [word for word in words if word not in flags and _meant(word, flags)]
        if isinstance(error, click.NoSuchOption):
            wrong.append(error.option_name)
        if not wrong:
            raise
        meant = _meant(wrong[0], flags)
        hint = f"Did you mean '{meant}'?" if meant else did_you_mean(wrong[0], flags)
        raise click.UsageError(f"There is no option '{wrong[0]}'. {hint}", ctx) from None
