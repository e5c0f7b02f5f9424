"""Expand steps to jobs, and refuse before any work what would lose a file."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import groupby

from warpcli.errors import InputError, warn
from warpcli.jobs.job import Job, Policy
from warpcli.jobs.patterns import Files
from warpcli.jobs.rows import Only, too_many_jobs
from warpcli.jobs.steps import Step
from warpcli.jobs.template import refusal_at
from warpcli.limits import MOST_JOBS

_INTERPOLATING = ("apply", "resize", "splat")


@dataclass
class Plan:
    jobs: list[Job] = field(default_factory=list)
    stages: list[range] = field(default_factory=list)
    """The jobs of each step, which wait for those of the steps before."""
    needs: dict[int, set[int]] = field(default_factory=dict)
    """For a job that reads earlier outputs, the jobs that write them."""


def _name(job: Job) -> str:
    return job.input or f"a job of the step {job.step}"


class _Planner:
    def __init__(self, policy: Policy) -> None:
        self.plan, self.files, self._policy = Plan(), Files(), policy
        self.writers: dict[str, int] = {}
        self.read: set[str] = set()

    def add_stage(self, steps: Sequence[Step], only: Only) -> None:
        jobs, start = self.plan.jobs, len(self.plan.jobs)
        for step in steps:
            for job in step.jobs(self.files, only):
                if len(jobs) == MOST_JOBS:
                    raise too_many_jobs()
                jobs.append(job)
        self.plan.stages.append(stage := range(start, len(jobs)))
        try:
            written = [identity for at in stage for identity in self._claim_outputs(at)]
            self._trace_inputs(stage)
        except InputError as error:
            raise refusal_at(steps[0].where, error) from None
        for identity in written:
            self.files.plan(identity)

    def _claim_outputs(self, at: int) -> list[str]:
        job, identities = self.plan.jobs[at], []
        for name in job.files("output"):
            if (identity := self.files.identity(name)) in self.writers:
                other = self.plan.jobs[self.writers[identity]]
                raise InputError(
                    f"{_name(other)} and {_name(job)} would both write {name}.",
                    hint="Put what tells them apart into the output's name, as {dir}, {stem} or {ext}.",
                )
            if identity in self.read:
                raise InputError(f"{name} would replace an earlier step's input.", "Give it another name.")
            self.writers[identity] = at
            identities.append(identity)
        return identities

    def _trace_inputs(self, stage: range) -> None:
        known: dict[str, set[str]] = {}
        for at in stage:
            job = self.plan.jobs[at]
            for name in job.files("input"):
                if name not in known:
                    known[name] = {self.files.identity(name), self.files.identity(name, follow=True)}
                    self.read |= known[name]
                for identity in known[name]:
                    if identity in self.writers:
                        self._depend(at, self.writers[identity], name, stage)

    def _depend(self, at: int, writer: int, name: str, stage: range) -> None:
        job, earlier = self.plan.jobs[at], self.plan.jobs[writer]
        if writer in stage:
            raise InputError(
                f"{name} is both an input and an output.",
                hint="Write the outputs to a folder of their own, or under other names.",
            )
        self.plan.needs.setdefault(at, set()).add(writer)
        if name == job.input and job.command in _INTERPOLATING and earlier.command in _INTERPOLATING:
            warn(
                f"The step {job.step} warps the output of {earlier.step}, so that is interpolated twice. "
                "Give one step the whole chain."
            )

    def refuse_existing(self) -> None:
        if self._policy.resume or self._policy.overwrite:
            return
        there = [name for job in self.plan.jobs for name in job.files("output") if os.path.lexists(name)]
        if there:
            others = f", as do {len(there) - 1} other outputs" * (len(there) > 1)
            raise InputError(
                f"{there[0]} already exists{others}.",
                hint="Pass --resume to do only what is missing or stale, or --overwrite to replace them all.",
            )


def make_plan(
    steps: Sequence[Step], only: Only, policy: Policy, report: str | None, tables: Sequence[str]
) -> Plan:
    """Steps of one name, as a manifest's rows are, make one stage. `tables` were read to make the steps."""
    planner = _Planner(policy)
    for _, stage in groupby(steps, lambda step: step.name):
        planner.add_stage(list(stage), only)
    only.check()
    if not planner.plan.jobs:
        raise InputError("No job is left.", hint="Check that the values of --only occur together.")
    sources = {planner.files.identity(name, follow=True): name for name in tables}
    for identity in sources.keys() & planner.writers.keys():
        raise InputError(
            f"{sources[identity]} is both an input and an output.", "Give the output another name."
        )
    if report and any(
        planner.files.identity(report) in used for used in (planner.read, planner.writers, sources)
    ):
        raise InputError(f"The report would replace {report}, which this run uses.", "Give it another name.")
    planner.refuse_existing()
    return planner.plan
