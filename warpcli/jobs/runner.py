"""The one runner: it hands a plan's jobs to a pool, step by step, and keeps the tally."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Any, Protocol

from warpcli.commands import RunnerOptions
from warpcli.errors import InputError, warn
from warpcli.jobs.claims import is_claimed
from warpcli.jobs.execute import in_the_way
from warpcli.jobs.job import Job, Outcome, Policy
from warpcli.jobs.local import LocalPool
from warpcli.jobs.plan import Plan, make_plan
from warpcli.jobs.records import Record
from warpcli.jobs.reports import Report, check_report, row_of
from warpcli.jobs.rows import Only
from warpcli.jobs.steps import Step
from warpcli.machine import free_memory, usable_cores
from warpcli.operations.result import Result
from warpcli.progress import job_listener

# A worker with a 1 mm head, its field and the libraries.
_BYTES_A_WORKER = 1 << 29
# Each holds a CUDA context of its own; a few keep a GPU busy while the others read and write.
_WORKERS_A_GPU = 4


class Pool(Protocol):
    def run(self, jobs: Iterator[tuple[int, Job]]) -> Iterator[tuple[int, Outcome]]: ...

    def close(self) -> None:
        """Stop promptly, also in the middle of jobs."""


def _pool(plan: Plan, policy: Policy, options: RunnerOptions) -> Pool:
    cores, widest = usable_cores(), max(map(len, plan.stages))
    most = [cores, free_memory() // _BYTES_A_WORKER]
    if (gpus := len(list(Path("/dev").glob("nvidia[0-9]*")))) and plan.jobs[0].values.get("device") != "cpu":
        most.append(gpus * _WORKERS_A_GPU)
    workers = max(1, min(options["jobs"] or min(most), widest))
    threads = max(1, cores // workers)
    if not options["scheduler"]:
        return LocalPool(workers, threads, policy)
    from warpcli.jobs.cluster import ClusterPool

    return ClusterPool(options["scheduler"], workers, threads, policy, most_at_once=options["jobs"])


def _up_to_date(job: Job, policy: Policy) -> Record | None:
    """A quick look that needs no worker. Anything doubtful is left for one to settle."""
    with suppress(InputError):
        if policy.resume and not is_claimed(job.output) and (record := Record(job)).is_current():
            return record
    return None


class _Run:
    def __init__(self, plan: Plan, policy: Policy, report: Report | None, fail_fast: bool) -> None:
        self._plan, self._policy, self._report, self._fail_fast = plan, policy, report, fail_fast
        self.counts = Counter(dict.fromkeys(("done", "skipped", "failed", "not_run"), 0))
        self.failures: list[dict[str, str]] = []
        self._unmade: set[int] = set()

    def note(self, number: int, outcome: Outcome) -> None:
        job = self._plan.jobs[number]
        self.counts["not_run" if outcome.status == "skipped" and outcome.error else outcome.status] += 1
        if outcome.error:
            self._unmade.add(number)
        if outcome.status == "failed":
            self.failures.append({"input": job.input, "output": job.output, "error": outcome.error})
        row = row_of(job, outcome)
        if self._report:
            self._report.add(number, row)
        if listener := job_listener.get():
            listener(row, len(self._plan.jobs))
        else:
            for message in [*outcome.warnings, *[f"Failed: {outcome.error}"] * (outcome.status == "failed")]:
                warn(f"{job.output or job.input}: {message}")

    def _settled(self, number: int, job: Job) -> Outcome | None:
        if self._fail_fast and self.failures:
            return Outcome("skipped", error="Not run: --fail-fast stopped the run.")
        if job.refusal:
            return Outcome("failed", error=job.refusal)
        if missing := self._plan.needs.get(number, set()) & self._unmade:
            output = self._plan.jobs[min(missing)].output
            return Outcome("skipped", error=f"Not run: it needs {output}, which was not made.")
        record = _up_to_date(job, self._policy)
        return Outcome("skipped", warnings=record.warnings) if record else None

    def to_do(self, stage: range) -> Iterator[tuple[int, Job]]:
        for number in stage:
            job = self._plan.jobs[number]
            if outcome := self._settled(number, job):
                self.note(number, outcome)
            else:
                yield number, job


def _intent(job: Job, policy: Policy, inputs_change: bool) -> str:
    if job.refusal:
        return "fail"
    if not inputs_change and _up_to_date(job, policy):
        return "skip"
    if policy.resume and in_the_way(job, Record(job), policy):
        return "refuse"
    return "replace" if os.path.lexists(job.output) else "write"


def _dry_run(plan: Plan, policy: Policy) -> Result:
    listed: list[dict[str, Any]] = []
    lines = []
    for number, job in enumerate(plan.jobs):
        inputs_change = any(listed[earlier]["action"] != "skip" for earlier in plan.needs.get(number, ()))
        action, chain = _intent(job, policy, inputs_change), list(map(str, job.transforms))
        named = {"step": job.step, "command": job.command, "input": job.input, "output": job.output}
        listed.append(named | {"transforms": chain, "action": action})
        words = job.refusal or " ".join([job.command, *filter(None, [job.input]), "->", job.output])
        lines.append(f"{action:8}{words}{''.join(f' -t {link}' for link in chain)}")
    return Result({"jobs": listed}, "\n".join([*lines, f"{len(lines)} job{'s' * (len(lines) > 1)}"]))


def run_steps(steps: Sequence[Step], options: RunnerOptions, tables: Sequence[str] = ()) -> Result:
    """Plan, check and run. `tables` are the files that the steps were read from."""
    policy = Policy(options["resume"], options["overwrite"])
    path = Path(options["report"]) if options["report"] else None
    if path:
        check_report(path, policy.resume or policy.overwrite or options["dry_run"])
    planning = Policy(overwrite=True) if options["dry_run"] else policy
    plan = make_plan(steps, Only(options["only"]), planning, str(path) if path else None, tables)
    if options["dry_run"]:
        return _dry_run(plan, policy)
    with ExitStack() as stack:
        pool = _pool(plan, policy, options)
        # Written last, and after Ctrl-C too.
        if report := Report(path, len(plan.jobs)) if path else None:
            stack.callback(report.write)
        stack.enter_context(closing(pool))
        run = _Run(plan, policy, report, options["fail_fast"])
        for stage in plan.stages:
            for number, outcome in pool.run(run.to_do(stage)):
                run.note(number, outcome)
    details = {"jobs": len(plan.jobs), **run.counts, "failures": run.failures, "report": path and str(path)}
    return Result(details)
