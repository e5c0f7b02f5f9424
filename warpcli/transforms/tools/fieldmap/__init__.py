"""A map of the B0 field in Hz, by which an EPI scan's distortion is undone."""

from warpcli.runtime.lazy_module import LazyModule
from warpcli.transforms.tool import Tool

_convention = LazyModule(f"{__name__}.convention")

DIRECTIONS = ("i", "i-", "j", "j-", "k", "k-")

TOOL = Tool("fieldmap", _convention.read, options={"pe": DIRECTIONS, "readout": ()}, depends_on_grids=True)
