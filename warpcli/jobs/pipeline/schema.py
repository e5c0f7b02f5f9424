"""The keys of a pipeline, which come from the commands' declarations, and their JSON Schema."""

from collections.abc import Iterable, Mapping
from typing import Any

from warpcli.commands import COMMANDS, Command
from warpcli.commands.grid_parsing import crop_ranges
from warpcli.commands.parsing import Choice, Option
from warpcli.transforms.registry import ALIASES, AXIS_KEYS, FLAGS, FORMATS, KEYS

VERSION = 1
SECTIONS = ("version", "vars", "defaults", "chains", "steps")
DEFAULT_COMMAND = "apply"

Schema = dict[str, Any]

_TEXT: Schema = {"type": "string"}
# An editor's YAML parser makes numbers and booleans of what warpcli keeps as text.
_SCALAR: Schema = {"type": ["string", "number", "boolean"]}
_FILLED_IN: Schema = {"type": "string", "pattern": r"\{.+\}"}


def _one_or_more(item: Schema) -> Schema:
    return {"anyOf": [item, {"type": "array", "items": item}]}


def _choice(values: Iterable[Any]) -> Schema:
    return {"anyOf": [{"enum": list(values)}, _FILLED_IN]}


def _mapping(properties: Mapping[str, Schema], **rules: Any) -> Schema:
    return {"type": "object", "properties": dict(properties), "additionalProperties": False, **rules}


def _named(value: Schema) -> Schema:
    return {"type": ["object", "null"], "additionalProperties": value}


def _defined(name: str) -> Schema:
    return {"$ref": f"#/definitions/{name}"}


_FLAG = _choice([True, False, "true", "false", "yes", "no", "on", "off", 1, 0])


def _option(option: Option) -> Schema:
    if option.metavar is None:
        return _FLAG
    if isinstance(option.parse, Choice):
        return _choice(option.parse.meanings)
    if option.count > 1:
        return {"type": "array", "items": _TEXT, "minItems": option.count, "maxItems": option.count}
    if option.parse is crop_ranges:
        pair = {
            "type": "array",
            "items": {"type": ["integer", "string", "null"]},
            "minItems": 2,
            "maxItems": 2,
        }
        return _one_or_more({"anyOf": [_SCALAR, pair]})
    if option.words:
        # The words are for an editor to offer; others may be right too.
        return _one_or_more({"anyOf": [{"enum": list(option.words)}, _SCALAR]})
    return _TEXT if option.role else _one_or_more(_SCALAR)


def step_commands() -> dict[str, Command]:
    return {name: command for name, command in COMMANDS.items() if command.is_step}


def step_keys(command: Command) -> dict[str, Schema]:
    """What a step of this command may have, besides `command`."""
    keys: dict[str, tuple[Schema, str]] = {
        item.key: (_one_or_more(_TEXT) if item.key == "input" else _TEXT, f"The command's {item.metavar}.")
        for item in command.arguments
    }
    keys["foreach"] = _defined("foreach"), "Tables, or names with their values. The entries are crossed."
    if command.takes_transforms:
        keys["transform"] = _defined("chain"), "Transforms and chains, in the order the image travels."
    keys |= {key: (_option(option), option.help) for key, option in command.job_options.items()}
    return {
        key: {"description": help, "anyOf": [value, {"type": "null"}]} for key, (value, help) in keys.items()
    }


def default_keys() -> dict[str, Schema]:
    return {key: value for command in step_commands().values() for key, value in step_keys(command).items()}


def _in_both_spellings(keys: Mapping[str, Schema]) -> dict[str, Schema]:
    return {spelling: value for key, value in keys.items() for spelling in (key.replace("_", "-"), key)}


def _step() -> Schema:
    cases = []
    for name, command in step_commands().items():
        named: Schema = {"properties": {"command": {"const": name}}}
        if name != DEFAULT_COMMAND:
            named["required"] = ["command"]
        cases.append(
            {"if": named, "then": _mapping({"command": {}} | _in_both_spellings(step_keys(command)))}
        )
    chosen = _choice(step_commands()) | {"default": DEFAULT_COMMAND}
    return {"type": "object", "properties": {"command": chosen}, "allOf": cases}


def _link() -> Schema:
    parts = {"format": _choice([*FORMATS, *ALIASES]), "file": _TEXT, "values": _defined("numbers")}
    parts |= dict.fromkeys(FLAGS, _FLAG)
    parts |= {key: _choice(choices) if choices else _SCALAR for key, choices in KEYS.items()}
    parts |= dict.fromkeys(AXIS_KEYS, _one_or_more(_SCALAR))
    return {
        "anyOf": [
            _TEXT,
            _mapping(parts, oneOf=[{"required": ["file"]}, {"required": ["values", "format"]}]),
            _mapping({"chain": _SCALAR, "invert": _FLAG}, required=["chain"]),
        ]
    }


def pipeline_schema() -> Schema:
    sections = {
        "version": {"enum": [VERSION, str(VERSION)]},
        "vars": _named({"anyOf": [_SCALAR, {"type": "null"}]}),
        "defaults": _mapping(_in_both_spellings(default_keys()), type=["object", "null"]),
        "chains": _named(_defined("chain")),
        "steps": {"type": "object", "additionalProperties": _step(), "minProperties": 1},
    }
    columns = {"type": "object", "additionalProperties": _one_or_more(_SCALAR)}
    definitions = {
        "link": _link(),
        "chain": _one_or_more(_defined("link")),
        "foreach": _one_or_more({"anyOf": [_TEXT, columns]}),
        "numbers": {"anyOf": [_SCALAR, {"type": "array", "items": _defined("numbers")}]},
    }
    # Draft 7 is the one that every editor reads.
    heading = {"$schema": "http://json-schema.org/draft-07/schema#", "title": "warpcli pipeline"}
    return heading | _mapping(sections, required=["steps"], definitions=definitions)
