"""The tools whose transforms warpcli reads, and the lists of names that follow from their records."""

from collections.abc import Callable

from warpcli.errors import InputError, did_you_mean
from warpcli.transforms.tool import DirectionLayout, Tool
from warpcli.transforms.tools import (
    afni,
    array_libraries,
    bigwarp,
    elastix,
    fieldmap,
    freesurfer,
    fsl,
    inline,
    itk,
    landmarks,
    lens,
    minc,
    mrtrix,
    niftyreg,
    spm,
    x5,
)

FORMATS: dict[str, Tool] = {}
ALIASES: dict[str, str] = {}
WRITABLE: dict[str, str] = {}
"""Each name that `convert --to` takes, and the format that it stands for."""
LAYOUTS: dict[str, DirectionLayout] = {}

# The options of `-t`. A key takes the values that are listed, or any where none are.
FLAGS = ["invert", "absolute", "modulate", "velocity", "resize"]
KEYS: dict[str, tuple[str, ...]] = {
    "source": (),
    "target": (),
    "outside": ("identity", "edge", "fill"),
    "order": ("xyz", "zyx"),
    "components": ("first", "last"),
    "key": (),
    "per": ("frame", "slice", "channel"),
    "center": (),
    "size": (),
    "steps": (),
}
AXIS_KEYS = ("center", "size")
"""The keys that take a number for each axis."""


def register_tools(*tools: Tool) -> None:
    """Make these tools known to every command."""
    for tool in tools:
        FORMATS[tool.name] = tool
        ALIASES.update(dict.fromkeys(tool.aliases, tool.name))
        if tool.write_matrix or tool.write_field:
            WRITABLE.update(dict.fromkeys((tool.name, *tool.aliases), tool.name))
        LAYOUTS.update(tool.layouts)
        FLAGS.extend(name for name, values in tool.options.items() if values is None)
        for name, values in tool.options.items():
            # Tools may share a key. `Transform` holds each to its own values.
            if values is not None:
                KEYS[name] = tuple(dict.fromkeys((*KEYS.get(name, ()), *values)))


# The order decides ties: `identify` names a map after the first tool that gives it.
register_tools(*inline.TOOLS)
register_tools(fsl.TOOL, niftyreg.TOOL, mrtrix.TOOL, afni.TOOL)
register_tools(*array_libraries.TOOLS)
register_tools(itk.TOOL, freesurfer.TOOL, spm.TOOL, elastix.TOOL, x5.TOOL)
register_tools(fieldmap.TOOL, minc.TOOL, landmarks.TOOL, bigwarp.TOOL, lens.TOOL)


def format_named(name: str) -> str:
    """Return the format that a name or an alias stands for, or refuse it."""
    name = ALIASES.get(name.lower(), name.lower())
    if name not in FORMATS:
        raise InputError(f"'{name}' is not a transform format.", _format_hint(name))
    return name


def _format_hint(word: str) -> str:
    if word in FLAGS:
        return f"It is an option, which follows the file: FORMAT:FILE,{word}."
    for tool in FORMATS.values():
        if word in (tool.options.get("model") or ()):
            return f"It is a model, as in {tool.name}:FILE,model={word}."
    return did_you_mean(word, [*FORMATS, *ALIASES])


def option_hint(word: str) -> str:
    """For a word that is no option of `-t`: the option that has it as a value, else the nearest."""
    keyed = [f"{key}={word}" for key, values in KEYS.items() if word in values]
    return f"Did you mean '{keyed[0]}'?" if keyed else did_you_mean(word, [*FLAGS, *KEYS])


def formats_where(test: Callable[[Tool], object]) -> str:
    """For a message: the formats whose records pass a test, as in "fsl, afni or pixel"."""
    *others, last = [name for name, tool in FORMATS.items() if test(tool)]
    return f"{', '.join(others)} or {last}" if others else last
