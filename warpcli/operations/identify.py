"""`identify`: which convention and direction a transform is in."""

import os
import shlex
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import Any, Unpack

import numpy as np

from warpcli.analysis.identify.candidates import readings
from warpcli.analysis.identify.scoring import SmallGreyCopy, Trial
from warpcli.analysis.identify.verdict import verdict
from warpcli.commands import IdentifyOptions
from warpcli.errors import InputError
from warpcli.geometry.grid import same_place
from warpcli.geometry.maps import MapLike, frame_count, of_frame
from warpcli.io.file_names import is_path
from warpcli.io.image import Image, ReadOptions
from warpcli.io.image_files import open_image
from warpcli.operations.common.command_function import operation
from warpcli.operations.common.entry_counts import check_frames
from warpcli.operations.common.inputs import unbound
from warpcli.operations.common.result import Result
from warpcli.operations.common.sampling_options import locator_for
from warpcli.operations.common.unused_options import note_unused
from warpcli.resample.locator import Locator
from warpcli.runtime.context import dropping_warnings
from warpcli.runtime.printable import printable
from warpcli.runtime.threads import Background
from warpcli.transforms.binding import bind
from warpcli.transforms.chain import likely_ndim
from warpcli.transforms.link import ReadContext
from warpcli.transforms.reading import read_link
from warpcli.transforms.registry import FORMATS
from warpcli.transforms.syntax import Transform, parse_transform

# The two settings of --align-corners are a fraction of a sample apart, so their scores are too.
_CLOSE_CORNERS = 0.98
_ROWS = 8


@dataclass
class _Candidate:
    spec: Transform
    trial: Trial
    align_corners: bool | None
    """None where it matters, but the images do not tell."""
    same: list[Transform] = field(default_factory=list)
    """The other formats' readings that give this map."""

    @property
    def score(self) -> float:
        return self.trial.score


class _Pair:
    """The two images, between which readings are tried."""

    def __init__(self, source: Image, target: Image, locator: Locator) -> None:
        self._source, self._target, self._locator = source, target, locator
        self._small_source = cache(partial(SmallGreyCopy, source, locator=locator))
        # The two files inflate at once.
        small_target = Background(partial(SmallGreyCopy, target, 0, locator))
        self._small_source(0)
        self._small_target = small_target.result()
        self._frame = 0

    def trial(self, spec: Transform, align_corners: bool) -> Trial:
        source, target = self._source.grid, self._target.grid
        link = read_link(spec, ReadContext(source.anatomical, source.ndim, align_corners))
        maps = bind(unbound([spec], [link], ReadOptions(source.ndim)), source, target).maps
        check_frames(maps, self._source.frames, self._source.name)
        # Motion is corrected towards the first or the middle frame, whose matrix then tells nothing.
        self._frame = frame_count(maps) - 1
        return self._tried(of_frame(maps, self._frame))

    def unmoved(self) -> Trial:
        return self._tried([same_place(self._source.grid, self._target.grid)])

    def _tried(self, maps: Sequence[MapLike]) -> Trial:
        return Trial.of(maps, self._small_source(self._frame), self._small_target, self._locator)


@operation
def identify(transform: Any, **options: Unpack[IdentifyOptions]) -> Result:
    """Find which convention and direction a transform is in, by how well each aligns `source` with `target`.

    Parameters
    ----------
    transform : str, path, array or Transform
        The transform in question. A format or option that it states is kept.

    Returns
    -------
    Result
        `.details` has `confident`, and the `candidates`, best first, each with its text for `-t`.

    Examples
    --------
    >>> fixed = np.kron(np.random.default_rng(0).random((12, 12)), np.ones((5, 5)))
    >>> moving = np.roll(fixed, -7, axis=1)
    >>> found = warpcli.identify(np.array([[1, 0, 7], [0, 1, 0]]), source=moving, target=fixed)
    >>> found.details["candidates"][0]["transform"]
    'pixel:<ndarray>'
    """
    if options["source"] is None or options["target"] is None:
        raise InputError(
            "identify needs the two images that the transform joins.",
            hint="Give the moving one with --source, and the fixed one with --target.",
        )
    named = isinstance(transform, str | os.PathLike | Transform)
    specs = readings(parse_transform(transform) if named else Transform(None, transform))
    source, target = _open_images(specs, options)
    note_unused(options, image=source, formats=[spec.format for spec in specs])
    pair = _Pair(source, target, locator_for(options))
    # Most readings are wrong, and what is said of those is no news.
    with dropping_warnings(), np.errstate(all="ignore"):
        candidates = _ranked(specs, partial(_candidate, pair, options["align_corners"]))
        without = pair.unmoved()
        best, doubt = verdict([candidate.trial for candidate in candidates], without)
        unmoved = without.score
    candidates.insert(0, candidates.pop(best))
    details = {
        "confident": doubt is None,
        "doubt": doubt,
        "candidates": [
            {
                "transform": str(_with_grids(candidate.spec, options)),
                "score": round(candidate.score, 4),
                "align_corners": candidate.align_corners,
                "same_as": [str(_with_grids(spec, options)) for spec in candidate.same],
            }
            for candidate in candidates
        ],
        "score_without_transform": round(unmoved, 4),
    }
    return Result(
        details,
        f"{_table(candidates, unmoved)}\n\n{printable(doubt) if doubt else _advice(candidates[0], options)}",
    )


def _open_images(specs: list[Transform], options: IdentifyOptions) -> tuple[Image, Image]:
    source = open_image(options["source"], ReadOptions(options["ndim"]), partial(_ndim_of, specs))
    return source, open_image(options["target"], ReadOptions(source.grid.ndim))


def _ndim_of(specs: list[Transform]) -> int | None:
    """The transform's dimension, if all its readings agree. It tells an array's channel axis from z."""
    said = set()
    for spec in specs:
        with suppress(InputError), dropping_warnings():
            said.add(likely_ndim([read_link(spec, ReadContext(anatomical=False))]))
    return said.pop() if len(said) == 1 else None


def _candidate(pair: _Pair, align_corners: bool, spec: Transform) -> _Candidate:
    def tried(aligned: bool) -> _Candidate:
        return _Candidate(spec, pair.trial(spec, aligned), aligned)

    normalised = FORMATS[str(spec.format)].coordinates == "normalised"
    if align_corners or not normalised:
        return tried(normalised)
    plain, aligned = tried(False), tried(True)
    if plain.trial.same_as(aligned.trial) or aligned.score < _CLOSE_CORNERS * plain.score:
        return plain
    return aligned if plain.score < _CLOSE_CORNERS * aligned.score else replace(plain, align_corners=None)


def _ranked(specs: list[Transform], attempt: Callable[[Transform], _Candidate]) -> list[_Candidate]:
    """One candidate for each map, under the name of its plainest reading."""
    candidates: list[_Candidate] = []
    refusals: dict[str | None, InputError] = {}
    for spec in specs:
        try:
            new = attempt(spec)
        except InputError as refusal:
            refusals.setdefault(spec.format, refusal)
            continue
        twin = next((each for each in candidates if each.trial.same_as(new.trial)), None)
        if twin is None:
            candidates.append(new)
        elif spec.format not in [each.format for each in (twin.spec, *twin.same)] and not new.align_corners:
            twin.same.append(spec)
    if not candidates:
        # Of all formats `pixel` takes the most, so its objection is the one that is about the file.
        raise refusals.get("pixel") or refusals.popitem()[1]
    return sorted(candidates, key=lambda candidate: -candidate.score)


def _with_grids(spec: Transform, options: IdentifyOptions) -> Transform:
    """Name the images where the map depends on them, so that the text means the same in any job."""
    images = [options["source"], options["target"]]
    if not (FORMATS[str(spec.format)].depends_on_grids and all(map(is_path, images))):
        return spec
    source, target = images[::-1] if spec.invert else images
    return replace(spec, source=spec.source or source, target=spec.target or target)


def _words(spec: Transform, align_corners: bool | None) -> str:
    return shlex.join(["-t", str(spec), *["--align-corners"] * bool(align_corners)])


def _table(candidates: list[_Candidate], unmoved: float) -> str:
    rows = []
    for candidate in candidates[:_ROWS]:
        same = " or ".join(str(spec).replace(f":{spec.data}", "", 1) for spec in candidate.same)
        words = _words(candidate.spec, candidate.align_corners)
        rows.append((candidate.score, f"{words}  (the same as {same})" if same else words))
    rows.append((unmoved, "no transform"))
    lines = [f"{score:.3f}  {printable(words)}" for score, words in sorted(rows, key=lambda row: -row[0])]
    more = [f"and {len(candidates) - _ROWS} more, which --json lists"] * (len(candidates) > _ROWS)
    return "\n".join(["score  reading", *lines, *more])


def _advice(best: _Candidate, options: IdentifyOptions) -> str:
    advice = f"Use: {printable(_words(_with_grids(best.spec, options), best.align_corners))}"
    if best.align_corners is None:
        advice += "\nThe images do not tell whether it needs --align-corners. Look at the code that made it."
    return advice
