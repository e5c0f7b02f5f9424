"""Describe grids, images and chains, for `--json`, `--dry-run` and `info`."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from warpcli.commands.parsing import LEAST_FILL
from warpcli.geometry.grid import Grid, show_shape
from warpcli.geometry.matrices import Array
from warpcli.io.image import Image
from warpcli.resample.locator import Locator
from warpcli.resample.lowering import as_matrix, lower
from warpcli.runtime.printable import printable
from warpcli.transforms.chain import Bound, Chain


def numbers(values: Any) -> Any:
    """Return an array as nested lists, rounded to 7 digits."""
    tidy = np.vectorize(lambda value: float(f"{value:.7g}") if abs(value) > 1e-12 else 0.0)
    return tidy(values).tolist()


def orientation(world_from_index: Array) -> str:
    """The direction in which each index grows, as in RAS, by the rule that `--orient` follows."""
    from nibabel.orientations import aff2axcodes

    return "".join(letter or "?" for letter in aff2axcodes(world_from_index))


def describe_grid(grid: Grid) -> dict[str, Any]:
    described: dict[str, Any] = {"shape": list(grid.sizes), "spacing": numbers(grid.spacing[: grid.ndim])}
    if grid.anatomical:
        described["orientation"] = orientation(grid.world_from_index)[: grid.ndim]
    return described | {"affine": numbers(grid.placement.matrix if grid.placement else grid.world_from_index)}


def grid_in_words(grid: Grid | None) -> str:
    if grid is None:
        return "not named"
    words = (
        f"{show_shape(grid.sizes)}, spacing {' x '.join(f'{step:.4g}' for step in grid.spacing[: grid.ndim])}"
    )
    return f"{words} mm, {orientation(grid.world_from_index)[: grid.ndim]}" if grid.anatomical else words


def describe_image(image: Image) -> dict[str, Any]:
    counts = {"frames": image.frames, "channels": image.channels}
    return describe_grid(image.grid) | {"dtype": image.dtype.name, "axes": image.axes} | counts


def describe_link(bound: Bound) -> dict[str, Any]:
    described = {
        "transform": str(bound.spec),
        "format": bound.link.format,
        "kind": bound.link.kind,
        "inverted": bound.spec.invert,
        "from": grid_in_words(bound.start),
        "to": grid_in_words(bound.end),
    }
    matrix = as_matrix(lower(bound.maps))
    return described if matrix is None else described | {"source_from_target": numbers(matrix)}


def describe_job(chain: Chain, locator: Locator) -> dict[str, Any]:
    return {
        "transforms": [describe_link(link) for link in chain.links],
        "engine": locator.engine.name,
        "device": locator.engine.device,
    }


def describe_resampling(
    image: Image, chain: Chain, locator: Locator, interp: str, padding: str
) -> dict[str, Any]:
    described = {"input": image.name, "input_grid": grid_in_words(image.grid)}
    return described | describe_job(chain, locator) | {"interp": interp, "padding": padding}


def describe_fill(options: Mapping[str, Any], fill: Array) -> dict[str, Any]:
    """What `--fill min` came to. A dry run has not read the samples, and keeps the word."""
    if options["fill"] != LEAST_FILL:
        return {}
    return {"fill": LEAST_FILL if options["dry_run"] else fill.tolist()}


def describe_series(options: Mapping[str, Any]) -> dict[str, Any]:
    return {} if options["series"] is None else {"series": options["series"]}


def in_words(details: Mapping[str, Any], indent: str = "") -> str:
    """Lay details out for a reader: one to a line, a matrix as rows, a list of mappings numbered."""
    lines = []
    for key, value in details.items():
        label = f"{indent}{printable(key).replace('_', ' ')}:"
        if isinstance(value, Mapping):
            lines += [label, in_words(value, indent + "  ")]
        elif isinstance(value, list) and value and isinstance(value[0], Mapping):
            lines += [label, in_words({str(at): item for at, item in enumerate(value, 1)}, indent + "  ")]
        elif isinstance(value, list) and value and isinstance(value[0], list):
            lines += [label, *(indent + "".join(f"{x:13.6g}" for x in row) for row in value)]
        elif isinstance(value, bool):
            lines.append(f"{label} {'yes' if value else 'no'}")
        elif value is not None:
            shown = ", ".join(map(str, value)) or "none" if isinstance(value, list) else value
            lines.append(f"{label} {printable(shown)}")
    return "\n".join(lines)
