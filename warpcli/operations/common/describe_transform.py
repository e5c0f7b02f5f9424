"""Describe a transform for `info`: its format and grids, and how it moves the image."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from warpcli.engines.choose import choose_engine
from warpcli.errors import InputError
from warpcli.geometry.grid import Box, Grid
from warpcli.geometry.maps import Map, MapLike, as_map, frame_count, inverted, of_entry, of_frame
from warpcli.geometry.matrices import RAS_FROM_LPS, Array, inverse, is_affine, is_singular
from warpcli.io.image import ReadOptions
from warpcli.operations.common.describe import grid_in_words, numbers
from warpcli.operations.common.inputs import read_links, unbound
from warpcli.resample.fields.folding import measure_folding
from warpcli.resample.locator import Locator
from warpcli.resample.lowering import as_matrix, lower
from warpcli.resample.tiles import for_each_tile
from warpcli.transforms.binding import bind
from warpcli.transforms.chain import Chain, Unbound
from warpcli.transforms.syntax import Transform


def describe_transform(spec: Transform, options: ReadOptions) -> dict[str, Any]:
    (link,) = links = read_links([spec], options.ndim)
    (named,) = unbound([spec], links, ReadOptions(options.ndim or link.ndim))
    described = {
        "file": spec.name,
        "format": link.format,
        "kind": link.kind,
        "ndim": link.ndim,
        "direction": "takes the fixed (target) image to the moving (source) one"
        if spec.invert
        else "takes the moving (source) image to the fixed (target) one",
        "source": grid_in_words(named.end if spec.invert else named.start),
        "target": grid_in_words(named.start if spec.invert else named.end),
        **(link.facts or {}),
    }
    try:
        named, chain, notes = _bound(named)
    except InputError as missing:
        return described | {"note": str(missing)}
    described["kind"] = chain.links[0].link.kind
    if (frames := frame_count(chain.maps)) > 1:
        described["frames"] = frames
        notes.append("The figures are of the first frame.")
    maps: Sequence[MapLike] = of_entry(of_frame(chain.maps, 0), "slice", 0)
    if (matrix := as_matrix(lower(maps))) is not None:
        described |= _describe_matrix(matrix, chain)
    else:
        if spec.invert:
            maps = inverted(maps, spec.name)
            notes.append("The figures are of the field before it is inverted.")
        lowered = lower([as_map(part).thickened() for part in maps])
        grid = named.start if spec.invert else named.end
        described |= _describe_field(
            lowered, grid if grid and grid.box.size > 1 else _domain(lowered) or grid
        )
    return described | ({"note": " ".join(notes)} if notes else {})


def _bound(named: Unbound) -> tuple[Unbound, Chain, list[str]]:
    """Where the link needs a grid that nothing names, one stands in, and a note says so."""
    try:
        return named, bind([named], None, None), []
    except InputError:
        if (grid := named.start or named.end or named.link.stand_in) is None:
            raise
    named = named._replace(start=named.start or grid, end=named.end or grid)
    kind = "NIfTI files" if grid.anatomical else "pictures or arrays"
    note = (
        f"The figures take both images for {kind} on one grid: {grid_in_words(grid)}. "
        "For the true ones, add ,source=IMAGE,target=IMAGE."
    )
    return named, bind([named], None, None), [note]


def _describe_matrix(source_from_target: Array, chain: Chain) -> dict[str, Any]:
    """The image's motion, as a shift after `Rz Ry Rx`, after a shear, after a scale."""
    described: dict[str, Any] = {"source_from_target": numbers(source_from_target)}
    if is_singular(source_from_target) or not is_affine(source_from_target):
        return described
    motion, ndim = inverse(source_from_target), chain.ndim or 3
    if not chain.anatomical:
        motion = RAS_FROM_LPS @ motion @ RAS_FROM_LPS
    turn, upper = np.linalg.qr(motion[:3, :3])
    signs = np.sign(upper.diagonal())
    signs[0] *= np.sign(np.linalg.det(motion))
    turn, upper = turn * signs, upper * signs[:, None]
    if np.hypot(turn[0, 0], turn[1, 0]) > 1e-9:
        x, z = np.arctan2(turn[2, 1], turn[2, 2]), np.arctan2(turn[1, 0], turn[0, 0])
    else:
        x, z = np.arctan2(-turn[1, 2], turn[1, 1]), 0.0
    # On screen y points down, so counter-clockwise about z is the other way.
    angles = np.degrees([x, np.arcsin(np.clip(-turn[2, 0], -1, 1)), z if chain.anatomical else -z])
    shears = (upper / upper.diagonal())[[0, 0, 1], [1, 2, 2]]
    return described | {
        "rotation_degrees": numbers(angles if ndim == 3 else angles[2:]),
        "scale": numbers(upper.diagonal()[:ndim]),
        "shear": numbers(shears if ndim == 3 else shears[:1]),
        "shift_of_origin": numbers(motion[:ndim, 3]),
    }


def _domain(maps: Sequence[Map]) -> Grid | None:
    """A spline names no grid, so it is looked at between its own knots or landmarks."""
    for at, part in enumerate(maps):
        if nodes := part.domain:
            before = as_matrix(maps[:at])
            matrix = nodes.world_from_index if before is None else inverse(before) @ nodes.world_from_index
            return Grid.in_world(nodes.sizes, matrix)
    return None


def _describe_field(maps: Sequence[Map], grid: Grid | None) -> dict[str, Any]:
    if grid is None:
        return {"note": "It has no grid of its own. To measure it on one, add ,target=IMAGE."}
    locator, longest = Locator(choose_engine("auto", "cpu", None)), [0.0]
    from_index: list[MapLike] = [grid.world_from_index, *maps]

    def look(tile: Box) -> None:
        moves = locator.locate(from_index, tile) - locator.locate(from_index[:1], tile)
        longest.append(np.fmax.reduce(np.linalg.norm(moves, axis=-1), axis=None, initial=0))

    for_each_tile(locator.engine, grid.box, look)
    found = measure_folding(locator, from_index, grid)
    described = {"largest_displacement": numbers(max(longest)), "folds": found.folded > 0}
    if found.blank < 1:
        extremes = np.divide([found.lowest, found.highest], np.linalg.det(grid.world_from_index))
        described |= {"folded_share": numbers(found.folded), "jacobian_range": numbers(np.sort(extremes))}
    return described | ({"blank_share": numbers(found.blank)} if found.blank else {})
