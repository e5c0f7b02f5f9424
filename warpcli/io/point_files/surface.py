"""What the formats of surfaces share."""

from pathlib import Path
from typing import Any

import numpy as np

from warpcli.geometry.matrices import Array
from warpcli.io.point_files.point_file import HeldFile, Motion, as_float32

STRUCTURE = "AnatomicalStructurePrimary"
"""GIFTI's key for the part of the body."""


class Surface(HeldFile):
    def __init__(self, path: Path, vertices: Array, triangles: Array, structure: str | None) -> None:
        """`structure` is a value of `STRUCTURE`, such as CortexLeft."""
        if vertices.shape[1:] != (3,) or vertices.dtype.kind != "f" or not np.isfinite(vertices).all():
            raise ValueError("its vertices are not rows of three finite floats")
        if triangles.shape[1:] != (3,) or triangles.dtype.kind not in "iu":
            raise ValueError("its triangles are not rows of three whole numbers")
        if triangles.size and not 0 <= triangles.min() <= triangles.max() < len(vertices):
            raise ValueError(f"its triangles name vertices that are not among its {len(vertices)}")
        super().__init__(path, vertices.astype(float))
        self.triangles, self.structure = triangles, structure

    def moved_mesh(self, motion: Motion) -> tuple[Array, Array]:
        """Return the vertices and the triangles, which a mirror reverses so that normals still point out."""
        vertices = as_float32(self.landed(motion), self.name)
        return vertices, self.triangles[:, ::-1] if motion.mirrors(self.positions) else self.triangles

    def where(self, point: int) -> str:
        return f"{self.name}, vertex {point}"

    def describe(self) -> dict[str, Any]:
        return {"triangles": len(self.triangles), "structure": self.structure}
