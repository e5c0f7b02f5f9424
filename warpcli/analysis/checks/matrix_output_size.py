"""Warn where a later link keeps `--shape` or `--spacing` from being the size of a matrix's own result."""

from warpcli.analysis.checks.checked_job import CheckedJob
from warpcli.geometry.grid import show_shape
from warpcli.runtime.context import warn
from warpcli.transforms.chain import Bound


def _names_a_grid(bound: Bound) -> bool:
    named = (bound.spec.source, bound.spec.target, bound.link.source, bound.link.target, bound.link.place)
    return any(each is not None for each in named)


def check(job: CheckedJob) -> None:
    links, before, after = job.chain.links, job.chain.unresampled, job.chain.target
    if not (before and after) or before.sizes == after.sizes or job.options.get("reference") is not None:
        return
    at = next((at for at in reversed(range(len(links))) if links[at].link.follows_shape), None)
    if at is None or not (later := links[at + 1 :]):
        return
    matrix = links[at]
    # From -1 to 1 is the whole image at any size.
    if matrix.link.tool.coordinates == "normalised" or matrix.end or any(map(_names_a_grid, later)):
        return
    option, side = "--shape" if job.options.get("shape") else "--spacing", "target"
    if matrix.spec.invert:
        side = "source"
    warn(
        "shape",
        f"{matrix.spec.name} is not the last link, so {option} is not its dsize: its result is "
        f"{show_shape(before.sizes)}, which is resized to {show_shape(after.sizes)} after "
        f"{later[-1].spec.name}. For a dsize, apply the later links in a second command; or add "
        f",{side}=IMAGE to the matrix and give -r IMAGE for {option}, with any image of that size.",
    )
