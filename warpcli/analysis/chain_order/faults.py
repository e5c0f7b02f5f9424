"""What the files of a chain say against the way in which they are listed."""

from collections.abc import Sequence
from itertools import pairwise, permutations

from warpcli.transforms.chain import Bound
from warpcli.transforms.files.bids_spaces import may_be_same, spaces_of
from warpcli.transforms.link import Stage


def stage_of(link: Bound) -> Stage:
    assert link.link.stage
    return link.link.stage


def goes_back(link: Bound) -> bool:
    """Whether a stage takes the image from its registration's fixed image towards the moving one."""
    return stage_of(link).backwards != link.spec.invert


def passes(links: Sequence[Bound]) -> list[list[int]]:
    """Return the places in the chain of each passage through one registration's stages."""
    found: list[dict[int, int]] = []
    latest: dict[str, dict[int, int]] = {}
    for at, link in enumerate(links):
        if stage := link.link.stage:
            # A stage that comes again starts the way back.
            if stage.run not in latest or stage.number in latest[stage.run]:
                latest[stage.run] = {}
                found.append(latest[stage.run])
            latest[stage.run][stage.number] = at
    places = [list(each.values()) for each in found]
    # Files of one kind, such as visit1Warp and visit2Warp, are more likely several registrations.
    return [each for each in places if len({stage_of(links[at]).kind for at in each}) > 1]


def opposed(links: Sequence[Bound]) -> tuple[Bound, Bound] | None:
    """Return two stages of one registration that go opposite ways."""
    pairs = (pair for places in passes(links) for pair in pairwise(links[at] for at in places))
    return next(((a, b) for a, b in pairs if goes_back(a) != goes_back(b)), None)


def misordered(links: Sequence[Bound]) -> tuple[Bound, Bound] | None:
    """Return two stages of one registration of which the second should come first."""
    pairs = (pair for places in passes(links) for pair in pairwise(links[at] for at in places))
    return next(((a, b) for a, b in pairs if (stage_of(a).number > stage_of(b).number) != goes_back(a)), None)


def unjoined(links: Sequence[Bound]) -> str | None:
    """Say where a link starts in another space than the one before it ends in."""
    for a, b in pairwise(link.spec for link in links):
        if (before := spaces_of(a)) and (after := spaces_of(b)) and not may_be_same(before[1], after[0]):
            return (
                f"By their from- and to- entities, {a.name} leaves the image in {before[1]}, "
                f"but the next link, {b.name}, starts from {after[0]}."
            )
    return None


def included(links: Sequence[Bound]) -> list[tuple[Bound, Bound]]:
    """Return each link that another applies already, with that other."""
    return [
        (inner, outer)
        for outer, inner in (permutations(links, 2) if any(link.link.includes for link in links) else ())
        # Undoing the initial transform is how one gets the last stage by itself.
        if inner.spec.path and inner.spec.invert == outer.spec.invert
        if any(inner.spec.path.samefile(path) for path in outer.link.includes)
    ]


def is_sound(links: Sequence[Bound]) -> bool:
    return not (opposed(links) or misordered(links) or unjoined(links))
