"""The outlines of a reference image, drawn over a result to show how well the two align."""

import numpy as np

from warpcli.analysis.labels.recognise import looks_like_labels
from warpcli.analysis.preview.colours import ColourScale
from warpcli.analysis.preview.subsampled_copy import Miniature
from warpcli.analysis.preview.views import View
from warpcli.geometry.matrices import Array
from warpcli.io.family import DISPLACEMENT_INTENT, VECTOR_INTENT
from warpcli.io.image import Image
from warpcli.resample.locator import Locator

# The last is that of FNIRT's fields.
_VECTOR_INTENTS = (DISPLACEMENT_INTENT, VECTOR_INTENT, 2006)
# An edge is drawn fully where it is this share of the strongest ones, and fades out at half of that.
_STRONG = 0.3
_FAINTEST_STEP = 0.1


def _blurred(values: Array, sigma: float) -> Array:
    reach = int(3 * sigma)
    weights = np.exp(-0.5 * (np.arange(-reach, reach + 1) / sigma) ** 2)
    weights = (weights / weights.sum()).astype(np.float32)
    for _ in range(2):
        padded = np.pad(values, ((reach, reach), (0, 0)), "edge")
        terms = (weight * padded[at : at + len(values)] for at, weight in enumerate(weights))
        values = np.asarray(sum(terms)).T
    return values


def _intensity_edges(shades: Array, sigma: float) -> Array:
    """Return the opacity of thin lines along edges: where the gradient's magnitude peaks, going uphill."""
    down, across = np.gradient(_blurred(shades, sigma))
    slope = np.hypot(down, across) + 1e-9
    normal = down / slope, across / slope

    def uphill(values: Array) -> Array:
        return np.asarray(sum(part * along for part, along in zip(np.gradient(values), normal, strict=True)))

    rise = uphill(slope)
    bend = uphill(rise)
    distance = np.abs(rise) / np.maximum(-bend, 1e-12)
    strong = max(_STRONG * np.percentile(slope, 99), _FAINTEST_STEP / (2.5 * sigma))
    return np.asarray((1.1 - distance).clip(0, 1) * (2 * slope / strong - 1).clip(0, 1))


def _label_edges(labels: Array) -> Array:
    found = np.zeros(labels.shape, bool)
    found[1:] |= labels[1:] != labels[:-1]
    found[:, 1:] |= labels[:, 1:] != labels[:, :-1]
    return found


class Edges:
    def __init__(self, reference: Image) -> None:
        self.name, self.image = reference.name, Miniature(reference).filled()
        # In a narrow window, a CT's noise would pass for edges.
        self._scale = ColourScale.of([self.image], looks_like_labels(self.image), ct_window=False)

    @staticmethod
    def of(reference: Image | None) -> "Edges | None":
        """Return None if there is no reference, or it is a vector field, which has no outlines to draw."""
        return Edges(reference) if reference and reference.meaning.intent not in _VECTOR_INTENTS else None

    def opacity(self, view: View, locator: Locator) -> Array:
        """Return the outlines on a view, as `[y, x]` from 0 to 1."""
        image, scale = self.image, self._scale
        values = np.nan_to_num(view.sample(image, "label" if scale.labels else "linear", locator))
        if scale.labels:
            lines = _label_edges(values[..., 0])
        else:
            shades = scale.brightness(image, values)
            zoom = np.median(image.grid.spacing[: image.grid.ndim]) / view.grid.spacing[0]
            lines = _intensity_edges(shades.mean(-1, np.float32), float(np.clip(0.6 * zoom, 1.3, 8)))
        return np.asarray(lines * view.covered_by(image.grid))
