"""Say what was meant by a command line that does not parse, where click would only say what it met."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from difflib import get_close_matches
from itertools import takewhile

import click

from warpcli.errors import did_you_mean
from warpcli.other_tools import TOOLS
from warpcli.transforms.registry import FLAGS, FORMATS

# What other tools call an option, where no spelling would find it.
_SYNONYMS = {
    "force": "overwrite",
    "fixed": "target",
    "moving": "source",
    "size": "shape",
    "resize": "shape",
    "target": "reference",
    "voxel-size": "spacing",
    "resolution": "spacing",
    "workers": "jobs",
    "o": "out-dir",
    "output": "out-dir",
}
_POSITIONAL = ("-o", "--out", "--output", "--in", "--input")
_NUMBER_OR_RANGE = re.compile(r"(?:[a-z]+:)?[\d.:]*[\d:],?|auto|keep")


def command_hint(word: str, commands: Iterable[str]) -> str:
    if word in TOOLS:
        return f"Write: warpcli as {word} ..."
    if word.endswith((".yaml", ".yml")):
        return f"Write: warpcli run {word}"
    return did_you_mean(word, commands)


def _meant(word: str, flags: Sequence[str]) -> str | None:
    """The option that a word is the start of, or another name for."""
    name = _SYNONYMS.get(word.lstrip("-"), word.lstrip("-"))
    starting = (flag for flag in flags if flag.startswith(f"--{name}"))
    return min(starting, key=len, default=None) if len(name) > 2 else None


def _option_hint(word: str, flags: Sequence[str], arguments: str) -> str:
    if word in _POSITIONAL and "OUTPUT" in arguments:
        return (
            f"Give {arguments} with no flag before them." if " " in arguments else "Give OUTPUT with no flag."
        )
    if meant := _meant(word, flags):
        return f"Did you mean '{meant}'?"
    name = word.lstrip("-")
    if "-t" in flags and name in FLAGS:
        return f"It belongs to one transform, as in -t FILE,{name}."
    if "-t" in flags and name in FORMATS:
        return f"It is a transform: -t {name}:{'...' if FORMATS[name].inline else 'FILE'}"
    # The dashes that all options share would make any two short ones look alike.
    nearest = get_close_matches(name.lower(), [flag[2:] for flag in flags if flag[1] == "-"], n=1, cutoff=0.7)
    nearest += [flag[2:] for flag in flags if flag[1] == "-" and word.startswith(flag)]
    if nearest:
        return f"Did you mean '--{nearest[0]}'?"
    return "A step's options go in the YAML file, whose variables --set changes." if "--set" in flags else ""


def _surplus_hint(args: Sequence[str], options: Sequence[click.Option], arguments: str) -> str:
    """Why there are too many words: an option's value has spaces in it, or there are several inputs."""
    one_valued = {
        flag for option in options if not option.is_flag and option.nargs == 1 for flag in option.opts
    }
    several_after_t = False
    for at, flag in enumerate(args):
        if flag in one_valued:
            numbers = [word.rstrip(",") for word in takewhile(_NUMBER_OR_RANGE.fullmatch, args[at + 1 :])]
            if len(numbers) > 1:
                return f"Join the values by commas, with no space: {flag} {','.join(numbers)}"
            # Where the files come first, whatever follows the value of -t was meant for it too.
            words = list(takewhile(lambda word: not word.startswith("-"), args[at + 1 :]))
            several_after_t |= flag in ("-t", "--transform") and len(words) > 1 and args[0][:1] != "-"
    if several_after_t:
        return "Give each transform its own -t, in the order the image travels, and with no space in it."
    if arguments == "INPUT OUTPUT":
        return "There is one INPUT. For slices, name their folder; for many images, use warpcli batch."
    return ""


@contextmanager
def explaining_usage(command: click.Command, ctx: click.Context, args: Sequence[str]) -> Iterator[None]:
    # click empties the list as it parses.
    args = list(args)
    try:
        yield
    except click.UsageError as error:
        params = command.get_params(ctx)
        options = [param for param in params if isinstance(param, click.Option)]
        arguments = " ".join(str(param.metavar) for param in params if isinstance(param, click.Argument))
        flags = [flag for option in options for flag in (*option.opts, *option.secondary_opts)]
        # With one dash, as FSL and MRtrix have it, `-interp cubic` is read as `-i nterp` and a stray word.
        words = (arg.partition("=")[0] for arg in args if arg.startswith("-"))
        wrong = [word for word in words if word not in flags and _meant(word, flags)]
        if isinstance(error, click.NoSuchOption):
            wrong.append(error.option_name)
        if wrong:
            message = f"There is no option '{wrong[0]}'. {_option_hint(wrong[0], flags, arguments)}"
        elif error.message.startswith("Got unexpected extra"):
            message = f"{error.message}. {_surplus_hint(args, options, arguments)}"
        else:
            raise
        raise click.UsageError(message.rstrip(), ctx) from None
