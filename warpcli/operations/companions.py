"""The files that are written beside an output."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from warpcli.commands import ApplyOptions, FileName, PreviewOptions, RouteOptions
from warpcli.errors import InputError
from warpcli.geometry.grid import Grid
from warpcli.io.atomic import check_folder, check_output, write_text
from warpcli.io.files import check_writable, write_image
from warpcli.io.image import Image, Store, WriteOptions
from warpcli.io.names import family
from warpcli.operations.outputs import Write, deliver
from warpcli.operations.result import Result
from warpcli.resample.chain import Chain
from warpcli.resample.locate import Locator
from warpcli.resample.lower import frame_matrices


class Companion(NamedTuple):
    path: Path
    write: Callable[[], None]


def planned_coverage(grid: Grid, store: Store, options: RouteOptions) -> dict[str, Companion]:
    """Refuse now what could not be written afterwards."""
    if not options["coverage"]:
        return {}
    path, mask = Path(options["coverage"]), Image("the coverage", grid, np.dtype(np.uint8), store, grid.axes)
    check_writable(path, mask, options["overwrite"] or options["dry_run"])
    return {"coverage": Companion(path, partial(write_image, path, mask, WriteOptions(options["overwrite"])))}


def planned_bvecs(image: Image, grid: Grid, chain: Chain, options: ApplyOptions) -> dict[str, Companion]:
    if not options["bvecs"]:
        return {}
    from warpcli.operations.directions import turned_bvecs

    given, path = map(Path, options["bvecs"])
    check_output(path, options["overwrite"] or options["dry_run"])
    text = turned_bvecs(given, image, grid, frame_matrices(chain.maps))
    return {"bvecs": Companion(path, partial(write_text, path, text, options["overwrite"]))}


def planned_preview(
    image: Image,
    source: Image,
    output: FileName | None,
    chain: Chain,
    locator: Locator,
    options: PreviewOptions,
) -> tuple[Image, dict[str, Companion]]:
    """Return the image to deliver, from which the preview takes its samples as they are made."""
    if not options["preview"]:
        return image, {}
    if (
        output
        and family(output) == "ome_zarr"
        and Path(source.name).resolve().is_relative_to(Path(output).resolve())
    ):
        raise InputError(
            f"--preview shows {source.name}, which by then has been replaced.",
            hint="Give the output another name, or leave out --preview.",
        )
    from warpcli.operations.previews import Preview

    preview = Preview(image, output, chain, locator, options)
    write = partial(preview.write_warp, source, options.get("interp") == "label")
    return preview.watched, {"preview": Companion(preview.path, write)}


def deliver_with(
    image: Image,
    output: Path | None,
    companions: Mapping[str, Companion],
    options: PreviewOptions,
    details: dict[str, Any],
    channels: str | None = None,
    write: Write = write_image,
) -> Result:
    paths = [file.resolve() for file in (output, *(item.path for item in companions.values())) if file]
    if len(set(paths)) < len(paths):
        raise InputError("Two of the outputs are the same file.", hint="Give each its own name.")
    for companion in companions.values():
        check_folder(companion.path.parent)
    details |= {name: str(item.path) for name, item in companions.items()}
    result = deliver(image, output, options, details, options["threads"], channels, write)
    for companion in () if options["dry_run"] else companions.values():
        companion.write()
    return result
