"""What a job would do, as far as that can be told without a worker."""

import os
from functools import cache
from typing import Any

from warpcli.errors import InputError
from warpcli.jobs.job import Job, Policy
from warpcli.jobs.output_locks import is_locked
from warpcli.jobs.planning.plan import Plan
from warpcli.jobs.planning.planned_files import Files
from warpcli.jobs.resume_records import Record
from warpcli.jobs.running.one_job import in_the_way, not_ours
from warpcli.operations.common.result import Result


def up_to_date(job: Job, policy: Policy, files: Files) -> Record | None:
    """Anything doubtful is left for a worker to settle."""
    try:
        if policy.resume and not is_locked(job.output):
            return record if (record := Record(job, files.real_folder)).is_current() else None
    except InputError:
        pass
    return None


def _on_existing(job: Job, there: list[str], policy: Policy, files: Files) -> tuple[str, str]:
    if policy.overwrite:
        return "replace", ""
    if not policy.resume:
        return "refuse", f"{there[0]} already exists. Pass --resume or --overwrite."
    record = Record(job, files.real_folder)
    if name := in_the_way(job, record, policy):
        return "refuse", str(not_ours(name))
    if name := next((name for name in there if not record.owns(name)), None):
        return "compare", f"{name} has changed since warpcli wrote it, and is kept if it was edited."
    return "replace", ""


def _intent(job: Job, policy: Policy, files: Files, earlier: list[dict[str, Any]]) -> tuple[str, str]:
    """An action and its reason. `earlier` are the jobs that write its inputs."""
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


def dry_run(plan: Plan, policy: Policy) -> Result:
    listed: list[dict[str, Any]] = []
    lines = []
    shown = cache(str)
    for number, job in enumerate(plan.jobs):
        action, reason = _intent(job, policy, plan.files, [listed[at] for at in plan.needs.get(number, ())])
        chain, source, output = list(map(shown, job.transforms)), job.input, job.output
        named = {"step": job.step, "command": job.command, "input": source, "output": output}
        listed.append(named | {"transforms": chain, "action": action, "reason": reason})
        words = [job.command, source, output and f"-> {output}", *(f"-t {link}" for link in chain)]
        lines.append(f"{action:8}{' '.join(filter(None, words))}{reason and f'  ({reason})'}")
    text = "\n".join([*lines, f"{len(lines)} job{'s' * (len(lines) > 1)}"])
    # A name that is not in the system's encoding cannot be printed as it is.
    return Result({"jobs": listed}, text.encode(errors="backslashreplace").decode())
