"""The image behind a `Result`. Neither kind holds on to the job's inputs, and both can be pickled."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from warpcli.errors import InputError
from warpcli.geometry.matrices import Array
from warpcli.io.arrays.in_memory import to_array, with_array
from warpcli.io.image import ArrayReader, Image, ReadOptions
from warpcli.io.image_files import open_image
from warpcli.io.memory_maps import mapping_of
from warpcli.runtime.context import dropping_warnings
from warpcli.runtime.file_stamps import Stamp, stamp
from warpcli.runtime.memory import budget


def _described(image: Image) -> Image:
    """The image without its reader, which would hold on to the input and the fields."""
    return replace(image, reader=ArrayReader(np.empty(0)))


class ImageInMemory:
    def __init__(self, image: Image) -> None:
        self.description, self._array = _described(image), to_array(image)

    def array(self) -> Array:
        return self._array

    @property
    def image(self) -> Image | None:
        return with_array(self.description, self._array)


class ImageInFile:
    """An output, read back only if it is asked for, and only while it is the file that was written."""

    def __init__(self, path: Path, image: Image, channels: str | None) -> None:
        self._path, self._channels = path.absolute(), channels
        self.description, self._identity = _described(image), self._identity_now()

    def _identity_now(self) -> tuple[Stamp, int]:
        found = stamp(self._path, deep=False)
        return found, self._path.stat().st_ino if found else 0

    def _require_unchanged(self) -> None:
        if self._identity_now() != self._identity:
            raise InputError(
                f"{self._path} has been changed or removed since this result was written to it.",
                hint="Take .data before that, or give each result a file of its own.",
            )

    @property
    def image(self) -> Image:
        self._require_unchanged()
        written = self.description
        first = written.axes.lstrip("t").startswith("c") or self._channels == "first"
        options = ReadOptions(
            written.grid.ndim, "first" if first else "last", written.meaning.palette is not None
        )
        # The job that wrote it has given its warnings.
        with dropping_warnings():
            found = open_image(self._path, options)
        alike = (found.frames, found.channels) == (written.frames, written.channels)
        return (
            replace(written, reader=found.reader, dtype=found.dtype)
            if alike
            else replace(found, grid=written.grid)
        )

    def array(self) -> Array:
        image = self.image
        self.description, array = _described(image), to_array(image)
        if mapping_of(array) is not None and array.nbytes <= budget():
            # A mapped array would change with the file.
            array = array.copy("K")
        self._require_unchanged()
        return array
