"""ITK and ANTs. Their transforms already pull, in LPS mm."""

from pathlib import Path

import numpy as np

from warpcli.errors import InputError
from warpcli.formats.field_files import is_nifti, read_nifti_field
from warpcli.formats.itk_files import is_matlab, read_itk_text, read_matlab
from warpcli.formats.itk_maps import linear_map, split_type
from warpcli.formats.link import Context, Link, fixed
from warpcli.geometry.maps import Lookup, Map, for_frames
from warpcli.geometry.matrices import LPS_FROM_RAS, RAS_FROM_LPS, inverse
from warpcli.io.reading import first_bytes
from warpcli.spec import Transform

DISPLACEMENT_INTENT, VECTOR_INTENT = 1006, 1007


def read(spec: Transform, context: Context) -> Link:
    path = spec.file()
    if is_nifti(path):
        return _read_field(spec, path, context)
    entries = read_matlab(path) if is_matlab(first_bytes(path)) else read_itk_text(path)
    types = [split_type(entry, spec.name) for entry in entries]
    composite = bool(types) and types[0][0] == "CompositeTransform"
    if len(types) == composite or len({ndim for _, ndim in types}) > 1:
        raise InputError(f"{path} holds no transform, or mixes 2D and 3D.", "Expected a file that ITK wrote.")
    maps: list[Map] = [
        linear_map(kind, ndim, entry.parameters, entry.fixed, spec.name)
        for entry, (kind, ndim) in list(zip(entries, types, strict=True))[composite:]
    ]
    for step in maps:
        if isinstance(step, np.ndarray):
            # Only a failed registration leaves one that has no inverse.
            inverse(step, f"A matrix of {path}")
    # A point meets a composite's last entry first. Without that heading, there is an entry for each frame.
    in_lps = maps[::-1] if composite else for_frames([[step] for step in maps], spec.name)
    kind = "composite" if composite else types[0][0] if len(maps) == 1 else f"{len(maps)} transforms"
    return Link("itk", kind, fixed([LPS_FROM_RAS, *in_lps, RAS_FROM_LPS]), types[0][1], foreign=True)


def _read_field(spec: Transform, path: Path, context: Context) -> Link:
    from warpcli.io.volumes import read_header

    field, grid = read_nifti_field(path, context)
    # ITK turns the vectors of this one intent from RAS on reading.
    in_ras = read_header(path).get("intent_code") == DISPLACEMENT_INTENT
    outside = spec.outside or "identity"
    if in_ras:
        maps: list[Map] = [Lookup.of(field, grid.index_from_world, outside=outside, absolute=spec.absolute)]
    else:
        lookup = Lookup.of(
            field, grid.index_from_world @ RAS_FROM_LPS, outside=outside, absolute=spec.absolute
        )
        maps = [LPS_FROM_RAS, lookup, RAS_FROM_LPS]
    options = frozenset({"outside", "absolute"})
    return Link(
        "itk", "displacement field", fixed(maps), grid.ndim, target=grid, foreign=True, options=options
    )
