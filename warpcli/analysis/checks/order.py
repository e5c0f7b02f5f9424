"""Warn of links that, by their files' names or contents, are out of order, go the wrong way or come twice."""

from collections.abc import Sequence

from warpcli.runtime.context import current_job, warn
from warpcli.transforms.chain import Bound


def check_order(links: Sequence[Bound]) -> None:
    if len(links) < 2 or "order" in current_job().ignored:
        return
    # A job with one link pays for neither import, and a right chain only for the first.
    from warpcli.analysis.chain_order.faults import included, is_sound

    if included(links) or not is_sound(links):
        from warpcli.analysis.chain_order.advice import advice_on

        warn("order", advice_on(links))
