"""Read NRRD: a header of fields and keys, then the samples (`.nrrd`) or the name of their file (`.nhdr`)."""

import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import nrrd
import numpy as np

from warpcli.geometry.matrices import RAS_FROM_LPS, Array, affine
from warpcli.io import stored_values
from warpcli.io.extras import Extras
from warpcli.io.family import LABEL_INTENTS, VECTOR_INTENT
from warpcli.io.image import Image, Meaning, ReadOptions
from warpcli.io.read_errors import reading
from warpcli.io.volumes.nrrd.gradients import has_gradients, read_gradients
from warpcli.io.volumes.nrrd.slicer_segments import describe_segments, segment_keys
from warpcli.io.volumes.text_headers.encoded_samples import Encoding, Samples, samples_reader
from warpcli.io.volumes.text_headers.reading import grid_in_space, header_lines, named_files, warn_of_unit
from warpcli.io.volumes.voxel_data import VoxelLayout
from warpcli.runtime.context import warn

_WHAT = "an NRRD image"
# Teem refuses any other, and a misspelt one would leave the image misplaced.
_FIELDS = (
    *("dimension", "type", "block size", "encoding", "endian", "content", "min", "max", "old min", "old max"),
    *("data file", "line skip", "byte skip", "number", "sample units", "sizes", "spacings", "thicknesses"),
    *("axis mins", "axis maxs", "centerings", "labels", "units", "kinds", "space", "space dimension"),
    *("space units", "space origin", "space directions", "measurement frame"),
)
_FIELD_SPELT = {field.replace(" ", ""): field for field in _FIELDS} | {"centers": "centerings"}
_ENCODINGS: dict[str, Encoding] = {
    "raw": "raw", "gzip": "gzip", "gz": "gzip", "bzip2": "bzip2", "bz2": "bzip2", "hex": "hex",
    "ascii": "text", "text": "text", "txt": "text",
}  # fmt: skip
_INTEGER_BITS = {"char": 8, "short": 16, "int": 32, "longlong": 64}
_RAS_FROM_SPACE = {
    **dict.fromkeys(("ras", "rightanteriorsuperior"), np.eye(4)),
    **dict.fromkeys(("las", "leftanteriorsuperior"), affine((-1, 1, 1))),
    **dict.fromkeys(
        ("lps", "leftposteriorsuperior", "scannerxyz", "3drighthanded", "3dlefthanded"), RAS_FROM_LPS
    ),
}
_UNKNOWN = ("???", "none")
_OF_SPACE = ("domain", "space", *_UNKNOWN)
_OF_FRAMES = ("time", "list", "stub", "scalar", *_OF_SPACE)
_OF_CHANNELS = (
    r"point|(covariant-|[234]-)?vector|3-gradient|(3-)?normal|complex|quaternion|\w+-color|[23]d-.*matrix"
)
_TABLE = (
    "the gradient table (DWMRI keys)",
    "It needs a b-value, and a gradient for each frame, not a B-matrix.",
)


class _Header(NamedTuple):
    fields: dict[str, Any]
    keys: dict[str, str]
    samples: Samples


class _Axes(NamedTuple):
    roles: str
    """What each of the file's axes is, from `xyztc`."""
    kinds: list[str]

    def kind_of(self, role: str) -> str:
        return self.kinds[self.roles.index(role)] if role in self.roles else ""


def _split(lines: Iterator[str]) -> tuple[list[str], dict[str, str]]:
    """Return the lines of the fields, as pynrrd can read them, and the keys, which it takes for fields."""
    fields, keys = [next(lines, "")[:80].rstrip()], {}
    if not re.fullmatch(r"NRRD000\d", fields[0]):
        raise ValueError("it does not start with an NRRD header")
    for line in lines:
        if not line.strip():
            break
        if line.startswith("#"):
            continue
        name, _, value = line.partition(":")
        if (field := _FIELD_SPELT.get(name.lower().replace(" ", ""))) and not value.startswith("="):
            if field in ("space directions", "space origin", "measurement frame"):
                value = " ".join(re.findall(r"none|\([^()]*\)|.+", "".join(value.split())))
            fields.append(f"{field}: {value}")
            if field == "data file" and re.fullmatch(r"LIST(\s+\d)?", value.strip()):
                break
        elif ":=" in line:
            name, _, keys[name] = line.partition(":=")
        else:
            raise ValueError(f"its header has the line {line[:80]!r}, which is neither a field nor a key")
    return fields, keys


def _read_header(path: Path) -> _Header:
    with path.open("rb") as file:
        field_lines, keys = _split(lines := header_lines(file))
        fields: dict[str, Any] = nrrd.read_header(field_lines)
        for name in sorted({"dimension", "type", "encoding", "sizes"} - fields.keys()):
            raise ValueError(f"its header has no '{name}'")
        detached = "data file" in fields
        files = named_files(path, fields["data file"], lines) if detached else [path]
        end = 0 if detached else file.tell()
    if (encoding := _ENCODINGS.get(fields["encoding"].lower())) is None:
        raise ValueError(f"its encoding, {fields['encoding'][:80]!r}, is unknown")
    line_skip, byte_skip = fields.get("line skip", 0), fields.get("byte skip", 0)
    if (byte_skip, encoding) == (-1, "raw") and detached:
        return _Header(fields, keys, Samples(path, files, offset=-1))
    # In one file, the samples that end with it are those after the header.
    byte_skip = 0 if byte_skip == -1 and not detached else byte_skip
    if min(line_skip, byte_skip) < 0 or (byte_skip and encoding in ("text", "hex")):
        raise ValueError(f"it skips {line_skip} lines and {byte_skip} bytes of {encoding} data")
    return _Header(fields, keys, Samples(path, files, encoding, end, line_skip, byte_skip))


def _stored_type(header: _Header) -> stored_values.DType:
    name = header.fields["type"].lower().replace(" ", "")
    if parts := re.fullmatch(
        r"(u|unsigned|signed)?(?:int(8|16|32|64)(?:_t)?|(char|short|int|longlong)(?:int)?)", name
    ):
        code = f"{'u' if name.startswith('u') else 'i'}{int(parts[2] or _INTEGER_BITS[parts[3]]) // 8}"
    elif not (code := {"float": "f4", "double": "f8"}.get(name, "")):
        raise ValueError(f"its type, {name[:80]!r}, is not a kind of number")
    endian = header.fields.get("endian", "").lower()
    if endian not in ("little", "big") and code[1] != "1" and header.samples.encoding != "text":
        raise ValueError("its header does not give the byte order")
    return np.dtype(code).newbyteorder(">" if endian == "big" else "<")


def _per_axis(fields: dict[str, Any], name: str, default: Any) -> list[Any]:
    values = list(fields[name]) if name in fields else [default] * len(fields["sizes"])
    if len(values) != fields["dimension"]:
        raise ValueError(f"it has {fields['dimension']} axes, but {len(values)} {name}")
    return values


def _directions(fields: dict[str, Any]) -> list[Array | None]:
    rows = _per_axis(fields, "space directions", None)
    return [None if row is None or np.isnan(row).all() else np.asarray(row, float) for row in rows]


def _axes(header: _Header, layers: bool) -> _Axes:
    """Up to three axes are space. Of the rest, a list or a time is frames, and anything else channels."""
    fields, roles = header.fields, ""
    kinds = [kind.lower() for kind in _per_axis(fields, "kinds", _UNKNOWN[0])]
    for kind, direction in zip(kinds, _directions(fields), strict=True):
        if not (kind in _OF_FRAMES or re.fullmatch(_OF_CHANNELS, kind)):
            raise ValueError(f"it has an axis of the unknown kind {kind[:80]!r}")
        spatial = kind in _OF_SPACE and (direction is not None or "space directions" not in fields)
        if spatial and "z" not in roles:
            roles += "z" if "y" in roles else "y" if "x" in roles else "x"
        else:
            frames = (kind in _OF_FRAMES or has_gradients(header.keys)) and not layers
            roles += "t" if frames else "c"
    if roles.count("t") == 2 and "c" not in roles:
        roles = roles.replace("t", "c", 1)
    if "y" not in roles or len(set(roles)) < len(roles):
        raise ValueError(f"its axes ({' '.join(kinds)}) are not two or three of space, frames and channels")
    return _Axes(roles, kinds)


def _ras_from_space(fields: dict[str, Any]) -> Array:
    name = re.sub(r"[- _]|time$|(?<=^[rl][ap]s)t$", "", fields.get("space", "lps").lower())
    if name not in _RAS_FROM_SPACE:
        raise ValueError(f"its space, {fields['space'][:80]!r}, is unknown")
    return _RAS_FROM_SPACE[name]


def _steps_and_origin(path: Path, fields: dict[str, Any], spatial: list[int]) -> tuple[Array, Array]:
    """Return a column for each axis of space, and the first sample's centre."""
    if "space directions" in fields:
        steps = np.array([_directions(fields)[axis] for axis in spatial]).T
        origin = np.asarray(fields.get("space origin", np.zeros(len(steps))), float)
        if len(steps) < len(spatial) or len(origin) != len(steps) or steps[3:].any():
            raise ValueError("its space directions and its space origin are not those of one space")
        return steps, np.zeros(len(steps)) if np.isnan(origin).all() else origin
    spacing, low, high = (
        np.take(_per_axis(fields, name, math.nan), spatial) for name in ("spacings", "axis mins", "axis maxs")
    )
    steps = np.diag(np.where(np.isnan(spacing), 1, spacing))
    # An axis starts at the edge of its first cell, unless its samples are nodes.
    cells = np.take(_per_axis(fields, "centerings", "cell"), spatial) != "node"
    spanned = (high - low) / (np.take(fields["sizes"], spatial) - 1 + cells)
    unheeded = np.isnan(spacing) & np.isfinite(spanned) & (spanned != 1)
    if unheeded.any() or _ras_from_space(fields) is not RAS_FROM_LPS:
        warn(
            "placement",
            f"{path} has no space directions, so it is taken to run along the axes of its space, by its "
            "spacings or else by 1. Add that field to be sure.",
        )
    if "space origin" in fields:
        origin = np.asarray(fields["space origin"], float)
        return np.eye(len(origin), len(spatial)) @ steps, origin
    origin = low + cells * np.where(np.isnan(spacing), spanned, spacing) / 2
    return steps, np.zeros(len(spatial)) if np.isnan(origin).any() else origin


def _time_step(fields: dict[str, Any], axes: _Axes) -> float | None:
    if "t" not in axes.roles:
        return None
    at = axes.roles.index("t")
    direction = _directions(fields)[at]
    if direction is not None and direction[:3].any():
        raise ValueError("its frames have a direction in space")
    step = _per_axis(fields, "spacings", math.nan)[at] if direction is None else direction[-1]
    step *= 1e-3 if _per_axis(fields, "units", "")[at] in ("ms", "msec") else 1
    return float(step) if 0 < step < math.inf else None


def _extras(header: _Header, axes: _Axes, layout: VoxelLayout, segments: dict[str, str]) -> Extras:
    fields, kind = header.fields, axes.kind_of("c")
    # The header's vectors are the matrix's columns.
    stated = np.asarray(fields.get("measurement frame", np.eye(3)), float).T[:3, :3]
    measured = np.eye(3)
    measured[: len(stated), : len(stated)] = stated
    ras_from_measured = _ras_from_space(fields)[:3, :3] @ measured
    if has_gradients(header.keys):
        gradients = read_gradients(header.keys, layout.frames, ras_from_measured)
        sound = gradients and np.isfinite(gradients).all()
        return Extras(gradients=gradients) if sound else Extras(left_behind=(_TABLE,))
    # ITK's vectors are LPS, and every other format can say that much.
    framed = "measurement frame" in fields and not np.allclose(ras_from_measured, RAS_FROM_LPS[:3, :3])
    directed = kind.endswith("matrix") or (framed and layout.frames * layout.channels > 1 and not segments)
    return Extras(
        segments=segments,
        measurement_frame=tuple(ras_from_measured.ravel().tolist()) if directed else (),
        verbatim={"nrrd kind": kind},
    )


def read(path: Path, options: ReadOptions) -> Image:
    with reading(path, _WHAT), np.errstate(all="ignore"):
        header = _read_header(path)
        fields, segments = header.fields, segment_keys(header.keys)
        axes = _axes(header, layers=bool(segments) or path.name.lower().endswith(".seg.nrrd"))
        sizes = dict(zip(axes.roles, map(int, _per_axis(fields, "sizes", 0)), strict=True))
        layout = VoxelLayout.in_order(str(path), sizes, _stored_type(header))
        spatial = [axes.roles.index(role) for role in "xyz" if role in axes.roles]
        steps, origin = _steps_and_origin(path, fields, spatial)
        grid = grid_in_space(str(path), layout.shape[: len(spatial)], steps, origin, _ras_from_space(fields))
        reader, kind = samples_reader(header.samples, layout), axes.kind_of("c")
        vectors = kind.endswith("vector") and layout.channels == grid.ndim and layout.dtype.kind == "f"
        meaning = Meaning(
            alpha=kind == "rgba-color" and layout.channels == 4,
            complex=kind == "complex" and layout.channels == 2,
            intent=LABEL_INTENTS[0] if segments else VECTOR_INTENT * vectors,
            time_step=_time_step(fields, axes),
            extras=_extras(header, axes, layout, segments),
        )
        units = [
            *fields.get("space units", ())[:3],
            *np.take(_per_axis(fields, "units", ""), spatial).tolist(),
        ]
    for unit in dict.fromkeys(units):
        warn_of_unit(path, unit)
    return layout.image(str(path), grid, reader, meaning)


def describe(path: Path, options: ReadOptions) -> dict[str, Any]:
    with reading(path, _WHAT):
        return describe_segments(segment_keys(_read_header(path).keys))
