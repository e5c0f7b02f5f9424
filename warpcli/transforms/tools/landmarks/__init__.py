"""A table of landmark pairs, in the units of points, with a thin-plate spline or a matrix fitted to them."""

from warpcli.runtime.lazy_module import LazyModule
from warpcli.transforms.tool import LANDMARK_MODELS, Tool

_convention = LazyModule(f"{__name__}.convention")

TOOL = Tool(
    "landmarks",
    _convention.read,
    options={"model": LANDMARK_MODELS},
    coordinates="points",
    recognises=lambda marks: marks.has_line(r"(?i:(?=.*\bsource_x\b).*\btarget_x\b)"),
)
