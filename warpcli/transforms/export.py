"""A composed chain as a tool's writer receives it, and the checks that come before any writing."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from warpcli.errors import InputError
from warpcli.geometry.grid import Grid
from warpcli.geometry.matrices import Array
from warpcli.io.atomic_writes import write_text
from warpcli.io.image import WriteOptions
from warpcli.io.registry import FAMILY_OF, family_of, image_extension
from warpcli.runtime.context import warn
from warpcli.transforms.link import Ends, ReadContext
from warpcli.transforms.registry import FORMATS, formats_where
from warpcli.transforms.tool import Tool


class Vectors(Protocol):
    def __call__(self, a: Array, b: Array | None, frame: int = 0) -> Array: ...


@dataclass(frozen=True)
class Export:
    """What `convert` hands to a tool's writer: the composed chain, its grids, and where to write it."""

    path: Path
    format: str
    field: bool
    """Whether a field is to be written, and not a matrix."""
    ndim: int
    ends: Ends
    context: ReadContext
    options: WriteOptions
    matrices: Sequence[Array]
    """If the chain is linear: `source_from_target` in RAS mm, as one 4x4, or one for each frame."""
    vectors: Vectors
    """`vectors(a, b)` is `a P(x) - b x` at each voxel `x` of the target, or `a P(x)` if `b` is None.

    `P` is the chain's pull map, in RAS mm like `x`. The result is float32 `[z, y, x, ndim]`, NaN where blank.
    A large one is mapped from a scratch file, so write it by `memory_maps.pieces_of`.
    """
    order: str | None = None
    """`zyx` to reverse the components, as the transform option of that name reads them."""
    absolute: bool = False
    """Write positions, where the format has both those and displacements."""
    frames: int = 1

    def write_text(self, text: str) -> None:
        write_text(self.path, text, self.options.overwrite)


def matrix_text(matrix: Array) -> str:
    """Return a line of text for each row, with enough digits to read the same numbers back."""
    return "".join(" ".join(repr(float(value) + 0.0) for value in row) + "\n" for row in matrix)


def write_text_matrix(export: Export) -> None:
    """Write the pull matrix as it is, for a tool that works in RAS mm."""
    export.write_text(matrix_text(export.matrices[0]))


def require_volume_or_text(export: Export) -> None:
    """Refuse a name that is not one of the tool's volumes for a field, or a text file's for a matrix."""
    path = export.path
    own = [name for name, family in FAMILY_OF.items() if family.fields_of == export.format and family.write]
    # A segmentation holds no vectors.
    allowed = [".nii", ".nii.gz", *(name for name in own if not name.startswith(".seg"))]
    if export.field and image_extension(path) not in allowed:
        raise InputError(
            f"{path} would hold a field for {export.format}, which is a NIfTI file"
            f"{', or in a format of its own' * bool(own)}.",
            hint=f"End its name in {', '.join(allowed[:-1])} or {allowed[-1]}.",
        )
    if not export.field and (
        family_of(path) or path.suffix.lower() in (".json", ".npz", ".flo", ".h5", ".x5")
    ):
        raise InputError(
            f"{path} would hold a matrix for {export.format}, which is a text file.",
            hint="End its name in .txt, or pass --field.",
        )


def _places_alike(tool: Tool, grid: Grid) -> bool:
    """Whether the tool's file would be read with a NIfTI that has no form where this chain has it."""
    as_itk = grid.at_origin() is grid
    if tool.placing == "as ITK":
        return as_itk
    return tool.placing == "by its voxels" or not (tool.foreign or (as_itk and tool.coordinates == "world"))


def check_holdable(export: Export) -> None:
    """Refuse what the tool's record says that its files cannot hold."""
    path, name, tool = export.path, export.format, FORMATS[export.format]
    if export.order and "zyx order" not in tool.holds:
        raise InputError(f"--order means nothing for {name}.", hint="Leave it out.")
    if export.absolute and not export.field:
        raise InputError("--absolute means nothing for a matrix.", hint="Add --field, or leave it out.")
    if export.field and export.frames > 1 and (tool.foreign or path.suffix.lower() != ".npy"):
        raise InputError(
            f"The chain differs for each of {export.frames} frames, but {path} can hold one field.",
            hint="Leave out the link for each frame, and give it to apply beside the result.",
        )
    if any(grid and grid.unplaced and not _places_alike(tool, grid) for grid in export.ends.assumed.values()):
        raise InputError(
            f"An image has neither an sform nor a qform, and {name} would place it elsewhere.",
            hint="Give the image's header its orientation first.",
        )
    if export.ndim != 3 and "2D" not in tool.holds:
        raise InputError(
            f"{path} would be 2D, but {name} transforms are 3D only.",
            hint=f"Write a 2D transform as {formats_where(lambda other: '2D' in other.holds)}.",
        )
    if export.absolute and "positions" not in tool.holds:
        raise InputError(
            f"{path} cannot hold positions: a field for {name} holds only displacements.",
            "Leave --absolute out.",
        )
    if len(export.matrices) > 1 and "series" not in tool.holds:
        raise InputError(
            f"{path} would hold {len(export.matrices)} matrices, one for each frame, "
            f"but a file for {name} holds one.",
            hint=f"Write a series as {formats_where(lambda other: 'series' in other.holds)}.",
        )
    for grid in export.ends.assumed.values():
        if grid and tool.overlooks_placement(grid):
            warn(
                "export",
                f"{path} counts on {grid.placed_by}, which {tool.placer} does not read. Apply it to a NIfTI "
                "copy of that image, as warpcli apply writes one.",
            )
    if tool.assumes_mm:
        export.ends.require_mm()
    (tool.check_export or require_volume_or_text)(export)
