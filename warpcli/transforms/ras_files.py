"""What the registration tools' formats share: bare 4x4 matrices, and checks on units and outputs."""

from collections.abc import Callable, Collection, Sequence

from warpcli.errors import InputError
from warpcli.geometry.maps import Map, for_frames
from warpcli.geometry.matrices import Array, inverse, leaves_z
from warpcli.io.registry import family_of
from warpcli.transforms.export import Export, matrix_text
from warpcli.transforms.link import Ends, Link
from warpcli.transforms.matrix_files import as_matrices, read_numbers
from warpcli.transforms.syntax import Transform


def require_mm(ends: Ends) -> None:
    """These tools ignore a header's unit, so their numbers would be a thousand times off in our world."""
    for side in ("source", "target"):
        grid = ends.known(side)
        if grid and grid.placement and grid.placement.unit not in ("mm", "unknown"):
            raise InputError(
                f"The {side} of {ends.name} is placed in {grid.placement.unit}s, "
                "which the tool of that format takes for mm.",
                hint="Set the unit in that image's header (xyzt_units) to mm, and leave its numbers alone.",
            )


def in_mm(maps: Sequence[Map]) -> Callable[[Ends], Sequence[Map]]:
    """For maps that need no grid, but hold only between images in mm."""

    def checked(ends: Ends) -> Sequence[Map]:
        require_mm(ends)
        return maps

    return checked


def pull_matrices(numbers: Array, name: str, shapes: Collection[tuple[int, int]] = ((4, 4),)) -> list[Array]:
    matrices, _ = as_matrices(numbers, name, shapes)
    for matrix in matrices:
        # Only a failed registration leaves one that has no inverse.
        inverse(matrix, name)
    return matrices


def matrix_kind(count: int) -> str:
    return "matrix" if count == 1 else f"{count} matrices"


def read_text_matrix(spec: Transform, shapes: Collection[tuple[int, int]], *, also_2d: bool = False) -> Link:
    """With `also_2d`, a matrix that leaves z alone serves 2D images too."""
    matrices = pull_matrices(read_numbers(spec), spec.name, shapes)
    planar = also_2d and all(leaves_z(each) for each in matrices)
    return Link(
        str(spec.format),
        matrix_kind(len(matrices)),
        in_mm(for_frames([[matrix] for matrix in matrices], spec.name)),
        None if planar else 3,
        likely_ndim=3,
        foreign=True,
    )


def require_3d(export: Export) -> None:
    if export.ndim != 3:
        raise InputError(
            f"{export.path} would be 2D, but {export.format} transforms are 3D only.",
            hint="Write a 2D transform as itk, niftyreg, pixel or world.",
        )


def require_text(export: Export) -> None:
    if family_of(export.path) or export.path.suffix.lower() in (".json", ".npz", ".flo", ".h5", ".x5"):
        raise InputError(
            f"{export.path} would hold a matrix for {export.format}, which is a text file.",
            hint="End its name in .txt, or pass --field.",
        )


def require_one_matrix(export: Export) -> None:
    if len(export.matrices) > 1:
        raise InputError(
            f"{export.path} would hold {len(export.matrices)} matrices, one for each frame, "
            f"but a file for {export.format} holds one.",
            hint="Write a series as itk, afni or x5.",
        )


def write_text_matrix(export: Export) -> None:
    export.write_text(matrix_text(export.matrices[0]))
