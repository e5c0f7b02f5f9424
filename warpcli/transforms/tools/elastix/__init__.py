"""elastix. Its transforms are ITK's: they pull, in LPS mm."""

from warpcli.runtime.lazy_module import LazyModule
from warpcli.transforms.tool import Tool

_convention = LazyModule(f"{__name__}.convention")

TOOL = Tool(
    "elastix",
    _convention.read,
    edge="identity",
    in_store_units=True,
    # Newer versions sort their keys, which can put Transform beyond the bytes that are looked at.
    recognises=lambda marks: marks.has_line(r"\((Transform|FixedImageDimension|HowToCombineTransforms)[ \t]"),
)
