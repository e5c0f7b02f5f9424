"""MINC's transform files, which FreeSurfer's `talairach.xfm` is one of. They push, in RAS mm."""

from warpcli.runtime.lazy_module import LazyModule
from warpcli.transforms.tool import Tool

_convention = LazyModule(f"{__name__}.convention")

TEXT_MARK = "MNI Transform File"

TOOL = Tool("minc", _convention.read, edge="identity", recognises=lambda marks: marks.has_line(TEXT_MARK))
