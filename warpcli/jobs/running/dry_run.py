"""`--dry-run`: say what each job would do, from the plan and the resume records."""

import os
from contextlib import suppress
from functools import cache
from typing import Any

from warpcli.commands import RunnerOptions
from warpcli.engines.cuda_devices import may_have_cuda
from warpcli.errors import InputError, WarpError
from warpcli.jobs.job import Job, Policy
from warpcli.jobs.output_locks import is_locked
from warpcli.jobs.planning.plan import Plan
from warpcli.jobs.planning.planned_files import PlannedFiles
from warpcli.jobs.resume_records import Record
from warpcli.jobs.running.one_job import call, foreign_file_error, unrecorded_output
from warpcli.jobs.running.sharing import as_one_of, worker_count
from warpcli.operations.common.result import Result
from warpcli.runtime.context import dropping_warnings
from warpcli.runtime.plurals import counted
from warpcli.runtime.printable import printable


def up_to_date(job: Job, policy: Policy, files: PlannedFiles) -> Record | None:
    """The job's resume record, if `--resume` can surely skip the job. In doubt, a worker decides."""
    with suppress(InputError):
        if policy.resume and not is_locked(job.output):
            return record if (record := Record(job, files.real_folder)).is_current() else None
    return None


def _on_existing(job: Job, there: list[str], policy: Policy, files: PlannedFiles) -> tuple[str, str]:
    if policy.overwrite:
        return "replace", ""
    if not policy.resume:
        return "refuse", f"{there[0]} already exists. Pass --resume or --overwrite."
    record = Record(job, files.real_folder)
    if name := unrecorded_output(job, record, policy):
        return "refuse", str(foreign_file_error(name))
    if name := next((name for name in there if not record.owns(name)), None):
        return "compare", f"{name} has changed since warpcli wrote it, and is kept if it was edited."
    return "replace", ""


def _action(job: Job, policy: Policy, files: PlannedFiles, earlier: list[dict[str, Any]]) -> tuple[str, str]:
    """What a run would do with the job, and why. `earlier` lists the jobs that write its inputs."""
    if job.refusal:
        return "fail", job.refusal
    for other in earlier:
        if other["action"] in ("fail", "refuse"):
            return "fail", f"It needs {other['output']}."
    for name in job.files("input"):
        if not files.exists(name):
            return "fail", f"{name} does not exist."
    if not (there := list(filter(os.path.lexists, job.files("output")))):
        return "write", ""
    if all(other["action"] == "skip" for other in earlier) and up_to_date(job, policy, files):
        return "skip", ""
    return _on_existing(job, there, policy, files)


def _fastest_device(job: Job, workers: int) -> str:
    """What `fastest` comes to. Where there may be a GPU, that takes a look at the job's files."""
    if not may_have_cuda():
        return "cpu"
    # It stays open for a job whose input an earlier step has yet to write.
    with suppress(WarpError), dropping_warnings(), as_one_of(workers, job) as shared:
        return str(call(shared, dry_run=True, overwrite=True).details["device"])
    return "fastest"


def dry_run(plan: Plan, policy: Policy, options: RunnerOptions) -> Result:
    listed: list[dict[str, Any]] = []
    lines = []
    shown, workers = cache(str), cache(lambda: worker_count(plan, options))
    for number, job in enumerate(plan.jobs):
        action, reason = _action(job, policy, plan.files, [listed[at] for at in plan.needs.get(number, ())])
        chain, source, output = list(map(shown, job.transforms)), job.input, job.output
        named = {"step": job.step, "command": job.command, "input": source, "output": output}
        listed.append(named | {"transforms": chain, "action": action, "reason": reason})
        words = [job.command, source, output and f"-> {output}", *(f"-t {link}" for link in chain)]
        if action in ("write", "replace", "compare") and job.device == "fastest":
            listed[-1]["device"] = _fastest_device(plan.for_worker(job), workers())
            words.append(f"--device {listed[-1]['device']}")
        lines.append(f"{action:8}{' '.join(filter(None, words))}{reason and f'  ({reason})'}")
    return Result({"jobs": listed}, "\n".join([*map(printable, lines), counted(len(lines), "job")]))
