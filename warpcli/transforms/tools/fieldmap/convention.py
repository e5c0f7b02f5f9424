"""Turn a field map into lookups that shift the position read in the scan along its phase-encoding axis."""

import json
import math
import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from warpcli.errors import InputError
from warpcli.geometry.field_lookup import Lookup
from warpcli.geometry.grid import Grid
from warpcli.geometry.maps import PerEntry, for_frames, frame_count, merged, of_frame
from warpcli.geometry.matrices import Array, inverse, is_affine, transform
from warpcli.io.field_arrays import as_field
from warpcli.io.file_names import is_path, split_extension
from warpcli.io.image import ReadOptions
from warpcli.io.image_files import open_header
from warpcli.io.read_errors import reading
from warpcli.io.text import read_text
from warpcli.runtime.context import warn
from warpcli.transforms.link import Link, ReadContext, Scan, constant_maps
from warpcli.transforms.syntax import Transform
from warpcli.transforms.tools.fieldmap import DIRECTIONS

_SIDECAR_KEYS = {"pe": "PhaseEncodingDirection", "readout": "TotalReadoutTime"}
# No echo train is longer, and a map that holds shifts in voxels is read with exactly this.
_LONGEST_READOUT = 1.0


def read(spec: Transform, context: ReadContext) -> Link:
    hertz, grid = _read_hertz(spec)
    lookup = Lookup.of(hertz, grid.index_from_world, outside="edge")

    def for_scan(scan: Scan) -> Link:
        matrices = _scan_from_map(spec, scan)
        direction, seconds = _encoding(spec, scan)
        _warn_if_apart(spec, grid, scan.grid, matrices[0])
        voxel = scan.grid.world_from_index[:3, "ijk".index(direction[0])]
        per_hertz = voxel * (-seconds if direction.endswith("-") else seconds)
        # The axis does not turn with the head, so here, after motion correction, it differs by frame.
        shifts = [inverse(matrix, f"The chain before {spec.name}")[:3, :3] @ per_hertz for matrix in matrices]
        entries = [[replace(lookup, from_vector=np.outer(shift, (1, 0, 0)))] for shift in shifts]
        series = next((part.name for part in scan.maps if isinstance(part, PerEntry)), spec.name)
        kind = f"{link.kind}, along {direction} with a readout of {seconds:g} s"
        return replace(link, kind=kind, maps=constant_maps(for_frames(entries, series)))

    link = Link(
        "fieldmap", "field map in Hz", constant_maps([]), 3, stand_in=grid, stays=True, for_scan=for_scan
    )
    return link


def _read_hertz(spec: Transform) -> tuple[Array, Grid]:
    """Return the map as `[z, y, x, 1]`, and its grid."""
    options = ReadOptions(3)
    image = None if isinstance(spec.data, str) else open_header(spec.data, options).with_axes(options)
    if image is None or not image.grid.anatomical or image.grid.unplaced:
        raise InputError(
            f"{spec.name} does not say where it lies, as a field map must.",
            hint="Give a volume in Hz, such as a NIfTI with an sform or a qform.",
        )
    if (values := image.frames * image.channels) > 1 or image.dtype.kind not in "fiu":
        raise InputError(
            f"{spec.name} has {values} {image.dtype} value(s) a voxel, but a field map has one real number.",
            hint="Give one volume in Hz, such as topup's --fout or fMRIPrep's desc-preproc_fieldmap.",
        )
    name, stated = _sidecar(spec.data)
    if str(units := stated.get("Units", "Hz")).strip().lower() != "hz":
        raise InputError(
            f"{name} says that {spec.name} is in {units}, but a field map is read in Hz.",
            hint="Convert the map, and its Units. From rad/s, divide by 6.2832.",
        )
    return as_field(image), image.grid


def _sidecar(image: Any) -> tuple[Path | None, dict[str, Any]]:
    """Return the name that an image's BIDS sidecar would have, and what it holds if it is there."""
    if not is_path(image):
        return None, {}
    path = Path(split_extension(os.fspath(image))[0] + ".json")
    # A link to content that was never fetched is refused as that.
    if not os.path.lexists(path):
        return path, {}
    with reading(path, "a BIDS sidecar"):
        if not isinstance(stated := json.loads(read_text(path)), dict):
            raise ValueError("it holds no JSON object")
    return path, stated


def _encoding(spec: Transform, scan: Scan) -> tuple[str, float]:
    """Return the direction of phase encoding and the readout time: as given, else as the sidecar has them."""
    path, stated = (None, {}) if _SIDECAR_KEYS.keys() <= spec.options.keys() else _sidecar(scan.image)
    found = {name: spec.options.get(name, stated.get(key)) for name, key in _SIDECAR_KEYS.items()}
    if missing := [name for name, value in found.items() if value is None]:
        keys = " or ".join(_SIDECAR_KEYS[name] for name in missing)
        lack = f"{path} has no {keys}" if path and path.exists() else f"there is no sidecar {path or ''}"
        wanted = " and ".join(f"{name}=" for name in missing)
        raise InputError(
            f"{spec.name} needs the scan's {wanted}, and {lack.strip()}.",
            hint="Add them as in ,pe=j-,readout=0.035, or put the scan's BIDS sidecar beside it.",
        )

    def refusal(name: str, hint: str) -> InputError:
        where = f"{name}= of {spec.name}" if name in spec.options else f"{_SIDECAR_KEYS[name]} in {path}"
        return InputError(f"{where} cannot be '{found[name]}'.", hint)

    if found["pe"] not in DIRECTIONS:
        raise refusal("pe", f"Give one of {', '.join(DIRECTIONS)}.")
    try:
        seconds = float(str(found["readout"]))
    except ValueError:
        seconds = math.nan
    if not 0 <= seconds <= _LONGEST_READOUT:
        raise refusal("readout", "Give the total readout time in seconds, such as 0.035, and not in ms.")
    if "pe" not in spec.options and (converter := scan.grid.converter):
        warn(
            "convention",
            f"{path} gives the phase encoding along the axes of the NIfTI that {converter} makes, which "
            f"run in another order or sense than those of {scan.image}. Correct that NIfTI, or give pe= "
            "along this image's own axes.",
        )
    return str(found["pe"]), seconds


def _scan_from_map(spec: Transform, scan: Scan) -> list[Array]:
    """Return each frame's matrix from the world in which the map lies to the scan's."""
    # Links that disagree on the number of frames are refused once the chain is bound.
    count = min((n for part in scan.maps if (n := frame_count([part])) > 1), default=1)
    matrices = []
    for frame in range(count):
        only, *more = merged([np.eye(4), *of_frame(scan.maps, frame)])
        if more or only.as_matrix is None or not is_affine(only.as_matrix):
            side = "after the inverted" if spec.invert else "before the"
            raise InputError(
                f"Only linear links may come {side} field map {spec.name}, "
                "since it shifts along an axis of the scan.",
                hint="From the scan, the order is: motion correction, the field map, then any warp.",
            )
        matrices.append(only.as_matrix)
    return matrices


def _warn_if_apart(spec: Transform, grid: Grid, scan: Grid, scan_from_map: Array) -> None:
    index_from_scan = grid.index_from_world @ inverse(scan_from_map) @ scan.world_from_index
    corners = transform(index_from_scan, scan.corners(0.5))
    if (corners.max(0) < -0.5).any() or (corners.min(0) > np.subtract(grid.shape, 0.5)).any():
        warn(
            "field-grid",
            f"{spec.name} does not overlap the scan, so only its edge is read. Put it after the links that "
            "take the scan into its space.",
        )
