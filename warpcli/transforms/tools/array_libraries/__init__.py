"""Array libraries' conventions: `theta` and `grid` (torch), `pixel` (OpenCV, optical flow) and `world`."""

from warpcli.runtime.lazy_module import LazyModule
from warpcli.transforms.tool import Tool

_reading, _writing = LazyModule(f"{__name__}.reading"), LazyModule(f"{__name__}.writing")

_WORLD = Tool(
    "world",
    _reading.read,
    edge="edge",
    coordinates="world",
    unmarked_in=("text", "array", "volume", "store"),
    options_to_try={"order": "zyx", "components": "first", "absolute": True},
    write_matrix=_writing.write_matrix,
    write_field=_writing.write_field,
    check_export=_writing.check_export,
    holds=("2D", "series", "positions", "blanks", "zyx order"),
)
_TORCH = _WORLD._replace(coordinates="normalised", depends_on_grids=True)

TOOLS = (
    _TORCH._replace(
        name="theta", unmarked_in=("text", "array"), options_to_try={"order": "zyx"}, write_field=None
    ),
    _TORCH._replace(
        name="grid",
        unmarked_in=("array", "volume", "store"),
        options_to_try={"order": "zyx", "components": "first"},
        write_matrix=None,
    ),
    _WORLD._replace(
        name="pixel",
        aliases=("voxel",),
        coordinates="samples",
        depends_on_grids=True,
        recognises=lambda marks: marks.suffix == ".flo",
        holds=(*_WORLD.holds, "homographies"),
    ),
    _WORLD,
)
