"""The job of `apply` in its stages, between which a tool's module adds that tool's habits."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

from warpcli.analysis.checks import run_checks
from warpcli.analysis.checks.checked_job import CheckedJob
from warpcli.commands import ApplyOptions
from warpcli.commands.parsing import settle
from warpcli.geometry.grid import Box
from warpcli.geometry.matrices import Array
from warpcli.io.image import Image, Reader, SequentialReader
from warpcli.operations.common.outputs import Output
from warpcli.operations.common.set_up import ImageJob, open_job, warped_image
from warpcli.other_tools.equivalent import Equivalent
from warpcli.resample.warped_image import Warp
from warpcli.runtime.context import job_context

Derivation = Callable[[Reader, int, Box], Array]


class _Derived:
    def __init__(self, reader: Reader, derive: Derivation) -> None:
        self._reader, self._derive = reader, derive

    def read(self, frame: int, box: Box) -> Array:
        return self._derive(self._reader, frame, box)


class _DerivedInSequence(_Derived):
    """Stays a `SequentialReader`, so that a gzipped file is still copied to scratch where that is needed."""

    _reader: Any

    def scratch_copy(self) -> Reader:
        return _Derived(self._reader.scratch_copy(), self._derive)

    def never_refusing(self) -> Reader:
        return _DerivedInSequence(self._reader.never_refusing(), self._derive)

    def keep_first(self, frames: int) -> None:
        self._reader.keep_first(frames)


def derived(image: Image, derive: Derivation) -> Image:
    kind = _DerivedInSequence if isinstance(image.reader, SequentialReader) else _Derived
    return replace(image, reader=kind(image.reader, derive))


def with_values(image: Image, change: Callable[[Array], Array]) -> Image:
    """Return the image whose blocks pass through `change` as they are read."""
    return derived(image, lambda reader, frame, box: change(reader.read(frame, box)))


def one_frame(image: Image, index: int) -> Image:
    frame = derived(image, lambda reader, _, box: reader.read(index, box))
    return replace(frame, frames=1, axes=image.axes.replace("t", ""))


class Resampling:
    """An open job. `image` and `reference` are those of `equivalent`, as the tool sees them."""

    def __init__(self, equivalent: Equivalent, image: Image, reference: Image, dry_run: bool) -> None:
        self._equivalent, self._dry_run = equivalent, dry_run
        self._path = Path(equivalent.files[1])
        with self._context():
            self.job = open_job(
                cast(Any, image), equivalent.transforms, self._options() | {"reference": reference}
            )

    def _options(self, **changes: Any) -> dict[str, Any]:
        given = self._equivalent.options | {"overwrite": True, "dry_run": self._dry_run} | changes
        return settle(ApplyOptions, given, {})

    def _context(self) -> AbstractContextManager[None]:
        given = self._equivalent.options
        return job_context(options_given={"fill", *given}, ignored=given.get("ignore", ()))

    def check(self) -> None:
        """Run the checks that the plain command makes before its work."""
        with self._context():
            run_checks(CheckedJob("apply", *self.job, self._options(), self._path))

    def warped(self, job: ImageJob, **changes: Any) -> Image:
        """Return the result of `job`, which is this one or a variant, under changed options."""
        with self._context():
            return warped_image(job, cast(ApplyOptions, self._options(**changes)))[0]

    def cut_off(self, job: ImageJob, margin: float, **changes: Any) -> Image:
        """As `warped`, with the cutoff `margin` voxels past the last one's centre."""
        with self._context():
            _, warp = warped_image(job, cast(ApplyOptions, self._options(**changes)))
            sampling = replace(warp.sampling, margin=margin)
            return Warp(job.image, job.grid, warp.maps, sampling, job.locator).as_image()

    def write(self, image: Image) -> None:
        with self._context():
            Output(self._path, self._options()).deliver(image, {}, self.job.locator)
