"""Tell a label map, whose values name regions, from an image of intensities."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from warpcli.analysis.labels.layers import frame_of, last_frame_is_near, separate_channels
from warpcli.analysis.labels.read_rows import background_of, sampled_bands
from warpcli.geometry.matrices import Array
from warpcli.io.family import LABEL_INTENTS
from warpcli.io.image import Image

# Of the neighbours that both lie off the background, the share that are equal. Doubled pixels give a half.
_FLAT = 0.55
# Of a labelled sample's neighbours, the share with its label. Photon counts stay under 0.3.
_JOINED, _JOINED_IN_A_RIBBON = 0.35, 0.2
_FEW_CLASSES = 8
# Strokes about ten pixels wide.
_STROKES = 0.93


class Labels(NamedTuple):
    """What a look at some rows of a label map found."""

    mask: bool = False
    """It has two values only."""
    skips: bool = True
    """Ids that meet differ by more than 1, so that even a rounded blend of them is a new value."""


class _Lines(NamedTuple):
    """Samples with their neighbours on either side, along x and then along y. Values are ranks in `ids`."""

    ids: Array
    before: Array
    here: Array
    after: Array


def is_marked(image: Image) -> bool:
    return image.meaning.intent in LABEL_INTENTS or image.meaning.palette is not None


def looks_like_labels(image: Image) -> bool:
    """Whether it is a label map with more values than a mask."""
    return (labels := find_labels(image)) is not None and not labels.mask


def find_labels_anywhere(image: Image) -> Labels | None:
    """Look in every channel, and at the last frame of a series whose first shows too little."""
    if is_marked(image) or image.meaning.from_palette:
        return find_labels(image)
    return next((labels for _, labels in label_channels(image)), None)


def label_channels(image: Image, *, presumed: bool = False) -> Iterator[tuple[Image, Labels]]:
    """Yield each channel that holds labels, as an image."""
    for channel in separate_channels(image):
        labels = find_labels(channel, presumed=presumed)
        if last_frame_is_near(image) and (labels.mask if labels else _is_blank(channel)):
            labels = find_labels(frame_of(channel, image.frames - 1), presumed=presumed) or labels
        # Masks in channels are one-hot classes, which blend into probabilities.
        if labels and (presumed or image.channels == 1 or not labels.mask):
            yield channel, labels


def _is_blank(image: Image) -> bool:
    bands = sampled_bands(image)
    return bool(np.count_nonzero(bands[:, 1] != background_of(bands)) < 50)


def find_labels(image: Image, *, presumed: bool = False) -> Labels | None:
    """Look in the first frame for whole numbers, in flat regions that meet abruptly. Else return None.

    Where the job has `presumed` labels, it is enough that the numbers are whole and do not vary everywhere.
    """
    if is_marked(image):
        return Labels()
    if image.channels > 1 and not image.meaning.from_palette:
        return None
    bands = sampled_bands(image)
    background = background_of(bands)
    left, right = bands[:, 1, :-1], bands[:, 1, 1:]
    inner = (left != background) & (right != background)
    # Most images of intensities end here, before anything is sorted.
    if (pairs := np.count_nonzero(inner)) > 50 and np.count_nonzero(inner & (left == right)) < 0.3 * pairs:
        return None
    values, ranks = np.unique(bands, return_inverse=True)
    if not _are_whole(values):
        return None
    if presumed:
        return Labels(mask=len(values) <= 2)
    ranks = ranks.reshape(bands.shape)
    lines = _lines(np.rint(values) if values.dtype.kind == "f" else values, ranks)
    ground = int(np.searchsorted(values, background))
    if not _has_regions(lines, ground) or _has_soft_edges(lines, ranks):
        return None
    picture = image.grid.shape[2] == 1 and not image.grid.anatomical
    numbered = image.channels == 1 and _are_class_numbers(lines.ids)
    if picture and not numbered and (_is_ink(lines, ground) or (len(values) == 2 and _is_chequered(ranks))):
        return None
    if _is_enlarged_or_terraced(lines, ground, _repeats(ranks)):
        return None
    steps = _steps(lines, lines.here != lines.after)
    return Labels(mask=len(values) == 2, skips=bool(np.count_nonzero(steps > 1) > 0.02 * len(steps)))


def _are_whole(values: Array) -> bool:
    """A slope that spreads the ids over a byte leaves each up to 1/510 of their range from its number."""
    if values.dtype.kind != "f":
        return True
    whole = np.rint(values)
    slack = min(0.25, (float(values[-1]) - float(values[0])) / 500 + 1e-6)
    return bool((np.abs(values - whole) <= slack).all() and (whole[1:] != whole[:-1]).all())


def _lines(ids: Array, ranks: Array) -> _Lines:
    along_x = (ranks[:, 1, :-2], ranks[:, 1, 1:-1], ranks[:, 1, 2:])
    along_y = (ranks[:, 0], ranks[:, 1], ranks[:, 2])
    return _Lines(ids, *(np.append(x, y) for x, y in zip(along_x, along_y, strict=True)))


def _steps(lines: _Lines, where: Array) -> Array:
    """How far the ids differ from the next sample's. Floats would lose the last digits of 64-bit ones."""
    here, after = lines.ids[lines.here[where]], lines.ids[lines.after[where]]
    with np.errstate(over="ignore"):
        steps = np.maximum(here, after) - np.minimum(here, after)
    return np.asarray(np.abs(steps.astype(float)))


def _has_regions(lines: _Lines, ground: int) -> bool:
    """Whether values off the background, which is flat in any masked image, go on into their neighbours."""
    labelled = lines.here != ground
    here, after = lines.here[labelled], lines.after[labelled]
    if (equal := np.count_nonzero(here == after)) < 8:
        return False
    by_chance = np.square(np.bincount(here), dtype=float).sum() / len(lines.here)
    flat = equal / np.count_nonzero(after != ground)
    # Counts that are this flat are too sparse to touch, and have few values.
    joined = _JOINED_IN_A_RIBBON if flat > 0.85 or len(lines.ids) > 2 * _FEW_CLASSES else _JOINED
    return bool(flat > _FLAT and equal > joined * len(here) and equal > by_chance + 0.15 * len(here))


def _has_soft_edges(lines: _Lines, ranks: Array) -> bool:
    """The edge of a drawing or a probability map passes through values that form no region anywhere."""
    ids, before, here, after = lines
    ramps = here[((before < here) & (here < after)) | ((before > here) & (here > after))]
    corner = ranks[:, :-1, :-1]
    square = (corner == ranks[:, 1:, :-1]) & (corner == ranks[:, :-1, 1:]) & (corner == ranks[:, 1:, 1:])
    squares, samples = (np.bincount(part, minlength=len(ids)) for part in (corner[square], corner.ravel()))
    edges = np.count_nonzero(here != after)
    return bool(len(ramps) > 0.45 * edges or (squares < 0.05 * samples)[ramps].sum() > 0.1 * edges)


def _are_class_numbers(ids: Array) -> bool:
    """Whether a few ids lie close together, as class numbers do. A drawing's greys are far apart."""
    return bool(2 < len(ids) <= 4 * _FEW_CLASSES and np.diff(ids.astype(float)).min() < 16)


def _is_chequered(ranks: Array) -> bool:
    """A chessboard or a fiducial marker changes at many lines of a regular lattice, and nowhere else."""
    rows = ranks[:, 1]
    edges = rows[:, 1:] != rows[:, :-1]
    crossed, columns = edges.any(axis=1), np.flatnonzero(edges.any(axis=0))
    if edges.sum(axis=1).max(initial=0) < 4 or (gaps := np.diff(columns)).min() < 3:
        return False
    # Cells that are no whole number of pixels wide differ by one.
    cells = np.rint(gaps / gaps[gaps <= gaps.min() + 1].mean())
    regular = np.abs(gaps - cells * gaps.sum() / cells.sum()).max() <= min(1.5, gaps.min() / 5)
    stripes = (rows[crossed] == rows[crossed][0]).all()
    return bool(regular and not stripes and edges[crossed][:, columns].mean() > 0.35)


def _is_ink(lines: _Lines, ground: int) -> bool:
    """Print and line drawings are thin, dark strokes on a page that is mostly white."""
    inked = lines.here != ground
    on_white = ground == len(lines.ids) - 1 and inked.mean() < 0.5
    return bool(on_white and (lines.here == lines.after)[inked].mean() < _STROKES)


def _repeats(ranks: Array) -> int:
    """How many times each pixel is repeated along x."""
    columns = np.flatnonzero((ranks[:, 1, 1:] != ranks[:, 1, :-1]).any(axis=0))
    return int(np.gcd.reduce(np.diff(columns)))


def _is_enlarged_or_terraced(lines: _Lines, ground: int, repeats: int) -> bool:
    """Intensities are flat too where pixels were repeated, or where they change by less than 1 a pixel."""
    ids, before, here, after = lines
    inner = (here != ground) & (after != ground)
    steps = _steps(lines, borders := inner & (here != after))
    if len(steps) <= 0.02 * np.count_nonzero(here != after):
        return False
    if np.count_nonzero(steps > 1) < 0.45 * len(steps):
        # So few values are classes, however speckled.
        if len(ids) <= _FEW_CLASSES:
            return False
        specks = np.count_nonzero(borders & (before == after))
        # Regions numbered in order meet by steps of 1 too, but their borders are clean, and some skip.
        if specks > 0.08 * len(steps) or (_steps(lines, here != after) > 1).mean() < 0.15:
            return True
    # A region has a few neighbours, of any id. A grey level meets many, all of them near its own.
    low, high = np.minimum(here, after)[borders], np.maximum(here, after)[borders]
    neighbours = np.count_nonzero(np.diff(np.sort(low * len(ids) + high)))
    enlarged = repeats > 1 and repeats * len(steps) > 0.3 * np.count_nonzero(inner)
    many, near = (2, 0.8) if enlarged else (4, 0.5)
    return bool(neighbours > many * len(ids) and (high - low).mean() < near * low.std())
