"""Find the options that a step gives to all its jobs for the sake of the files of some types."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from warpcli.io.dicom.recognising import is_dicom
from warpcli.io.registry import family_of, image_extension, writer_heeds
from warpcli.jobs.job import Job


def _may_be_bare(name: str) -> bool:
    return bool((family := family_of(name)) and family.holds_bare_arrays)


_SUITS: dict[str, Callable[[Job], bool]] = {
    "quality": lambda job: writer_heeds(job.output, "quality"),
    "compression": lambda job: writer_heeds(job.output, "compression"),
    "ndim": lambda job: _may_be_bare(job.input),
    "channels": lambda job: _may_be_bare(job.input) or _may_be_bare(job.output),
    "series": lambda job: is_dicom(Path(job.input)),
    "column": lambda job: image_extension(job.output) is None,
}


def with_shared_options(jobs: Sequence[Job]) -> list[Job]:
    """Where an option suits the files of some jobs, let the others inherit it, so that it draws no note."""
    marked = list(jobs)
    for option, suits in _SUITS.items():
        having = [at for at, job in enumerate(jobs) if option in job.values]
        unsuited = [at for at in having if not suits(jobs[at])]
        for at in unsuited if len(unsuited) < len(having) else ():
            marked[at] = replace(marked[at], inherited=(*marked[at].inherited, option))
    return marked
