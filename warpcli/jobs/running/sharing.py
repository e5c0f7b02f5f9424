"""Share a machine among jobs: how many run at once, and the cores, memory and GPU that each gets."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING

from warpcli.commands import COMMANDS, RunnerOptions
from warpcli.commands.parsing import LEAST_SIZE, declared
from warpcli.engines.cuda_devices import WORKERS_A_GPU, cuda_count
from warpcli.io.registry import is_store
from warpcli.jobs.job import Job
from warpcli.runtime.context import job_context
from warpcli.runtime.file_stamps import stamp
from warpcli.runtime.machine import free_memory, usable_cores
from warpcli.runtime.memory import budget

if TYPE_CHECKING:
    from warpcli.jobs.planning.plan import Plan

# Enough for a head scan at 1 mm, its displacement field and the libraries.
_BYTES_A_WORKER = 1 << 29
# A file is inflated and converted, and the result is held beside it.
_MEMORY_A_BYTE_READ = 4
_JOBS_SIZED = 100


def _bytes_a_worker(jobs: Sequence[Job]) -> int:
    """Estimate the memory that a worker needs, from the input sizes of evenly spaced jobs."""
    some = jobs[:: -(-len(jobs) // _JOBS_SIZED)]
    # Measuring a Zarr store looks at every chunk, and of a reference only the grid is read.
    files = [
        [
            name
            for name in job.files("input")
            if not (is_store(name) and name == str(job.values.get("reference")))
        ]
        for job in some
    ]
    sizes = {name: (stamp(name) or (0, 0))[0] for name in set().union(*files)}
    largest = max(sum(sizes[name] for name in names) for names in files)
    return max(_BYTES_A_WORKER, _MEMORY_A_BYTE_READ * largest)


def _gpus_for(jobs: Sequence[Job]) -> int:
    """How many GPUs the jobs take. Under `fastest`, workers that no GPU has room for use the CPU."""
    asked = {job.device for job in jobs}
    if asked & {"auto", "cuda"}:
        return cuda_count()
    return len(asked - {"cpu", "fastest"})


def worker_count(plan: "Plan", options: RunnerOptions) -> int:
    """`--jobs`, or else as many as this machine's cores, memory and GPUs have room for."""
    widest = max(map(len, plan.stages))
    if options["jobs"]:
        return min(options["jobs"], widest)
    total = min(filter(None, (job.values.get("memory") for job in plan.jobs)), default=budget())
    most: int = min(
        widest,
        usable_cores() // plan.jobs[0].values.get("threads", 1),
        min(total, free_memory()) // _bytes_a_worker(plan.jobs),
    )
    # Counting GPUs imports torch, so it is left until it could matter. A cluster has its own.
    if most > WORKERS_A_GPU and options["scheduler"] in (None, "local"):
        most = min(most, _gpus_for(plan.jobs) * WORKERS_A_GPU or most)
    return max(1, most)


def share_of(job: Job, at_once: int) -> tuple[int, int]:
    """The threads and the bytes for one of `at_once` jobs."""
    memory = (job.values.get("memory") or budget()) // at_once
    return max(1, usable_cores() // at_once), max(LEAST_SIZE, memory)


@contextmanager
def as_one_of(at_once: int, job: Job, rank: int | None = None) -> Iterator[Job]:
    """Yield the job with its share of the machine. `rank` is its worker's number there."""
    if "threads" in declared(COMMANDS[job.command].options):
        threads, memory = share_of(job, at_once)
        job = replace(job, values={"threads": threads, **job.values, "memory": memory})
    with job_context(rank=rank, like_jobs=-(-job.step_size // at_once)):
        yield job
