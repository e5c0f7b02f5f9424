"""Units of length and time, by the names that OME-Zarr gives them."""

_POWERS = {
    "yocto": -24, "zepto": -21, "atto": -18, "femto": -15, "pico": -12, "nano": -9, "micro": -6,
    "milli": -3, "centi": -2, "deci": -1, "": 0, "hecto": 2, "kilo": 3, "mega": 6, "giga": 9,
    "tera": 12, "peta": 15, "exa": 18, "zetta": 21, "yotta": 24,
}  # fmt: skip
MM_PER = {f"{prefix}meter": 10.0 ** (power + 3) for prefix, power in _POWERS.items()} | {
    "angstrom": 1e-7, "inch": 25.4, "foot": 304.8, "yard": 914.4, "mile": 1609344.0, "parsec": 3.0857e19,
}  # fmt: skip
SECONDS_PER = {f"{prefix}second": 10.0**power for prefix, power in _POWERS.items()} | {
    "minute": 60.0, "hour": 3600.0, "day": 86400.0,
}  # fmt: skip
LONG_NAMES = {
    "pm": "picometer", "angstrom": "angstrom", "nm": "nanometer", "um": "micrometer",
    "mm": "millimeter", "cm": "centimeter", "inch": "inch", "m": "meter",
}  # fmt: skip
"""The keys are the units that a TIFF may state, and that `Meaning.length_unit` holds."""
SHORT_NAMES = {long: short for short, long in LONG_NAMES.items()}
MICROMETER_SPELLINGS = ("µm", "\N{GREEK SMALL LETTER MU}m", "micron")
