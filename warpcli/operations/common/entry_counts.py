"""Refuse a transform whose entries, one for each frame, slice or channel, do not fit the job."""

from collections.abc import Sequence

from warpcli.errors import InputError
from warpcli.geometry.grid import Grid
from warpcli.geometry.maps import EntryAxis, MapLike, as_map, entry_count
from warpcli.geometry.planes import slice_read
from warpcli.io.image import Image
from warpcli.runtime.plurals import counted


def _check_count(maps: Sequence[MapLike], axis: EntryAxis, counts: dict[EntryAxis, int], name: str) -> None:
    for part in map(as_map, maps):
        if (count := part.entry_count(axis)) not in (1, counts[axis]):
            fitting = " or ".join(f",per={other}" for other, its in counts.items() if its == count)
            raise InputError(
                f"{part.name} holds {count} transforms, one for each {axis}, "
                f"but {name} has {counted(counts[axis], axis)}.",
                hint=f"Give one for each {axis}, or a single one for them all."
                + (f" The count fits {fitting}." if fitting else ""),
            )


def check_frames(maps: Sequence[MapLike], frames: int, name: str) -> None:
    _check_count(maps, "frame", {"frame": frames}, name)


def check_slices(maps: Sequence[MapLike], grid: Grid | None, name: str) -> None:
    if grid is None and entry_count(maps, "slice") > 1:
        raise InputError("per=slice needs the stack whose slices move.", hint="Name it with --source.")
    _check_count(maps, "slice", {"slice": grid.shape[2] if grid else 1}, name)


def check_entries(maps: Sequence[MapLike], image: Image) -> None:
    counts: dict[EntryAxis, int] = {
        "frame": image.frames,
        "slice": image.grid.shape[2],
        "channel": image.channels,
    }
    for axis in counts:
        _check_count(maps, axis, counts, image.name)
    if image.meaning.complex:
        refuse_per_channel(maps, f"{image.name} is complex")


def refuse_per_channel(maps: Sequence[MapLike], reason: str) -> None:
    for part in map(as_map, maps):
        if (count := part.entry_count("channel")) > 1:
            raise InputError(
                f"{part.name} holds {count} transforms, one for each channel, but {reason}.",
                hint="Give only the transform of one channel, or move the channels with apply first.",
            )


def refuse_mixed_slices(maps: Sequence[MapLike], source: Grid, target: Grid) -> None:
    """Two slices that move differently cannot be read at one position."""
    by_index = [target.world_from_index, *maps, source.index_from_world]
    if entry_count(maps, "slice") > 1 and slice_read(by_index) is None:
        raise InputError(
            "Under per=slice each plane moves by itself, but the output's grid lies between the planes.",
            hint="Keep z as it is, with two numbers for --shape or --spacing, and resample it afterwards.",
        )
