"""MINC 1 (netCDF) and MINC 2 (HDF5), placed and scaled by nibabel. Axes keep the file's order, time last."""

import io
import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
from nibabel.externals.netcdf import netcdf_file
from nibabel.minc1 import Minc1File
from nibabel.minc2 import Minc2File

from warpcli.errors import InputError
from warpcli.geometry.grid import Box, in_scanner
from warpcli.geometry.matrices import Array
from warpcli.io import stored_values
from warpcli.io.gzip_streams import is_gzipped, open_stream
from warpcli.io.hdf5 import attribute, open_hdf5, reopen_hdf5
from warpcli.io.image import SLAB_BYTES, Image, Meaning, ReadOptions
from warpcli.io.memory_maps import release
from warpcli.io.read_errors import reading
from warpcli.io.volumes.placement import placed_grid
from warpcli.runtime.memory import require_memory

_WHAT = "a MINC volume"
_SPACE = {"xspace", "yspace", "zspace"}
_OTHER_AXES = {"time": "t", "vector_dimension": "c"}
_REGULAR = b"regular__"


class _Contents(NamedTuple):
    """What both versions hold."""

    opened: Callable[[], AbstractContextManager[Any]]
    """Yields nibabel's reader."""
    dimensions: dict[str, Mapping[str, Any]]
    """Each one's attributes, slowest first."""
    valid_range: Any
    real_range: tuple[Array, Array]
    """`image-min` and `image-max`, which may differ from slice to slice."""


def read(path: Path, options: ReadOptions) -> Image:
    with reading(path, _WHAT), np.errstate(all="ignore"):
        with open_stream(path) as stream:
            first_version = stream.read(3) == b"CDF"
        if is_gzipped(path) and not first_version:
            raise InputError(f"{path} is gzipped, but not MINC 1.", "If it is MINC 2, unpack it with gunzip.")
        contents = _netcdf_contents(path) if first_version else _hdf5_contents(path)
        with contents.opened() as file:
            shape, stored, matrix = file.get_data_shape(), file.get_data_dtype(), file.get_affine()
        stored_values.require_samples(str(path), shape, stored)
        letters = iter("xyz")
        axes = "".join(_OTHER_AXES.get(name) or next(letters) for name in contents.dimensions)
        sizes = dict(zip(axes, shape, strict=True))
        grid = placed_grid(str(path), tuple(sizes[a] for a in "xyz"), in_scanner(matrix))
        grid = replace(grid, converter="mnc2nii")
        dtype = np.dtype(np.float32) if _is_scaled(contents, stored) else stored_values.real_type(stored)
        time = contents.dimensions.get("time", {})
        step = float(time.get("step", 0)) if time.get("spacing", _REGULAR) == _REGULAR else 0
    reader = _Reader(path, contents, axes, sizes.get("c", 1), dtype)
    meaning = Meaning(time_step=step if 0 < step < math.inf else None)
    own_axes = "xyztc" if "c" in axes else "xyzt" if "t" in axes else "xyz"
    return Image(str(path), grid, dtype, reader, own_axes, sizes.get("t", 1), reader.channels, meaning)


def _netcdf_contents(path: Path) -> _Contents:
    # Typed loosely, since nibabel's copy of SciPy's reader has no annotations.
    parse: Any = netcdf_file
    if is_gzipped(path):
        with open_stream(path) as stream:
            variables = parse(io.BytesIO(stream.read())).variables
    else:
        with parse(str(path), mmap=True) as file:
            variables = file.variables
            _own_the_data(path, variables, file._mm_buf.ctypes.data)
    image = variables["image"]
    dimensions = {name: getattr(variables.get(name), "_attributes", {}) for name in image.dimensions}
    stand_ins = {name: SimpleNamespace(**given) for name, given in _as_regular(path, dimensions).items()}
    ends = getattr(image, "valid_min", None), getattr(image, "valid_max", None)

    @contextmanager
    def opened() -> Iterator[Any]:
        yield Minc1File(SimpleNamespace(variables=variables | stand_ins))
        release(image.data)

    return _Contents(
        opened,
        dimensions,
        getattr(image, "valid_range", None if None in ends else ends),
        (variables["image-min"].data, variables["image-max"].data),
    )


def _own_the_data(path: Path, variables: Mapping[str, Any], start: int) -> None:
    """Move the variables from the parser's mapping, which begins at `start`, to one that can be released."""
    whole = stored_values.mapped(path, 0, np.dtype(np.uint8), (path.stat().st_size,), fortran=False)
    for variable in variables.values():
        data = variable.data
        vars(variable)["data"] = np.ndarray(
            data.shape, data.dtype, whole, data.ctypes.data - start, data.strides
        )


def _hdf5_contents(path: Path) -> _Contents:
    with open_hdf5(path, _WHAT) as file:
        image = file["minc-2.0/image/0"]
        names = attribute(image["image"], "dimorder").decode().split(",")[: image["image"].ndim]
        nodes = {name: file["minc-2.0/dimensions"].get(name) for name in names}
        dimensions: dict[str, Mapping[str, Any]] = {
            name: {} if node is None else {key: attribute(node, key) for key in node.attrs}
            for name, node in nodes.items()
        }
        valid_range = attribute(image["image"], "valid_range")
        real_range = image["image-min"][()], image["image-max"][()]
    stand_ins = {name: SimpleNamespace(attrs=given) for name, given in _as_regular(path, dimensions).items()}

    @contextmanager
    def opened() -> Iterator[Any]:
        with reopen_hdf5(path) as file:
            root = {"image": file["minc-2.0/image"], "dimensions": stand_ins}
            yield Minc2File({"minc-2.0": root})

    return _Contents(opened, dimensions, valid_range, real_range)


def _as_regular(path: Path, dimensions: Mapping[str, Mapping[str, Any]]) -> dict[str, dict[str, Any]]:
    """Return the attributes for nibabel, which stops at a vector's components and at PET's uneven frames."""
    if set(dimensions) - set(_OTHER_AXES) != _SPACE:
        raise InputError(
            f"{path} has the dimensions {', '.join(dimensions)}.",
            hint="Give xspace, yspace and zspace, with at most time and vector_dimension (mincreshape).",
        )
    for name in sorted(_SPACE):
        if dimensions[name].get("spacing") == b"irregular":
            raise InputError(
                f"{path} is unevenly spaced along {name}.", "Put it on a grid with mincresample."
            )
    return {name: {**given, "spacing": _REGULAR} for name, given in dimensions.items()}


def _is_scaled(contents: _Contents, stored: stored_values.DType) -> bool:
    """Floats never are. Integers are, unless each stands for itself, as labels do."""
    if stored.kind == "f":
        return False
    valid = (
        (np.iinfo(stored).min, np.iinfo(stored).max) if contents.valid_range is None else contents.valid_range
    )
    if not (valid[0] < valid[1] and np.isfinite(contents.real_range).all()):
        raise ValueError("the range of its values is empty or not finite")
    return any(np.any(real != end) for real, end in zip(contents.real_range, valid, strict=True))


@dataclass(frozen=True)
class _Reader:
    path: Path
    contents: _Contents
    axes: str
    """In the file's order."""
    channels: int
    dtype: stored_values.DType

    def read(self, frame: int, box: Box) -> Array:
        require_memory(
            box.size * self.channels * self.dtype.itemsize, f"Reading {self.path}", stored_values.TOO_LARGE
        )
        values = np.empty((*box.shape, self.channels), self.dtype)
        wanted = dict(zip("zyx", box.slices, strict=True)) | {"t": slice(frame, frame + 1), "c": slice(None)}
        # A few of the slowest slices at a time, since nibabel scales them in float64.
        step, rows = max(1, SLAB_BYTES // 4 // values[0].size), wanted["x"]
        for start in range(0, len(values), step):
            wanted["x"] = slice(rows.start + start, min(rows.stop, rows.start + start + step))
            with reading(self.path, _WHAT), np.errstate(over="ignore"), self.contents.opened() as file:
                part = file.get_scaled_data(tuple(wanted[axis] for axis in self.axes))
                values[start : start + step] = stored_values.reordered(part, self.axes, "txyzc")[0]
        return values.transpose(2, 1, 0, 3)
