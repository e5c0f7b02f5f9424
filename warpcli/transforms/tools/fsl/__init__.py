"""FSL. FLIRT's matrices and FNIRT's fields are in each image's own scaled voxels, and name neither image."""

from warpcli.runtime.lazy_module import LazyModule
from warpcli.transforms.tool import DirectionLayout, Tool

_convention = LazyModule(f"{__name__}.convention")

_FNIRT_INTENTS = range(2006, 2010)

TOOL = Tool(
    "fsl",
    _convention.read,
    depends_on_grids=True,
    assumes_mm=True,
    placing="by its voxels",
    series_keeps_grid=True,
    layouts={"fsl": DirectionLayout("left-handed voxel", "upper triangle")},
    recognises=lambda marks: marks.intent in _FNIRT_INTENTS,
    unmarked_in=("text", "volume"),
    options_to_try={"absolute": True},
    write_matrix=_convention.write_matrix,
    write_field=_convention.write_field,
    check_export=_convention.check_export,
    holds=("positions",),
)
