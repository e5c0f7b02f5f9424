"""Warn of links that, by their names, are listed in the wrong order."""

import re
from collections.abc import Sequence
from itertools import combinations

from warpcli.runtime.context import warn
from warpcli.transforms.chain import Bound

_ANTS_NAME = re.compile(r"(.*)\d(Warp|InverseWarp|GenericAffine)\.(?:nii|nii\.gz|mat)")


def check_order(links: Sequence[Bound]) -> None:
    named = [
        ((path.parent, match[1]), (match[2], link.spec.invert), path.name)
        for link in links
        if (path := link.spec.path) and (match := _ANTS_NAME.fullmatch(path.name))
    ]
    backwards = (
        (("Warp", False), ("GenericAffine", False)),
        (("GenericAffine", True), ("InverseWarp", False)),
        (("GenericAffine", True), ("Warp", True)),
    )
    for (run, kind, name), (other_run, other_kind, other_name) in combinations(named, 2):
        if run == other_run and (kind, other_kind) in backwards:
            warn(
                "order",
                f"{name} comes before {other_name}, which is ANTs' order. warpcli lists transforms as the "
                "image travels: swap them.",
            )
