"""List a folder that is one image."""

import os
from pathlib import Path

from warpcli.errors import InputError
from warpcli.io.file_names import natural_order


def cannot_list(folder: str | Path, error: OSError) -> InputError:
    return InputError(f"{folder} cannot be listed: {error.strerror}.", "Check its permissions.")


def visible_files(folder: Path) -> list[Path]:
    """Return its files in natural order, without hidden ones and without looking into its folders."""
    try:
        with os.scandir(folder) as entries:
            names = [entry.name for entry in entries if entry.name[0] != "." and not entry.is_dir()]
    except OSError as error:
        raise cannot_list(folder, error) from None
    # The first sort settles names that the second holds equal, such as 1 and 01.
    return [folder / name for name in sorted(sorted(names), key=natural_order)]
