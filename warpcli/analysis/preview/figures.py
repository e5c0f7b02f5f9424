"""What `--preview` draws: a warped image, or a Jacobian."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePath
from typing import NamedTuple

import numpy as np
import PIL.Image

from warpcli.analysis.labels.recognise import looks_like_labels
from warpcli.analysis.preview.colours import (
    BLANK,
    FOLD,
    MESH,
    SOFT_TISSUE,
    Colour,
    ColourScale,
    diverging,
    overlaid,
)
from warpcli.analysis.preview.deformation_grid import mesh_on
from warpcli.analysis.preview.edges import Edges
from warpcli.analysis.preview.page_layout import Panel, draw_page, legend_key, note, scale_bar
from warpcli.analysis.preview.running_mean import RunningMean
from warpcli.analysis.preview.subsampled_copy import sparse_samples
from warpcli.analysis.preview.views import View, middle_of, views_of
from warpcli.geometry.grid import Grid, show_shape
from warpcli.geometry.matrices import Array, transform
from warpcli.io.image import Image
from warpcli.resample.locator import Locator
from warpcli.transforms.chain import Chain

_HEIGHT = 340
_DARK_EDGE: Colour = (70, 74, 84)
_RATIOS = (1.1, 1.25, 1.5, 2, 3, 4, 8, 16)


@dataclass(frozen=True)
class Scene:
    """What a preview needs to know of a finished job. `miniature` is the result's."""

    title: str
    result: Image
    miniature: Image
    chain: Chain
    edges: Edges | None
    locator: Locator


class Means(NamedTuple):
    """The input's and the result's mean over frames or planes."""

    before: RunningMean
    after: RunningMean


def _short_name(name: str) -> str:
    name = PurePath(name).name
    return name if len(name) <= 60 else f"{name[:28]}...{name[-29:]}"


def _facts(image: Image, mean: str | None = None) -> list[str]:
    """Return the phrases that describe an image in the page's heading."""
    grid, channels = image.grid, image.channels - image.meaning.alpha
    facts = [f"{show_shape(grid.sizes)} {image.dtype}"]
    if grid.kind != "plain":
        facts.append(" x ".join(f"{step:.3g}" for step in grid.spacing[: grid.ndim]) + " mm")
    if image.frames > 1:
        facts.append(mean or f"first of {image.frames} frames")
    if image.meaning.complex:
        facts.append("magnitude")
    elif channels not in (1, 3):
        facts.append(f"first of {channels} channels")
    return facts


class _Figure:
    """Builds a page from the result's coloured views, adding edges, a deformation grid and a legend."""

    def __init__(self, scene: Scene, views: Sequence[View], colours: Sequence[Array]) -> None:
        self._scene, self._views, self._colours = scene, views, colours
        self.legend: list[PIL.Image.Image] = []

    def _edge_panels(self, colour: Colour) -> list[Panel]:
        edges, panels = self._scene.edges, []
        for view, colours in zip(self._views, self._colours, strict=True):
            lines = edges.opacity(view, self._scene.locator) if edges else np.zeros(view.inside.shape)
            panels.append(Panel(overlaid(colours, colour, lines), view, view.title))
        if edges:
            self.legend.append(legend_key(colour, f"edges of {_short_name(edges.name)}"))
        return panels

    def _mesh_panels(self) -> list[Panel]:
        scene = self._scene
        mesh = mesh_on(self._views, scene.chain, scene.chain.source or scene.result.grid, scene.locator)
        if mesh is None:
            return []
        self.legend.append(legend_key(MESH, f"the source's {mesh.cell} grid, warped"))
        dimmed = (0.4 * colours for colours in self._colours)
        return [
            Panel(overlaid(colours, MESH, 0.85 * lines), view)
            for colours, lines, view in zip(dimmed, mesh.opacities, self._views, strict=True)
        ]

    def page(self, facts: Sequence[str], edge: Colour, before: Sequence[Panel] = ()) -> PIL.Image.Image:
        rows = [row for row in (self._edge_panels(edge), self._mesh_panels()) if row]
        shown = (colours[view.inside] for colours, view in zip(self._colours, self._views, strict=True))
        if any((colours == BLANK).all(-1).any() for colours in shown):
            self.legend.append(legend_key(BLANK, "NaN or infinite"))
        if len(self._views) > 1 and before:
            rows[0] = [panel._replace(caption=f"after, {panel.caption}") for panel in rows[0]]
            rows.insert(0, list(before))
        elif len(self._views) == 1:
            captions = "after" if before else "result", "deformation"
            panels = [row[0]._replace(caption=caption) for row, caption in zip(rows, captions, strict=False)]
            rows = [[*before, *panels]]
        return draw_page(_short_name(self._scene.title), ", ".join(facts), rows, self.legend)


def _shades(scale: ColourScale, image: Image) -> str:
    if scale.labels or image.meaning.palette is not None:
        return "a colour for each label"
    window = " (a CT's soft tissue)" * ((scale.low, scale.high) == SOFT_TISSUE)
    return f"shown from {scale.low:.5g} to {scale.high:.5g}{window}"


def _panels(
    image: Image, grid: Grid, scale: ColourScale, caption: str, locator: Locator, through: Array | None = None
) -> list[Panel]:
    """The views of a miniature of `grid`, with nothing drawn over them."""
    views = views_of(grid, middle_of(image) if through is None else through, _HEIGHT)
    return [
        Panel(scale.paint(image, view, locator), view, f"{caption}, {view.title}" if views[1:] else caption)
        for view in views
    ]


def warp_figure(
    scene: Scene, source: Grid, small_source: Image | None, labels: bool, means: Means | None = None
) -> PIL.Image.Image:
    """A volume's three slices; or for a picture, `small_source` and the result side by side.

    A series is shown by its `means` instead, before and after. A stack's means over planes get a row on top.
    """
    grid, locator, after = scene.result.grid, scene.locator, scene.miniature
    labels = labels or looks_like_labels(after)
    # The mean of two labels is a third.
    means = None if labels or after.meaning.palette is not None else means
    of_frames = means if means and not means.after.over_planes else None
    if of_frames:
        small_source, after = of_frames.before.image(), of_frames.after.image()
    scale, middle = ColourScale.of([after, *filter(None, [small_source])], labels), middle_of(after)
    views, before = views_of(grid, middle, _HEIGHT), []
    if small_source:
        caption = "before" if views[1:] else f"before, {show_shape(source.sizes)}"
        before = _panels(
            small_source, source, scale, caption, locator, middle if source.same_as(grid) else None
        )
    elif means:
        pair = {"before": means.before.image(), "after": means.after.image()}
        own = ColourScale.of(list(pair.values()), labels=False)
        for when, mean in pair.items():
            before += _panels(mean, mean.grid, own, f"{when}, {means.after.words}", locator)
    figure = _Figure(scene, views, [scale.paint(after, view, locator) for view in views])
    if means and means.before.has_gaps:
        figure.legend.append(legend_key(BLANK, "not needed, so not read"))
    facts = _facts(scene.result, of_frames.after.words if of_frames else None)
    return figure.page([*facts, _shades(scale, after)], scale.edge_colour, before)


def _scale_limit(determinants: Image) -> float:
    """Return the round ratio at which the colour scale ends, to cover nearly all the determinants."""
    values = sparse_samples(determinants)[0]
    logs = np.abs(np.log(values[(values > 0) & np.isfinite(values)]))
    most = np.exp(np.percentile(logs, 99.5)) if len(logs) else 1
    return next((ratio for ratio in _RATIOS if ratio >= most), _RATIOS[-1])


def _point_to_show(scene: Scene) -> Array:
    """Return the world point for the views to pass through: the worst fold, or else the middle."""
    values, grid = scene.miniature.read()[..., 0], scene.miniature.grid
    if (least := np.fmin.reduce(values, axis=None)) <= 0 < np.fmax.reduce(values, axis=None):
        return transform(grid.world_from_index, np.argwhere(values == least)[0, ::-1].astype(float))
    return middle_of(scene.edges.image) if scene.edges else transform(grid.world_from_index, grid.centre // 1)


def _determinant_colours(scene: Scene, view: View, ratio: float) -> Array:
    nearest, blended = (
        view.sample(scene.miniature, kernel, scene.locator)[..., 0] for kernel in ("nearest", "linear")
    )
    colours = diverging(np.log(np.where(blended > 0, blended, nearest)) / np.log(ratio))
    colours[nearest <= 0] = FOLD
    colours[~np.isfinite(nearest)] = BLANK
    return colours


def jacobian_figure(scene: Scene, folded: int) -> PIL.Image.Image:
    """`folded` counts the samples, of every frame, whose determinant is not positive."""
    ratio = _scale_limit(scene.miniature)
    views = views_of(scene.result.grid, _point_to_show(scene), _HEIGHT)
    figure = _Figure(scene, views, [_determinant_colours(scene, view, ratio) for view in views])
    figure.legend += [
        note("source smaller"),
        scale_bar([f"{ratio**power:.3g}" for power in np.linspace(-1, 1, 5)]),
        note("source larger"),
        legend_key(FOLD, f"folded or mirrored: {folded:,}") if folded else note("no folds"),
    ]
    return figure.page([*_facts(scene.result), "Jacobian determinant"], _DARK_EDGE)
