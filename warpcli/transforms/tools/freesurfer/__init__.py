"""FreeSurfer. An LTA goes from source to target, in RAS mm or in voxels; a warp pulls, in RAS mm."""

from warpcli.io.family import DISPLACEMENT_INTENT
from warpcli.runtime.lazy_module import LazyModule
from warpcli.transforms.tool import FileMarks, Tool, UnreadFiles

_convention = LazyModule(f"{__name__}.convention")

FREESURFER_EXTENSION = 14


def _recognises(marks: FileMarks) -> bool:
    is_warp = marks.intent == DISPLACEMENT_INTENT and marks.has_extension(FREESURFER_EXTENSION)
    return is_warp or marks.has_line(r"nxforms[ \t]*=")


TOOL = Tool(
    "freesurfer",
    _convention.read,
    aliases=("lta",),
    edge="edge",
    recognises=_recognises,
    unread=UnreadFiles(
        r"(?i)\.(mgz|mgh|m3z|m3d)$",
        "would be a warp in FreeSurfer's own {path.suffix} format",
        "Have SynthMorph save the warp as .nii.gz, or convert it with mri_warp_convert.",
    ),
    unmarked_in=("volume",),
    write_matrix=_convention.write_matrix,
    write_field=_convention.write_field,
)
