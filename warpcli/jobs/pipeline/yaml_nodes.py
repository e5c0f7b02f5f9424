"""Parse YAML into text, lists and mappings with line numbers. Nothing is converted: `07` stays `07`."""

import re
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from warpcli.errors import InputError, did_you_mean
from warpcli.io.text import read_text
from warpcli.jobs.planning.placeholders import refusal_at
from warpcli.runtime.limits import DEEPEST_NESTING, MOST_PIPELINE_CHARACTERS

_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\ud800-\udfff]")
_STARTS_IN_BRACES = re.compile(r"(?:\{[\w -]+\}[^\s,\]{}]*)+")
_BACKSLASH = "Inside double quotes a backslash starts an escape. Use single quotes, or / in a path."
# Patterns for a line that does not parse, each with its hint. The first that matches is given.
_COMMON_MISTAKES = (
    (r"^\s*\t|[:-]\t", "YAML takes no tabs. Use spaces."),
    (r'"[^"]*\\', _BACKSLASH),
    (
        r"""(?:^\s*-\s+|:\s+|[\[,]\s*)((?:\{[\w -]+\}|[*@%`]|\[[^\]]*\][^\s,\]}])[^\s"']*)\s*(?:#.*)?$""",
        'Quote the value, as in "{0}": YAML gives its first character a meaning.',
    ),
    (
        r"""[\[{,:]\s*([^\s"'\[{,]*(?:\{\w+\}|\*)[^\s"',\]]*)""",
        'Quote the value, as in "{0}": inside brackets, YAML gives braces and * a meaning.',
    ),
    (r"""^[^"']*: [^"'{]*: """, "Quote a value that holds a colon and a space, or leave out the space."),
    (r"""^[^"']*: +([^\s"'#]+:)\s*(?:#.*)?$""", 'Quote it, as in "{0}": YAML takes a final colon for a key.'),
)


def key_name(key: str) -> str:
    return key.replace("-", "_")


@dataclass(frozen=True, eq=False)
class Node:
    value: "str | list[Node] | dict[Node, Node]"
    where: str
    plain: bool = False
    """Text with no quotes, or a list or mapping in brackets."""
    size: int = 1
    """About its length in characters, with every alias written out."""

    @property
    def is_blank(self) -> bool:
        return self.plain and self.value == ""

    @property
    def is_null(self) -> bool:
        return self.plain and self.value in ("~", "null", "Null", "NULL")

    def refusal(self, message: str, hint: str) -> InputError:
        return refusal_at(self.where, InputError(message, hint))

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Put this node's file and line before any `InputError` that the block raises."""
        try:
            yield
        except InputError as error:
            raise refusal_at(self.where, error) from None

    def text(self, what: str) -> str:
        if self.is_blank or self.is_null:
            raise self.refusal(
                f"{what} has no value.", "Give one, in quotes if it is null, ~ or starts with #."
            )
        if not isinstance(self.value, str):
            kind = "list" if isinstance(self.value, list) else "mapping"
            raise self.refusal(
                f"{what} takes one value, not a {kind}.", "Quote text that holds brackets, commas or ': '."
            )
        return self.value

    def items(self, what: str) -> "list[Node]":
        """A list's items. Anything else stands for a list of itself."""
        if self.value == []:
            raise self.refusal(f"{what} is an empty list.", "Give it a value, or leave it out.")
        return self.value if isinstance(self.value, list) else [self]

    def entries(
        self, what: str, known: Collection[str] | None = None, spell: Callable[[str], str] = key_name
    ) -> "dict[str, Node]":
        """A mapping's values by their keys, normalised by `spell`. A blank or null is an empty mapping."""
        if self.is_blank or self.is_null:
            return {}
        if not isinstance(self.value, dict):
            raise self.refusal(
                f"{what} must be a mapping.",
                "Write 'name: value' lines, with a space after the colon and no dash.",
            )
        entries: dict[str, Node] = {}
        for key, value in self.value.items():
            name = spell(str(key.value))
            if known is not None and name not in known:
                raise key.refusal(f"{what} has no key '{key.value}'.", did_you_mean(name, known))
            if name in entries:
                raise key.refusal(f"{what} has the key '{key.value}' twice.", "Remove or rename one of them.")
            # A block starts below its key, but the key's line is the one to name.
            entries[name] = Node(value.value, key.where, value.plain, value.size)
        return entries


class _Builder:
    """Builds nodes from the parser's events, so that a limit stops it before the rest is read."""

    def __init__(self, path: Path, text: str) -> None:
        self._path, self._lines = path, [*text.splitlines(), ""]
        self._events: Iterator[Any] = yaml.parse(text, yaml.BaseLoader)
        self._anchors: dict[str, Node] = {}
        self._line = 0

    def _refusal(self, line: int, message: str, hint: str) -> InputError:
        return InputError(f"{self._path}, line {line + 1}: {message}", hint)

    def _next(self) -> Any:
        try:
            event = next(self._events)
        except yaml.MarkedYAMLError as error:
            raise self._explained(error) from None
        except (ValueError, OverflowError):
            raise self._refusal(self._line, "an escape names no character.", _BACKSLASH) from None
        self._line = event.start_mark.line
        return event

    def _explained(self, error: yaml.MarkedYAMLError) -> InputError:
        lines = [mark.line for mark in (error.problem_mark, error.context_mark) if mark]
        problem = f"this is not YAML: {error.problem}."
        for pattern, hint in _COMMON_MISTAKES:
            if found := re.search(pattern, self._lines[lines[0]][:500]):
                return self._refusal(lines[0], problem, hint.format(*found.groups()))
        # YAML takes a no-break space for a letter, and so may fail only lines later.
        for line in reversed(range(lines[0] + 1)):
            if re.search(r"(?:^ *-?|:)\xa0", self._lines[line]):
                return self._refusal(line, "a no-break space stands for a space.", "Type a plain one.")
        start = f", from line {lines[-1] + 1} on" * (lines[-1] < lines[0])
        return self._refusal(lines[0], problem, f"Check the indents, colons, quotes and brackets{start}.")

    def document(self) -> Node:
        roots: list[Node] = []
        while not isinstance(event := self._next(), yaml.StreamEndEvent):
            if isinstance(event, yaml.NodeEvent) and not (root := self._node(event, 0)).is_blank:
                if roots:
                    raise root.refusal("a second document starts.", "Remove the --- before it.")
                roots.append(root)
        if not roots:
            raise InputError(f"{self._path} is empty.", hint="A pipeline needs steps.")
        return roots[0]

    def _node(self, event: Any, depth: int) -> Node:
        line = event.start_mark.line
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise self._refusal(
                    line, f"no anchor &{event.anchor} ends above here.", "Quote a value that starts with *."
                )
            return self._anchors[event.anchor]
        if event.tag not in (None, "tag:yaml.org,2002:str"):
            raise self._refusal(line, "a pipeline has no tags.", "Quote a value that starts with !.")
        if depth > DEEPEST_NESTING:
            raise self._refusal(line, f"nesting goes over {DEEPEST_NESTING} deep.", "Check the brackets.")
        where = f"{self._path}, line {line + 1}"
        if isinstance(event, yaml.ScalarEvent):
            text = event.value.strip() if event.style in ("|", ">") else event.value
            node = Node(text, where, event.style is None, len(text) + 1)
            if _UNPRINTABLE.search(text):
                raise node.refusal(f"{text[:80]!r} holds a control character.", _BACKSLASH)
        else:
            node = self._collection(event, where, depth)
        if event.anchor:
            self._anchors[event.anchor] = node
        return node

    def _collection(self, start: Any, where: str, depth: int) -> Node:
        children, size = [], 1
        while not isinstance(event := self._next(), yaml.CollectionEndEvent):
            children.append(self._node(event, depth + 1))
            if (size := size + children[-1].size) > MOST_PIPELINE_CHARACTERS:
                raise self._refusal(
                    self._line,
                    f"the aliases stand for over {MOST_PIPELINE_CHARACTERS:,} characters.",
                    "Use foreach, chains and defaults in place of copies.",
                )
        if isinstance(start, yaml.SequenceStartEvent):
            return Node(children, where, bool(start.flow_style), size)
        pairs = list(zip(children[::2], children[1::2], strict=True))
        if start.flow_style and len(pairs) == 1 and pairs[0][1].is_blank:
            mark = start.start_mark
            if meant := _STARTS_IN_BRACES.match(self._lines[mark.line], mark.column):
                raise self._refusal(
                    mark.line, f"YAML reads {meant[0]} as a mapping.", f'Quote it: "{meant[0]}".'
                )
        for key, value in pairs:
            _check_entry(key, value, bool(start.flow_style))
        # A key is copied, since an alias could give the same node twice.
        entries = {Node(key.value, key.where): value for key, value in pairs}
        return Node(entries, where, bool(start.flow_style), size)


def _check_entry(key: Node, value: Node, in_braces: bool) -> None:
    if not isinstance(key.value, str):
        raise key.refusal("a key must be text.", "Quote a value that starts with a brace or a bracket.")
    if key.value == "<<":
        raise key.refusal("a pipeline has no << merges.", "Put the keys that steps share under defaults.")
    if in_braces and value.is_blank:
        raise key.refusal(
            f"YAML reads '{key.value}' as a key with no value.",
            "Inside braces or brackets, quote a value that holds a comma or ends in a colon, and put a space "
            "after each key's colon.",
        )


def read_yaml(path: Path) -> Node:
    text = read_text(path, MOST_PIPELINE_CHARACTERS, "Put long lists into a foreach table.")
    # PyYAML stumbles over a tab at a line's end.
    text = "\n".join(line.rstrip() for line in text.split("\n"))
    if found := yaml.reader.Reader.NON_PRINTABLE.search(text):
        line = text.count("\n", 0, found.start()) + 1
        raise InputError(
            f"{path}, line {line}: YAML does not allow the character {found[0]!r}.", "Remove it."
        )
    return _Builder(path, text).document()
