"""A folder that holds a transform for each frame, as MCFLIRT writes."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from warpcli.errors import InputError
from warpcli.geometry.grid import Grid
from warpcli.geometry.maps import MapLike, for_frames, frame_count
from warpcli.io.file_names import natural_order
from warpcli.io.read_errors import reading
from warpcli.io.registry import is_store
from warpcli.transforms.link import Ends, Link


def is_frame_folder(path: Path) -> bool:
    return os.path.isdir(path) and not is_store(path)  # noqa: PTH112 (pathlib raises on an overlong name)


def frame_files(folder: Path) -> list[Path]:
    """Return the folder's files in the order of their frames."""
    with reading(folder, "a folder of transforms"):
        files = [path for path in folder.iterdir() if not path.name.startswith(".")]
    files.sort(key=lambda path: natural_order(path.name))
    # A stray file would shift every later frame's transform.
    patterns = {re.sub(r"[0-9]+", "N", path.name) for path in files}
    if len(patterns) != 1:
        names = " and ".join(sorted(patterns)[:4])
        raise InputError(
            f"{folder} holds files named like {names}." if files else f"{folder} is empty.",
            hint="Keep one transform for each frame there, with names that differ only in their numbers.",
        )
    return files


def _alike(a: Grid | None, b: Grid | None) -> bool:
    return a.same_as(b) if a and b else a is b


def joined(links: Sequence[Link], folder: Path) -> Link:
    """Return one link for the whole series, given the link of each frame."""
    first = links[0]
    if first.for_scan:
        raise InputError(f"{folder} is a folder, but a {first.kind} is one file.", hint="Name that file.")
    for link in links:
        same_grids = _alike(link.source, first.source) and _alike(link.target, first.target)
        if (link.format, link.kind) != (first.format, first.kind) or not same_grids:
            raise InputError(
                f"{folder} mixes transforms of different kinds, or for different grids.",
                hint="Keep one transform for each frame there, all from the same registration.",
            )

    def maps(ends: Ends) -> list[MapLike]:
        entries = [link.maps(ends) for link in links]
        if any(frame_count(entry) > 1 for entry in entries):
            raise InputError(f"The files of {folder} hold several frames each.", hint="Name one of them.")
        return for_frames(entries, str(folder))

    return replace(
        first,
        kind=f"{first.kind} for each of {len(links)} frames" if len(links) > 1 else first.kind,
        maps=maps,
        ndim=next((link.ndim for link in links if link.ndim), None),
        stays=len(links) > 1 and first.tool.series_keeps_grid,
    )
