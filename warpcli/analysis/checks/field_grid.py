"""Warn where a field's own tool would lay it on the reference otherwise than the headers do."""

from warpcli.analysis.checks.checked_job import CheckedJob
from warpcli.runtime.context import warn


def check(job: CheckedJob) -> None:
    chain = job.chain
    if not (chain.links and chain.unresampled) or (last := chain.links[-1]).spec.invert:
        return
    if last.link.doubt_of_reference and (doubt := last.link.doubt_of_reference(chain.unresampled)):
        warn("field-grid", doubt)
