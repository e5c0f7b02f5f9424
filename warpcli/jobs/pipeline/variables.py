"""A pipeline's `vars`. They are substituted before a value is parsed; placeholders are left for later."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Generic, TypeVar

from warpcli.errors import InputError, did_you_mean
from warpcli.jobs.pipeline.yaml_nodes import Node
from warpcli.jobs.planning.placeholders import FIELD, placeholder_name
from warpcli.runtime.limits import DEEPEST_NESTING, MOST_EXPANDED_CHARACTERS, MOST_VALUE_CHARACTERS

BUILT_IN = ("stem", "ext", "dir")

T = TypeVar("T")


class Definitions(Generic[T]):
    """Variables or chains, which may refer to each other in any order. Each is evaluated once."""

    def __init__(self, kind: str, nodes: Mapping[str, Node], read: Callable[[Node, str], T]) -> None:
        self.nodes, self._kind, self._read = nodes, kind, read
        self._done: dict[str, T] = {}
        self._open: list[str] = []

    def __getitem__(self, name: str) -> T:
        node, what = self.nodes[name], f"the {self._kind} {name}"
        if name in self._open:
            loop = " -> ".join([*self._open[self._open.index(name) :], name])
            raise node.refusal(f"{what} uses itself: {loop}.", "Break the loop, or rename it.")
        if len(self._open) > DEEPEST_NESTING:
            raise node.refusal(f"{self._kind}s nest over {DEEPEST_NESTING} deep.", "Write some of them out.")
        if name not in self._done:
            self._open.append(name)
            self._done[name] = self._read(node, what)
            self._open.pop()
        return self._done[name]

    def check(self) -> None:
        """Evaluate them all, so that a mistake in an unused one is refused too."""
        for name in self.nodes:
            self[name]


def placeholder_entries(node: Node, what: str) -> dict[str, Node]:
    """A mapping's entries, whose keys must be valid as `{placeholders}`."""
    entries = node.entries(what, spell=placeholder_name)
    for name, value in entries.items():
        if not FIELD.fullmatch(f"{{{name}}}"):
            raise value.refusal(f"'{name}' cannot stand in braces.", "Use letters, then digits or _.")
    return entries


class Variables:
    def __init__(self, node: Node | None, assignments: Sequence[tuple[str, str]]) -> None:
        nodes = placeholder_entries(node, "vars") if node else {}
        for name in nodes.keys() & BUILT_IN:
            raise nodes[name].refusal(
                f"the variable {name} would hide the built-in {{{name}}}.", "Rename it."
            )
        for given, text in assignments:
            if (name := placeholder_name(given)) not in nodes:
                hint = did_you_mean(name, nodes) if nodes else "Declare it under vars."
                raise InputError(f"--set: the pipeline has no variable '{given}'.", hint)
            nodes[name] = Node(text, f"--set {given}")
        self.nodes, self._expanded = nodes, 0
        self._values = Definitions("variable", nodes, self._substituted)
        self._values.check()

    def _substituted(self, node: Node, what: str) -> str:
        text = node.text(what)
        room = MOST_VALUE_CHARACTERS

        def value(field: re.Match[str]) -> str:
            nonlocal room
            if (name := placeholder_name(field[1] or "")) not in self.nodes:
                return field[0]
            if (room := room - len(self._values[name])) < 0:
                raise node.refusal(
                    f"{what} grows by over {MOST_VALUE_CHARACTERS:,} characters.", "Check its variables."
                )
            # `--set out=$UNSET` would turn `{out}/a` into `/a`.
            if not self._values[name] and text.startswith(f"{field[0]}/"):
                raise node.refusal(
                    f"{field[0]} is empty, so {text} would start at the root.",
                    f"Give it a folder at {self.nodes[name].where}; . is the pipeline's own.",
                )
            return self._values[name]

        whole = FIELD.sub(value, text)
        self._expanded += len(whole)
        if self._expanded > MOST_EXPANDED_CHARACTERS:
            raise node.refusal(
                f"the pipeline grows to over {MOST_EXPANDED_CHARACTERS:,} characters.",
                "Check its variables, and put long lists into a foreach table.",
            )
        return whole

    def text(self, node: Node, what: str) -> str:
        """A value with its variables written out. It may still hold placeholders."""
        if not (text := self._substituted(node, what)).strip():
            raise node.refusal(f"{what} is empty.", "Give it a value, or leave it out.")
        return text

    def constant(self, node: Node, what: str) -> str:
        """A value that is needed before there are jobs, and so can hold no placeholder."""

        def unescaped(field: re.Match[str]) -> str:
            if field[1]:
                hint = did_you_mean(field[1], self.nodes) if self.nodes else "Declare it under vars."
                raise node.refusal(f"{what} takes only variables, and {field[0]} is none.", hint)
            return field[0][0]

        return FIELD.sub(unescaped, self.text(node, what))
