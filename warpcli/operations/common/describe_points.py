"""What `info` says of a file of points."""

from pathlib import Path
from typing import Any

import numpy as np

from warpcli.errors import InputError
from warpcli.io.point_files.opening import open_point_file
from warpcli.io.point_files.registry import GIFTI, TABLE, kind_of
from warpcli.io.registry import family_of
from warpcli.operations.common.describe import numbers


def describe_points(path: Path) -> dict[str, Any] | None:
    """None for a file of another sort. An `.npy` counts as an image, and a table may be a transform."""
    if family_of(path) or not (kind := kind_of(path)):
        return None
    if kind is GIFTI and ".surf." not in path.name.lower():
        from warpcli.io.point_files.gifti import describe_values

        if values := describe_values(path):
            return {"file": str(path)} | values
    try:
        file = open_point_file(path)
    except InputError:
        if kind is TABLE:
            return None
        raise
    count, low, high = 0, np.full(file.ndim, np.nan), np.full(file.ndim, np.nan)
    for part in file.parts():
        count += len(part)
        placed = [np.where(np.isfinite(axis), axis, np.nan) for axis in part.T]
        low = np.fmin(low, [np.fmin.reduce(axis, initial=np.nan) for axis in placed])
        high = np.fmax(high, [np.fmax.reduce(axis, initial=np.nan) for axis in placed])
    described = {
        "file": str(path),
        "kind": kind.name,
        "points": count,
        "units": file.space and file.space.units,
    }
    extent = {} if np.isnan(low).any() else {"from": numbers(low), "to": numbers(high)}
    return described | extent | file.describe()
