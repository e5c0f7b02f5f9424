"""Warn of links that, by their files' names or contents, are out of order, go the wrong way or come twice."""

from collections.abc import Sequence

from warpcli.runtime.context import current_job, warn
from warpcli.transforms.chain import Bound


def check_order(links: Sequence[Bound]) -> None:
    if len(links) < 2 or "order" in current_job().ignored:
        return
    # Most chains have one link, and need not pay for this import.
    from warpcli.analysis.chain_order.advice import advice_on

    if advice := advice_on(links):
        warn("order", advice)
