"""MRtrix. Its matrices pull and its warps hold positions, both in RAS."""

from warpcli.runtime.lazy_module import LazyModule
from warpcli.transforms.tool import DirectionLayout, Tool, UnreadFiles

_convention = LazyModule(f"{__name__}.convention")

TOOL = Tool(
    "mrtrix",
    _convention.read,
    edge="fill",
    assumes_mm=True,
    layouts={"mrtrix": DirectionLayout("ras", "diagonal first")},
    unread=UnreadFiles(
        r"(?i)\.mih$",
        "is MRtrix's header of an image in several files",
        "Make one file of it: mrconvert {path} warp.mif",
    ),
    unmarked_in=("text", "volume"),
    write_matrix=_convention.write_matrix,
    write_field=_convention.write_field,
    holds=("positions", "blanks"),
)
