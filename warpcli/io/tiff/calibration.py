"""A TIFF's voxel size and time step, as ImageJ and OME record them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tifffile import RESUNIT, TiffFile, TiffPage

from warpcli.io.units import LONG_NAMES, MICROMETER_SPELLINGS, MM_PER
from warpcli.runtime.context import warn

MM_PER_UNIT = {short: MM_PER[long] for short, long in LONG_NAMES.items()}
OME_UNITS = {"um": "µm", "angstrom": "Å", "inch": "in"}

_UNIT_SPELLINGS = {
    # ImageJ's description is ASCII, so it holds the escapes themselves.
    **dict.fromkeys([*MICROMETER_SPELLINGS, r"\u00b5m", r"\u03bcm"], "um"),
    **dict.fromkeys(["å", r"\u00c5", r"\u212b"], "angstrom"),
    **dict.fromkeys(["in", "inche"], "inch"),
    **{LONG_NAMES[short]: short for short in ("nm", "um", "mm", "cm", "m")},
}
_SECONDS_PER_UNIT = {
    "ns": 1e-9, "µs": 1e-6, "us": 1e-6, "usec": 1e-6, "ms": 1e-3, "msec": 1e-3, "s": 1.0, "sec": 1.0,
    "second": 1.0, "seconds": 1.0, "min": 60.0, "h": 3600.0, "hr": 3600.0, "hour": 3600.0, "d": 86400.0,
}  # fmt: skip
_MM_PER_RESOLUTION_UNIT = {
    RESUNIT.INCH: MM_PER["inch"],
    RESUNIT.CENTIMETER: 10.0,
    RESUNIT.MILLIMETER: 1.0,
    RESUNIT.MICROMETER: 1e-3,
}


@dataclass(frozen=True)
class Calibration:
    spacing: tuple[float, float, float] | None = None
    """Millimetres along the stored x, y and z."""
    unit: str | None = None
    """The key of `MM_PER_UNIT` in which the file gave them."""
    time_step: float | None = None
    """Seconds."""


def read_dpi(page: TiffPage) -> tuple[float, float]:
    """Return the dots per inch along the stored x and y, or zeros."""
    x, y = _resolution(page, missing=0.0)
    unit = page.tags.valueof("ResolutionUnit", RESUNIT.INCH)
    inches = _MM_PER_RESOLUTION_UNIT.get(unit, math.inf) / MM_PER["inch"]
    return x / inches, y / inches


def spacing_in_itk(page: TiffPage) -> tuple[float, float, float]:
    """Return the mm along the stored x, y and z as ITK has them: from a resolution per inch or cm, else 1."""
    known = page.tags.valueof("ResolutionUnit", RESUNIT.INCH) in (RESUNIT.INCH, RESUNIT.CENTIMETER)
    x, y = (MM_PER["inch"] / dots if dots and known else 1.0 for dots in read_dpi(page))
    return x, y, 1.0


def read_calibration(path: Path, file: TiffFile, page: TiffPage, depth: int) -> Calibration:
    if file.series[0].kind == "ome":
        return _from_ome(path, file.ome_metadata or "", depth)
    # tifffile's own description takes ImageJ's keys, and serves the types that neither of the others holds.
    return _from_imagej(path, file.imagej_metadata or (file.shaped_metadata or [{}])[0], page)


def _resolution(page: TiffPage, missing: float) -> tuple[float, float]:
    x, y = (page.tags.valueof(tag, (0, 0))[:2] for tag in ("XResolution", "YResolution"))
    return (x[0] / x[1], y[0] / y[1]) if all((*x, *y)) else (missing, missing)


def _from_imagej(path: Path, entries: Mapping[str, Any], page: TiffPage) -> Calibration:
    unit = entries.get("unit", "pixel")
    x, y = _resolution(page, missing=1.0)
    # ImageJ leaves out a slice spacing of 1, and makes it negative for a stack that was taken downwards.
    lengths = (1 / x, 1 / y, abs(number(entries.get("spacing", 1))))
    units = (unit, entries.get("yunit", unit), entries.get("zunit", unit))
    return _calibration(path, lengths, units, entries.get("finterval"), entries.get("tunit", "s"))


def _from_ome(path: Path, description: str, depth: int) -> Calibration:
    from xml.etree import ElementTree

    pixels = ElementTree.fromstring(description).find(".//{*}Pixels")
    entries = {} if pixels is None else pixels.attrib
    stated = [axis for axis in "XYZ" if f"PhysicalSize{axis}" in entries]
    axes = [axis if axis in stated else "X" for axis in "XYZ"]
    if "X" in stated and (missing := [a.lower() for a in "XYZ"[: 2 + (depth > 1)] if a not in stated]):
        warn(
            "calibration",
            f"{path} gives no voxel size along {' or '.join(missing)}; the size along x stands in.",
        )
    lengths = [number(entries.get(f"PhysicalSize{axis}")) for axis in axes]
    units = [entries.get(f"PhysicalSize{axis}Unit", "µm") if stated else "pixel" for axis in axes]
    return _calibration(
        path, lengths, units, entries.get("TimeIncrement"), entries.get("TimeIncrementUnit", "s")
    )


def _calibration(
    path: Path, lengths: Sequence[float], units: Sequence[Any], interval: Any, time_unit: Any
) -> Calibration:
    time_step = None
    if 0 < number(interval) < math.inf:
        if seconds := _SECONDS_PER_UNIT.get(str(time_unit).lower()):
            time_step = number(interval) * seconds
        else:
            warn(
                "calibration", f"{path} gives its time step in '{time_unit}', an unknown unit; it is ignored."
            )
    names = [unit_name(str(unit)) for unit in units]
    if names[0] in ("pixel", ""):
        return Calibration(time_step=time_step)
    x, y, z = (length * MM_PER_UNIT.get(name, math.nan) for length, name in zip(lengths, names, strict=True))
    if not all(0 < length < math.inf for length in (x, y, z)):
        stated = " x ".join(f"{length:g} {unit}" for length, unit in zip(lengths, units, strict=True))
        warn(
            "calibration",
            f"{path} gives its voxel size as {stated}, which is not a known length; it is ignored.",
        )
        return Calibration(time_step=time_step)
    return Calibration((x, y, z), names[0], time_step)


def unit_name(spelling: str) -> str:
    name = spelling.strip().lower().removesuffix("s").replace("metre", "meter")
    return _UNIT_SPELLINGS.get(name, name)


def number(value: Any) -> float:
    """Descriptions are free text, so what should be a number may be anything."""
    try:
        return float(value)
    except (TypeError, ValueError):
        return math.nan
