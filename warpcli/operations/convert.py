"""`convert`: compose a chain, and write it as any tool's transform."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Unpack

import numpy as np

from warpcli.commands import ConvertOptions, FileName, Transforms
from warpcli.errors import InputError
from warpcli.geometry.grid import Box, Grid
from warpcli.geometry.maps import frame_count, of_frame
from warpcli.geometry.matrices import Array, is_affine
from warpcli.io.atomic_writes import check_output
from warpcli.io.image import SLAB_BYTES, row_bands
from warpcli.io.scratch_files import ScratchFile, goes_to_scratch
from warpcli.operations.common.command_function import operation
from warpcli.operations.common.describe import describe_job, grid_in_words, in_words
from warpcli.operations.common.inputs import named_target, open_chain
from warpcli.operations.common.output_grid import with_output_grid
from warpcli.operations.common.outputs import write_options
from warpcli.operations.common.result import Result
from warpcli.operations.common.sampling_options import locator_for
from warpcli.operations.common.unused_options import note_unused
from warpcli.resample import cpu_time
from warpcli.resample.locator import Locator
from warpcli.resample.lowering import frame_matrices, lower
from warpcli.resample.tabulation import tabulated
from warpcli.resample.tiles import filled_by_tiles
from warpcli.runtime.context import warn
from warpcli.runtime.memory import Share, require_memory
from warpcli.runtime.progress import Progress
from warpcli.transforms.chain import Chain
from warpcli.transforms.export import Export, check_holdable
from warpcli.transforms.link import Ends, ReadContext, Side
from warpcli.transforms.registry import FORMATS, formats_where
from warpcli.transforms.tool import Tool
from warpcli.transforms.zarr_units import chain_in_store_units


@operation
def convert(output: FileName, transforms: Transforms, **options: Unpack[ConvertOptions]) -> Result:
    """Compose a chain, and write it in the format `to`.

    A linear chain becomes a matrix, if the format has one. Any other becomes a field on the target's grid.

    Parameters
    ----------
    output : path
        The file to write.
    transforms : str, path or Transform, or a list of them
        In the order that the image travels. A string is the text of `-t`.

    Returns
    -------
    Result
        `.details["kind"]` says whether a matrix or a field was written.

    Examples
    --------
    >>> warpcli.convert("shift.tfm", "translate:1,2,3", to="itk").details["kind"]
    'matrix'
    """
    name, path = options["to"], Path(output)
    if name is None:
        raise InputError("convert needs the format to write.", hint="Give --to, as in --to itk.")
    options["target"] = named_target(options)
    chain = with_output_grid(open_chain(transforms, options), options)
    tool = FORMATS[name]
    chain = chain_in_store_units(chain) if tool.in_store_units else chain
    if tool.placing == "as ITK":
        chain = _in_itks_placing(chain, path, options["source"] is not None and options["target"] is not None)
    ndim, matrices = chain.ndim or 3, frame_matrices(chain.maps)
    write, field = _writer(tool, matrices, options["field"])
    positions = chain.target.box.size if field and chain.target else 0
    locator = locator_for(options, cpu_time.to_move(positions, chain.maps))
    ends = _ends(chain, name, options["target"] is not None)
    export = Export(
        path,
        name,
        field,
        ndim,
        ends,
        ReadContext(chain.anatomical, ndim, options["align_corners"]),
        write_options(options),
        matrices or [],
        partial(_vectors, name, chain, locator, ends),
        options["order"],
        options["absolute"],
        frame_count(chain.maps),
    )
    check_holdable(export)
    if chain.modulates:
        warn(
            "export", f"{path} cannot hold the option modulate. Give that to apply, with the link by itself."
        )
    note_unused(options, path, chain=chain, formats=[name])
    check_output(path, options["overwrite"] or options["dry_run"])
    details = describe_job(chain, locator) | {
        "output": str(path),
        "format": name,
        "kind": "field" if field else "matrix",
        "source": grid_in_words(chain.source),
        "target": grid_in_words(chain.target),
    }
    if options["dry_run"]:
        return Result(details, in_words(details))
    write(export)
    return Result(details | locator.report(), output=path, grid=chain.target if field else None)


def _in_itks_placing(chain: Chain, path: Path, both_given: bool) -> Chain:
    """The chain that joins the same voxels, once each NIfTI with no form lies where ITK puts it."""
    source, target = (grid and grid.at_origin() for grid in (chain.source, chain.target))
    maps = list(chain.maps)
    if source and chain.source and source is not chain.source:
        maps.append(source.world_from_index @ chain.source.index_from_world)
    if target and chain.target and target is not chain.target:
        maps.insert(0, chain.target.world_from_index @ target.index_from_world)
    both_known = both_given or (source and target and chain.target is not chain.source)
    if len(maps) > len(chain.maps) and not both_known:
        warn(
            "export",
            f"{path} counts on where ITK puts an image with neither an sform nor a qform, and is wrong if "
            "the image at its other end is not as assumed. Give both --source and --target.",
        )
    return replace(chain, maps=maps, source=source, target=source if chain.target is chain.source else target)


def _writer(
    tool: Tool, matrices: list[Array] | None, field_asked: bool
) -> tuple[Callable[[Export], None], bool]:
    """Return the tool's writer for this chain, and whether that writes a field."""
    fits = matrices is not None and ("homographies" in tool.holds or all(map(is_affine, matrices)))
    if tool.write_matrix and fits and not field_asked:
        return tool.write_matrix, False
    if tool.write_field is None:
        alike = formats_where(lambda other: other.write_field and other.coordinates == tool.coordinates)
        raise InputError(
            f"A {tool.name} is an affine matrix, which cannot hold a field.", f"Use --to {alike}."
        )
    return tool.write_field, True


def _ends(chain: Chain, name: str, target_given: bool) -> Ends:
    # A target that merely fell back on the source is no fact to write into a file.
    named = chain.target if target_given or chain.target is not chain.source else None
    assumed: dict[Side, Grid | None] = {"source": chain.source, "target": chain.target}
    return Ends(
        f"Writing {name}", assumed | {"target": named}, assumed, "target", naming="give --{side} IMAGE"
    )


def _vectors(
    name: str, chain: Chain, locator: Locator, ends: Ends, a: Array, b: Array | None, frame: int = 0
) -> Array:
    grid = ends.target
    size = grid.box.size * grid.ndim * 4
    lowered = lower(tabulated([grid.world_from_index, *of_frame(chain.maps, frame), a], grid, locator))
    progress, blanks = Progress(grid.box.size), 0

    def of_tile(tile: Box) -> Array:
        positions = locator.locate(lowered, tile)
        if b is not None:
            positions -= locator.locate([b @ grid.world_from_index], tile)
        progress.advance(tile.size)
        return positions[..., : grid.ndim]

    if goes_to_scratch(size, Share.FIELD):
        with closing(ScratchFile()) as scratch:
            for box in row_bands(grid.shape, SLAB_BYTES // (grid.shape[0] * grid.ndim * 4)):
                slab = np.empty((*box.shape[::-1], grid.ndim), np.float32)
                scratch.write(filled_by_tiles(locator.engine, box, slab, of_tile).data.cast("B"))
                blanks += int(np.count_nonzero(np.isnan(slab[..., 0])))
            out = scratch.mapped().view(np.float32).reshape(*grid.shape[::-1], grid.ndim)
    else:
        require_memory(size, "The field", hint="Give a coarser --target.")
        # Planes, as most files hold them.
        out = np.moveaxis(np.empty((grid.ndim, *grid.shape[::-1]), np.float32), 0, -1)
        filled_by_tiles(locator.engine, grid.box, out, of_tile)
        blanks = int(np.count_nonzero(np.isnan(out[..., 0])))
    if "blanks" not in FORMATS[name].holds and (blank := blanks / grid.box.size):
        warn(
            "export",
            f"The chain is blank at {100 * blank:.3g}% of the target, written as NaN, which other programs "
            f"may read as 0 in a field for {name}. Mask their results with that of apply --coverage.",
        )
    return out
