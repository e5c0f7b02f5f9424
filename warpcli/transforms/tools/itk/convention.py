"""Turn ITK's and ANTs' files into pull maps in RAS mm, and back."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from warpcli.errors import InputError
from warpcli.geometry.grid import Grid
from warpcli.geometry.maps import MapLike, for_frames
from warpcli.geometry.matrices import LPS_FROM_RAS, RAS_FROM_LPS
from warpcli.io.atomic_writes import replacing
from warpcli.io.family import DISPLACEMENT_INTENT, VECTOR_INTENT
from warpcli.io.field_arrays import with_blanks
from warpcli.io.image_files import require_family
from warpcli.io.read_errors import first_bytes
from warpcli.io.registry import is_volume
from warpcli.io.volume_marks import volume_marks
from warpcli.runtime.context import warn
from warpcli.transforms.export import Export, require_volume_or_text
from warpcli.transforms.files.fields import read_field_volume, write_field_volume
from warpcli.transforms.link import Ends, Link, ReadContext, constant_maps
from warpcli.transforms.syntax import Transform
from warpcli.transforms.tools.itk import is_motion_table
from warpcli.transforms.tools.itk.file_formats import WRITERS, Entry, read_entries
from warpcli.transforms.tools.itk.motion_tables import read_motion_table
from warpcli.transforms.tools.itk.quadratic_spline import QuadraticSpline
from warpcli.transforms.tools.itk.stage_names import stage_of
from warpcli.transforms.tools.itk.transform_types import (
    DENSE,
    OLD_SPLINE,
    SPLINE,
    dense_map,
    grid_of,
    linear_map,
    numbers_of,
    require_count,
    spline_map,
    split_type,
)

_FIELDS = DENSE, SPLINE, OLD_SPLINE


def read(spec: Transform, context: ReadContext) -> Link:
    path = spec.file()
    link = (_read_field if is_volume(path) else _read_parameters)(spec, path, context)
    return replace(link, stage=stage_of(path))


def _read_parameters(spec: Transform, path: Path, context: ReadContext) -> Link:
    of_motion = is_motion_table(first_bytes(path))
    entries = read_motion_table(path, context.ndim) if of_motion else read_entries(path)
    types = [split_type(entry, spec.name) for entry in entries]
    composite = bool(types) and types[0][0] == "CompositeTransform"
    if len(types) == composite or len({ndim for _, ndim in types}) > 1:
        raise InputError(f"{path} holds no transform, or mixes 2D and 3D.", "Expected a file that ITK wrote.")
    maps, grids = zip(*(_read_entry(entry, spec, context) for entry in entries[composite:]), strict=True)
    if types[0][0] == OLD_SPLINE and len(types) == 2 and types[1][0] not in _FIELDS:
        # ITK 3 wrote a spline's bulk transform after it, and ANTs reads the two as a composite.
        in_lps, target, kind = list(maps[::-1]), None, f"{OLD_SPLINE} with {types[1][0]}"
    elif composite:
        # A point meets the last entry first.
        in_lps, target = list(maps[::-1]), grids[-1]
        kind = f"composite of {', '.join(kind for kind, _ in types[1:])}"
    else:
        in_lps, target = for_frames([[part] for part in maps], spec.name), grids[0]
        kind = types[0][0] if len(maps) == 1 else f"{len(maps)} transforms"
    options = {"outside"} if any(kind in _FIELDS for kind, _ in types) else ()
    return Link("itk", kind, _in_ras(*in_lps), types[0][1], target=target, stays=of_motion, options=options)


def _in_ras(*in_lps: MapLike) -> Callable[[Ends], Sequence[MapLike]]:
    return constant_maps([LPS_FROM_RAS, *in_lps, RAS_FROM_LPS])


def _read_entry(entry: Entry, spec: Transform, context: ReadContext) -> tuple[MapLike, Grid | None]:
    """Return an entry's map in LPS, and its grid if it is a dense field."""
    kind, ndim = split_type(entry, spec.name)
    if kind not in _FIELDS:
        return linear_map(kind, ndim, entry.parameters, entry.fixed, spec.name), None
    if kind == OLD_SPLINE and len(entry.fixed) == 3 * ndim:
        # The oldest files state no direction.
        entry = entry._replace(fixed=np.r_[entry.fixed, np.eye(ndim).ravel()])
    require_count(entry.fixed, (ndim * (3 + ndim),), f"the FixedParameters of its {kind}", spec.name)
    grid = grid_of(entry.fixed, ndim, context, f"The grid in the FixedParameters of {spec.name}")
    if kind == OLD_SPLINE:
        spline = spline_map(entry.parameters, grid, spec.outside, spec.name)
        if ndim == 3:
            return spline, None
        if spec.outside != "identity":
            raise InputError(
                f"{spec.name} is a 2D {kind}, beyond which nothing moves.", "Leave out outside=."
            )
        return QuadraticSpline(spline.field[0], spline.index_from_point, spec.name), None
    if kind == SPLINE:
        spline = spline_map(entry.parameters, grid, spec.outside, spec.name)
        # ITK counts the far boundary as inside, and an image's last voxels often lie exactly on it.
        return replace(spline, high=tuple(limit + 1e-9 for limit in spline.high)), None
    # NaN may stand in a field, for a blank.
    if len(entry.parameters) != ndim * grid.box.size:
        require_count(entry.parameters, (ndim * grid.box.size,), f"the Parameters of its {kind}", spec.name)
    field = with_blanks(entry.parameters.reshape(*grid.shape[::-1], ndim))
    return dense_map(field, grid, spec.outside), grid


def _read_field(spec: Transform, path: Path, context: ReadContext) -> Link:
    field, grid = read_field_volume(path, context)
    field, grid = with_blanks(field), grid.at_origin()
    shape, intent, *_ = volume_marks(path)
    # In its own families ITK takes any extra axis for the components.
    in_own_family = require_family(path).fields_of == "itk"
    if not in_own_family and (intent not in (DISPLACEMENT_INTENT, VECTOR_INTENT) or len(shape) != 5):
        warn(
            "convention",
            f"{path} lacks the five axes and the vector intent of an ITK field. It is read as LPS "
            "displacements, but ANTs would apply another map; rewrite it with warpcli convert --to itk.",
        )
    lookup = dense_map(field, grid, spec.outside, absolute=spec.absolute)
    if intent == DISPLACEMENT_INTENT:
        # ITK turns the vectors of this one intent from RAS on reading.
        lookup = replace(lookup, from_vector=LPS_FROM_RAS[:3, :3])
    options = {"outside", "absolute"}
    return Link("itk", "displacement field", _in_ras(lookup), grid.ndim, target=grid, options=options)


def check_export(export: Export) -> None:
    if not export.field and export.path.suffix not in WRITERS:
        raise InputError(
            f"{export.path} would hold a matrix, which ITK would not read under that extension.",
            hint=f"End its name in one of {' '.join(WRITERS)}; for a field, pass --field.",
        )
    if export.field and export.path.suffix != ".h5":
        require_volume_or_text(export)
        in_nifti = not require_family(export.path).fields_of
        if in_nifti and (grid := export.ends.assumed["target"]) and grid.sheared:
            warn(
                "export",
                f"{export.path} would lie on a sheared grid, and ITK and ANTs cannot open such a NIfTI. "
                "End its name in .h5, or give a --target whose axes are at right angles.",
            )


def _write_entries(export: Export, entries: Sequence[Entry]) -> None:
    with replacing(export.path, export.options.overwrite) as partial:
        WRITERS[export.path.suffix](partial, entries)


def write_matrix(export: Export) -> None:
    n = export.ndim
    in_lps = [LPS_FROM_RAS @ matrix @ RAS_FROM_LPS for matrix in export.matrices]
    parameters = [np.r_[matrix[:n, :n].ravel(), matrix[:n, 3]] for matrix in in_lps]
    _write_entries(export, [Entry(f"AffineTransform_double_{n}_{n}", p, np.zeros(n)) for p in parameters])


def write_field(export: Export) -> None:
    n, grid = export.ndim, export.ends.target
    vectors = export.vectors(LPS_FROM_RAS, LPS_FROM_RAS)
    if export.path.suffix == ".h5":
        _write_entries(export, [Entry(f"{DENSE}_float_{n}_{n}", vectors.ravel(), numbers_of(grid))])
    else:
        write_field_volume(export, vectors, intent_code=VECTOR_INTENT)
