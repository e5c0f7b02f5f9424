"""Warn of likely mistakes that would give a wrong image and no error."""

import re
from collections.abc import Sequence
from itertools import combinations
from pathlib import Path

import numpy as np

from warpcli.analysis.label_maps import looks_like_labels
from warpcli.commands import ApplyOptions, ResampleOptions
from warpcli.engines.interface import KERNELS
from warpcli.geometry.grid import Grid
from warpcli.geometry.maps import of_frame
from warpcli.geometry.matrices import Array, affine, inverse, is_singular, transform
from warpcli.io.file_names import split_extension
from warpcli.io.image import Image
from warpcli.resample.at_points import within
from warpcli.resample.fields.field_windows import is_large
from warpcli.resample.locator import Locator
from warpcli.resample.lowering import as_affine, as_matrix, lower
from warpcli.runtime.context import warn
from warpcli.transforms.chain import Bound, Chain

_LITTLE_OVERLAP = 0.1
_ENOUGH_TO_FIT = 50
_MOST_SHRINKING = 2.001
_SLIGHT_TURN = np.radians(1)
_DIRECTED_INTENTS = {1005: "tensor", 1006: "vector", 1007: "vector"}
_ANTS_NAME = re.compile(r"(.*)\d(Warp|InverseWarp|GenericAffine)\.(?:nii|nii\.gz|mat)")


def _lattice(grid: Grid, *, few: bool = False) -> Array:
    """Some of a grid's indices, evenly spread, as `[1, 1, point, 3]`."""
    count = (5 if few else 11) if grid.ndim == 3 else (11 if few else 32)
    ticks = [np.floor((np.arange(min(n, count)) + 0.5) * n / min(n, count)) for n in grid.shape]
    return np.stack(np.meshgrid(*ticks), axis=-1).reshape(1, 1, -1, 3)


class _MapSummary:
    """The first frame's map from the output's indices to the input's, seen at a few places."""

    def __init__(self, source: Grid, target: Grid, chain: Chain, locator: Locator) -> None:
        self.source, self.target = source, target
        steps = lower([target.world_from_index, *of_frame(chain.maps, 0), source.index_from_world])
        # In a field that stays in its file each spot costs a chunk, so a few are tried first.
        for few in (any(map(is_large, steps)), False):
            spots = _lattice(target, few=few)
            self.positions = locator.locate(steps, spots)[0, 0]
            self.inside = within(self.positions, source)
            if not few or self.inside.sum() > _ENOUGH_TO_FIT:
                break
        self.exact = as_matrix(steps)
        matrix = as_affine(steps)
        self.matrix = self._fitted(spots[0, 0]) if matrix is None else matrix

    def _fitted(self, spots: Array) -> Array:
        known = self.inside if self.inside.sum() > _ENOUGH_TO_FIT else np.isfinite(self.positions).all(1)
        if not known.any():
            return np.zeros((4, 4))
        spots, positions = spots[known], self.positions[known].clip(-1e15, 1e15)
        linear = np.linalg.lstsq(spots - spots.mean(0), positions - positions.mean(0))[0].T
        # An axis of one sample shows nothing of itself.
        for axis in np.flatnonzero(np.equal(self.target.shape, 1)):
            linear[:, axis] = (self.source.index_from_world @ self.target.world_from_index)[:3, axis]
        return affine(linear, positions.mean(0) - linear @ spots.mean(0))

    @property
    def overlap(self) -> float:
        """The larger of the two shares, since neither a crop nor a wide margin is a mistake."""
        matrix = self.matrix if self.exact is None else self.exact
        if is_singular(matrix):
            return float(self.inside.mean())
        landed = within(transform(inverse(matrix), _lattice(self.source)), self.target)
        return float(max(self.inside.mean(), landed.mean()))

    @property
    def copies(self) -> bool:
        return self.exact is not None and bool((self.exact == np.round(self.exact)).all())

    @property
    def shrinking(self) -> float:
        rows, columns = np.greater(self.source.shape, 1), np.greater(self.target.shape, 1)
        return float(np.linalg.norm(self.matrix[:3, :3][rows][:, columns], axis=1).max(initial=0))

    @property
    def turns(self) -> bool:
        """Whether directions change, counted along the voxels' axes or along the world's."""
        by_axes = self.source.spacing[:, None] * self.matrix[:3, :3] / self.target.spacing
        by_world = (self.source.world_from_index @ self.matrix @ self.target.index_from_world)[:3, :3]
        rotations = (u @ vt for u, _, vt in map(np.linalg.svd, (by_axes, by_world)))
        return self.exact is None or any(np.abs(turn - np.eye(3)).max() > _SLIGHT_TURN for turn in rotations)


def _extent(indices: Array, grid: Grid) -> str:
    points = transform(grid.world_from_index, indices) if grid.anatomical else indices
    if not len(points := points[np.isfinite(points).all(1)]):
        return "nothing"
    ranges = zip("xyz"[: grid.ndim], points.min(0), points.max(0), strict=False)
    return (
        ", ".join(f"{axis} {low:.4g} to {high:.4g}" for axis, low, high in ranges) + " mm" * grid.anatomical
    )


def _check_overlap(image: Image, summary: _MapSummary) -> None:
    if (overlap := summary.overlap) < _LITTLE_OVERLAP:
        affine_part = not is_singular(summary.matrix)
        read = transform(summary.matrix, summary.target.corners(0.5)) if affine_part else summary.positions
        warn(
            f"The output hardly overlaps {image.name} ({overlap:.0%}): it reads {_extent(read, image.grid)}, "
            f"but the image spans {_extent(image.grid.corners(0.5), image.grid)}. Check -r, and each "
            "transform's direction and format (warpcli identify); or add --fit.",
            check="overlap",
        )


def check_order(links: Sequence[Bound], check: str = "") -> None:
    """`check` is its name for `--ignore`, in a command that has that option."""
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
                f"{name} comes before {other_name}, which is ANTs' order. warpcli lists transforms as the "
                "image travels: swap them.",
                check=check,
            )


def _check_directions(image: Image, summary: _MapSummary, options: ApplyOptions) -> None:
    kind = _DIRECTED_INTENTS.get(image.meaning.intent)
    if kind and image.frames * image.channels > 1 and not options["reorient"] and summary.turns:
        warn(
            f"{image.name} holds {kind}s, which are moved but not turned. Add --reorient {kind}.",
            check="directions",
        )
    if image.frames > 1 and image.grid.anatomical and not (options["bvecs"] or options["reorient"]):
        stem, path = split_extension(image.name)[0], Path(image.name)
        # FSL's own tools name them data.nii.gz and bvecs.
        beside = [
            f"{stem}.bvec",
            f"{stem}.bvecs",
            *[str(path.with_name("bvecs"))] * (Path(stem).name == "data"),
        ]
        if (found := next((name for name in beside if Path(name).is_file()), None)) and summary.turns:
            warn(
                f"{image.name} is turned, but its gradient directions are not. Add --bvecs {found} OUT.bvec.",
                check="directions",
            )


def check_labels(image: Image, options: ResampleOptions) -> None:
    blends = not KERNELS[options["interp"]].copies
    if blends and "labels" not in options["ignore"] and not options["dry_run"] and looks_like_labels(image):
        warn(
            f"{image.name} looks like a label map, and -i {options['interp']} makes new values between "
            "labels. Use -i label.",
            check="labels",
        )


def check_warp(image: Image, grid: Grid, chain: Chain, locator: Locator, options: ApplyOptions) -> None:
    summary, ignored = _MapSummary(image.grid, grid, chain, locator), options["ignore"]
    if "order" not in ignored:
        check_order(chain.links, "order")
    # Under the repeating paddings there is image everywhere.
    if "overlap" not in ignored and options["padding"] in ("zeros", "cutoff", "border"):
        _check_overlap(image, summary)
    if "directions" not in ignored:
        _check_directions(image, summary, options)
    aliases = not (options["antialias"] or KERNELS[options["interp"]].copies)
    if "shrinking" not in ignored and aliases and summary.shrinking > _MOST_SHRINKING:
        warn(
            f"{image.name} shrinks {summary.shrinking:.3g} times, so fine detail aliases. Add --antialias.",
            check="shrinking",
        )
    if not summary.copies:
        check_labels(image, options)
