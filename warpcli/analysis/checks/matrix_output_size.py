"""Warn where a later link keeps `--shape`, `--spacing` or `-r` from being the size of a matrix's result."""

import numpy as np

from warpcli.analysis.checks.checked_job import CheckedJob
from warpcli.geometry.grid import Grid, show_shape
from warpcli.geometry.maps import inverted
from warpcli.resample.lowering import frame_matrices
from warpcli.runtime.context import warn
from warpcli.transforms.chain import Bound
from warpcli.transforms.link import Ends, Side


def size_option(grid: Grid) -> str:
    """What to type after a matrix for its result to have this grid's size."""
    return f",size={','.join(map(str, grid.sizes[: 2 if grid.by_planes else None]))}"


def _names_a_grid(bound: Bound) -> bool:
    named = (bound.spec.source, bound.spec.target, bound.link.source, bound.link.target, bound.link.place)
    return bool(bound.spec.size) or any(each is not None for each in named)


def _differs_on(bound: Bound, grid: Grid) -> bool:
    """Whether a link would be another map if it began on `grid`, as one about the centre is."""
    if bound.link.tool.coordinates not in ("centred", "normalised"):
        return False
    grids: dict[Side, Grid | None] = {"source": grid, "target": grid}
    maps = bound.link.maps(Ends(bound.spec.name, grids, grids))
    there = frame_matrices(inverted(maps, bound.spec.name) if bound.spec.invert else maps)
    here = frame_matrices(bound.maps)
    return there is not None and here is not None and not np.allclose(there, here, atol=1e-3)


def check(job: CheckedJob) -> None:
    links, before, after = job.chain.links, job.chain.unresampled, job.chain.target
    if not (before and after):
        return
    referred = job.options.get("reference") is not None
    at = next((at for at in reversed(range(len(links))) if links[at].link.follows_shape), None)
    if at is None or not (later := links[at + 1 :]):
        return
    matrix = links[at]
    # From -1 to 1 is the whole image at any size.
    if matrix.link.tool.coordinates == "normalised" or matrix.end or any(map(_names_a_grid, later)):
        return
    if referred:
        _check_reference(job, at, before)
        return
    if before.sizes == after.sizes:
        return
    option = "--shape" if job.options.get("shape") else "--spacing"
    warn(
        "shape",
        f"{matrix.spec.name} is not the last link, so {option} is not its dsize: its result is "
        f"{show_shape(before.sizes)}, which is resized to {show_shape(after.sizes)} after "
        f"{later[-1].spec.name}. For a dsize, add {size_option(after)} to the matrix in place of "
        f"{option}.",
    )


def _check_reference(job: CheckedJob, at: int, reference: Grid) -> None:
    links = job.chain.links
    named = [grid for link in links[: at + 1] for grid in (link.start, link.end) if grid]
    own = named[-1] if named else job.image.grid
    # A volume's reference is a place in the scanner, and no mere size.
    if reference.anatomical or own.sizes == reference.sizes:
        return
    if later := next((link for link in links[at + 1 :] if _differs_on(link, reference)), None):
        warn(
            "shape",
            f"{links[at].spec.name} is not the last link, so -r is not its dsize: {later.spec.name} acts on "
            f"a result of {show_shape(own.sizes)}, not {show_shape(reference.sizes)}. For a dsize, add "
            f"{size_option(reference)} to the matrix; if this is meant, add "
            f"{size_option(own)}.",
        )
