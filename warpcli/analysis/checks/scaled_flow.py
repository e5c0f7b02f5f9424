"""Warn where a flow in samples was made for the image at another resolution, and so meets only a corner."""

import numpy as np

from warpcli.analysis.checks.checked_job import CheckedJob
from warpcli.analysis.checks.map_summary import lattice
from warpcli.geometry.grid import Grid, show_shape
from warpcli.geometry.maps import as_map, of_frame
from warpcli.resample.lowering import lower
from warpcli.runtime.context import warn
from warpcli.transforms.chain import Bound
from warpcli.transforms.computed_fields.scaled_sizes import may_be_stretched, rescaling_advice, scale_between

# A flow that spans both grids, or joins their centres, moves by half of their difference in size.
_SHARE_OF_DIFFERENCE = 0.3
# A flow to a patch holds the offset of that patch, whereas motion is a small share of the frame.
_SHARE_OF_SIZE = 0.05


def check(job: CheckedJob) -> None:
    before = job.image.grid
    for link in job.chain.links:
        if link.link.tool.coordinates == "samples" and link.end and not link.spec.absolute:
            _check_link(job, link, before, link.end)
        before = link.end or link.start or before


def _check_link(job: CheckedJob, link: Bound, source: Grid, target: Grid) -> None:
    in_proportion = scale_between(source.sizes, target.sizes)
    if not (in_proportion or may_be_stretched(source.sizes, target.sizes)):
        return
    maps = of_frame(link.maps, 0)
    if not any(as_map(part).worked_out(job.locator).as_lookup for part in maps):
        return
    if link.start and link.start.sizes == source.sizes:
        # The link may see the image without its DPI.
        source = link.start
    spots = lattice(target, few=True)
    steps = lower([target.world_from_index, *maps, source.index_from_world])
    moves = (job.locator.locate(steps, spots) - spots)[0, 0]
    if not len(moves := moves[np.isfinite(moves).all(1)]):
        return
    if not in_proportion and (np.abs(moves.mean(0)) > _SHARE_OF_SIZE * max(target.shape)).any():
        return
    difference = np.subtract(source.shape, target.shape)
    scaled = difference != 0
    if (moves.mean(0)[scaled] / difference[scaled] < _SHARE_OF_DIFFERENCE).all():
        effect = "reads only a corner of it" if difference.max() > 0 else "fills only a corner of the output"
        advice = rescaling_advice(source.sizes, target.sizes)
        if link.spec.resize:
            advice = "It is resized to its target, so name the image itself as that: add ,target=IMAGE."
        warn(
            "field-grid",
            f"{link.spec.name} counts in samples of a {show_shape(target.sizes)} grid, but the image is "
            f"{show_shape(source.sizes)}, so it {effect}. {advice}",
        )
