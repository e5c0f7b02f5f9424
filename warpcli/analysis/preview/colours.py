"""From values to colours, which are `[y, x, 3]` floats from 0 to 255."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from warpcli.analysis.preview.subsampled_copy import intensities, sparse_samples
from warpcli.analysis.preview.views import View
from warpcli.geometry.matrices import Array
from warpcli.io.image import Image
from warpcli.resample.locator import Locator

Colour = tuple[int, int, int]

PAPER: Colour = (22, 25, 31)
INK: Colour = (232, 235, 240)
FAINT: Colour = (146, 154, 168)
EDGE: Colour = (255, 138, 40)
MESH: Colour = (96, 214, 245)
BLANK: Colour = (112, 72, 148)
FOLD: Colour = (40, 235, 70)

SOFT_TISSUE = (-160, 240)
"""The usual window of a CT, in Hounsfield units: 400 wide, about 40."""

_DIVERGING = np.array(
    [
        (16, 58, 128),
        (58, 130, 196),
        (160, 202, 230),
        (246, 245, 242),
        (247, 182, 148),
        (214, 86, 66),
        (124, 12, 36),
    ]
)
_GOLDEN = (5**0.5 - 1) / 2
# Strides of saturation and brightness. Of those tried, these keep the first 64 labels the farthest apart.
_PALER, _DARKER = 0.958, 0.016
_SQUARE = 8
# Beyond this many pixels to a sample, a picture is shown as the squares that it is made of.
_BLOCKY = 4


def overlaid(colours: Array, colour: Colour | Array, opacity: Array) -> Array:
    """Blend `colour` over `colours`, by a `[y, x]` opacity from 0 to 1."""
    return np.asarray(colours + (np.asarray(colour, np.float32) - colours) * opacity[..., None])


def diverging(values: Array) -> Array:
    """Blue at -1, white at 0 and red at 1."""
    stops = np.linspace(-1, 1, len(_DIVERGING))
    return np.stack([np.interp(values, stops, channel) for channel in _DIVERGING.T], axis=-1)


def label_colours(labels: Array) -> Array:
    """A label has the same colour in every preview, far from its neighbours' in number. 0 is black."""
    names, places = np.unique(labels, return_inverse=True)
    hue, saturation = names * _GOLDEN % 1, 0.4 + 0.55 * (names * _PALER % 1)
    brightness = 255 * (1 - 0.45 * (names * _DARKER % 1)) * (names != 0)
    pure = (np.abs((hue[:, None] * 6 + [0, 4, 2]) % 6 - 3) - 1).clip(0, 1)
    table = brightness[:, None] * (1 - saturation[:, None] * (1 - pure))
    return np.asarray(table[places.reshape(labels.shape)])


def _is_ct(values: Array) -> bool:
    """Whether the values have the two peaks of Hounsfield units, air and soft tissue, and little between."""
    # Exactly 0 is as likely the fill, and outside its round field of view a CT holds far less than air.
    values = values[(values != 0) & (values > -1400)]
    air, between, tissue = (int((np.abs(values - level) < 125).sum()) for level in (-1000, -450, 0))
    return min(air, tissue) > max(2 * between, len(values) // 100)


def _display_range(images: Sequence[Image], ct_window: bool) -> tuple[float, float]:
    """Return the values to show as black and as white. An 8-bit photograph keeps 0 and 255."""
    values = np.concatenate([sparse_samples(image)[0].ravel() for image in images])
    if not len(values := values[np.isfinite(values)]):
        return 0, 1
    low, high = values.min(), values.max()
    photograph = images[0].dtype == np.uint8 and (images[0].grid.ndim == 2 or images[0].channels > 2)
    if photograph and 32 < high <= 255:
        return 0, 255
    if ct_window and images[0].channels == 1 and _is_ct(values):
        return SOFT_TISSUE
    if low == high:
        return min(low, 0), max(high, 0) or float(low == 0)
    # The background may be nearly all of an image, so it has no say in what is bright.
    dark, bright = np.percentile(values, 0.5), np.percentile(values[values > low], 99.5)
    return (dark, bright) if dark < bright else (low, high)


def _chequerboard(shape: tuple[int, ...]) -> Array:
    rows, columns = np.indices(shape) // _SQUARE
    return np.where((rows + columns) % 2, 150.0, 110.0)[..., None].repeat(3, -1)


@dataclass(frozen=True)
class ColourScale:
    """How values become colours: one for each label, or else from black at `low` to white at `high`.

    Images that are shown together share one scale, so that they can be compared.
    """

    labels: bool
    low: float
    high: float

    @staticmethod
    def of(images: Sequence[Image], labels: bool, *, ct_window: bool = True) -> "ColourScale":
        return ColourScale(labels and images[0].channels == 1, *_display_range(images, ct_window))

    @property
    def edge_colour(self) -> Colour:
        """The colour of outlines. Labels use every hue, so outlines over them are near white."""
        return INK if self.labels else EDGE

    def brightness(self, image: Image, values: Array) -> Array:
        """Scale an image's `[..., channel]` values to run from 0 at `low` to 1 at `high`."""
        return ((intensities(image, values) - self.low) / (self.high - self.low)).clip(0, 1)

    def paint(self, image: Image, view: View, locator: Locator) -> Array:
        """Return the colours of a miniature on a view."""
        palette = image.meaning.palette
        blocky = self.labels or palette is not None or (image.grid.ndim == 2 and view.zoom > _BLOCKY)
        values = view.sample(image, "nearest" if blocky else "linear", locator)
        blank = ~np.isfinite(values).all(-1)
        values[blank] = 0
        opacity = None
        if palette is not None:
            looked_up = palette[values[..., 0].astype(int).clip(0, len(palette) - 1)].astype(float)
            colours, opacity = looked_up[..., :3], looked_up[..., 3] / 255
        elif self.labels:
            colours = label_colours(values[..., 0])
        else:
            colours = self.brightness(image, values) * np.full(3, 255.0)
            if image.meaning.alpha:
                opacity = values[..., -1] / _full_opacity(image)
        if opacity is not None:
            colours = overlaid(_chequerboard(blank.shape), colours, opacity.clip(0, 1))
        colours[blank] = BLANK
        return np.asarray(colours)


def _full_opacity(image: Image) -> float:
    """Guess the alpha that means opaque from the values: after `--dtype`, the type does not say."""
    most = np.nan_to_num(image.read()[..., -1]).max()
    return next((full for full in (1, 255, 65535) if most <= full * 1.5), float(most))
