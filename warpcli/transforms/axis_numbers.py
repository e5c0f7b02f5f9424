"""Read and write the options of `-t` that have a number for each axis: `center=` and `size=`."""

import math
from typing import Any

from warpcli.errors import InputError
from warpcli.runtime.limits import LONGEST_SIDE

_HINTS = {
    "center": "Write center=X,Y or center=X,Y,Z: the point that stays.",
    "size": f"Write size=X,Y or size=X,Y,Z, in whole samples from 1 to {LONGEST_SIDE}: the width first.",
}


def axis_numbers(key: str, given: Any, where: str) -> tuple[Any, ...]:
    """Return the two or three numbers in a text or a sequence. `where` names the link for a refusal."""
    if getattr(given, "requires_grad", False):
        raise InputError(f"No gradient can reach the {key} of {where}.", hint="Call .detach() on it.")
    parts = given.replace("\u2212", "-").strip("[]() ").split(",") if isinstance(given, str) else given
    try:
        numbers = tuple(map(float, parts))
    except (TypeError, ValueError, OverflowError):
        numbers = ()
    fit = len(numbers) in (2, 3) and all(map(math.isfinite, numbers))
    if not fit or (key == "size" and not all(n.is_integer() and 1 <= n <= LONGEST_SIDE for n in numbers)):
        raise InputError(f"{where}: {key} cannot be '{str(given)[:80]}'.", _HINTS[key])
    return tuple(map(int, numbers)) if key == "size" else numbers


def as_typed(numbers: tuple[float, ...]) -> str:
    return ",".join(repr(number).removesuffix(".0") for number in numbers)
