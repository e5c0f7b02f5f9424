"""Read bare matrices from text, arrays and `.npy` files, for the many formats that have them."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from warpcli.errors import InputError
from warpcli.geometry.grid import show_shape
from warpcli.geometry.maps import for_frames
from warpcli.geometry.matrices import Array, embed, inverses, leaves_z
from warpcli.io.arrays.npy import load_array
from warpcli.io.read_errors import reading
from warpcli.io.text import parse_matrix, read_text
from warpcli.runtime.limits import MOST_MATRIX_BYTES
from warpcli.transforms.files.detect_tool import matlab_refusal
from warpcli.transforms.link import Link, constant_maps
from warpcli.transforms.syntax import Transform

SHAPES_2D = ((2, 3), (3, 3))
SHAPES_3D = ((3, 4), (4, 4))


def is_nibabel(data: object) -> bool:
    return hasattr(data, "dataobj")


def read_numbers(spec: Transform) -> Array:
    """The numbers that a transform was given as: typed, in a text file, an `.npy` or `.npz`, or an array."""
    if spec.path is None:
        if isinstance(spec.data, str):
            return parse_matrix(spec.data, spec.name)
        if is_nibabel(spec.data):
            raise InputError(
                f"A nibabel image can be a field for world, pixel or grid, but not for {spec.format}.",
                hint="Give a matrix as an array, and another tool's field as its file.",
            )
        tensor = hasattr(spec.data, "detach")
        try:
            numbers = np.asarray(spec.data.detach().cpu().double() if tensor else spec.data)
        except ValueError:
            raise InputError(f"{spec.name} is ragged.", "Give every row the same length.") from None
    elif spec.path.suffix.lower() == ".npy":
        numbers = load_array(spec.path)
    elif spec.path.suffix.lower() == ".npz":
        with reading(spec.path, "a NumPy archive"), np.load(spec.path) as archive:
            key = spec.key or (archive.files[0] if len(archive.files) == 1 else None)
            if key not in archive.files:
                raise InputError(
                    f"{spec.path} holds the arrays {', '.join(archive.files)}.", "Pick one with ,key=NAME."
                )
            numbers = archive[key]
    else:
        if refusal := matlab_refusal(spec.path):
            raise refusal
        return parse_matrix(read_text(spec.path, MOST_MATRIX_BYTES), spec.name)
    if numbers.dtype.kind not in "fiu" or not numbers.size:
        raise InputError(f"{spec.name} holds no real numbers.", hint="Give an array of floats.")
    return numbers


def as_matrices(
    numbers: Array, name: str, shapes: Collection[tuple[int, int]] = SHAPES_3D, *, homography: bool = False
) -> tuple[list[Array], int]:
    """Return one 4x4 for each matrix that the numbers hold, and their dimension."""
    if numbers.ndim == 2 and numbers.shape[1] == 4 and len(numbers) % 4 == 0:
        numbers = numbers.reshape(-1, 4, 4)
    if numbers.ndim not in (2, 3) or numbers.shape[-2:] not in shapes:
        raise InputError(
            f"{name} has the shape {show_shape(numbers.shape)}.",
            hint=f"Give a matrix of {' or '.join(map(show_shape, shapes))}, with rows parted by lines or ';' "
            "and a point as the decimal mark.",
        )
    if not np.isfinite(numbers).all():
        raise InputError(f"{name} holds NaN or infinity.", hint="The registration that made it has failed.")
    ndim = numbers.shape[-1] - 1
    matrices = embed(numbers.reshape(-1, *numbers.shape[-2:]), ndim)
    if not (homography and ndim == 2):
        if np.abs(matrices[:, 3] - (0, 0, 0, 1)).max() > 1e-6:
            raise InputError(
                f"{name} does not have the last row {'0 ' * ndim}1.",
                hint="Is it transposed? The translation belongs in the last column.",
            )
        matrices[:, 3] = 0, 0, 0, 1
    return list(matrices), ndim


def pull_matrices(numbers: Array, name: str, shapes: Collection[tuple[int, int]] = ((4, 4),)) -> list[Array]:
    """Return one 4x4 for each matrix that the numbers hold, and refuse any that is singular."""
    matrices, _ = as_matrices(numbers, name, shapes)
    # Only a failed registration leaves one that has no inverse.
    inverses(matrices, name)
    return matrices


def matrix_link(spec: Transform, matrices: Sequence[Array], options: Collection[str] = ()) -> Link:
    """Return the 3D link of one pull matrix, or of one for each frame."""
    kind = "matrix" if len(matrices) == 1 else f"{len(matrices)} matrices"
    maps = for_frames([[matrix] for matrix in matrices], spec.name)
    return Link(str(spec.format), kind, constant_maps(maps), 3, options=options)


def read_text_matrix(spec: Transform, shapes: Collection[tuple[int, int]], *, also_2d: bool = False) -> Link:
    """Read matrices that pull in RAS mm. With `also_2d`, those that leave z alone serve 2D images too."""
    matrices = pull_matrices(read_numbers(spec), spec.name, shapes)
    planar = also_2d and all(leaves_z(each) for each in matrices)
    return replace(matrix_link(spec, matrices), ndim=None if planar else 3, likely_ndim=3)
