"""`apply` with a Zarr output: what makes it the same job again, and who writes its blocks."""

import os
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from warpcli.commands import ApplyOptions, ImageLike, Transforms
from warpcli.errors import InputError
from warpcli.io.atomic_writes import check_output
from warpcli.io.image import Image, WriteOptions
from warpcli.io.zarr import writing
from warpcli.io.zarr.unfinished_store import Origin
from warpcli.operations.common.calls import Call, absolute, is_path, seen_from
from warpcli.operations.common.inputs import as_specs
from warpcli.operations.common.outputs import encoding_for
from warpcli.operations.common.result import Result
from warpcli.operations.common.set_up import set_up
from warpcli.operations.common.sidecars import Sidecar, planned_preview
from warpcli.runtime.context import current_job, warn
from warpcli.runtime.file_stamps import Stamp
from warpcli.runtime.files_read import tracking_reads

# They change nothing in the store.
_NO_SIDECARS = dict.fromkeys(("preview", "coverage", "bvecs"))


def _is_of_files(call: Call) -> bool:
    """Whether it holds no array: another process could not open one, nor tell that it is the same."""
    given = [call.values["input"], call.values["reference"]]
    given += [part for spec in call.transforms for part in (spec.data, spec.source, spec.target)]
    return all(part is None or is_path(part) for part in given)


def _origin(call: Call, read: dict[str, Stamp], path: Path) -> Origin:
    folder = os.path.realpath(path.parent)

    def relative(name: str, role: str = "") -> str:
        return seen_from(folder, os.fspath(Path(name)))

    job = call.renamed(relative).facts()
    return Origin(job, {relative(name): list(then) for name, then in read.items() if then})


class StoreOutput:
    def __init__(self, image: ImageLike, transforms: Transforms, path: Path, options: ApplyOptions) -> None:
        self._path, self._options = path, options
        self._call = call = Call("apply", {"input": image, **options, **_NO_SIDECARS}, as_specs(transforms))
        self._spread, self._resumed = options["scheduler"], options["resume"] or current_job().resume
        if (self._spread or options["resume"]) and not _is_of_files(call):
            flag = "--scheduler" if self._spread else "--resume"
            raise InputError(
                f"{flag} works from files, but this job has an array.",
                hint="Save the image, the reference and the transforms, and give their paths.",
            )
        # The machine that hands out the blocks needs neither the samples nor the workers' GPU.
        here: ApplyOptions = {**options, "dry_run": True, "device": "cpu"} if self._spread else options
        with tracking_reads() as self._read:
            self.warping = set_up(image, call.transforms, here, silent=True)
        self._origin = _origin(call, self._read, path) if _is_of_files(call) else None
        self.is_finished = options["resume"] and self._is_finished()

    def _is_finished(self) -> bool:
        assert self._origin
        warnings = writing.finished_by(self._path, self._origin)
        for message in warnings or ():
            warn(message)
        if warnings is None and os.path.lexists(self._path) and not self._options["overwrite"]:
            check_output(self._path, overwrite=True, store=True)
            raise InputError(
                f"{self._path} already exists, and is not what this job makes of these files.",
                hint="Add --overwrite to replace it.",
            )
        return warnings is not None

    def still_needs(self, sidecar: Path) -> bool:
        """A kill may have come between the store and its sidecars."""
        return not self.is_finished or self._options["overwrite"] or not os.path.lexists(sidecar)

    def planned_preview(self, options: ApplyOptions) -> tuple[Image, dict[str, Sidecar]]:
        """Return the image to deliver. Where its blocks are not all made here, the store is read back."""
        image, warp, chain = self.warping
        if not (options["preview"] and (self._spread or self._resumed)):
            return planned_preview(image, warp.image, self._path, chain, warp.locator, options)
        chunks = writing.chunks_of(self._path, image, encoding_for(options, 1, None))
        written = replace(image, reader=chunks)
        watched, planned = planned_preview(written, warp.image, self._path, chain, warp.locator, options)

        def draw() -> None:
            for box in image.grid.box.tiles(chunks.layout.chunk):
                watched.read(0, box)
            planned["preview"].write()

        return image, {"preview": planned["preview"]._replace(write=draw)}

    def write(self, path: Path, image: Image, options: WriteOptions) -> None:
        if self.is_finished:
            return
        with ExitStack() as stack:
            writer = None
            if self._spread:
                from warpcli.operations.common.zarr_on_cluster import spreading

                call = self._call.renamed(absolute)
                read = [absolute(name) for name in self._read]
                writer = stack.enter_context(spreading(self._spread, call, read, options.threads))
            job = writing.StoreJob(self._origin, self._options["resume"], writer)
            writing.write(path, image, options, job)

    def amend(self, result: Result) -> None:
        """Say only what is known here: how well a field was inverted is not, of blocks made elsewhere."""
        details: dict[str, Any] = result.details
        if self._options["resume"]:
            details["up_to_date"] = self.is_finished
        if self._spread:
            del details["engine"], details["device"]
            details["scheduler"] = self._spread
        elif not self._resumed:
            details |= self.warping.warp.locator.report()
