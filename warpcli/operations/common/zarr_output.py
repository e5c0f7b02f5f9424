"""A Zarr store as an output. Its blocks can be written in any order, so it can be resumed and spread."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from warpcli.commands.parsing import LEAST_FILL
from warpcli.errors import InputError
from warpcli.geometry.grid import Shape
from warpcli.geometry.matrices import Array
from warpcli.io.atomic_writes import check_output
from warpcli.io.file_names import is_path
from warpcli.io.image import Image
from warpcli.io.zarr import writing
from warpcli.operations.common.command_call import Call, absolute, seen_from
from warpcli.operations.common.outputs import Output, write_options
from warpcli.resample.locator import Locator
from warpcli.runtime.context import current_job, job_context, warn_again
from warpcli.runtime.files_read import tracking_reads

# Sidecars change nothing in the store, so they are left out of the call that a resumed run compares.
_NO_SIDECARS = dict.fromkeys(("preview", "coverage", "bvecs"))


def _is_of_files(call: Call) -> bool:
    """Whether it holds no array: another process could not open one, nor tell that it is the same."""
    given = [call.values[key] for key in ("input", "reference", "crop_to")]
    given += [part for spec in call.transforms for part in (spec.data, spec.source, spec.target)]
    return all(part is None or is_path(part) for part in given)


class ZarrOutput(Output):
    """`call` is the job, which a later run compares with its own, and which a Dask worker sets up again."""

    path: Path

    def __init__(self, path: Path, options: Mapping[str, Any], call: Call) -> None:
        super().__init__(path, options)
        self._call = replace(call, values={**call.values, **_NO_SIDECARS})
        self._scheduler, self._resumed = options["scheduler"], options["resume"] or current_job().resume
        if (self._scheduler or options["resume"]) and not _is_of_files(call):
            flag = "--scheduler" if self._scheduler else "--resume"
            raise InputError(
                f"{flag} works from files, but this job has an array.",
                hint="Save the image, the reference and the transforms, and give their paths.",
            )

    @property
    def may_replace(self) -> bool:
        """Also true when `--resume` finds that this same job has already made the store."""
        return super().may_replace or self._is_finished

    @contextmanager
    def setting_up(self) -> Iterator[Mapping[str, Any]]:
        # The writer shows the progress, since it knows which blocks are left.
        with tracking_reads() as self._read, job_context(on_progress=None):
            # The machine that hands out the blocks needs neither the samples nor the workers' GPU.
            yield {**self.options, "dry_run": True, "device": "cpu"} if self._scheduler else self.options
        folder, self._provenance = os.path.realpath(self.path.parent), None
        if _is_of_files(self._call):
            self._provenance = self._call.provenance(
                self._read, lambda name: seen_from(folder, str(Path(name)))
            )
        self._is_finished = self.options["resume"] and self._was_made_by_this_job()

    def _was_made_by_this_job(self) -> bool:
        assert self._provenance
        warnings = writing.finished_by(self.path, self._provenance)
        for message in warnings or ():
            warn_again(message)
        if warnings is None and os.path.lexists(self.path) and not self.options["overwrite"]:
            check_output(self.path, overwrite=True, store=True)
            raise InputError(
                f"{self.path} already exists, and is not what this job makes of these files.",
                hint="Add --overwrite to replace it.",
            )
        return warnings is not None

    def settle_fill(self, fill: Array) -> None:
        # Else each worker would read the whole input for it.
        if self._call.values["fill"] == LEAST_FILL:
            self._call = replace(self._call, values={**self._call.values, "fill": tuple(fill.tolist())})

    def read_back(self, image: Image) -> tuple[Image, Shape] | None:
        if not (self._scheduler or self._resumed):
            return None
        chunks = writing.chunks_of(self.path, image, write_options(self.options))
        return replace(image, reader=chunks), chunks.layout.chunk

    def add_sidecar(self, option: str, path: Path, write: Callable[[], None]) -> None:
        # A kill may have come between the store and its sidecars.
        if not self._is_finished or self.options["overwrite"] or not os.path.lexists(path):
            super().add_sidecar(option, path, write)

    def _write(self, path: Path, image: Image) -> None:
        if self._is_finished:
            return
        with ExitStack() as stack:
            options, writer = write_options(self.options), None
            if self._scheduler:
                from warpcli.operations.common.zarr_on_cluster import spreading

                if watch := current_job().watch:
                    # The workers read the chunks, so this process would never look at them.
                    for name in filter(os.path.isdir, self._read):
                        watch.add_store(name)
                call, read = self._call.renamed(absolute), list(map(absolute, self._read))
                writer = stack.enter_context(spreading(self._scheduler, call, read, options.threads))
            writing.write(
                path, image, options, writing.StoreJob(self._provenance, self.options["resume"], writer)
            )

    def _amend(self, details: dict[str, Any], locator: Locator) -> None:
        """The engine and the inversion's residual are unknown for blocks made elsewhere or earlier."""
        if self.options["resume"]:
            details["up_to_date"] = self._is_finished
        if self._scheduler:
            del details["engine"], details["device"]
            details["scheduler"] = self._scheduler
        elif not self._resumed:
            super()._amend(details, locator)
