"""Say when an option of `-t` has no effect. `transforms/reading.py` refuses those that a file cannot have."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from warpcli.errors import InputError
from warpcli.geometry.grid import Grid
from warpcli.io.image import ReadOptions
from warpcli.io.registry import is_store, is_volume
from warpcli.operations.common.inputs import open_grid
from warpcli.runtime.context import dropping_warnings, warn
from warpcli.transforms.chain import Bound, Chain
from warpcli.transforms.files.frame_folders import is_frame_folder
from warpcli.transforms.files.matrices import is_nibabel
from warpcli.transforms.link import Ends, Link, Side


class _Job(NamedTuple):
    chain: Chain
    options: Mapping[str, Any]

    def grid_of(self, image: Any) -> Grid | None:
        """The grid of an image that the job may not need, and so may not be refused for."""
        try:
            with dropping_warnings():
                return open_grid(image, ReadOptions(self.chain.ndim, self.options.get("channels")))
        except InputError:
            return None


def _key(bound: Bound, job: _Job) -> str | None:
    path, tool = bound.spec.path, bound.link.tool
    # A tool that reads no bare arrays has the option for the entries of its own files.
    if not tool.unmarked_in or "key" in tool.options:
        return None
    if path and (path.suffix.lower() == ".npz" or is_frame_folder(path)):
        return None
    return "it picks an array from an .npz archive, and this is a single array"


def _components(bound: Bound, job: _Job) -> str | None:
    path = bound.spec.path
    in_own_format = path and (is_volume(path) or path.suffix.lower() == ".flo")
    with_named_axes = path and is_store(path) and bound.link.target
    if bound.spec.components == "first" and (in_own_format or with_named_axes or is_nibabel(bound.spec.data)):
        return "it is for a bare array, and this field says where its components are"
    return None


def _modulate(bound: Bound, job: _Job) -> str | None:
    # `convert` warns of the loss itself.
    return None if job.options.keys() & {"modulate", "to"} else "only apply has values to scale"


def _needs_no_grid(link: Link) -> bool:
    if link.tool.depends_on_grids or link.place:
        return False
    nothing: dict[Side, Grid | None] = {"source": None, "target": None}
    try:
        with dropping_warnings():
            link.maps(Ends("", nothing, nothing))
    except InputError:
        return False
    return True


def _same(grid: Grid, other: Grid) -> bool:
    # A picture, or a field in samples, takes its place from the chain that it is in.
    return grid.same_as(other) if grid.anatomical and other.anatomical else grid.sizes == other.sizes


def _jobs_own_grid(bound: Bound, side: Side, job: _Job) -> Grid | None:
    """The grid that the command names on this side of a link, which it can only at an end of the chain."""
    if (side == "source") != bound.spec.invert:
        return job.chain.source if bound is job.chain.links[0] else None
    reference = job.options.get("target" if job.options.get("reference") is None else "reference")
    return job.grid_of(reference) if bound is job.chain.links[-1] else None


def _end(side: Side) -> Callable[[Bound, _Job], str | None]:
    def why(bound: Bound, job: _Job) -> str | None:
        link, named = bound.link, job.grid_of(getattr(bound.spec, side))
        if own := getattr(link, side):
            if named and _same(own, named):
                return None
            at_output = bound is job.chain.links[-1] and (side == "target") != bound.spec.invert
            way_out = ". Name the output's grid with -r" * (at_output and "reference" in job.options)
            return f"the file holds its own grid for the {side}, and that is another grid{way_out}"
        jobs = _jobs_own_grid(bound, side, job)
        if named and jobs and jobs.anatomical and not _same(jobs, named) and _needs_no_grid(link):
            return "it is the same map in the world for any image, and the command names another grid there"
        return None

    return why


WHY_UNUSED_IN_LINK: dict[str, Callable[[Bound, _Job], str | None]] = {
    "key": _key,
    "components": _components,
    "modulate": _modulate,
    "source": _end("source"),
    "target": _end("target"),
}
"""For each option that some links accept and do not use: the reason, or None if this link uses it."""


def note_unused_in_links(chain: Chain, options: Mapping[str, Any]) -> None:
    for bound in chain.links:
        for name, why in WHY_UNUSED_IN_LINK.items():
            if (value := bound.spec.options.get(name)) is not None and (
                reason := why(bound, _Job(chain, options))
            ):
                warn(
                    "unused",
                    f"{name}{'=' * (value is not True)} has no effect on {bound.spec.name}: {reason}.",
                )
