"""What Tab offers for an option's value."""

import os
from collections.abc import Iterable
from glob import escape, iglob

from click.shell_completion import CompletionItem

from warpcli.commands.parsing import Choice, Option
from warpcli.transforms.registry import FLAGS, FORMATS, KEYS


def files(incomplete: str) -> list[CompletionItem]:
    return [CompletionItem(incomplete, type="file")]


def starting_with(incomplete: str, words: Iterable[str]) -> list[CompletionItem]:
    found = [word for word in words if word.startswith(incomplete)]
    if len(found) == 1 and found[0].endswith((":", "=")):
        # bash puts a space after a lone candidate, but only writes out what two have in common.
        found.append(f"{found[0]}...")
    return list(map(CompletionItem, found))


def transform_texts(incomplete: str, formats: Iterable[str] = FORMATS) -> list[CompletionItem]:
    """Files; or where no file's name starts so, formats, and after a comma the options."""
    if next(iglob(f"{escape(os.path.expanduser(incomplete))}*"), None):  # noqa: PTH111, PTH207
        return files(incomplete)
    before, comma, _ = incomplete.rpartition(",")
    options = [*FLAGS, *(f"{key}={value}" for key, values in KEYS.items() for value in values or [""])]
    words = (f"{before},{option}" for option in options) if comma else (f"{name}:" for name in formats)
    return starting_with(incomplete, words) or files(incomplete)


def option_values(option: Option, incomplete: str) -> list[CompletionItem]:
    if option.role:
        return files(incomplete)
    before, comma, _ = incomplete.rpartition(",")
    names = option.parse.meanings if isinstance(option.parse, Choice) else option.words
    return starting_with(incomplete, (before + comma + name for name in names))
