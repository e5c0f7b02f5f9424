"""The files that are written beside an output."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from warpcli.commands import ApplyOptions, FileName, PreviewOptions, RouteOptions
from warpcli.errors import InputError
from warpcli.geometry.grid import Grid
from warpcli.io.atomic_writes import check_folder, check_output, write_text
from warpcli.io.image import Image, Reader, WriteOptions
from warpcli.io.image_files import check_writable, write_image
from warpcli.io.registry import is_store_name
from warpcli.operations.common.outputs import Write, deliver
from warpcli.operations.common.result import Result
from warpcli.resample.locator import Locator
from warpcli.resample.lowering import frame_matrices
from warpcli.transforms.chain import Chain


class Sidecar(NamedTuple):
    path: Path
    write: Callable[[], None]


def planned_coverage(grid: Grid, reader: Reader, options: RouteOptions) -> dict[str, Sidecar]:
    """Refuse now what could not be written afterwards."""
    if not options["coverage"]:
        return {}
    path, mask = Path(options["coverage"]), Image("the coverage", grid, np.dtype(np.uint8), reader, grid.axes)
    check_writable(path, mask, options["overwrite"] or options["dry_run"])
    return {"coverage": Sidecar(path, partial(write_image, path, mask, WriteOptions(options["overwrite"])))}


def planned_bvecs(image: Image, grid: Grid, chain: Chain, options: ApplyOptions) -> dict[str, Sidecar]:
    if not options["bvecs"]:
        return {}
    from warpcli.operations.common.directions import turned_bvecs

    given, path = map(Path, options["bvecs"])
    check_output(path, options["overwrite"] or options["dry_run"])
    text = turned_bvecs(given, image, grid, frame_matrices(chain.maps))
    return {"bvecs": Sidecar(path, partial(write_text, path, text, options["overwrite"]))}


def planned_preview(
    image: Image,
    source: Image,
    output: FileName | None,
    chain: Chain,
    locator: Locator,
    options: PreviewOptions,
) -> tuple[Image, dict[str, Sidecar]]:
    """Return the image to deliver, from which the preview takes its samples as they are made."""
    if not options["preview"]:
        return image, {}
    if (
        output
        and is_store_name(output)
        and Path(source.name).resolve().is_relative_to(Path(output).resolve())
    ):
        raise InputError(
            f"--preview shows {source.name}, which by then has been replaced.",
            hint="Give the output another name, or leave out --preview.",
        )
    from warpcli.operations.common.preview_output import Preview

    preview = Preview(image, output, chain, locator, options)
    write = partial(preview.write_warp, source, options.get("interp") == "label")
    return preview.watched, {"preview": Sidecar(preview.path, write)}


def deliver_with(
    image: Image,
    output: Path | None,
    sidecars: Mapping[str, Sidecar],
    options: PreviewOptions,
    details: dict[str, Any],
    channels: str | None = None,
    write: Write = write_image,
) -> Result:
    paths = [file.resolve() for file in (output, *(item.path for item in sidecars.values())) if file]
    if len(set(paths)) < len(paths):
        raise InputError("Two of the outputs are the same file.", hint="Give each its own name.")
    for sidecar in sidecars.values():
        check_folder(sidecar.path.parent)
    details |= {name: str(item.path) for name, item in sidecars.items()}
    result = deliver(image, output, options, details, options["threads"], channels, write)
    for sidecar in () if options["dry_run"] else sidecars.values():
        sidecar.write()
    return result
