"""A whole tool in one module: `swirl` files, which hold one number, and a map that can only move points."""

from dataclasses import dataclass

import numpy as np

from warpcli.geometry.maps import Map
from warpcli.io.text import read_text
from warpcli.transforms.link import Link, constant_maps
from warpcli.transforms.tool import Tool


@dataclass(frozen=True)
class Swirl(Map):
    """Turns each point about the z axis, by more the further out it lies, and stretches z."""

    radians_a_mm: float
    stretch: float

    def move(self, points, locator):
        plane = points[..., 0] + 1j * points[..., 1]
        plane = plane * np.exp(1j * self.radians_a_mm * np.abs(plane))
        return np.stack([plane.real, plane.imag, points[..., 2] * self.stretch], axis=-1)


def read(spec, context):
    radians_a_mm = float(read_text(spec.file()).split()[1])
    return Link(
        "swirl", "swirl", constant_maps([Swirl(radians_a_mm, float(spec.options.get("stretch", 1)))]), ndim=3
    )


TOOL = Tool("swirl", read, options={"stretch": ()}, recognises=lambda marks: marks.has_line("SWIRL"))
