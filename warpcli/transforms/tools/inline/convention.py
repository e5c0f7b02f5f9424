"""Turn typed rotations, scales, shears, shifts, flips and corners into pull maps in RAS mm."""

import re

import numpy as np

from warpcli.errors import InputError
from warpcli.geometry.grid import Grid, same_place
from warpcli.geometry.maps import MapLike, for_frames
from warpcli.geometry.matrices import Array, about, affine, embed, inverse, rotation, transform
from warpcli.io.text import parse_numbers
from warpcli.transforms.files.matrices import read_numbers
from warpcli.transforms.link import Ends, Link, ReadContext
from warpcli.transforms.syntax import Transform

# For each count of numbers that a format takes: the dimension that it needs, and the one that it suggests.
_COUNTS: dict[str, dict[int, tuple[int | None, int | None]]] = {
    "rotate": {1: (None, None), 3: (3, 3)},
    "scale": {1: (None, None), 2: (None, 2), 3: (3, 3)},
    "shear": {1: (None, 2), 2: (None, 2), 3: (3, 3)},
    "translate": {2: (None, 2), 3: (3, 3)},
}
_SPELLING = {
    "rotate": "rotate:DEGREES or rotate:RX,RY,RZ",
    "scale": "scale:S or scale:SX,SY[,SZ]",
    "shear": "shear:XY[,YX] or shear:XY,XZ,YZ",
    "translate": "translate:X,Y[,Z], or translate:FILE with such a row for each frame",
}


def _numbers(spec: Transform) -> Array:
    if isinstance(spec.data, str):
        # Every character counts here: in a file, the % of scale:50% would start a comment.
        parse_numbers(spec.data.replace(";", ","), spec.name)
    return np.atleast_2d(read_numbers(spec)).astype(float)


def read(spec: Transform, context: ReadContext) -> Link:
    name = str(spec.format)
    if name == "flip":
        axes = str(spec.data).lower().replace(",", "").strip()
        if not axes or not set(axes) <= set("xyz") or len(set(axes)) < len(axes):
            raise InputError(f"{spec.name} names no axis.", hint="Write flip:x, flip:y or flip:z.")
        values = np.array([-1.0 if axis in axes else 1.0 for axis in "xyz"])
        ndim = likely_ndim = 3 if "z" in axes else None
    else:
        rows = _numbers(spec)
        values = rows.ravel()
        if len(rows) > 1 or len(values) not in _COUNTS[name]:
            raise InputError(f"{spec.name} has the wrong number of values.", f"Write {_SPELLING[name]}.")
        ndim, likely_ndim = _COUNTS[name][len(values)]
    if spec.center:
        likely_ndim = max(likely_ndim or 2, len(spec.center))

    def maps(ends: Ends) -> list[MapLike]:
        # About a point in mm, it is the same map for any volume.
        in_mm = spec.center and context.anatomical and ends.assumed["source"] is None
        source = Grid.in_world((1,) * (context.ndim or 3), np.eye(4)) if in_mm else ends.source
        target = ends.assumed["target"] or source
        frame_from_world, _ = _frame(source)
        linear = _linear(name, values, source)
        motion = about(_fixed_point(spec, linear, source), linear)
        pull = inverse(frame_from_world) @ inverse(motion, spec.name) @ frame_from_world
        return [same_place(source, target), pull]

    return Link(name, "matrix", maps, ndim, likely_ndim, options={"center"})


def _fixed_point(spec: Transform, linear: Array, grid: Grid) -> Array:
    """The point that stays, in the space of `_frame`."""
    frame_from_world, unit = _frame(grid)
    if not spec.center:
        return transform(frame_from_world @ grid.world_from_index, grid.centre)
    count = len(spec.center)
    needs_z = grid.ndim == 3 and not np.allclose(affine(linear)[:3, 2], (0, 0, 1), rtol=0, atol=1e-12)
    if count > grid.ndim or (count == 2 and needs_z):
        raise InputError(
            f"center= has {count} numbers, but {spec.name} acts on a {grid.ndim}D image.",
            hint=f"Give {grid.ndim}, x first{'; or add --ndim 2 to move each plane' * (count == 2)}.",
        )
    return np.asarray(np.array([*spec.center, 0][:3]) * unit)


def _shifts(spec: Transform) -> Array:
    if spec.path and spec.path.suffix.lower() not in (".npy", ".npz"):
        from warpcli.transforms.tools.inline.shift_tables import read_shifts

        return read_shifts(spec.path)
    if isinstance(spec.data, str) and re.search(r"\.[A-Za-z]{3}$", spec.data):
        raise InputError(
            f"{spec.data} does not exist.", hint=f"Check the path, or write {_SPELLING['translate']}."
        )
    return _numbers(spec)


def read_translate(spec: Transform, context: ReadContext) -> Link:
    """One typed shift, or a table or array with a row for each frame, slice or channel."""
    shifts = _shifts(spec)
    if shifts.shape[1:] not in ((2,), (3,)) or (len(shifts) > 1 and isinstance(spec.data, str)):
        raise InputError(f"{spec.name} has the wrong number of values.", f"Write {_SPELLING['translate']}.")
    if not np.isfinite(shifts).all():
        raise InputError(f"{spec.name} holds NaN or infinity.", hint="Give 0 for no shift.")

    def maps(ends: Ends) -> list[MapLike]:
        if context.anatomical and ends.assumed["source"] is None:
            return for_frames([[affine(shift=-shift)] for shift in shifts], spec.name)
        source, target = ends.source, ends.assumed["target"] or ends.source
        frame_from_world, unit = _frame(source)
        world_from_frame = inverse(frame_from_world)
        pulls = [
            [world_from_frame @ affine(shift=-shift * unit[: len(shift)]) @ frame_from_world]
            for shift in shifts
        ]
        return [same_place(source, target), *for_frames(pulls, spec.name)]

    kind = "matrix" if len(shifts) == 1 else f"{len(shifts)} matrices"
    return Link(
        "translate", kind, maps, *_COUNTS["translate"][shifts.shape[1]], options={"key"} if spec.path else ()
    )


def _frame(grid: Grid) -> tuple[Array, Array]:
    """The space in which the numbers are meant, as `frame_from_world`, and a unit shift's length in it."""
    if grid.anatomical:
        return np.eye(4), np.ones(3)
    # Scaling a stack's samples by its voxel size keeps a rotation rigid.
    unit = grid.spacing if grid.kind == "calibrated" else np.ones(3)
    return affine(unit) @ grid.index_from_world, unit


def _linear(name: str, values: Array, grid: Grid) -> Array:
    if name == "rotate":
        x, y, z = np.radians(values if len(values) == 3 else [0, 0, values[0]])
        # On screen y points down, so counter-clockwise about z is the other way; x and y stay right-handed.
        turn: Array = rotation(2, z if grid.anatomical else -z) @ rotation(1, y) @ rotation(0, x)
        return turn
    if name == "shear":
        linear = np.eye(3)
        places = (
            ([0, 0, 1], [1, 2, 2]) if len(values) == 3 else ([0, 1][: len(values)], [1, 0][: len(values)])
        )
        linear[places] = values
        return linear
    return np.repeat(values, grid.ndim) if len(values) == 1 else values


def read_corners(spec: Transform, context: ReadContext) -> Link:
    points = _numbers(spec)
    if points.shape != (4, 2):
        raise InputError(
            f"{spec.name} is not four points.",
            hint="Write corners:X,Y;X,Y;X,Y;X,Y in quotes: top left, then clockwise.",
        )
    sides = np.roll(points, -1, axis=0) - points
    following = np.roll(sides, -1, axis=0)
    turns = sides[:, 0] * following[:, 1] - sides[:, 1] * following[:, 0]
    if not ((turns > 0).all() or (turns < 0).all()):
        raise InputError(
            f"{spec.name} is not a convex outline: its sides cross, bend inwards or lie on a line.",
            hint="Give the corners as top left, top right, bottom right, bottom left.",
        )
    # The unit square's corners go to the points once three of them are scaled to add up to the fourth.
    a, b, c, d = np.column_stack([points, np.ones(4)])
    kb, kd, ka = np.linalg.solve(np.column_stack([b, d, -a]), c)
    source_from_square = embed(np.column_stack([kb * b - ka * a, kd * d - ka * a, ka * a]) / ka, 2)

    def maps(ends: Ends) -> list[MapLike]:
        square_from_target = affine(1 / np.maximum(np.subtract(ends.target.sizes, 1), 1))
        return [
            ends.target.index_from_world,
            square_from_target,
            source_from_square,
            ends.source.world_from_index,
        ]

    return Link("corners", "homography", maps, 2, follows_shape=True)
