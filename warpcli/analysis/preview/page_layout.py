"""Draw a preview's page: a heading, rows of captioned views, and a legend."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
import PIL.Image
from PIL import ImageDraw, ImageFont, ImageOps

from warpcli.analysis.preview.colours import FAINT, INK, PAPER, Colour, diverging
from warpcli.analysis.preview.views import View
from warpcli.geometry.matrices import Array

_BORDER, _GAP, _MARGIN, _LINE = 20, 22, 20, 26
_BAR = 260
ACROSS, DOWN = 0, 1


class Panel(NamedTuple):
    """A view's `[y, x, 3]` colours, and its caption."""

    colours: Array
    view: View
    caption: str = ""


@cache
def _font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size)


def _as_picture(colours: Array) -> PIL.Image.Image:
    return PIL.Image.fromarray(colours.round().astype(np.uint8))


def draw_view(colours: Array, view: View, margin: int) -> PIL.Image.Image:
    """Draw a view's colours, with the letters of its sides (L, R...) in a margin around them."""
    width, height = (size + 2 * margin for size in view.grid.shape[:2])
    picture = PIL.Image.new("RGB", (width, height), PAPER)
    picture.paste(_as_picture(np.where(view.inside[..., None], colours, PAPER)), (margin, margin))
    near, draw = margin // 2, ImageDraw.Draw(picture)
    places = (near, height // 2), (width - near, height // 2), (width // 2, near), (width // 2, height - near)
    for place, letter in zip(places, view.sides, strict=True) if margin else ():
        draw.text(place, letter, INK, _font(min(margin - 1, 15)), anchor="mm")
    return picture


def _draw_text(text: str, colour: Colour, size: int = 14, indent: int = 0) -> PIL.Image.Image:
    picture = PIL.Image.new("RGB", (indent + int(_font(size).getlength(text)) + 2, _LINE), PAPER)
    ImageDraw.Draw(picture).text((indent, _LINE / 2), text, colour, _font(size), anchor="lm")
    return picture


def legend_key(colour: Colour, text: str) -> PIL.Image.Image:
    """Draw an entry of the legend: a patch of colour, and what it means."""
    picture = _draw_text(text, FAINT, indent=20)
    ImageDraw.Draw(picture).rounded_rectangle((0, _LINE // 2 - 6, 12, _LINE // 2 + 6), 3, colour)
    return picture


def note(text: str) -> PIL.Image.Image:
    return _draw_text(text, FAINT)


def scale_bar(ticks: Sequence[str]) -> PIL.Image.Image:
    """The diverging scale, with the ticks evenly along it."""
    picture = PIL.Image.new("RGB", (_BAR + 2 * _MARGIN, _LINE + 6), PAPER)
    picture.paste(_as_picture(diverging(np.tile(np.linspace(-1, 1, _BAR), (12, 1)))), (_MARGIN, 2))
    for left, tick in zip(np.linspace(_MARGIN, _MARGIN + _BAR, len(ticks)), ticks, strict=True):
        ImageDraw.Draw(picture).text((left, _LINE - 2), tick, INK, _font(12), anchor="mm")
    return picture


def joined(
    pictures: Sequence[PIL.Image.Image], axis: int, gap: int = 0, *, breadth: int = 0, centred: bool = True
) -> PIL.Image.Image:
    """Join pictures into a row (`ACROSS`) or a column (`DOWN`), `gap` pixels apart.

    `breadth` is the row's height or the column's width; by default, that of the largest picture.
    """
    length = sum(picture.size[axis] + gap for picture in pictures) - gap
    breadth = breadth or max(picture.size[1 - axis] for picture in pictures)
    strip = PIL.Image.new("RGB", (length, breadth) if axis == ACROSS else (breadth, length), PAPER)
    along = 0
    for picture in pictures:
        aside = (breadth - picture.size[1 - axis]) // 2 if centred else 0
        strip.paste(picture, (along, aside) if axis == ACROSS else (aside, along))
        along += picture.size[axis] + gap
    return strip


def _row(panels: Sequence[Panel]) -> PIL.Image.Image:
    """Draw panels side by side, each under its caption."""
    pictures = [draw_view(panel.colours, panel.view, _MARGIN) for panel in panels]
    height = max(picture.height for picture in pictures)
    columns = []
    for panel, picture in zip(panels, pictures, strict=True):
        caption = [note(panel.caption)] if panel.caption else []
        columns.append(joined([*caption, joined([picture], ACROSS, breadth=height)], DOWN))
    return joined(columns, ACROSS, _GAP, breadth=max(column.height for column in columns) + 8)


def _wrapped(items: Sequence[PIL.Image.Image], width: int) -> list[PIL.Image.Image]:
    """Join items into rows no wider than `width`, as words wrap into lines."""
    lines: list[list[PIL.Image.Image]] = []
    for item in items:
        if not lines or sum(other.width + _GAP for other in lines[-1]) + item.width > width:
            lines.append([])
        lines[-1].append(item)
    return [joined(line, ACROSS, _GAP) for line in lines]


def draw_page(
    title: str, facts: str, rows: Sequence[Sequence[Panel]], legend: Sequence[PIL.Image.Image]
) -> PIL.Image.Image:
    body = joined([_row(panels) for panels in rows], DOWN)
    heading = _wrapped([_draw_text(title, INK, 18), note(facts)], body.width)
    space = PIL.Image.new("RGB", (1, 8), PAPER)
    page = joined([*heading, space, body, space, *_wrapped(legend, body.width)], DOWN, centred=False)
    return ImageOps.expand(page, _BORDER, PAPER)
