"""Run a batch or pipeline: hand its jobs to a pool of workers, step by step, and count the outcomes."""

from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import Protocol

from warpcli.commands import RunnerOptions
from warpcli.jobs.job import Job, Outcome, Policy, Thumbnail
from warpcli.jobs.planning.foreach_rows import OnlyFilter
from warpcli.jobs.planning.plan import Plan, make_plan, refuse_existing
from warpcli.jobs.planning.steps import Step
from warpcli.jobs.report.writing import Report, check_report, row_of
from warpcli.jobs.running.dry_run import dry_run, up_to_date
from warpcli.jobs.running.local_pool import LocalPool
from warpcli.jobs.running.sharing import worker_count
from warpcli.operations.common.result import Result
from warpcli.runtime.context import current_job, warn, warn_again


class Pool(Protocol):
    """Workers that take numbered jobs, and give back each number with its outcome."""

    def run(self, jobs: Iterator[tuple[int, Job]]) -> Iterator[tuple[int, Outcome]]: ...

    def close(self) -> None:
        """Stop promptly, also in the middle of jobs."""


def _pool(plan: Plan, policy: Policy, options: RunnerOptions) -> Pool:
    workers = worker_count(plan, options)
    if not options["scheduler"]:
        return LocalPool(workers, policy)
    from warpcli.jobs.running.dask_pool import DaskPool

    return DaskPool(options["scheduler"], workers, policy, most_at_once=options["jobs"])


class _Run:
    """A plan being run: which jobs still need a worker, and how the others ended."""

    def __init__(self, plan: Plan, policy: Policy, report: Report | None, fail_fast: bool) -> None:
        self._plan, self._policy, self._report, self._fail_fast = plan, policy, report, fail_fast
        self.counts = Counter(dict.fromkeys(("done", "skipped", "failed", "not_run"), 0))
        self.failures: dict[int, str] = {}
        self._without_output: set[int] = set()
        self._need_thumbnails: deque[int] = deque()

    def _note(self, number: int, outcome: Outcome) -> None:
        job = self._plan.jobs[number]
        self.counts["not_run" if outcome.status == "skipped" and outcome.error else outcome.status] += 1
        if outcome.error:
            self._without_output.add(number)
        if outcome.status == "failed":
            self.failures[number] = outcome.error
        row = row_of(job, outcome)
        if self._report:
            self._report.add(number, row)
            if self._report.needs_thumbnail(job) and not outcome.error:
                self._need_thumbnails.append(number)
        if listener := current_job().on_job_end:
            listener(row, len(self._plan.jobs))
        else:
            for message in [
                *outcome.warnings,
                *[f"Failed: {outcome.error} [failed]"] * (outcome.status == "failed"),
            ]:
                warn_again(f"{job.output or job.input}: {message}", harmless=True)

    def _outcome_without_running(self, number: int, job: Job) -> Outcome | None:
        if self._fail_fast and self.failures:
            return Outcome("skipped", error="Not run: --fail-fast stopped the run.")
        if job.refusal:
            return Outcome("failed", error=job.refusal)
        if missing := self._plan.needs.get(number, set()) & self._without_output:
            output = self._plan.jobs[min(missing)].output
            return Outcome("skipped", error=f"Not run: it needs {output}, which was not made.")
        record = up_to_date(job, self._policy, self._plan.files)
        return Outcome("skipped", warnings=record.warnings) if record else None

    def _to_do(self, stage: range) -> Iterator[tuple[int, Job]]:
        for number in stage:
            job = self._plan.jobs[number]
            if outcome := self._outcome_without_running(number, job):
                self._note(number, outcome)
            else:
                yield number, self._plan.for_worker(job)
            yield from self._thumbnail_tasks()

    def _thumbnail_tasks(self) -> Iterator[tuple[int, Job]]:
        """Thumbnails are tasks of their own, numbered below 0, so that a crash in one fails no job."""
        while self._need_thumbnails:
            number = self._need_thumbnails.popleft()
            yield ~number, replace(self._plan.jobs[number], thumbnail_only=True)

    def _collect(self, outcomes: Iterable[tuple[int, Outcome]]) -> None:
        for number, outcome in outcomes:
            if number >= 0:
                self._note(number, outcome)
            elif self._report:
                self._report.add_thumbnail(~number, outcome.thumbnail or Thumbnail(problem=outcome.error))

    def run_on(self, pool: Pool) -> None:
        total = len(self._plan.jobs)
        if listener := current_job().on_job_end:
            # An empty row starts the clock.
            listener({}, total)
        try:
            for stage in self._plan.stages:
                self._collect(pool.run(self._to_do(stage)))
            self._collect(pool.run(self._thumbnail_tasks()))
        except KeyboardInterrupt:
            ended = self.counts.total()
            warn("unfinished", f"Stopped after {ended} of {total} jobs. Add --resume to do the rest.")
            raise


def run_steps(steps: Iterable[Step], options: RunnerOptions, tables: Sequence[str] = ()) -> Result:
    """Plan, check and run. `tables` are the files that the steps were read from."""
    policy = Policy(options["resume"], options["overwrite"])
    path = Path(options["report"]) if options["report"] else None
    if path:
        check_report(path)
    plan = make_plan(steps, OnlyFilter(options["only"]), str(path) if path else None, tables)
    if options["dry_run"]:
        return dry_run(plan, policy, options)
    if not (policy.resume or policy.overwrite):
        refuse_existing(plan, path)
    with ExitStack() as stack:
        report = Report(path, plan.jobs) if path else None
        pool = _pool(plan, policy, options)
        # Written last, and after Ctrl-C too.
        if report:
            stack.callback(report.write)
        stack.enter_context(closing(pool))
        run = _Run(plan, policy, report, options["fail_fast"])
        run.run_on(pool)
    failures = [
        {"input": plan.jobs[number].input, "output": plan.jobs[number].output, "error": error}
        for number, error in sorted(run.failures.items())
    ]
    return Result({"jobs": len(plan.jobs), **run.counts, "failures": failures, "report": path and str(path)})
