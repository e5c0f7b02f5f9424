"""Deliver a job's image: to a file, to memory, or for a dry run only in words. Its sidecars go with it."""

import math
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from warpcli.engines.interface import KERNELS
from warpcli.errors import InputError
from warpcli.geometry.grid import Shape, show_shape
from warpcli.geometry.matrices import Array
from warpcli.io.acquisition import Acquisition
from warpcli.io.atomic_writes import check_folder
from warpcli.io.image import Image, WriteOptions
from warpcli.io.image_files import check_writable, require_family, write_image
from warpcli.io.losses import note_late_losses
from warpcli.io.registry import family_of, is_store_name
from warpcli.operations.common.describe import describe_image, in_words
from warpcli.operations.common.result import Result
from warpcli.operations.common.result_image import ImageInFile, ImageInMemory
from warpcli.resample.locator import Locator
from warpcli.runtime.machine import usable_cores
from warpcli.runtime.memory import require_memory, show_size

# An output that the disk could not hold even if it shrank this much comes from a mistake.
_LIKELY_RATIO = 100


def write_options(options: Mapping[str, Any]) -> WriteOptions:
    given = {
        key: options[key]
        for key in ("overwrite", "quality", "compression", "channels", "levels")
        if key in options
    }
    labels = KERNELS[options.get("interp", "linear")].copies
    return WriteOptions(threads=options["threads"] or usable_cores(), labels=labels, **given)


class Output:
    """A file, or with no `path` an array. A sidecar is a file that is written after it, such as a preview."""

    def __init__(self, path: Path | None, options: Mapping[str, Any]) -> None:
        self.path, self.options = path, options
        # Only a copy sets these: see `kept_as_stored.py`.
        self.acquisition: Acquisition | None = None
        self.scaling: tuple[float, float] | None = None
        self._sidecars: dict[str, tuple[Path, Callable[[], None]]] = {}
        asked = {"levels": (options["levels"] or 1) > 1} | {
            key: options.get(key) for key in ("resume", "scheduler")
        }
        for key in filter(asked.get, asked) if not is_store_name(path) else ():
            raise InputError(
                f"--{key} needs a Zarr output, which {path or 'an array in memory'} is not.",
                hint=f"End the output's name in .ome.zarr, or leave out --{key}.",
            )

    @property
    def may_replace(self) -> bool:
        """Whether files that are in the way are no reason to refuse the job."""
        return bool(self.options["overwrite"] or self.options["dry_run"])

    @contextmanager
    def setting_up(self) -> Iterator[Mapping[str, Any]]:
        """Surround the setting up of the job, and yield the options with which to do that."""
        yield self.options

    def settle_fill(self, fill: Array) -> None:
        """Take note of the fill's values, for an output that other processes compute."""

    def read_back(self, image: Image) -> tuple[Image, Shape] | None:
        """Return a reader of the written output and its chunks' shape, if the preview must read that.

        It must where blocks are made by other processes. None means that it can watch them being made.
        """
        return None

    def add_sidecar(self, option: str, path: Path, write: Callable[[], None]) -> None:
        self._sidecars[option] = path, write

    def _write(self, path: Path, image: Image) -> None:
        options = replace(write_options(self.options), scaling=self.scaling, acquisition=self.acquisition)
        write_image(path, image, options)

    def _amend(self, details: dict[str, Any], locator: Locator) -> None:
        """Add what is known only once the samples have been made."""
        details |= locator.report()

    def deliver(self, image: Image, details: dict[str, Any], locator: Locator) -> Result:
        """Refuse whatever could not be written; then compute the image, and write it and its sidecars."""
        path, sidecars = self.path, [file for file, _ in self._sidecars.values()]
        image = replace(image, meaning=replace(image.meaning, acquisition=self.acquisition))
        if sidecars:
            from warpcli.operations.common.sidecar_names import check_sidecar_names

            named = dict(zip(self._sidecars, sidecars, strict=True))
            check_sidecar_names(path, named, self.options, details.get("input"))
        for file in sidecars:
            check_folder(file.parent)
        details |= {option: str(file) for option, (file, _) in self._sidecars.items()}
        if path:
            if is_store_name(path):
                from warpcli.io.zarr.layout import Layout

                details["levels"] = len(Layout.of(image, self.options["levels"]).factors)
            check_writable(path, image, self.may_replace)
        _require_room(image, path)
        details |= {"output": path and str(path)} | describe_image(image)
        details |= dict(zip(("slope", "intercept"), self.scaling or (), strict=False))
        if self.options["dry_run"]:
            result = Result(details, in_words(details), grid=image.grid)
        else:
            result = Result(details, output=path, grid=image.grid, contents=self._make(image))
            for _, write in self._sidecars.values():
                write()
        self._amend(result.details, locator)
        return result

    def _make(self, image: Image) -> ImageInMemory | ImageInFile:
        if self.path is None:
            return ImageInMemory(image)
        self._write(self.path, image)
        note_late_losses(self.path, image, require_family(self.path).keeps(self.path, image))
        return ImageInFile(self.path, image, self.options.get("channels"))


def _require_room(image: Image, output: Path | None) -> None:
    what = f"An output of {show_shape(image.grid.sizes)} {image.dtype}"
    smaller = "Ask for a smaller grid: check --shape, --spacing, --fit and the transforms' units."
    size = image.frame_bytes * image.frames
    if output is None or (family := family_of(output)) is None or family.written_whole:
        require_memory(size, what, smaller)
        return
    require_memory(size // math.prod(image.grid.shape[1:]) // image.frames, f"One row of {output}", smaller)
    if size > 1 << 30:
        raw = output.suffix.lower() in family.uncompressed
        free = shutil.disk_usage(next(folder for folder in output.absolute().parents if folder.exists())).free
        if size > free * (1 if raw else _LIKELY_RATIO):
            raise InputError(
                f"{what} is {show_size(size)}, but the disk has {show_size(free)} free.", smaller
            )
