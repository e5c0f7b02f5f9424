"""OME-Zarr's attributes, to and from a grid and a meaning.

Scale and translation lead from indices to LPS, which is where ngff-zarr puts a store for ITK.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from warpcli.errors import InputError
from warpcli.geometry.grid import Grid, Shape, Unit, as_shape
from warpcli.geometry.matrices import LPS_FROM_RAS, RAS_FROM_LPS, Array, affine, is_singular
from warpcli.io.family import LABEL_INTENTS
from warpcli.io.image import Image, Meaning
from warpcli.io.units import LONG_NAMES, MICROMETER_SPELLINGS, MM_PER, SECONDS_PER, SHORT_NAMES
from warpcli.io.zarr.channels_and_labels import omero_of
from warpcli.runtime.context import warn

Json = Mapping[str, Any]

_VERSIONS = ("0.4", "0.5", "0.6")
# The specification only recommends its names, and these are met too.
_SPELLINGS = LONG_NAMES | dict.fromkeys(MICROMETER_SPELLINGS, "micrometer") | {
    "s": "second", "sec": "second", "ms": "millisecond", "min": "minute", "h": "hour",
}  # fmt: skip
# For each axis of LPS, the anatomical orientation (RFC 4) that runs along it, and the one against it.
_ORIENTATIONS = (
    ("right-to-left", "left-to-right"),
    ("anterior-to-posterior", "posterior-to-anterior"),
    ("inferior-to-superior", "superior-to-inferior"),
)
_DIRECTIONS = {
    name: sign * np.eye(3)[axis]
    for axis, names in enumerate(_ORIENTATIONS)
    for name, sign in zip(names, (1, -1), strict=True)
}


class Axis(NamedTuple):
    """Index `i` lies at `scale i + translation`."""

    scale: float = 1.0
    translation: float = 0.0
    unit: str | None = None
    orientation: str | None = None


@dataclass(frozen=True)
class ZarrMeaning(Meaning):
    """Adds the OME-Zarr metadata that is kept only if the output is a Zarr store too."""

    time: Axis | None = None
    omero: Json | None = None
    """The channels' names, colours and display ranges."""
    image_label: Json | None = None
    """The labels' colours and properties."""


@dataclass(frozen=True)
class Level:
    """One array of a pyramid. `axes` are in its order, by their letters from `tczyx`."""

    path: str
    axes: dict[str, Axis]


def ome_attributes(attributes: Json) -> Json:
    """Version 0.5 keeps under one key what 0.4 has at the top."""
    inner = attributes.get("ome")
    return inner if isinstance(inner, dict) else attributes


def read_levels(name: str, attributes: Json) -> list[Level]:
    """The levels of a group's first pyramid, finest first."""
    try:
        ome = ome_attributes(attributes)
        pyramid = ome["multiscales"][0]
        version = str(ome.get("version", pyramid.get("version", "0.4")))
        # Drafts of 0.6 were written for years, as 0.6.dev4 or 0.6rc0.
        if version not in _VERSIONS and not version.startswith(("0.6.dev", "0.6rc")):
            raise InputError(
                f"{name} is OME-Zarr {version}, but warpcli reads {', '.join(_VERSIONS)}.",
                hint="Convert it, for example with ngff-zarr.",
            )
        if not pyramid["datasets"]:
            raise ValueError("'datasets' is empty")
        if "coordinateSystems" in pyramid:
            pyramid = _in_own_system(name, pyramid)
        return [_level(pyramid, dataset) for dataset in pyramid["datasets"]]
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError) as error:
        cause = f"the key {error} is missing" if isinstance(error, KeyError) else error
        raise InputError(
            f"{name} has 'multiscales' metadata that cannot be used: {cause}.",
            hint="Correct it by the OME-Zarr specification, or write the store again.",
        ) from error


def _system_name(end: Json | str) -> str | None:
    """Return the coordinate system at one end of a transformation; None if it is another group's."""
    return end if isinstance(end, str) else None if end.get("path") else end["name"]


def _in_own_system(name: str, pyramid: Json) -> Json:
    """Return a pyramid of 0.6 in the form of 0.5, in the coordinate system that its levels lead to."""
    systems = {system["name"]: system["axes"] for system in pyramid["coordinateSystems"]}
    own, *others = {
        _system_name(step["output"]) if "output" in step else next(iter(systems))
        for dataset in pyramid["datasets"]
        for step in dataset["coordinateTransformations"]
    }
    if others or own not in systems:
        raise ValueError("its levels do not lead to one of its 'coordinateSystems'")
    for step in pyramid.get("coordinateTransformations") or ():
        ends = [_system_name(step[end]) for end in ("input", "output") if step.get(end)]
        if step["type"] != "identity" and None not in ends:
            warn(
                "placement",
                f"{name} is placed in its coordinate system '{own}'. It also holds a transformation of type "
                f"'{step['type']}' to or from another, which is not applied: give it with -t if it is meant.",
            )
    return {"axes": systems[own], "datasets": pyramid["datasets"]}


def holds_vectors(attributes: Json) -> bool:
    """Whether an image of 0.6 is marked as a field, whose components are then in the order of its axes."""
    systems = ome_attributes(attributes)["multiscales"][0].get("coordinateSystems", ())
    kinds = {axis.get("type") for system in systems for axis in system["axes"]}
    return bool(kinds & {"displacement", "coordinate"})


def _flattened(steps: Sequence[Json]) -> Iterator[Json]:
    for step in steps:
        yield from _flattened(step["transformations"]) if step["type"] == "sequence" else [step]


def _letters(axes: Sequence[Json]) -> str:
    by_type = {"time": "t", "channel": "c", "space": "s"}
    by_name = {"t": "t", "x": "s", "y": "s", "z": "s"}
    names = [str(axis["name"]).lower() for axis in axes]
    kinds = [
        by_type.get(axis["type"], "c") if axis.get("type") else by_name.get(name, "c")
        for axis, name in zip(axes, names, strict=True)
    ]
    space = [name for name, kind in zip(names, kinds, strict=True) if kind == "s"]
    if len(space) not in (2, 3) or max(kinds.count("t"), kinds.count("c")) > 1:
        raise ValueError(
            f"its axes are {', '.join(names)}, not 2 or 3 of space with at most one each of time and channel"
        )
    usual = "zyx"[-len(space) :]
    letters = iter(space if set(space) == set(usual) else usual)
    return "".join(next(letters) if kind == "s" else kind for kind in kinds)


def _level(pyramid: Json, dataset: Json) -> Level:
    axes = pyramid["axes"]
    scale, translation = np.ones(len(axes)), np.zeros(len(axes))
    steps = (*dataset["coordinateTransformations"], *(pyramid.get("coordinateTransformations") or ()))
    for step in _flattened(steps):
        if (kind := step["type"]) == "identity":
            continue
        if kind not in ("scale", "translation"):
            raise ValueError(f"a transformation is of type '{kind}', not a scale or a translation")
        numbers = np.array(step[kind], float)
        if numbers.shape != scale.shape or not np.isfinite(numbers).all():
            raise ValueError(f"the {kind} {step[kind]} is not a number for each of its {len(axes)} axes")
        if kind == "scale":
            scale, translation = scale * numbers, translation * numbers
        else:
            translation = translation + numbers
    described = {
        letter: Axis(float(size), float(start), _unit_name(axis), _orientation(axis))
        for letter, axis, size, start in zip(_letters(axes), axes, scale, translation, strict=True)
    }
    if flat := [letter for letter, axis in described.items() if letter in "zyx" and not axis.scale]:
        raise ValueError(f"its scale along {flat[0]} is 0")
    return Level(str(dataset["path"]), described)


def _unit_name(axis: Json) -> str | None:
    name = str(axis.get("unit") or "").strip().replace("metre", "meter")
    name = name.lower().removesuffix("s") if len(name) > 2 else name
    return None if name in ("", "pixel") else _SPELLINGS.get(name, name)


def _orientation(axis: Json) -> str | None:
    stated = axis.get("orientation")
    return str(stated["value"]) if stated else None


def _units(name: str, space: Sequence[Axis]) -> tuple[Unit, ...]:
    stated = [axis.unit for axis in space if axis.unit]
    if unknown := [unit for unit in stated if unit not in MM_PER]:
        raise InputError(
            f"{name} has an axis in '{unknown[0]}', which is not a known length.",
            hint="Give it a unit of the OME-Zarr specification, such as micrometer.",
        )
    if not stated:
        return (Unit(None, 1.0),) * len(space)
    if len(stated) < len(space):
        warn(
            "calibration",
            f"{name} gives a unit for only some axes of space; {stated[0]} stands in for the others.",
        )
    return tuple(Unit(unit, MM_PER[unit]) for unit in (axis.unit or stated[0] for axis in space))


def _directions(name: str, space: Sequence[Axis]) -> Array:
    ndim = len(space)
    if not any(axis.orientation for axis in space):
        return np.eye(ndim)
    directions = np.array([_DIRECTIONS.get(axis.orientation or "", np.zeros(3))[:ndim] for axis in space]).T
    if is_singular(affine(directions)):
        warn(
            "placement",
            f"{name} has anatomical orientations that do not place its axes in LPS; they are ignored.",
        )
        return np.eye(ndim)
    return directions


def grid_of(name: str, level: Level, sizes: Sequence[int]) -> Grid:
    """`sizes` are (x, y[, z])."""
    space = [level.axes[letter] for letter in "xyz"[: len(sizes)]]
    units = _units(name, space)
    spacing, origin = np.array([(axis.scale, axis.translation) for axis in space]).T * [u.mm for u in units]
    matrix = RAS_FROM_LPS @ affine(_directions(name, space) * spacing, origin)
    return Grid(as_shape(sizes), matrix, len(sizes), "calibrated", units=units)


def meaning_of(attributes: Json, level: Level, grid: Grid) -> ZarrMeaning:
    ome, time = ome_attributes(attributes), level.axes.get("t")
    omero, image_label = (
        e if isinstance(e := ome.get(key), dict) else None for key in ("omero", "image-label")
    )
    seconds = time and time.scale * SECONDS_PER.get(time.unit or "", 0)
    return ZarrMeaning(
        intent=0 if image_label is None else LABEL_INTENTS[0],
        time_step=seconds if seconds and seconds > 0 else None,
        length_unit=SHORT_NAMES.get(grid.units[0].name or ""),
        time=time,
        omero=omero,
        image_label=image_label,
    )


def root_attributes(image: Image, level_factors: Sequence[Shape]) -> tuple[dict[str, Any], tuple[str, ...]]:
    """Return the root group's attributes in version 0.5, and the arrays' dimension names.

    Level `n` is the array named `n`. Each of its voxels stands for a block of `level_factors[n]` (x, y, z)
    of the image's, and lies in that block's middle. This warns of a grid that a store cannot place.
    """
    axes: dict[str, Axis] = {}
    if "t" in image.axes or image.frames > 1:
        axes["t"] = _time_axis(image.meaning)
    if "c" in image.axes or image.channels > 1:
        axes["c"] = Axis()
    axes |= reversed(list(zip("xyz", _space_axes(image), strict=False)))
    pyramid = {
        "name": "image",
        "axes": [_axis_entry(letter, axis) for letter, axis in axes.items()],
        "datasets": [_dataset_entry(str(n), axes, factors) for n, factors in enumerate(level_factors)],
    }
    return {"ome": {"version": "0.5", "multiscales": [pyramid], **_value_entries(image)}}, tuple(axes)


def _time_axis(meaning: Meaning) -> Axis:
    if isinstance(meaning, ZarrMeaning) and meaning.time:
        return meaning.time
    return Axis(meaning.time_step, unit="second") if meaning.time_step else Axis()


def _space_axes(image: Image) -> list[Axis]:
    """Along (x, y[, z])."""
    grid, ndim = image.grid, image.grid.ndim
    if grid.kind == "plain":
        return [Axis()] * ndim
    name = LONG_NAMES.get(image.meaning.length_unit or "", "millimeter")
    units = grid.units or (Unit(name, MM_PER[name]),) * ndim
    lps_from_index = LPS_FROM_RAS @ grid.world_from_index
    spacing, origin = grid.spacing[:ndim], lps_from_index[:ndim, 3]
    directions = lps_from_index[:ndim, :ndim] / spacing
    nearest = directions.round()
    orientations: Sequence[str | None] = [None] * ndim
    if grid.oblique:
        warn(
            "metadata",
            "The output's grid is oblique, which OME-Zarr cannot say: the store keeps the voxel size, and "
            "loses its place in the world. Write a NIfTI file, or warp onto a straight grid with -r.",
        )
        origin = np.zeros(ndim)
    elif not np.array_equal(nearest, np.eye(ndim)):
        orientations = [_ORIENTATIONS[np.abs(along).argmax()][int(along.sum() < 0)] for along in nearest.T]
        if grid.anatomical:
            warn(
                "viewers",
                f"The output's axes run {', '.join(map(str, orientations))}. The store says so in its axes' "
                "'orientation'; a viewer that knows only scale and translation shows it mirrored or turned.",
            )
    return [
        Axis(size / unit.mm, start / unit.mm, unit.name, orientation)
        for size, start, unit, orientation in zip(spacing, origin, units, orientations, strict=False)
    ]


def _axis_entry(letter: str, axis: Axis) -> dict[str, Any]:
    entry: dict[str, Any] = {"name": letter, "type": {"t": "time", "c": "channel"}.get(letter, "space")}
    if axis.unit:
        entry["unit"] = axis.unit
    if axis.orientation:
        entry["orientation"] = {"type": "anatomical", "value": axis.orientation}
    return entry


def _dataset_entry(path: str, axes: Mapping[str, Axis], factors: Shape) -> dict[str, Any]:
    factor = dict(zip("xyz", factors, strict=True))
    scale = [axis.scale * factor.get(letter, 1) for letter, axis in axes.items()]
    translation = {letter: axis.translation for letter, axis in axes.items()}
    for letter in axes.keys() & factor.keys():
        # A translation is the first voxel's place in LPS, whichever way its own axis runs.
        axis = axes[letter]
        along = _DIRECTIONS[axis.orientation] if axis.orientation else np.eye(3)["xyz".index(letter)]
        translation["xyz"[np.abs(along).argmax()]] += along.sum() * axis.scale * (factor[letter] - 1) / 2
    steps = {"scale": scale, "translation": list(translation.values())}
    # The way through mm leaves noise in the last digits.
    entries = [{"type": kind, kind: [float(f"{x:.14g}") + 0.0 for x in step]} for kind, step in steps.items()]
    return {"path": path, "coordinateTransformations": entries}


def _value_entries(image: Image) -> dict[str, Any]:
    meaning, entries = image.meaning, {}
    omero, labels = (meaning.omero, meaning.image_label) if isinstance(meaning, ZarrMeaning) else (None, None)
    omero = omero or omero_of(image)
    if omero and isinstance(omero.get("channels"), list) and len(omero["channels"]) == image.channels:
        # The default slice is one of the input's.
        entries["omero"] = {key: value for key, value in omero.items() if key not in ("version", "rdefs")}
    if meaning.intent in LABEL_INTENTS and image.dtype.kind in "iu":
        # Its source is a path from the input.
        entries["image-label"] = {k: v for k, v in (labels or {}).items() if k not in ("version", "source")}
    return entries
