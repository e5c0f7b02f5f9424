"""Transforms typed on the command line. They move the content, about the image's centre."""

from warpcli.runtime.lazy_module import LazyModule
from warpcli.transforms.tool import Tool

_convention = LazyModule(f"{__name__}.convention")

TOOLS = (
    *(
        Tool(name, _convention.read, inline="always", coordinates="centred")
        for name in ("rotate", "scale", "shear")
    ),
    Tool("translate", _convention.read_translate, inline="unless a file", coordinates="points"),
    Tool("flip", _convention.read, inline="always", coordinates="centred"),
    Tool("corners", _convention.read_corners, inline="unless a file", coordinates="centred"),
)
