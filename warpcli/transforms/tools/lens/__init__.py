"""A camera's calibration, from OpenCV or ROS. The link undistorts, and keeps the camera matrix."""

from warpcli.runtime.lazy_module import LazyModule
from warpcli.transforms.tool import Tool

_convention = LazyModule(f"{__name__}.convention")

TOOL = Tool(
    "lens",
    _convention.read,
    options={"model": ("pinhole", "fisheye")},
    coordinates="samples",
    depends_on_grids=True,
    recognises=lambda marks: marks.has_line('"?camera_matrix"?:'),
)
