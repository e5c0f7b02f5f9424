"""A composed chain, as a format's writer sees it.

A module that can write has `write_matrix(export)`, `write_field(export)` or both, and `check(export, field)`
if there is anything to refuse before the work starts, such as an extension that its tool would not read.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from warpcli.geometry.matrices import Array
from warpcli.io.atomic_writes import write_text
from warpcli.io.image import WriteOptions
from warpcli.transforms.link import Context, Ends


class Vectors(Protocol):
    def __call__(self, a: Array, b: Array | None, frame: int = 0) -> Array: ...


@dataclass(frozen=True)
class Export:
    path: Path
    format: str
    ndim: int
    ends: Ends
    context: Context
    options: WriteOptions
    matrices: Sequence[Array]
    """If the chain is linear: `source_from_target` in RAS mm, as one 4x4, or one for each frame."""
    vectors: Vectors
    """`vectors(a, b)` is `a P(x) - b x` at each voxel `x` of the target, or `a P(x)` if `b` is None.

    `P` is the chain's pull map, in RAS mm like `x`. The result is float32 `[z, y, x, ndim]`, NaN where blank.
    """
    order: str | None = None
    """`zyx` to reverse the components, as the transform option of that name reads them."""
    absolute: bool = False
    """Write positions, where the format has both those and displacements."""
    frames: int = 1

    def write_text(self, text: str) -> None:
        write_text(self.path, text, self.options.overwrite)


def matrix_text(matrix: Array) -> str:
    """Rows of numbers with every digit."""
    return "".join(" ".join(repr(float(value) + 0.0) for value in row) + "\n" for row in matrix)
