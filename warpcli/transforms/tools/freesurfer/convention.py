"""Turn FreeSurfer's LTA files and warps into pull maps in RAS mm, and back."""

from dataclasses import replace

from warpcli.geometry.grid import Grid
from warpcli.geometry.maps import MapLike
from warpcli.geometry.matrices import affine, inverse
from warpcli.io.family import DISPLACEMENT_INTENT
from warpcli.io.registry import is_volume
from warpcli.runtime.context import warn
from warpcli.transforms.export import Export
from warpcli.transforms.files.detect_tool import marked_format
from warpcli.transforms.files.fields import (
    field_link,
    looks_absolute,
    read_3d_field_volume,
    write_field_volume,
)
from warpcli.transforms.link import Ends, Link, ReadContext, Side
from warpcli.transforms.syntax import Transform
from warpcli.transforms.tools.freesurfer.lta import Lta, lta_text, read_lta
from warpcli.transforms.tools.freesurfer.warp_header import require_ras_displacements, warp_extension


def read(spec: Transform, context: ReadContext) -> Link:
    path = spec.file()
    if not is_volume(path):
        return _lta_link(read_lta(path))
    require_ras_displacements(path)
    field, grid = read_3d_field_volume(path, context, "FreeSurfer")
    if marked_format(path):
        return field_link(spec, field, grid, absolute=False)
    # Early SynthMorph's displacements and EasyReg's positions have the same header.
    if not spec.absolute and looks_absolute(field, grid.world_from_index):
        warn(
            "convention",
            f"{path} is read as displacements, but looks like positions. If EasyReg made it, add ,absolute.",
        )
    return replace(field_link(spec, field, grid, absolute=spec.absolute), options={"outside", "absolute"})


def _lta_link(lta: Lta) -> Link:
    source_from_target = inverse(lta.matrix)

    def maps(ends: Ends) -> list[MapLike]:
        if not lta.in_voxels:
            return [source_from_target]
        source, target = ends.certain("source"), ends.certain("target")
        return [target.index_from_world, source_from_target, source.world_from_index]

    kind = "voxel-to-voxel LTA" if lta.in_voxels else "RAS-to-RAS LTA"
    return Link("freesurfer", kind, maps, 3, source=lta.source, target=lta.target)


def _stated(export: Export, side: Side) -> Grid | None:
    grid = export.ends.named[side]
    if grid is None:
        warn(
            "export",
            f"{export.path} lacks the grid of its {side}, which FreeSurfer's programs need. Pass --{side}.",
        )
    return grid


def write_matrix(export: Export) -> None:
    target_from_source = inverse(export.matrices[0], "The chain")
    source, target = _stated(export, "source"), _stated(export, "target")
    export.write_text(lta_text(target_from_source, source, target))


def write_field(export: Export) -> None:
    grid = export.ends.target
    extension = warp_extension(_stated(export, "source"), grid)
    vectors = export.vectors(affine(), affine())
    write_field_volume(export, vectors, extension=extension, intent_code=DISPLACEMENT_INTENT)
