"""Read a calibration from OpenCV's YAML or JSON, or from ROS's YAML."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
import yaml

from warpcli.errors import InputError
from warpcli.geometry.grid import are_sizes
from warpcli.geometry.matrices import Array
from warpcli.io.text import parse_numbers, read_text
from warpcli.runtime.limits import MOST_MATRIX_BYTES

# The names that OpenCV's samples, its tutorials and ROS give, in lower case and with only their letters.
_NAMES = {
    "camera_matrix": ("cameramatrix", "k", "mtx"),
    "distortion_coefficients": ("distortioncoefficients", "distcoeffs", "distcoeff", "d", "dist"),
    "image_width": ("imagewidth", "width"),
    "image_height": ("imageheight", "height"),
    "image_size": ("imagesize", "cameraresolution"),
    "distortion_model": ("distortionmodel",),
    "fisheye_model": ("fisheyemodel",),
}
_ROS_MODELS = {
    "plumb_bob": "pinhole",
    "rational_polynomial": "pinhole",
    "equidistant": "fisheye",
    "fisheye": "fisheye",
}
_HINT = "Expected camera_matrix and distortion_coefficients, as cv2.FileStorage or ROS writes them."


class Camera(NamedTuple):
    matrix: Array
    """3x3, from the plane at distance 1 to pixels."""
    coefficients: Array
    size: tuple[int, ...] | None
    """The pictures' width and height, if the file states them."""
    model: str | None
    """`pinhole` or `fisheye`, if the file states it."""


def _entries(path: Path) -> dict[str, yaml.Node]:
    """The file's entries, under the keys of `_NAMES`. They stay nodes, so no tag is ever constructed."""
    text = read_text(path, MOST_MATRIX_BYTES)
    if text.lstrip().startswith("<"):
        raise InputError(f"{path} is XML.", "Write it again with cv2.FileStorage, as .yml or .json.")
    # OpenCV's `%YAML:1.0` is no YAML. JSON is, but for its tabs and the comments that OpenCV adds.
    text = re.sub(r"(?m)^[ \t]*(?:%YAML|//).*", "", text).replace("\t", "    ")
    try:
        roots = [root for root in yaml.compose_all(text, yaml.BaseLoader) if root.value]
    except (yaml.YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        where = f"{path}, line {mark.line + 1}" if mark else path
        problem = getattr(error, "problem", "it is malformed")
        raise InputError(f"{where} cannot be read as YAML or JSON: {problem}.", _HINT) from None
    found: dict[str, yaml.Node] = {}
    for key, value in (pair for root in roots if isinstance(root, yaml.MappingNode) for pair in root.value):
        letters = re.sub(r"[-_\s]", "", key.value.lower()) if isinstance(key, yaml.ScalarNode) else ""
        for name in (name for name, spellings in _NAMES.items() if letters in spellings):
            if name in found:
                raise InputError(f"{_where(path, key)} gives {name} a second time.", "Keep one camera's.")
            found[name] = value
    return found


def _where(path: Path, node: yaml.Node) -> str:
    return f"{path}, line {node.start_mark.line + 1}"


def _items(node: yaml.Node) -> list[yaml.Node]:
    return node.value if isinstance(node, yaml.SequenceNode) else [node]


def _numbers(path: Path, node: yaml.Node) -> Array:
    """The numbers of a scalar, a list, a list of rows, or a matrix with `rows`, `cols` and `data`."""
    if isinstance(node, yaml.MappingNode):
        parts = {key.value.strip().lower(): part for key, part in node.value if isinstance(key.value, str)}
        if "data" not in parts or any(isinstance(part, yaml.MappingNode) for part in parts.values()):
            raise InputError(f"{_where(path, node)} is no matrix with data.", _HINT)
        data, sides = _numbers(path, parts["data"]), [parts[key] for key in ("rows", "cols") if key in parts]
        if len(sides) == 2 and np.concatenate([_numbers(path, side) for side in sides]).prod() != len(data):
            raise InputError(f"{_where(path, node)}: rows and cols do not fit {len(data)} numbers.", _HINT)
        return data
    numbers: list[float] = []
    for cell in (cell for row in _items(node) for cell in _items(row)):
        own = parse_numbers(cell.value, _where(path, cell)) if isinstance(cell, yaml.ScalarNode) else []
        if len(own) != 1 or len(numbers) > 16:
            raise InputError(f"{_where(path, cell)} is not a number of a camera's.", _HINT)
        numbers += own
    return np.array(numbers)


def _size(path: Path, entries: dict[str, yaml.Node]) -> tuple[int, ...] | None:
    nodes = [entries[name] for name in ("image_width", "image_height") if name in entries]
    if not (nodes := nodes or [entries[name] for name in ("image_size",) if name in entries]):
        return None
    size = np.concatenate([_numbers(path, node) for node in nodes])
    if len(size) != 2 or not are_sizes(size):
        raise InputError(
            f"{_where(path, nodes[0])} gives no picture's size.",
            hint="Give image_width and image_height in whole pixels, or neither.",
        )
    return tuple(map(int, size))


def _model(path: Path, entries: dict[str, yaml.Node]) -> str | None:
    for name, models in (
        ("distortion_model", _ROS_MODELS),
        ("fisheye_model", {"0": "pinhole", "false": "pinhole", "1": "fisheye", "true": "fisheye"}),
    ):
        if node := entries.get(name):
            stated = node.value.strip().lower() if isinstance(node, yaml.ScalarNode) else ""
            if stated not in models:
                raise InputError(
                    f"{_where(path, node)}: {name} cannot be '{stated[:40]}'.",
                    f"It may be {', '.join(models)}.",
                )
            return models[stated]
    return None


def read_camera(path: Path) -> Camera:
    entries = _entries(path)
    for name in ("camera_matrix", "distortion_coefficients"):
        if name not in entries:
            raise InputError(f"{path} has no {name}.", _HINT)
    matrix = _numbers(path, entries["camera_matrix"])
    if len(matrix) != 9 or matrix[[3, 6, 7, 8]].tolist() != [0, 0, 0, 1] or matrix[[0, 4]].min() <= 0:
        raise InputError(
            f"{_where(path, entries['camera_matrix'])} is no camera matrix.",
            hint="Expected the rows fx, 0, cx; 0, fy, cy; 0, 0, 1. Transpose one of MATLAB's.",
        )
    coefficients = _numbers(path, entries["distortion_coefficients"])
    return Camera(matrix.reshape(3, 3), coefficients, _size(path, entries), _model(path, entries))
