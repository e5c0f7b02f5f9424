"""What a job is taken to do follows from its command's declaration."""

from warpcli.commands import COMMANDS
from warpcli.jobs.job import Job


def test_the_commands_that_write_an_image_and_those_that_resample_one():
    jobs = [Job(name, {}, step="step") for name, command in COMMANDS.items() if command.is_step]
    assert {job.command for job in jobs if job.resamples} == {"apply", "resize", "splat"}
    assert {job.command for job in jobs if job.writes_image and not job.resamples} == {"jacobian", "scatter"}
