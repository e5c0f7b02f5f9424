"""NiftyReg. Its transforms pull, in RAS; `intent_p1` says what a NIfTI's vectors are."""

from warpcli.runtime.lazy_module import LazyModule
from warpcli.transforms.tool import Tool

_convention = LazyModule(f"{__name__}.convention")

TOOL = Tool(
    "niftyreg",
    _convention.read,
    edge="edge",
    assumes_mm=True,
    recognises=lambda marks: marks.is_vector_image and marks.intent_name == b"NREG_TRANS",
    unmarked_in=("text",),
    write_matrix=_convention.write_matrix,
    write_field=_convention.write_field,
    holds=("2D", "positions"),
)
