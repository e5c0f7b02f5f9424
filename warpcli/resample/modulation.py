"""Scale a warped image by the change of volume, so that its totals are kept."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from warpcli.engines.dtypes import cast
from warpcli.geometry.grid import Box, Grid
from warpcli.geometry.maps import MapLike, frame_count
from warpcli.geometry.matrices import Array
from warpcli.resample.coverage import covered_by_input
from warpcli.resample.fields.jacobians import Jacobians
from warpcli.resample.warped_image import Warp
from warpcli.runtime.context import warn
from warpcli.runtime.memory import Share, room_for
from warpcli.transforms.chain import Chain

# A few float64 arrays of factors, for each position.
_FACTOR_BYTES = 32


class ChainPart(NamedTuple):
    """The first maps of a chain, and the grid in whose space they end, unless that is the output's."""

    maps: Sequence[MapLike]
    space: Grid | None


def modulated_spans(chain: Chain, whole: bool) -> list[tuple[ChainPart, ChainPart]]:
    """For each modulated link, return the chain with it and without it.

    The ratio of their determinants is that link's own, at the positions where the chain meets it.
    """
    before = ChainPart([], None)
    if whole:
        return [(ChainPart(chain.maps, chain.source), before)]
    spans = []
    for bound in reversed(chain.links):
        after = ChainPart([*before.maps, *bound.maps], bound.start or before.space)
        if bound.spec.modulate:
            spans.append((after, before))
        before = after
    return spans


class Modulated:
    """The reader of a warp times the Jacobian determinant of its `whole` chain, or of the marked links."""

    def __init__(self, warp: Warp, chain: Chain, whole: bool, dtype: np.dtype[Any]) -> None:
        self._warp, self._dtype = warp, dtype
        self._spans = [
            [Jacobians(warp.locator, warp.grid, *part) for part in span]
            for span in modulated_spans(chain, whole)
        ]
        fits = warp.grid.box.size * 8 <= room_for(Share.SHARED_FACTORS)
        self._shared = warp.image.frames > 1 and frame_count(chain.maps) == 1 and fits
        self._kept: dict[Box, Array] = {}
        # Where frames move apart, the links that follow their motion still stretch them all alike.
        parts = [part for span in self._spans for part in span if part.same_for_frames]
        fits = len(parts) * warp.grid.box.size * 8 <= room_for(Share.SHARED_FACTORS)
        self._alike: dict[Jacobians, dict[Box, Array]] = (
            {part: {} for part in parts} if fits and frame_count(chain.maps) > 1 else {}
        )

    def _determinants(self, part: Jacobians, frame: int, box: Box) -> Array:
        kept = self._alike.get(part, {})
        if box not in kept:
            kept[box] = part.determinants(frame, box)
        return kept[box]

    def _factors(self, frame: int, box: Box) -> Array:
        if box in self._kept:
            return self._kept[box]
        with np.errstate(all="ignore"):
            ratios = [
                self._determinants(end, frame, box) / self._determinants(start, frame, box)
                for end, start in self._spans
            ]
            factors = np.abs(np.prod(ratios, axis=0))[..., None]
        # The fill is no part of the image's total.
        untouched = ~np.isfinite(factors)
        if self._warp.sampling.padding in ("zeros", "cutoff") and self._warp.sampling.fill.any():
            untouched |= ~covered_by_input(self._warp, [frame], box)
        factors[untouched] = 1
        if self._shared:
            self._kept[box] = factors
        return np.asarray(factors)

    def read(self, frame: int, box: Box) -> Array:
        channels = self._warp.image.channels
        size = box.size * (_FACTOR_BYTES + 2 * channels * self._warp.sampling.dtype.itemsize)
        if size <= room_for(Share.TILES) or box.size == 1:
            return self._scaled(frame, box)
        out = np.empty((*box.shape[::-1], channels), self._dtype)
        for half in box.halves():
            out[half.within(box).slices] = self.read(frame, half)
        return out

    def _scaled(self, frame: int, box: Box) -> Array:
        values = self._warp.read(frame, box)
        amounts = values[..., :-1] if self._warp.image.meaning.alpha else values
        amounts *= self._factors(frame, box)
        if self._dtype.kind != "f" and (values > np.iinfo(self._dtype).max + 0.5).any():
            warn(
                "saturation",
                f"Modulated values exceed {self._dtype}, so the total is not kept. Add --dtype float32.",
            )
        return cast(values, self._dtype)
