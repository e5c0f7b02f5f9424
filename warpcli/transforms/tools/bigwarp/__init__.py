"""The landmarks that Fiji's BigWarp exports, in each image's own calibrated unit."""

from warpcli.runtime.lazy_module import LazyModule
from warpcli.transforms.tool import LANDMARK_MODELS, Tool

_convention = LazyModule(f"{__name__}.convention")

TOOL = Tool(
    "bigwarp",
    _convention.read,
    options={"model": LANDMARK_MODELS},
    coordinates="calibrated",
    depends_on_grids=True,
    recognises=lambda marks: marks.has_line('"[^"]*","(true|false)","'),
)
