"""An image that lies in several files is one job, however many of them a glob or the shell has named."""

import os
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from warpcli.errors import InputError
from warpcli.io.dicom.recognising import is_dicom_file, is_image, start_of
from warpcli.io.file_names import data_files_of, split_path
from warpcli.io.folders import visible_files
from warpcli.jobs.planning.input_patterns import Match


def whole_images(matches: Sequence[Match]) -> list[Match]:
    """Leave out the data files of detached headers, and put a DICOM series' folder in place of its slices."""
    data_files = {name for match in matches for name in data_files_of(match.path)}
    # A pattern that captures each slice's name asks for a job for each.
    alike = defaultdict(list)
    for path, values, _ in matches:
        if is_dicom_file(path):
            alike[split_path(path)[0], tuple(values.items())].append(path)
    folder_of: dict[str, str] = {}
    for (folder, _), paths in alike.items():
        if len(paths := list(dict.fromkeys(paths))) > 1 and _are_whole_series(folder or ".", paths):
            folder_of |= dict.fromkeys(paths, folder or ".")
    return [
        match._replace(path=folder_of[match.path]) if match.path in folder_of else match
        for match in matches
        if match.path not in data_files
    ]


def _are_whole_series(folder: str, paths: Sequence[str]) -> bool:
    """False if each file is an image of its own. Only some of a series' slices are refused."""
    from warpcli.io.image_files import input_family

    # pydicom is an extra, and this says so if it is missing.
    input_family(Path(paths[0]))
    from warpcli.io.dicom.series import slices_of_one_series

    if not (slices := slices_of_one_series(map(Path, paths))):
        return False
    named = {split_path(path)[1] for path in paths}
    for file in visible_files(Path(folder)):
        if file.name not in named and is_image(start_of(file)):
            raise InputError(
                f"{slices[0]} and {slices[1]} are slices of one DICOM series, but the inputs leave out "
                f"{file.name} of their folder.",
                hint=f"Name the folder, with --series if it holds several. To warp each slice by itself, "
                f"capture its name: '{os.path.join(folder, '{slice}')}'.",
            )
    return True
