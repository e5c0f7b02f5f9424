"""A pipeline's transforms: the text of `-t`, a mapping of its parts, or a named chain."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from warpcli.commands.parsing import boolean
from warpcli.errors import did_you_mean
from warpcli.jobs.pipeline.variables import Definitions, Variables
from warpcli.jobs.pipeline.yaml_nodes import Node
from warpcli.jobs.planning.placeholders import FIELD, LinkTemplate
from warpcli.runtime.limits import MOST_LINKS
from warpcli.transforms.registry import ALIASES, AXIS_KEYS, FLAGS, FORMATS, KEYS, format_named
from warpcli.transforms.syntax import Transform, is_typed

# A list item that is no transform, and so must be the rest of the one before it.
_PIECE = re.compile(
    rf"[-+.\d][-+.\d;eE\s]*|[xyz]|{'|'.join(FLAGS)}|(?:{'|'.join(KEYS)})\s*=.*", re.IGNORECASE
)


def _refuse_cut_at_commas(items: Sequence[Node]) -> None:
    """In brackets, YAML reads `rotate:0,0,30` as three items."""
    pieces = [
        item.plain and isinstance(item.value, str) and bool(_PIECE.fullmatch(item.value)) for item in items
    ]
    if any(pieces[1:]):
        start = pieces.index(True, 1)
        end = [*pieces, False].index(False, start)
        whole = ",".join(item.text("a transform") for item in items[start - 1 : end])
        raise items[start].refusal(f"YAML cuts {whole} at its commas.", f'Quote it: "{whole}".')


class Chains:
    def __init__(self, node: Node | None, variables: Variables, folder: str) -> None:
        self._variables, self._folder = variables, folder
        self._named = Definitions("chain", node.entries("chains", spell=str) if node else {}, self.links)
        self._named.check()

    def links(self, node: Node, what: str) -> list[LinkTemplate]:
        """One transform or a list of them, with named chains written out."""
        if node.value == []:
            return []
        items = node.items(what)
        if node.plain:
            _refuse_cut_at_commas(items)
        links: list[LinkTemplate] = []
        for item in items:
            links += self._item(item, what)
            if len(links) > MOST_LINKS:
                raise item.refusal(f"{what} has over {MOST_LINKS:,} links.", "Check the chains that it uses.")
        return links

    def _item(self, node: Node, what: str) -> list[LinkTemplate]:
        if isinstance(node.value, list):
            raise node.refusal(
                f"{what} holds a list within its list.",
                "Write ANTs' [FILE,1] as FILE,invert, a matrix under values, and a chain as 'chain: NAME'.",
            )
        if isinstance(node.value, str):
            link = self._from_text(node, what)
        elif "chain" in (keys := [str(key.value) for key in node.value]):
            return self._chain(node.entries("a use of a chain", ("chain", "invert")))
        else:
            for name in {*keys} & {*FORMATS, *ALIASES}:
                raise node.refusal(
                    f"YAML reads '{name}: ...' as a mapping.",
                    f'Leave out the space and quote it, as in "{name}:...", or write format: {name}.',
                )
            link = self._from_parts(node)
        if not any(template.names for template in link.templates):
            link.fill({})
        return [link]

    def _from_text(self, node: Node, what: str) -> LinkTemplate:
        text = self._variables.text(node, what)
        if (name := text.removeprefix("chain:").removesuffix(",invert")) in self._named.nodes:
            raise node.refusal(
                f"{name} is a chain.",
                f"Write {{chain: {name}}}, with a space; a file of that name is ./{name}.",
            )
        return LinkTemplate.of(text, node.where, self._folder)

    def _chain(self, entries: Mapping[str, Node]) -> list[LinkTemplate]:
        name, known = self._variables.constant(entries["chain"], "chain"), self._named.nodes
        if name not in known:
            hint = did_you_mean(name, known) if known else "Declare it under chains."
            raise entries["chain"].refusal(f"there is no chain '{name}'.", hint)
        links = self._named[name]
        invert = "invert" in entries and self._flag(entries["invert"], "invert")
        return [link.inverted() for link in reversed(links)] if invert else links

    def _flag(self, node: Node, key: str) -> bool:
        text = self._variables.constant(node, key)
        try:
            return boolean(text)
        except ValueError as error:
            raise node.refusal(f"{key} cannot be '{text}'.", str(error)) from None

    def _from_parts(self, node: Node) -> LinkTemplate:
        entries = node.entries("a transform", ("format", "file", "values", "chain", *FLAGS, *KEYS))
        if ("file" in entries) == ("values" in entries):
            raise node.refusal("a transform takes either file or values.", "Give one of the two.")
        name = None
        if given := entries.get("format"):
            text = self._variables.constant(given, "format")
            with given.blamed():
                name = format_named(text)
        data = (
            self._variables.text(entries["file"], "file") if "file" in entries else self._typed(name, entries)
        )
        options: dict[str, Any] = {key: self._flag(entries[key], key) for key in FLAGS if key in entries}
        for key in filter(entries.__contains__, KEYS):
            listed = key in AXIS_KEYS and isinstance(entries[key].value, list)
            items = entries[key].items(key) if listed else [entries[key]]
            options[key] = ",".join(self._variables.text(item, key) for item in items)
            if not FIELD.search(options[key]):
                with entries[key].blamed():
                    Transform(name, data, **{key: options[key]})
        return LinkTemplate.of_parts(name, data, options, node.where, self._folder)

    def _typed(self, name: str | None, entries: Mapping[str, Node]) -> str:
        """`values`, as they would be typed after `FORMAT:`."""
        node = entries["values"]
        if name is None:
            raise node.refusal("values do not say which convention they are in.", "Add a format.")
        text = self._numbers(node, 3)
        # What looks like no numbers would be taken for a file's name.
        if not is_typed(name, FIELD.sub("0", text)):
            raise node.refusal(f"values cannot be '{text[:80]}'.", "Give numbers; a file goes under file.")
        return text

    def _numbers(self, node: Node, depth: int) -> str:
        """A list of numbers, of rows, or of matrices."""
        if not (isinstance(node.value, list) and depth):
            return self._variables.text(node, "values")
        texts = [self._numbers(item, depth - 1) for item in node.items("values")]
        if any(isinstance(item.value, list) or re.search(r"[,\s]", str(item.value)) for item in node.value):
            return "[" + ",".join(text if text[0] == "[" else f"[{text}]" for text in texts) + "]"
        return ",".join(texts)
