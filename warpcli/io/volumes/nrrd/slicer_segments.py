"""The segments of 3D Slicer's `.seg.nrrd`: a label in a layer, with a name, a colour and an extent."""

import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from warpcli.geometry.grid import Box
from warpcli.geometry.matrices import Array
from warpcli.io.image import Image

_NONE = np.iinfo(np.int64).max
_PARAMETERS = "Segmentation_ConversionParameters"


class Segment(NamedTuple):
    prefix: str
    layer: int
    label: int | None
    """None in files from before Slicer 4.11, where a segment is all that is not 0 in a layer of its own."""


def segment_keys(keys: Mapping[str, str]) -> dict[str, str]:
    """Return those of a header's keys that describe segments, and stay true on another grid."""
    kept = {key: value for key, value in keys.items() if re.match(r"Segment(\d+|ation)_", key)}
    if _PARAMETERS in kept:
        # Without it Slicer edits on the file's own grid.
        kept[_PARAMETERS] = re.sub(r"(^|(?<=&))Reference image geometry\|[^&]*&?", "", kept[_PARAMETERS])
    return kept | {"Segmentation_ReferenceImageExtentOffset": "0 0 0"} if segments_in(kept) else {}


def segments_in(keys: Mapping[str, str]) -> list[Segment]:
    prefixes = dict.fromkeys(found[1] for key in keys if (found := re.match(r"(Segment\d+)_", key)))
    return [
        Segment(
            prefix,
            int(keys.get(f"{prefix}_Layer", prefix.removeprefix("Segment"))),
            int(keys[f"{prefix}_LabelValue"]) if f"{prefix}_LabelValue" in keys else None,
        )
        for prefix in prefixes
    ]


def describe_segments(keys: Mapping[str, str]) -> dict[str, Any]:
    shown = [
        f"{keys.get(f'{prefix}_Name', prefix)} (layer {layer}, label {1 if label is None else label})"
        for prefix, layer, label in segments_in(keys)
    ]
    return {"segments": [text.encode(errors="replace").decode() for text in shown]} if shown else {}


class Extents:
    """Finds the box of each segment as an image's slabs go by. Slicer crops a segment to it."""

    def __init__(self, keys: Mapping[str, str]) -> None:
        self.segments = segments_in(keys)
        self._low = np.full((len(self.segments), 3), _NONE)
        self._high = np.full((len(self.segments), 3), -1)

    def slabs(self, image: Image) -> Iterator[Array]:
        """Yield the slabs of an image whose channels are the layers."""
        for box in image.slab_boxes():
            slab = image.read(0, box)
            for layer in range(image.channels):
                self._add(slab[..., layer], layer, box)
            yield slab

    def _add(self, labels: Array, layer: int, box: Box) -> None:
        # Only the ends of runs along x can bound a segment, and they are few.
        ends = np.ones(labels.shape, bool)
        ends[..., 1:-1] = (labels[..., 1:-1] != labels[..., :-2]) | (labels[..., 1:-1] != labels[..., 2:])
        found = np.nonzero(ends & (labels != 0))
        values, indices = labels[found], np.column_stack(found[::-1]) + box.start
        for at, segment in enumerate(self.segments):
            if segment.layer == layer:
                own = indices if segment.label is None else indices[values == segment.label]
                self._low[at] = np.minimum(self._low[at], own.min(axis=0, initial=_NONE))
                self._high[at] = np.maximum(self._high[at], own.max(axis=0, initial=-1))

    def as_keys(self) -> dict[str, str]:
        """An empty segment runs from 0 to -1."""
        bounds = np.stack([np.where(self._high < 0, 0, self._low), self._high], axis=-1).reshape(-1, 6)
        return {
            f"{segment.prefix}_Extent": " ".join(map(str, own))
            for segment, own in zip(self.segments, bounds, strict=True)
        }
