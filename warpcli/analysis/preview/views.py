"""Choose the planes in which an image is shown, and sample it on them."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from warpcli.analysis.preview.subsampled_copy import sparse_samples
from warpcli.engines.interface import KERNELS
from warpcli.geometry.grid import Grid
from warpcli.geometry.matrices import Array, affine, transform
from warpcli.io.image import Image
from warpcli.resample.at_points import within
from warpcli.resample.interpolation import Sampling
from warpcli.resample.locator import Locator
from warpcli.resample.warped_image import Warp


class _Plane(NamedTuple):
    name: str
    across: int
    down: int
    sides: tuple[str, str, str, str]


_ANATOMICAL = (
    _Plane("axial", 0, 1, ("L", "R", "A", "P")),
    _Plane("coronal", 0, 2, ("L", "R", "S", "I")),
    _Plane("sagittal", 1, 2, ("P", "A", "S", "I")),
)
_PLAIN = (
    _Plane("", 0, 1, ("y", "", "", "x")),
    _Plane("", 0, 2, ("z", "", "", "x")),
    _Plane("", 1, 2, ("z", "", "", "y")),
)
# Views pass this many standard deviations from the middle, which in a head lies between the hemispheres.
_OFF_CENTRE = (-0.35, 0, 0.5)
_WIDEST = {1: 1.5, 3: 3.3}


@dataclass(frozen=True)
class View:
    """One plane through an image, as pixels on the screen."""

    grid: Grid
    """The screen's pixels, in the image's world."""
    inside: Array
    """Which of them lie on the image, as `[y, x]`."""
    zoom: float
    """Screen pixels for each sample of the image."""
    sides: tuple[str, str, str, str]
    """The letters on the left, right, top and bottom."""
    title: str

    def sample(self, image: Image, kernel: str, locator: Locator) -> Array:
        """A miniature's values as `[y, x, channel]`."""
        sampling = Sampling(
            KERNELS[kernel],
            "border",
            np.zeros(image.channels),
            np.dtype(float),
            antialias=self.zoom < 1 and self.grid.ndim == 2,
            alpha=image.meaning.alpha,
        )
        return np.asarray(Warp(image, self.grid, [], sampling, locator, silent=True).as_image().read()[0])

    def covered_by(self, grid: Grid) -> Array:
        """Return which pixels lie on `grid`, as `[y, x]`."""
        indices = transform(grid.index_from_world @ self.grid.world_from_index, self.grid.box.indices()[0])
        return within(indices, grid)


def _has_anatomy(grid: Grid) -> bool:
    return grid.anatomical and not grid.unplaced


def _display_from_index(grid: Grid) -> Array:
    """Return the matrix into the axes along which planes are cut: RAS, or else the image's own.

    A single oblique slice is rotated to face the viewer.
    """
    if not _has_anatomy(grid):
        return affine(grid.spacing)
    matrix: Array = grid.placement.matrix if grid.ndim == 2 and grid.placement else grid.world_from_index
    if 1 not in grid.shape:
        return matrix
    normal = np.linalg.inv(matrix)[_thin_axis(grid), :3]
    nearest = np.abs(normal).argmax()
    normal = normal * np.sign(normal[nearest]) / np.linalg.norm(normal)
    goal = np.eye(3)[nearest]
    skew = np.outer(goal, normal) - np.outer(normal, goal)
    return np.asarray(affine(np.eye(3) + skew + skew @ skew / (1 + normal @ goal)) @ matrix)


def _thin_axis(grid: Grid) -> int:
    return 2 - grid.shape[::-1].index(1)


def _planes(grid: Grid, index_from_display: Array) -> list[_Plane]:
    planes = _ANATOMICAL if _has_anatomy(grid) else _PLAIN
    if 1 not in grid.shape:
        return list(planes)
    return [planes[2 - np.abs(index_from_display[_thin_axis(grid), :3]).argmax()]]


def views_of(grid: Grid, through: Array, height: int) -> list[View]:
    """Three planes through a point of the world, or a picture's one, all at one scale."""
    display_from_index = _display_from_index(grid)
    index_from_display = np.linalg.inv(display_from_index)
    planes, anatomy = _planes(grid, index_from_display), _has_anatomy(grid)
    corners = transform(display_from_index, grid.corners(0.5))
    extent, middle = np.ptp(corners, axis=0), corners.mean(0)
    tallest = max(extent[plane.down] for plane in planes)
    total_width = sum(extent[plane.across] for plane in planes)
    pixel = max(tallest / height, total_width / (height * _WIDEST[len(planes)]))
    index = transform(grid.index_from_world, through)
    point = transform(display_from_index, index)
    rows = max(round(tallest / pixel), height // 3, 2)
    views = []
    for plane in planes:
        normal = 3 - plane.across - plane.down
        shape = (max(round(extent[plane.across] / pixel), height // 3, 2), rows, 1)
        # Rows run down the screen, but anterior and superior are shown at the top.
        row_step = -pixel if anatomy else pixel
        steps = np.eye(3)[:, [plane.across, plane.down, normal]] * [pixel, row_step, pixel]
        centre = np.where(np.arange(3) == normal, point, middle)
        index_from_pixel = index_from_display @ affine(steps, centre - steps @ (np.array(shape) - 1) / 2)
        if grid.ndim == 2:
            index_from_pixel[2] = index_from_pixel[:, 2] = np.eye(4)[2]
        where = f"{round(point[normal], 1) + 0:g} mm" if anatomy else f"{index[normal]:.0f}"
        title = f"{plane.name}, {'xyz'[normal]} = {where}".lstrip(", ") if len(planes) > 1 else plane.name
        zoom = float(np.median(grid.spacing[: grid.ndim]) / pixel)
        view = View(grid.regridded(shape, index_from_pixel), np.empty(0), zoom, plane.sides, title)
        views.append(replace(view, inside=view.covered_by(grid)))
    return views


def middle_of(image: Image) -> Array:
    """Return the world position of a sample near the middle of a miniature's foreground."""
    values, step = sparse_samples(image)
    values = np.nan_to_num(values, posinf=0, neginf=0).mean(-1)
    contrast = np.abs(values - np.median(values[np.ix_(*[[0, -1]] * 3)]))
    if not contrast.any():
        return transform(image.grid.world_from_index, np.floor(image.grid.centre))
    spots = np.argwhere(contrast >= np.median(contrast[contrast > 0]) / 2)[:, ::-1] * step
    points = transform(image.grid.world_from_index, spots.astype(float))
    goal = points.mean(0) + _has_anatomy(image.grid) * points.std(0) * _OFF_CENTRE
    return np.asarray(points[np.linalg.norm(points - goal, axis=1).argmin()])
