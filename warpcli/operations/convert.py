"""`convert`: compose a chain, and write it as any tool's transform."""

from dataclasses import replace
from functools import partial
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Unpack

import numpy as np

from warpcli.analysis.checks import check_order
from warpcli.commands import ConvertOptions, FileName, Transforms
from warpcli.errors import InputError
from warpcli.geometry.grid import Box, Grid
from warpcli.geometry.maps import frame_count, of_frame
from warpcli.geometry.matrices import Array, inverse, is_affine
from warpcli.io.atomic_writes import check_output
from warpcli.io.image import WriteOptions
from warpcli.operations.common.command_function import operation
from warpcli.operations.common.describe import describe_job, grid_in_words, in_words
from warpcli.operations.common.inputs import as_specs, open_chain
from warpcli.operations.common.result import Result
from warpcli.operations.common.sampling_options import locator_for
from warpcli.resample.locator import Locator
from warpcli.resample.lowering import frame_matrices, lower
from warpcli.resample.tiles import for_each_tile
from warpcli.runtime.context import warn
from warpcli.runtime.machine import usable_cores
from warpcli.runtime.memory import require_memory
from warpcli.runtime.progress import Progress
from warpcli.transforms.chain import Chain
from warpcli.transforms.export import Export
from warpcli.transforms.link import Context, Ends, Side
from warpcli.transforms.store_units import IN_STORE_UNITS, as_itk_sees, mm_from_units
from warpcli.transforms.syntax import FORMATS

_OWN_CONVENTIONS = ("theta", "grid", "pixel", "world")
_WITHOUT_BLANKS = ("itk", "fsl", "freesurfer", "afni", "niftyreg")


@operation
def convert(output: FileName, transforms: Transforms, **options: Unpack[ConvertOptions]) -> Result:
    """Write a chain in the format `to`: a matrix if it is linear and the format has one, else a field."""
    name, path, locator = options["to"], Path(output), locator_for(options)
    if name is None:
        raise InputError("convert needs the format to write.", hint="Give --to, as in --to itk.")
    chain = open_chain(
        as_specs(transforms),
        options["source"],
        options["target"],
        align_corners=options["align_corners"],
        ndim=options["ndim"],
    )
    check_order(chain.links)
    chain = _in_store_units(chain) if name in IN_STORE_UNITS else chain
    ndim, module = chain.ndim or 3, import_module(f"warpcli.transforms.tools.{FORMATS[name]}")
    matrices = frame_matrices(chain.maps)
    field = _as_field(module, name, matrices, options["field"])
    ends = _ends(chain, name, options["target"] is not None)
    export = Export(
        path,
        name,
        ndim,
        ends,
        Context(chain.anatomical, ndim, options["align_corners"]),
        WriteOptions(
            options["overwrite"],
            compression=options["compression"],
            threads=options["threads"] or usable_cores(),
        ),
        matrices or [],
        partial(_vectors, name, chain, locator, ends),
        options["order"],
        options["absolute"],
        frame_count(chain.maps),
    )
    _check(module, export, field)
    if any(link.spec.modulate for link in chain.links):
        warn(f"{path} cannot hold the option modulate. Give that to apply, with the link by itself.")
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
    (module.write_field if field else module.write_matrix)(export)
    return Result(details | locator.report(), output=path, grid=chain.target if field else None)


def _in_store_units(chain: Chain) -> Chain:
    start, end = chain.source or chain.target, chain.target or chain.source
    if not (start and end and (start.units or end.units)):
        return chain
    maps = [mm_from_units(end.units), *chain.maps, inverse(mm_from_units(start.units))]
    source = as_itk_sees(chain.source)
    target = source if chain.target is chain.source else as_itk_sees(chain.target)
    return replace(chain, maps=maps, source=source, target=target)


def _as_field(module: ModuleType, name: str, matrices: list[Array] | None, asked: bool) -> bool:
    fits = matrices is not None and (name == "pixel" or all(map(is_affine, matrices)))
    field = asked or not fits or name == "grid" or not hasattr(module, "write_matrix")
    if field and name == "theta":
        raise InputError("A theta is an affine matrix, which cannot hold a field.", hint="Use --to grid.")
    return field


def _ends(chain: Chain, name: str, target_given: bool) -> Ends:
    # A target that merely fell back on the source is no fact to write into a file.
    named = chain.target if target_given or chain.target is not chain.source else None
    assumed: dict[Side, Grid | None] = {"source": chain.source, "target": chain.target}
    return Ends(
        f"Writing {name}", assumed | {"target": named}, assumed, "target", naming="give --{side} IMAGE"
    )


def _check(module: ModuleType, export: Export, field: bool) -> None:
    own = export.format in _OWN_CONVENTIONS
    if export.order and not own:
        raise InputError(f"--order means nothing for {export.format}.", hint="Leave it out.")
    if export.absolute and not field:
        raise InputError("--absolute means nothing for a matrix.", hint="Add --field, or leave it out.")
    if field and export.frames > 1 and not (own and export.path.suffix.lower() == ".npy"):
        raise InputError(
            f"The chain differs for each of {export.frames} frames, but {export.path} can hold one field.",
            hint="Leave out the link for each frame, and give it to apply beside the result.",
        )
    if not own and any(grid and grid.unplaced for grid in export.ends.assumed.values()):
        raise InputError(
            f"An image has neither an sform nor a qform, and {export.format} would place it elsewhere.",
            hint="Give the image's header its orientation first.",
        )
    if hasattr(module, "check"):
        module.check(export, field)


def _vectors(
    name: str, chain: Chain, locator: Locator, ends: Ends, a: Array, b: Array | None, frame: int = 0
) -> Array:
    grid = ends.target
    require_memory(grid.box.size * grid.ndim * 4, "The field", hint="Give a coarser --target.")
    steps = lower([grid.world_from_index, *of_frame(chain.maps, frame), a])
    # Planes, as most files hold them.
    out = np.moveaxis(np.empty((grid.ndim, *grid.shape[::-1]), np.float32), 0, -1)
    progress = Progress(grid.box.size)

    def fill(tile: Box) -> None:
        positions = locator.locate(steps, tile)
        if b is not None:
            positions -= locator.locate([b @ grid.world_from_index], tile)
        out[tile.slices] = positions[..., : grid.ndim]
        progress.advance(tile.size)

    for_each_tile(locator.engine, grid.box, fill)
    if name in _WITHOUT_BLANKS and (blank := np.isnan(out[..., 0]).mean()):
        warn(
            f"The chain is blank at {100 * blank:.3g}% of the target, written as NaN, which other programs "
            f"may read as 0 in a field for {name}. Mask their results with that of apply --coverage."
        )
    return out
