"""A worker process: it does the jobs that arrive pickled on stdin, and answers on stdout."""

import gc
import os
import pickle
import sys

from warpcli.jobs.job import Job, Outcome, Policy
from warpcli.jobs.running.one_job import error_message, execute
from warpcli.jobs.running.sharing import as_one_of, share_of
from warpcli.runtime.context import job_context
from warpcli.runtime.process_exit import exiting_cleanly
from warpcli.runtime.process_start import start_quickly


def _make_thumbnail(job: Job, threads: int) -> Outcome:
    try:
        from warpcli.jobs.report.thumbnails import draw

        return Outcome("done", thumbnail=draw(job, threads))
    except Exception as error:
        return Outcome("failed", error=error_message(error))


def work(job: Job, policy: Policy, at_once: int, rank: int) -> Outcome:
    """Do a job with its share of the cores and of `--memory`, as one of `at_once` on this machine."""
    if job.thumbnail_only:
        threads, memory = share_of(job, at_once)
        with job_context(memory=memory):
            return _make_thumbnail(job, threads)
    with as_one_of(at_once, job, rank) as shared:
        return execute(shared, policy)


@exiting_cleanly()
def serve() -> None:
    start_quickly()
    # What a library prints must not mix with the pickled answers.
    answers = os.fdopen(os.dup(1), "wb", buffering=0)
    os.dup2(2, 1)
    try:
        while True:
            answers.write(pickle.dumps(work(*pickle.load(sys.stdin.buffer))))
            # A job's samples hang in cycles of young objects, which must not pile up from job to job.
            gc.collect(1)
    except (EOFError, BrokenPipeError, pickle.UnpicklingError):
        # The run is over, or was killed. Nothing is left to save, and unloading numpy takes a while.
        os._exit(0)
