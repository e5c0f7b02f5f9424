"""The page: a heading, rows of captioned views, and a legend."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import PIL.Image
from PIL import ImageDraw

from warpcli.analysis.preview.colours import FAINT, INK, PAPER, Colour, diverging
from warpcli.analysis.preview.lettering import as_picture, font, side_by_side, tile
from warpcli.analysis.preview.views import View
from warpcli.geometry.matrices import Array

_BORDER, _GAP, _MARGIN, _LINE = 20, 22, 20, 26
_BAR = 260


class Panel(NamedTuple):
    colours: Array
    view: View
    caption: str = ""


def _words(text: str, colour: Colour, size: int = 14, indent: int = 0) -> PIL.Image.Image:
    picture = PIL.Image.new("RGB", (indent + int(font(size).getlength(text)) + 2, _LINE), PAPER)
    ImageDraw.Draw(picture).text((indent, _LINE / 2), text, colour, font(size), anchor="lm")
    return picture


def key(colour: Colour, text: str) -> PIL.Image.Image:
    picture = _words(text, FAINT, indent=20)
    ImageDraw.Draw(picture).rounded_rectangle((0, _LINE // 2 - 6, 12, _LINE // 2 + 6), 3, colour)
    return picture


def note(text: str) -> PIL.Image.Image:
    return _words(text, FAINT)


def scale_bar(ticks: Sequence[str]) -> PIL.Image.Image:
    """The diverging scale, with the ticks evenly along it."""
    picture = PIL.Image.new("RGB", (_BAR + 2 * _MARGIN, _LINE + 6), PAPER)
    picture.paste(as_picture(diverging(np.tile(np.linspace(-1, 1, _BAR), (12, 1)))), (_MARGIN, 2))
    for left, tick in zip(np.linspace(_MARGIN, _MARGIN + _BAR, len(ticks)), ticks, strict=True):
        ImageDraw.Draw(picture).text((left, _LINE - 2), tick, INK, font(12), anchor="mm")
    return picture


def _stacked(pictures: Sequence[PIL.Image.Image], border: int = 0, *, centred: bool) -> PIL.Image.Image:
    width, height = max(picture.width for picture in pictures), sum(picture.height for picture in pictures)
    page, top = PIL.Image.new("RGB", (width + 2 * border, height + 2 * border), PAPER), border
    for picture in pictures:
        page.paste(picture, (border + centred * (width - picture.width) // 2, top))
        top += picture.height
    return page


def _row(panels: Sequence[Panel]) -> PIL.Image.Image:
    tiles = [tile(panel.colours, panel.view, _MARGIN) for panel in panels]
    height = max(picture.height for picture in tiles)
    columns = [
        _stacked(
            [*[note(panel.caption)] * bool(panel.caption), side_by_side([picture], height)], centred=True
        )
        for panel, picture in zip(panels, tiles, strict=True)
    ]
    return side_by_side(columns, max(column.height for column in columns) + 8, _GAP)


def _wrapped(items: Sequence[PIL.Image.Image], width: int) -> list[PIL.Image.Image]:
    lines: list[list[PIL.Image.Image]] = []
    for item in items:
        if not lines or sum(other.width + _GAP for other in lines[-1]) + item.width > width:
            lines.append([])
        lines[-1].append(item)
    return [side_by_side(line, max(item.height for item in line), _GAP) for line in lines]


def sheet(
    title: str, facts: str, rows: Sequence[Sequence[Panel]], legend: Sequence[PIL.Image.Image]
) -> PIL.Image.Image:
    body = _stacked([_row(panels) for panels in rows], centred=True)
    heading = _wrapped([_words(title, INK, 18), note(facts)], body.width)
    space = PIL.Image.new("RGB", (1, 8), PAPER)
    return _stacked([*heading, space, body, space, *_wrapped(legend, body.width)], _BORDER, centred=False)
