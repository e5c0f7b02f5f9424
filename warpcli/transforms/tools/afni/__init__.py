"""AFNI. Its matrices and fields pull, in LPS mm, between grids whose obliquity has been dropped."""

from warpcli.runtime.lazy_module import LazyModule
from warpcli.transforms.tool import Tool, UnreadFiles

_convention = LazyModule(f"{__name__}.convention")

AFNI_EXTENSION = 4

TOOL = Tool(
    "afni",
    _convention.read,
    edge="identity",
    depends_on_grids=True,
    # ITK's field keeps the extension of an AFNI image that it was made from.
    recognises=lambda marks: (
        marks.has_extension(AFNI_EXTENSION, b"x_delta~y_delta") and not marks.is_vector_image
    ),
    shares_marks=True,
    unread=UnreadFiles(
        r"\+(orig|acpc|tlrc)\.?$",
        "is only the prefix of an AFNI dataset",
        "Give the whole name of its .HEAD file.",
    ),
    unmarked_in=("text", "volume"),
    write_matrix=_convention.write_matrix,
    write_field=_convention.write_field,
    holds=("series",),
)
