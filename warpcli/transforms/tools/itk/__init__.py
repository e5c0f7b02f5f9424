"""ITK and ANTs. Their transforms already pull, in LPS mm."""

from warpcli.runtime.lazy_module import LazyModule
from warpcli.transforms.tool import DirectionLayout, FileMarks, Tool

_convention = LazyModule(f"{__name__}.convention")

TEXT_MARK = "#Insight Transform File"


def is_matlab(start: bytes) -> bool:
    """Whether these first bytes begin a MATLAB 4 file whose first variable is named for a transform."""
    return b"\0" in start[:20] and b"Transform" in start[20:80]


def is_motion_table(start: bytes) -> bool:
    return FileMarks(start=start).has_line(r'"?MetricPre\W+MetricPost\W+MOCOparam0')


def _recognises(marks: FileMarks) -> bool:
    in_hdf5 = "TransformGroup" in marks.hdf5_groups
    in_text = marks.has_line(TEXT_MARK) or is_motion_table(marks.start)
    return marks.is_vector_image or in_hdf5 or is_matlab(marks.start) or in_text


TOOL = Tool(
    "itk",
    _convention.read,
    aliases=("ants",),
    edge="identity",
    in_store_units=True,
    placing="as ITK",
    layouts={
        "nifti": DirectionLayout("voxel", "lower triangle"),
        "lps": DirectionLayout("lps", "lower triangle"),
    },
    recognises=_recognises,
    # The files of NiftyReg and SPM are vector images too, and X5's have a TransformGroup.
    shares_marks=True,
    also_reads=("freesurfer",),
    unmarked_in=("volume",),
    write_matrix=_convention.write_matrix,
    write_field=_convention.write_field,
    check_export=_convention.check_export,
    holds=("2D", "series"),
)
