"""X5: HDF5 in RAS. nitransforms' layout pulls; fslpy's has the same name, and its matrix pushes."""

from warpcli.runtime.lazy_module import LazyModule
from warpcli.transforms.tool import Tool

_convention = LazyModule(f"{__name__}.convention")

TOOL = Tool(
    "x5",
    _convention.read,
    assumes_mm=True,
    recognises=lambda marks: marks.hdf5_format in ("X5", b"X5"),
    write_matrix=_convention.write_matrix,
    write_field=_convention.write_field,
    check_export=_convention.check_export,
    holds=("series", "positions", "blanks"),
)
