"""elastix. Its transforms are ITK's: they pull, in LPS mm."""

from warpcli.runtime.lazy_module import LazyModule
from warpcli.transforms.tool import Tool

_convention = LazyModule(f"{__name__}.convention")

# Newer versions sort their keys, which can put Transform beyond the bytes that are looked at.
_KEYS = "(Transform|FixedImageDimension|HowToCombineTransforms)"

TOOL = Tool(
    "elastix",
    _convention.read,
    edge="identity",
    in_store_units=True,
    placing="as ITK",
    recognises=lambda marks: marks.has_line(
        rf"{_KEYS}[ \t]*=" if marks.suffix == ".toml" else rf"\({_KEYS}[ \t]"
    ),
)
