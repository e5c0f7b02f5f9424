"""Read a YAML pipeline into steps, and refuse mistakes with their line numbers before any job runs."""

import os
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from warpcli.commands import COMMANDS, Command, RunnerOptions
from warpcli.commands.options import GridOptions
from warpcli.commands.parsing import declared, flag_of
from warpcli.errors import InputError, did_you_mean
from warpcli.jobs.pipeline.chains import Chains
from warpcli.jobs.pipeline.schema import (
    DEFAULT_COMMAND,
    SECTIONS,
    VERSION,
    default_keys,
    step_commands,
    step_keys,
)
from warpcli.jobs.pipeline.variables import BUILT_IN, Variables, placeholder_entries
from warpcli.jobs.pipeline.yaml_nodes import Node, read_yaml
from warpcli.jobs.planning.foreach_rows import Row, crossed, read_rows
from warpcli.jobs.planning.placeholders import Template, refusal_at, tidy
from warpcli.jobs.planning.steps import Step
from warpcli.runtime.context import warn
from warpcli.transforms.registry import FLAGS

# Version 1 pipelines were written before these commands had these options, and keep their results.
_NOT_FROM_DEFAULTS = {
    "convert": ("fit", "shape", "spacing", "reference"),
    "jacobian": ("fit", "shape", "spacing"),
}


def _entries(node: Node, what: str, known: Collection[str]) -> dict[str, Node]:
    for key, value in node.entries(what).items():
        if key in declared(RunnerOptions):
            raise value.refusal(f"{key} belongs to a whole run.", f"Pass {flag_of(key)} to warpcli run.")
        if key in FLAGS and key not in known and "transform" in known:
            raise value.refusal(f"{key} belongs to one transform.", f'Write it after the file: "FILE,{key}".')
    return node.entries(what, known)


def _sections(root: Node) -> dict[str, Node]:
    # First, since a later version's keys would only look mistyped.
    if (version := root.entries("a pipeline").get("version")) and version.text("version") != str(VERSION):
        raise version.refusal(
            f"this warpcli reads no pipeline of version {version.value}.",
            f"Write version: {VERSION}, or upgrade warpcli.",
        )
    return _entries(root, "a pipeline", SECTIONS)


class _Reader:
    def __init__(
        self, path: Path, sections: Mapping[str, Node], assignments: Sequence[tuple[str, str]]
    ) -> None:
        self._folder = os.path.dirname(path)
        self._variables = Variables(sections.get("vars"), assignments)
        self._chains = Chains(sections.get("chains"), self._variables, self._folder)
        defaults = sections.get("defaults")
        self._defaults = _entries(defaults, "defaults", default_keys()) if defaults else {}
        self.tables: dict[str, list[Row]] = {}

    def step(self, name: str, node: Node) -> Step:
        command = self._command(node.entries(f"the step {name}").get("command"))
        keys = step_keys(command)
        given = {key: value for key, value in self._defaults.items() if key in keys}
        own = _entries(node, f"the step {name} ({command.name})", ["command", *keys])
        _withhold_defaults(command, given, own, node.where)
        # Where a command has both, they name one image: the step's own counts, and else `target`.
        if "target" in keys and "reference" in keys:
            given.pop("target" if "reference" in own or "target" not in given | own else "reference", None)
        given |= own
        given = {key: value for key, value in given.items() if key != "command" and not value.is_null}
        for argument in command.arguments:
            if argument.key not in given and not argument.optional:
                raise node.refusal(f"the step {name} has no {argument.key}.", f"{command.name} needs one.")
        sources, transform, foreach = (given.pop(key, None) for key in ("input", "transform", "foreach"))
        inputs = [self._template(item, "input") for item in sources.items("input")] if sources else []
        values = {key: self._value(command, key, value) for key, value in given.items()}
        links = self._chains.links(transform, "transform") if transform else []
        step = Step(
            name,
            command,
            inputs,
            values,
            links,
            avoid=_folder_to_avoid(inputs, values),
            inherited=tuple(self._defaults.keys() - own.keys()),
            where=node.where,
        )
        if foreach:
            step = replace(step, foreach=self._foreach_tables(foreach, step.placeholders))
        _check_placeholders(step, list(self._variables.nodes))
        return step

    def _command(self, node: Node | None) -> Command:
        if node is None:
            return COMMANDS[DEFAULT_COMMAND]
        name, commands = self._variables.constant(node, "command").lower(), step_commands()
        if name not in commands:
            raise node.refusal(f"'{name}' is no command that a step can run.", did_you_mean(name, commands))
        return commands[name]

    def _template(self, node: Node, key: str) -> Template:
        return Template(self._variables.text(node, key), node.where, self._folder)

    def _range(self, node: Node) -> Template:
        """One axis of a crop, which may be a pair. An end that is null is left out."""
        if not isinstance(node.value, list):
            return self._template(node, "crop")
        ends = ("" if end.is_null else self._variables.text(end, "crop") for end in node.value)
        return Template(":".join(ends), node.where)

    def _value(self, command: Command, key: str, node: Node) -> Template | list[Template]:
        listed = isinstance(node.value, list) and len(command.roles.get(key, ())) != 1
        items = node.items(key) if listed else [node]
        templates = [self._range(item) if key == "crop" else self._template(item, key) for item in items]
        if (option := command.job_options.get(key)) and not any(template.names for template in templates):
            texts = [template.fill({}) for template in templates]
            with node.blamed():
                option.read(key, texts if listed else texts[0])
        return templates if listed else templates[0]

    def _foreach_tables(self, node: Node, used: set[str]) -> list[list[Row]]:
        tables = list(self._foreach(node, used))
        with node.blamed():
            # Asking for the first combination checks that there are not too many.
            next(crossed(tables))
        return tables

    def _foreach(self, node: Node, used: set[str]) -> Iterator[list[Row]]:
        """Yield the tables whose rows are combined. A name with its values is a table of one column."""
        defined_by = {name: f"the variable at {given.where}" for name, given in self._variables.nodes.items()}
        for entry in node.items("foreach"):
            for rows in self._columns(entry) if isinstance(entry.value, dict) else [self._table(entry, used)]:
                for name in rows[0].values:
                    if name in defined_by:
                        raise entry.refusal(
                            f"both foreach and {defined_by[name]} give {{{name}}}.",
                            "Rename one. Entries are crossed, so rows belong in a table.",
                        )
                    defined_by[name] = f"its entry at {entry.where}"
                yield rows

    def _columns(self, node: Node) -> Iterator[list[Row]]:
        if not (columns := placeholder_entries(node, "foreach")):
            raise node.refusal("foreach is empty.", "Give a table, or a name with its values.")
        for name, values in columns.items():
            yield [
                Row({name: self._variables.constant(item, name)}, item.where) for item in values.items(name)
            ]

    def _table(self, node: Node, used: set[str]) -> list[Row]:
        path = tidy(Template("", folder=self._folder).located(self._variables.constant(node, "foreach")))
        if path not in self.tables:
            with node.blamed():
                self.tables[path] = read_rows(Path(path), used)
        return self.tables[path]


def _withhold_defaults(command: Command, defaults: dict[str, Node], own: Collection[str], where: str) -> None:
    """Remove the defaults that do not reach this command, and say so if its grid is then only half theirs."""
    withheld = [key for key in _NOT_FROM_DEFAULTS.get(command.name, ()) if defaults.pop(key, None)]
    missed = [key for key in withheld if key not in own and not (key == "reference" and "target" in own)]
    if missed and defaults.keys() & (declared(GridOptions).keys() - {"reference"}):
        warn(
            "unused",
            f"{where}: a {command.name} step takes the other grid options of defaults, but not "
            f"{' or '.join(missed)}. For the grid of the images, repeat that in the step.",
        )


def _folder_to_avoid(inputs: Sequence[Template], values: Mapping[str, Any]) -> str | None:
    """The output's folder, if an input is a folder. A rerun that searched it would find its own results."""
    output = values["output"]
    if not any(os.path.isdir(template.located(template.text)) for template in inputs):
        return None
    return str(output.located(os.path.dirname(output.parts[0]))) or None


def _check_placeholders(step: Step, variables: Sequence[str]) -> None:
    """Refuse unknown placeholders. This needs no jobs, so `--only` and `--step` cannot hide a mistake."""
    columns = [name for rows in step.foreach for name in rows[0].values]
    others = step.other_templates
    uses = Counter(name for template in (*step.inputs, *others) for name in template.names)
    known = list(columns)
    if step.inputs:
        known += BUILT_IN
        known += [name for name in step.inputs[0].names if all(name in other.names for other in step.inputs)]
    for template in step.inputs:
        # In an input any name captures, so a mistyped one would match what it was meant to rule out.
        for name in template.names:
            if uses[name] == 1 and name not in (*columns, *BUILT_IN):
                for meant in get_close_matches(name, [*variables, *columns], 1, 0.75):
                    raise _unknown(
                        template, name, step, f"Did you mean '{meant}'? To match any text, write *."
                    )
    for template in others:
        for name in template.names:
            if name not in known:
                names = list(dict.fromkeys([*known, *variables]))
                hint = did_you_mean(name, names) if names else "Give it by foreach, or under vars."
                raise _unknown(template, name, step, hint)


def _unknown(template: Template, name: str, step: Step, hint: str) -> InputError:
    return refusal_at(
        template.where, InputError(f"the step {step.name} has no placeholder {{{name}}}.", hint)
    )


def read_pipeline(path: Path, assignments: Sequence[tuple[str, str]]) -> tuple[list[Step], list[str]]:
    """Return a pipeline's steps, and the files that they were read from. `assignments` are from `--set`."""
    root = read_yaml(path)
    sections = _sections(root)
    nodes = sections["steps"].entries("steps", spell=str) if "steps" in sections else {}
    if not nodes:
        raise sections.get("steps", root).refusal("the pipeline has no steps.", "Name each one under steps.")
    reader = _Reader(path, sections, assignments)
    steps = [reader.step(name, node) for name, node in nodes.items()]
    return steps, [str(path), *reader.tables]
