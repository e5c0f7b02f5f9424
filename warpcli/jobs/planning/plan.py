"""Expand steps into a plan of jobs, and refuse one in which an output would replace a file that it uses."""

import os
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import groupby, islice
from pathlib import Path

from warpcli.errors import InputError
from warpcli.io.file_names import data_files_of, header_of, split_path
from warpcli.io.registry import image_extension, written_extensions
from warpcli.io.same_names import Spellings
from warpcli.jobs.job import Job
from warpcli.jobs.planning.foreach_rows import OnlyFilter, too_many_jobs
from warpcli.jobs.planning.placeholders import refusal_at
from warpcli.jobs.planning.planned_files import PlannedFiles
from warpcli.jobs.planning.shared_options import with_shared_options
from warpcli.jobs.planning.steps import Step
from warpcli.jobs.resume_records import Record
from warpcli.runtime.context import job_context, warn
from warpcli.runtime.limits import MOST_JOBS


@dataclass
class Plan:
    jobs: list[Job] = field(default_factory=list)
    stages: list[range] = field(default_factory=list)
    """The jobs of each step, which wait for those of the steps before."""
    needs: dict[int, set[int]] = field(default_factory=dict)
    """For a job that reads earlier outputs, the jobs that write them."""
    files: PlannedFiles = field(default_factory=PlannedFiles)

    @cached_property
    def _step_sizes(self) -> Counter[str]:
        return Counter(job.step for job in self.jobs)

    def for_worker(self, job: Job) -> Job:
        """Return the job with the size of its step, which is known only once the plan is whole."""
        return replace(job, step_size=self._step_sizes[job.step])


def _name(job: Job) -> str:
    return job.input or f"a job of the step {job.step}"


def _check_extension(job: Job) -> None:
    if not image_extension(job.output) and job.resamples and image_extension(job.input):
        raise InputError(
            f"{job.output} does not have the extension of an image format that warpcli knows.",
            hint=f"End the output's name in {{ext}}, or in one of: {written_extensions()}.",
        )


class _Planner:
    def __init__(self) -> None:
        self.plan = Plan()
        self.files = self.plan.files
        self.writers: dict[str, int] = {}
        self.read: set[str] = set()
        self._unplanned: list[str] = []
        self._spellings = Spellings()

    def file_of(self, identity: str) -> str:
        """The key in `writers` and `read`: one for both files of a pair, and for every spelling of a name."""
        return self._spellings.of(header_of(identity))

    def add_stage(self, steps: Iterable[Step], only: OnlyFilter) -> None:
        while self._unplanned:
            self.files.plan(self._unplanned.pop())
        jobs, start, where = self.plan.jobs, len(self.plan.jobs), ""
        for step in steps:
            jobs += islice(step.jobs(self.files, only), MOST_JOBS + 1 - len(jobs))
            if len(jobs) > MOST_JOBS:
                raise too_many_jobs()
            where = step.where
        jobs[start:] = with_shared_options(self._without_own_results(jobs[start:]))
        self.plan.stages.append(stage := range(start, len(jobs)))
        try:
            for at in stage:
                self._register_outputs(at)
            self._find_dependencies(stage)
        except InputError as error:
            raise refusal_at(where, error) from None

    def _without_own_results(self, jobs: list[Job]) -> list[Job]:
        """Drop the jobs whose input is an earlier run's output, which a search of a shared folder finds."""
        real = self.files.real_folder
        searched = {real(split_path(job.input)[0]) for job in jobs if job.found}
        if not searched or searched.isdisjoint(real(split_path(job.output)[0]) for job in jobs):
            return jobs
        found = {self.files.identity(job.input): at for at, job in enumerate(jobs) if job.found}
        results = {
            at
            for job in jobs
            for name in job.files("output")
            if (at := found.get(header_of(self.files.identity(name)))) is not None
            and jobs[at] is not job
            and Record(job, real).made_from_input(name)
        }
        return [job for at, job in enumerate(jobs) if at not in results]

    def _register_outputs(self, at: int) -> None:
        """Note which job writes each file, and refuse a file that another job writes or reads."""
        job = self.plan.jobs[at]
        outputs = job.files("output")
        for name in (*outputs, *(data for output in outputs for data in data_files_of(output))):
            identity = self.files.identity(name)
            if (image := self.file_of(identity)) in self.writers:
                raise InputError(
                    f"{_name(self.plan.jobs[self.writers[image]])} and {_name(job)} would both write {name}.",
                    hint="Put what tells them apart into the output's name, as {dir}, {stem} or {ext}.",
                )
            if image in self.read:
                raise InputError(f"{name} would replace an earlier step's input.", "Give it another name.")
            self.writers[image] = at
            if name in outputs:
                _check_extension(job)
                self._unplanned.append(identity)

    def _find_dependencies(self, stage: range) -> None:
        writers_of: dict[str, Sequence[int]] = {}
        for at in stage:
            for name in self.plan.jobs[at].files("input"):
                if name not in writers_of:
                    self.read.update(images := list(map(self.file_of, self.files.identities(name))))
                    writers_of[name] = tuple(self.writers[image] for image in images if image in self.writers)
                for writer in writers_of[name]:
                    self._add_dependency(at, writer, name, stage)

    def _add_dependency(self, at: int, writer: int, name: str, stage: range) -> None:
        job, earlier = self.plan.jobs[at], self.plan.jobs[writer]
        if writer in stage:
            raise InputError(
                f"{name} is both an input and an output.",
                hint="Write the outputs to a folder of their own, or under other names.",
            )
        self.plan.needs.setdefault(at, set()).add(writer)
        if name == job.input and job.resamples and earlier.resamples:
            with job_context(strict=job.strict, ignored=job.ignored):
                warn(
                    "interpolated-twice",
                    f"The step {job.step} warps the output of {earlier.step}, so that is interpolated twice. "
                    "Give one step the whole chain.",
                )


def make_plan(steps: Iterable[Step], only: OnlyFilter, report: str | None, tables: Sequence[str]) -> Plan:
    """Expand the steps, and check the jobs against each other.

    Steps that share a name, as a manifest's rows do, make one stage. `tables` are the files that the steps
    were read from, which no output may replace.
    """
    planner = _Planner()
    for _, stage in groupby(steps, lambda step: step.name):
        planner.add_stage(stage, only)
    only.check()
    if not planner.plan.jobs:
        raise InputError("No job is left.", hint="Check that the values of --only occur together.")
    sources = {planner.file_of(planner.files.identity(name, follow=True)): name for name in tables}
    for identity in sources.keys() & planner.writers.keys():
        raise InputError(
            f"{sources[identity]} is both an input and an output.", "Give the output another name."
        )
    if report and any(
        planner.file_of(planner.files.identity(report)) in used
        for used in (planner.read, planner.writers, sources)
    ):
        raise InputError(f"The report would replace {report}, which this run uses.", "Give it another name.")
    return planner.plan


def refuse_existing(plan: Plan, report: Path | None) -> None:
    there = [name for job in plan.jobs for name in job.files("output") if os.path.lexists(name)]
    there += [str(report)] if report and os.path.lexists(report) else []
    if there:
        others = f" (and {len(there) - 1} more)" * (len(there) > 1)
        raise InputError(
            f"{there[0]} already exists{others}.",
            hint="Pass --resume to do only what is missing or stale, or --overwrite to replace them all.",
        )
