"""Refuse a sidecar that would replace another output, or a file that the job reads."""

import os
from collections.abc import Mapping
from itertools import combinations
from pathlib import Path
from typing import Any

from warpcli.errors import InputError
from warpcli.io.file_names import data_files_of, header_of
from warpcli.io.same_names import covers
from warpcli.runtime.context import current_job


def _as_written(path: str | os.PathLike[str]) -> Path:
    """Writing replaces a final link, and not what it leads to. A pair of files goes by its header."""
    name = Path(header_of(os.fspath(path)))
    return Path(os.path.realpath(name.parent), name.name)


def _replaces(output: Path, name: str | Path) -> bool:
    """Whether writing `output` would take away the file `name`, or the one that it links to."""
    return any(covers(_as_written(output), _as_written(file)) for file in (name, os.path.realpath(name)))


def check_sidecar_names(
    output: Path | None, sidecars: Mapping[str, Path], options: Mapping[str, Any], image: str | None
) -> None:
    """`sidecars` are by their options, and `image` names the input, which only the output may replace."""
    for earlier, later in combinations(filter(None, (output, *sidecars.values())), 2):
        data = ({*data_files_of(str(_as_written(path)))} for path in (earlier, later))
        if _replaces(later, earlier) or set.intersection(*data):
            raise InputError("Two of the outputs are the same file.", hint="Give each its own name.")
    watch = current_job().watch
    for option, path in sidecars.items():
        for name in list(watch.inputs) if watch else ():
            # A series that is warped in place takes its b-vectors with it.
            own = option == "bvecs" and Path(name) == Path(options["bvecs"][0])
            if own and output and image and _replaces(output, image):
                continue
            if os.path.lexists(name) and _replaces(path, name):
                raise InputError(
                    f"--{option} {path} would replace {name}, which this job reads.",
                    hint="Give it another name.",
                )
