"""Open a file of points of any kind, or an array."""

from pathlib import Path
from typing import Any

from warpcli.errors import InputError
from warpcli.geometry.matrices import Array
from warpcli.io.file_names import is_path
from warpcli.io.point_files.point_file import PointFile
from warpcli.io.point_files.registry import TABLE, PointKind, kind_of, point_extension
from warpcli.io.read_errors import reading
from warpcli.io.registry import image_extension
from warpcli.io.tables.points import Points
from warpcli.runtime.context import dropping_warnings


def open_point_file(points: Any, moved_to: Path | None = None) -> PointFile:
    """A file of no known kind is taken for a table. `moved_to` must be a name for the same kind."""
    known = is_path(points) and kind_of(Path(points))
    if is_path(points) and not known and image_extension(points):
        raise InputError(f"{points} is an image, not a file of points.", "To warp it, use warpcli apply.")
    kind = known or TABLE
    if moved_to:
        _check_name(moved_to, kind)
    if kind is TABLE:
        return kind.open(points)
    with reading(Path(points), f"a {kind.name}"):
        return kind.open(Path(points))


def open_points(points: Any) -> Points:
    return open_point_file(points).points()


def stored_positions(path: Path) -> Array:
    with dropping_warnings():
        return open_points(path).positions


def _check_name(path: Path, kind: PointKind) -> None:
    extension = point_extension(path)
    if (extension or path.suffix.lower()) in (*kind.extensions, *kind.also_writes):
        return
    if kind.extensions:
        *others, last = kind.extensions
        hint = f"End it in {', '.join(others)}{' or ' * bool(others)}{last}."
    elif extension or image_extension(path):
        hint = "Give it a name like the input's."
    else:
        return
    raise InputError(f"{path} is not a name for a {kind.name}: points writes the kind that it read.", hint)
