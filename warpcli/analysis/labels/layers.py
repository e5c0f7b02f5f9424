"""Take an image apart into the channels and frames that could each be a label map."""

from dataclasses import replace

import numpy as np

from warpcli.analysis.labels.read_rows import QUICKLY_READ
from warpcli.geometry.grid import Box
from warpcli.geometry.matrices import Array
from warpcli.io.image import Computed, Image, SequentialReader

# More than these are a spectrum or a network's features.
_MOST_CHANNELS = 8


def separate_channels(image: Image) -> list[Image]:
    """Each channel as an image. None for colours, since a chart's are as flat as labels and may blend."""
    if image.channels == 1:
        return [image]
    colours = image.channels in (3, 4) and (image.dtype == np.uint8 or image.axes == "yxc")
    if colours or image.meaning.alpha or image.meaning.complex or image.channels > _MOST_CHANNELS:
        return []
    return [_channel(image, channel) for channel in range(image.channels)]


def _channel(image: Image, channel: int) -> Image:
    def read(frame: int, box: Box) -> Array:
        return image.read(frame, box)[..., channel : channel + 1]

    return replace(image, reader=Computed(read), channels=1)


def frame_of(image: Image, frame: int) -> Image:
    return replace(image, reader=Computed(lambda _, box: image.read(frame, box)), frames=1)


def last_frame_is_near(image: Image) -> bool:
    """Whether there is a later frame to look at, without unpacking much on the way to it."""
    far = isinstance(image.reader, SequentialReader) and image.frames * image.frame_bytes > QUICKLY_READ
    return image.frames > 1 and not far
