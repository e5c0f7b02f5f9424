"""One view, with its letters around it."""

from collections.abc import Sequence
from functools import cache

import numpy as np
import PIL.Image
from PIL import ImageDraw, ImageFont

from warpcli.analysis.preview.colours import INK, PAPER
from warpcli.analysis.preview.views import View
from warpcli.geometry.matrices import Array


@cache
def font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size)


def as_picture(colours: Array) -> PIL.Image.Image:
    return PIL.Image.fromarray(colours.round().astype(np.uint8))


def tile(colours: Array, view: View, margin: int) -> PIL.Image.Image:
    width, height = (size + 2 * margin for size in view.grid.shape[:2])
    picture = PIL.Image.new("RGB", (width, height), PAPER)
    picture.paste(as_picture(np.where(view.inside[..., None], colours, PAPER)), (margin, margin))
    near, draw = margin // 2, ImageDraw.Draw(picture)
    places = (near, height // 2), (width - near, height // 2), (width // 2, near), (width // 2, height - near)
    for place, letter in zip(places, view.sides, strict=True) if margin else ():
        draw.text(place, letter, INK, font(min(margin - 1, 15)), anchor="mm")
    return picture


def side_by_side(pictures: Sequence[PIL.Image.Image], height: int, gap: int = 0) -> PIL.Image.Image:
    row, left = (
        PIL.Image.new("RGB", (sum(picture.width + gap for picture in pictures) - gap, height), PAPER),
        0,
    )
    for picture in pictures:
        row.paste(picture, (left, (height - picture.height) // 2))
        left += picture.width + gap
    return row
