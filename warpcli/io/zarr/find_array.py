"""Find the array that a path and a level name in a Zarr store, and the OME metadata that describes it."""

import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import zarr

from warpcli.errors import InputError
from warpcli.io import stored_values
from warpcli.io.file_names import natural_order
from warpcli.io.read_errors import damaged, reading
from warpcli.io.registry import family_of
from warpcli.io.zarr.chunk_reading import StrictLocalStore, ZarrArray
from warpcli.io.zarr.ome_metadata import Json, Level, ome_attributes, read_levels
from warpcli.runtime.files_read import note_read
from warpcli.runtime.limits import LONGEST_ZARR_SIDE, MOST_ZARR_SAMPLES

_METADATA = ("zarr.json", ".zgroup", ".zarray", ".zattrs")


@dataclass(frozen=True)
class FoundArray:
    """One array of a store. If it is a level of an OME-Zarr image, `group` is that image's folder."""

    path: Path
    array: ZarrArray
    level: Level | None = None
    """None for a plain array."""
    group: Path | None = None
    attributes: Json = field(default_factory=dict)
    """The attributes of `group`."""


def _has_metadata(path: Path) -> bool:
    return any(os.path.lexists(path / name) for name in _METADATA[:3])


@contextmanager
def _reading_metadata(path: Path) -> Iterator[None]:
    # Only these decide the grid, and a stamp of the whole folder would look at every chunk.
    for name in _METADATA:
        note_read(path / name)
    try:
        yield
    except Exception as error:
        raise damaged(f"The Zarr metadata of {path} cannot be read", error, "the store") from error


def _open(path: Path) -> "zarr.Group | ZarrArray":
    if not os.path.isdir(path):  # noqa: PTH112 (pathlib raises on an overlong name)
        with reading(path, "a Zarr store"):
            raise ValueError("it is a file, where a store is a folder")
    if not _has_metadata(path):
        raise InputError(
            f"{path} is unfinished, or no Zarr store: it has no zarr.json, .zgroup or .zarray.",
            hint="If warpcli was interrupted while writing it, run that command again with --resume.",
        )
    with _reading_metadata(path):
        newer = os.path.lexists(path / "zarr.json")
        return zarr.open(
            store=StrictLocalStore(path, read_only=True), mode="r", zarr_format=3 if newer else 2
        )


def _require_sound_sizes(path: Path, array: ZarrArray) -> None:
    """The messages leave the numbers out, as JSON lets one have any number of digits."""
    hint = "Correct its metadata, or write the store again."
    if max(array.shape, default=0) > LONGEST_ZARR_SIDE or math.prod(array.shape) > MOST_ZARR_SAMPLES:
        raise InputError(
            f"{path} claims a shape beyond the {LONGEST_ZARR_SIDE:,} a side and {MOST_ZARR_SAMPLES:.0e} "
            "samples that an array may have.",
            hint,
        )
    if not all(0 < side <= LONGEST_ZARR_SIDE for side in (*array.chunks, *(array.shards or ()))):
        raise InputError(f"{path} has chunks with a side that is not from 1 to {LONGEST_ZARR_SIDE:,}.", hint)


def _checked(found: FoundArray) -> FoundArray:
    path, array = found.path, found.array
    stored_values.require_samples(str(path), array.shape, array.dtype)
    _require_sound_sizes(path, array)
    if found.level and len(found.level.axes) != array.ndim:
        raise InputError(
            f"{path} has {array.ndim} axes, but the metadata of {found.group} names {len(found.level.axes)}.",
            hint="Correct its 'axes', or write the store again.",
        )
    # Every chunk would pass for one that was never written.
    if getattr(array.metadata, "dimension_separator", "") == "." and any(
        entry.name.isdigit() and entry.is_dir() for entry in os.scandir(path) if array.ndim > 1
    ):
        raise InputError(
            f"{path} keeps its chunks in nested folders, but its .zarray does not say so.",
            hint='Add "dimension_separator": "/" to that file.',
        )
    return found


def _of_level(group: Path, attributes: Json, level: Level) -> FoundArray:
    path = group / level.path
    array = _open(path) if _has_metadata(path) else None
    if not isinstance(array, zarr.Array):
        raise InputError(
            f"{group} lists the level '{level.path}', but holds no such array.",
            hint="Copy or make the store again, or pick another level with --level.",
        )
    return _checked(FoundArray(path, array, level, group, attributes))


def _as_level(path: Path) -> FoundArray | None:
    """If the array at `path` is a level of an image in a folder above it, return it as that level."""
    if family_of(path):
        return None
    for group in path.parents:
        attributes = _open(group).attrs.asdict() if _has_metadata(group) else {}
        if "multiscales" in ome_attributes(attributes):
            for level in read_levels(str(group), attributes):
                if group / level.path == path:
                    return _of_level(group, attributes, level)
        if family_of(group):
            break
    return None


def _no_image(path: Path, members: list[str]) -> InputError:
    return InputError(
        f"{path} is a Zarr group with no 'multiscales', so not one image.",
        hint=f"Name one inside it, as in {path / members[0]}; it holds {', '.join(members[:8])}"
        f"{' and more' * (len(members) > 8)}."
        if members
        else "Give an OME-Zarr image, or a Zarr array.",
    )


def find_array(path: Path, level: int = 0) -> FoundArray:
    """Open a plain array, or one level of an OME-Zarr image."""
    opened = _open(path)
    if isinstance(opened, zarr.Array):
        if level:
            raise InputError(f"{path} is one array, with no level {level}.", hint="Leave out --level.")
        return _as_level(path) or _checked(FoundArray(path, opened))
    attributes = opened.attrs.asdict()
    if "multiscales" not in (ome := ome_attributes(attributes)):
        members = sorted((inner.name for inner in path.iterdir() if _has_metadata(inner)), key=natural_order)
        if "bioformats2raw.layout" in ome and [name for name in members if name != "OME"] == ["0"]:
            return find_array(path / "0", level)
        raise _no_image(path, members)
    levels = read_levels(str(path), attributes)
    if level >= len(levels):
        raise InputError(
            f"{path} has no level {level}.", hint=f"Give --level from 0, the finest, to {len(levels) - 1}."
        )
    return _of_level(path, attributes, levels[level])


def pyramid_of(found: FoundArray) -> list[FoundArray]:
    """Return every level of the image that `found` belongs to; none for a plain array."""
    if found.group is None:
        return []
    levels = read_levels(str(found.group), found.attributes)
    return [
        _of_level(found.group, found.attributes, level)
        for level in levels
        if _has_metadata(found.group / level.path)
    ]
