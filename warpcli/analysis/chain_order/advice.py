"""Say what is wrong with a chain's order, with the whole list that mends it where that can be known."""

import shlex
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise, permutations, product

from warpcli.analysis.chain_order.faults import (
    goes_back,
    included,
    is_sound,
    misordered,
    opposed,
    passes,
    stage_of,
    unjoined,
)
from warpcli.transforms.chain import Bound
from warpcli.transforms.files.bids_spaces import other_way, spaces_of

_RULE = "warpcli lists transforms as the image travels"
# Every order of the links is tried.
_MOST_TO_SEARCH = 6


def advice_on(links: Sequence[Bound]) -> str:
    """Return one line on a faulty chain, which ends in a list of `-t` if one is known."""
    if twice := included(links):
        inner, outer = twice[-1]
        rest = [link for link in links if not any(link is each for each, _ in twice)]
        return (
            f"{outer.spec.name} already includes {inner.spec.name} as an initial transform, so that is "
            f"applied twice. Leave it out: {_typed(rest)}"
        )
    if pair := opposed(links):
        return _on_opposed(links, *pair)
    if pair := misordered(links):
        return f"{pair[0].spec.name} comes before {pair[1].spec.name}, {_on_misordered(links)}"
    return f"{unjoined(links)} {_on_unjoined(links)}"


def _typed(links: Sequence[Bound]) -> str:
    return " ".join(f"-t {shlex.quote(str(link.spec))}" for link in links)


def _stages_sorted(links: Sequence[Bound]) -> list[Bound]:
    """The chain with each registration's stages in order, in the places that they had."""
    result = list(links)
    for places in passes(links):
        stages = [links[at] for at in places]
        stages.sort(key=lambda link: stage_of(link).number, reverse=goes_back(stages[0]))
        for at, link in zip(places, stages, strict=True):
            result[at] = link
    return result


def _on_misordered(links: Sequence[Bound]) -> str:
    backwards, in_place = links[::-1], _stages_sorted(links)
    if not is_sound(backwards):
        doubt = ", and check the order of the others" if len(passes(links)[0]) < len(links) else ""
        return f"but must come after it. {_RULE}, so put those stages in order{doubt}: {_typed(in_place)}"
    start = f"which is ANTs' order. {_RULE}, so reverse the whole list: {_typed(backwards)}"
    if len({link.link.format for link in links}) == 1 or _typed(backwards) == _typed(in_place):
        return start
    # A list with other tools' links was not copied whole from a command of ANTs.
    return f"{start} ; or, if the other links are in their places, only those stages: {_typed(in_place)}"


def _turned(link: Bound) -> Bound:
    """The stage going the other way: by its twin, which is exact and fast, if there is one."""
    spec, stage = link.spec, stage_of(link)
    if not spec.options and stage.twin and stage.twin.exists():
        twin = stage._replace(backwards=not stage.backwards, twin=spec.path)
        return link._replace(spec=replace(spec, data=stage.twin), link=replace(link.link, stage=twin))
    return link._replace(spec=replace(spec, invert=not spec.invert))


def _one_way(links: Sequence[Bound], *, back: bool) -> Sequence[Bound]:
    """The chain in order, once every registration whose stages disagree goes this way."""
    result = list(links)
    for places in passes(links):
        if len({goes_back(links[at]) for at in places}) > 1:
            for at in places:
                result[at] = links[at] if goes_back(links[at]) == back else _turned(links[at])
    return result[::-1] if is_sound(result[::-1]) else _stages_sorted(result)


def _on_opposed(links: Sequence[Bound], first: Bound, second: Bound) -> str:
    start = f"{first.spec} and {second.spec} are of one registration, but go opposite ways."
    back = _typed(_one_way(links, back=True))
    # Nobody takes the inverse field by chance, whereas invert is easily left on or off.
    if any(stage_of(link).is_field and goes_back(link) for link in (first, second)):
        return f"{start} On the way back, each matrix needs invert and follows the inverse field: {back}"
    onwards = _typed(_one_way(links, back=False))
    return f"{start} From its moving image to its fixed one, give: {onwards} ; for the way back: {back}"


def _exact_joints(links: Sequence[Bound]) -> int:
    spaces = [spaces_of(link.spec) for link in links]
    return sum(bool(a and b and a[1] == b[0]) for a, b in pairwise(spaces))


def _best(chains: Sequence[Sequence[Bound]]) -> Sequence[Bound] | None:
    """The one sound chain that leans least on other names for a space; None if there is no such one."""
    sound = {_typed(chain): chain for chain in chains if is_sound(chain)}
    most = max(map(_exact_joints, sound.values()), default=0)
    best = [chain for chain in sound.values() if _exact_joints(chain) == most]
    return best[0] if len(best) == 1 else None


def _route(links: Sequence[Bound]) -> str:
    first, last = spaces_of(links[0].spec), spaces_of(links[-1].spec)
    return f" to go from {first[0]} to {last[1]}" if first and last else ""


def _on_unjoined(links: Sequence[Bound]) -> str:
    searchable = len(links) <= _MOST_TO_SEARCH and all(spaces_of(link.spec) for link in links)
    if searchable and (mended := _best(list(permutations(links)))) and _typed(mended) != _typed(links[::-1]):
        return f"{_RULE}, so{_route(mended)} the order is: {_typed(mended)}"
    if is_sound(backwards := links[::-1]):
        return f"{_RULE}, so{_route(backwards)} reverse the whole list: {_typed(backwards)}"
    ways = [(link, link._replace(spec=other_way(link.spec))) for link in links] if searchable else []
    if ways and (mended := _best(list(product(*ways)))):
        return f"A link may go the wrong way;{_route(mended)}, give: {_typed(mended)}"
    return f"{_RULE}: check the order and each invert, and whether a link between them is missing."
