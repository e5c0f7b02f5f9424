"""What `--preview` draws: a warped image, or a Jacobian."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePath

import numpy as np
import PIL.Image

from warpcli.analysis.labels.recognise import looks_like_labels
from warpcli.analysis.preview.colours import BLANK, FOLD, MESH, Colour, ColourScale, diverging, overlaid
from warpcli.analysis.preview.deformation_grid import mesh_on
from warpcli.analysis.preview.edges import Edges
from warpcli.analysis.preview.page_layout import Panel, draw_page, legend_key, note, scale_bar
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


def _short_name(name: str) -> str:
    name = PurePath(name).name
    return name if len(name) <= 60 else f"{name[:28]}...{name[-29:]}"


def _facts(image: Image) -> list[str]:
    """Return the phrases that describe an image in the page's heading."""
    grid, channels = image.grid, image.channels - image.meaning.alpha
    facts = [f"{show_shape(grid.sizes)} {image.dtype}"]
    if grid.kind != "plain":
        facts.append(" x ".join(f"{step:.3g}" for step in grid.spacing[: grid.ndim]) + " mm")
    if image.frames > 1:
        facts.append(f"first of {image.frames} frames")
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

    def page(self, facts: Sequence[str], edge: Colour, before: Panel | None = None) -> PIL.Image.Image:
        rows = [row for row in (self._edge_panels(edge), self._mesh_panels()) if row]
        shown = (colours[view.inside] for colours, view in zip(self._colours, self._views, strict=True))
        if any((colours == BLANK).all(-1).any() for colours in shown):
            self.legend.append(legend_key(BLANK, "NaN or infinite"))
        if len(self._views) == 1:
            captions = "after" if before else "result", "deformation"
            panels = [row[0]._replace(caption=caption) for row, caption in zip(rows, captions, strict=False)]
            rows = [[before, *panels] if before else panels]
        return draw_page(_short_name(self._scene.title), ", ".join(facts), rows, self.legend)


def warp_figure(scene: Scene, source: Grid, small_source: Image | None, labels: bool) -> PIL.Image.Image:
    """A volume's three slices; or for a picture, `small_source` and the result side by side."""
    grid, locator, before = scene.result.grid, scene.locator, None
    shown = [scene.miniature, *filter(None, [small_source])]
    scale = ColourScale.of(shown, labels or looks_like_labels(scene.miniature))
    if small_source:
        [view] = views_of(source, np.zeros(3), _HEIGHT)
        before = Panel(scale.paint(small_source, view, locator), view, f"before, {show_shape(source.sizes)}")
    views = views_of(grid, middle_of(scene.miniature), _HEIGHT)
    figure = _Figure(scene, views, [scale.paint(scene.miniature, view, locator) for view in views])
    if scale.labels or scene.miniature.meaning.palette is not None:
        shades = "a colour for each label"
    else:
        shades = f"shown from {scale.low:.5g} to {scale.high:.5g}"
    return figure.page([*_facts(scene.result), shades], scale.edge_colour, before)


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
