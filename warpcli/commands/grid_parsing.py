"""Parsers of the options that make an output grid. Each also reads what it has returned."""

import re
from collections.abc import Iterable
from typing import Any

from warpcli.commands.parsing import positive, several, whole

_IN_A_MM = {"mm": 1, "um": 1e3, "\N{MICRO SIGN}m": 1e3, "\N{GREEK SMALL LETTER MU}m": 1e3, "nm": 1e6}
_UNIT = "|".join(_IN_A_MM)
_WRITE_RANGES = "Give START:END for each of 2 or 3 axes, x first, as in 10:90,:64. The end is excluded."


def axis_codes(value: Any) -> str:
    """Parse three letters such as RAS."""
    code = ("".join(map(str, value)) if isinstance(value, Iterable) else str(value)).strip().upper()
    if len(code) != 3 or not all(set(pair) & set(code) for pair in ("LR", "PA", "IS")):
        raise ValueError(
            "Give a letter for each axis: one of L and R, of P and A, and of I and S, as in RAS."
        )
    return code


def _count_or_auto(value: Any) -> int | str:
    if str(value).strip().lower() == "auto":
        return "auto"
    try:
        return whole(1)(value)
    except ValueError:
        raise ValueError("Give a whole number from 1 up, or auto, for each axis.") from None


def shape_counts(value: Any) -> tuple[int | str, ...]:
    counts = several(_count_or_auto, 2, 3)(value)
    if set(counts) == {"auto"}:
        raise ValueError("Give a number for at least one axis, as in 640,auto.")
    return counts


def _length(value: Any) -> float | str:
    """A bare number stays one, since on a picture it counts samples. One with a unit becomes text in mm."""
    text = str(value).strip().lower()
    if text == "keep":
        return text
    found = re.fullmatch(rf"(.*?)\s*({_UNIT})", text)
    try:
        return f"{positive(positive(found[1]) / _IN_A_MM[found[2]])}mm" if found else positive(text)
    except ValueError:
        raise ValueError(
            "Give numbers above 0, with a point as the decimal mark, and maybe mm, um or nm. "
            "An axis may be keep, and the whole may be input."
        ) from None


def spacing_lengths(value: Any) -> tuple[float | str, ...]:
    if isinstance(value, str):
        value = re.sub(rf"\s+(?={_UNIT})", "", value.lower())
    if several(lambda item: str(item).strip().lower(), 1, 2, 3)(value) == ("input",):
        return ("input",)
    return several(_length, 1, 2, 3)(value)


def _range(value: Any) -> tuple[int | None, int | None]:
    # Not a slice, which would suggest an array's order of axes.
    ends = value.split(":") if isinstance(value, str) else list(value) if isinstance(value, Iterable) else []
    texts = ["" if end is None else str(end).strip() for end in ends]
    if len(texts) != 2 or not all(re.fullmatch(r"([-\u2212]?\d{1,18})?", text) for text in texts):
        raise ValueError(_WRITE_RANGES)
    if not all(text.isdigit() for text in texts if text):
        raise ValueError(f"{':'.join(texts)} has a negative end. Count from 0, or leave an end out.")
    start, stop = (int(text) if text else None for text in texts)
    if stop is not None and stop <= (start or 0):
        first = start or 0
        raise ValueError(
            f"{':'.join(texts)} is empty. The end is excluded: one voxel is {first}:{first + 1}."
        )
    return start, stop


def crop_ranges(value: Any) -> tuple[tuple[int | None, int | None], ...]:
    """Parse X0:X1,Y0:Y1[,Z0:Z1], or a sequence of such ranges or of pairs."""
    items = value.split(",") if isinstance(value, str) else list(value) if isinstance(value, Iterable) else []
    if len(items) not in (2, 3):
        raise ValueError(_WRITE_RANGES)
    return tuple(map(_range, items))
