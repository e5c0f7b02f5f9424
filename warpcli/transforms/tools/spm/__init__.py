"""SPM. A deformation (`y_*.nii`, `iy_*.nii`) holds the source's positions, in RAS mm."""

from warpcli.runtime.lazy_module import LazyModule
from warpcli.transforms.tool import Tool

_convention = LazyModule(f"{__name__}.convention")

TOOL = Tool(
    "spm",
    _convention.read,
    edge="fill",
    placing="as SPM",
    recognises=lambda marks: marks.is_vector_image and marks.intent_name == b"Mapping",
    unmarked_in=("volume",),
    write_field=_convention.write_field,
    holds=("positions", "blanks"),
)
