"""A worker process: it does the jobs that arrive pickled on stdin, and answers on stdout."""

import os
import pickle
import sys
from dataclasses import replace

from warpcli.commands import COMMANDS
from warpcli.commands.parsing import LEAST_SIZE, declared
from warpcli.jobs.job import Job, Outcome, Policy
from warpcli.jobs.running.one_job import error_message, execute
from warpcli.runtime.context import job_context
from warpcli.runtime.machine import usable_cores
from warpcli.runtime.memory import budget
from warpcli.runtime.process_exit import exiting_cleanly


def _on_device(job: Job, rank: int) -> Job:
    """Where there are several GPUs, give each worker one of them, by its rank."""
    from warpcli.engines.choose import cuda_count

    device = job.values.get("device") or os.environ.get("WARPCLI_DEVICE") or "auto"
    engine = job.values.get("engine") or os.environ.get("WARPCLI_ENGINE")
    if device not in ("auto", "cuda") or engine == "fused" or cuda_count() < 2:
        return job
    return replace(job, values={**job.values, "device": f"cuda:{rank % cuda_count()}"})


def _make_thumbnail(job: Job, threads: int) -> Outcome:
    try:
        from warpcli.jobs.report.thumbnails import draw

        return Outcome("done", thumbnail=draw(job, threads))
    except Exception as error:
        return Outcome("failed", error=error_message(error))


def work(job: Job, policy: Policy, at_once: int, rank: int) -> Outcome:
    """Do a job with its share of the cores and of `--memory`, as one of `at_once` on this machine."""
    threads = max(1, usable_cores() // at_once)
    memory = max(LEAST_SIZE, (job.values.get("memory") or budget()) // at_once)
    if job.thumbnail_only:
        with job_context(memory=memory):
            return _make_thumbnail(job, threads)
    if "threads" in declared(COMMANDS[job.command].options):
        job = _on_device(replace(job, values={"threads": threads, **job.values, "memory": memory}), rank)
    return execute(job, policy)


@exiting_cleanly()
def serve() -> None:
    # What a library prints must not mix with the pickled answers.
    answers = os.fdopen(os.dup(1), "wb", buffering=0)
    os.dup2(2, 1)
    try:
        while True:
            answers.write(pickle.dumps(work(*pickle.load(sys.stdin.buffer))))
    except (EOFError, BrokenPipeError, pickle.UnpicklingError):
        # The run is over, or was killed. Nothing is left to save, and unloading numpy takes a while.
        os._exit(0)
