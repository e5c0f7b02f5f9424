"""What `--preview` draws: a warped image, or a Jacobian."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePath

import numpy as np
import PIL.Image

from warpcli.analysis.label_maps import looks_like_labels
from warpcli.analysis.preview.colours import BLANK, FOLD, MESH, Colour, Tones, diverging, overlaid
from warpcli.analysis.preview.deformation_grid import mesh_on
from warpcli.analysis.preview.edges import Edges
from warpcli.analysis.preview.miniature import Miniature, scattering
from warpcli.analysis.preview.page_layout import Panel, key, note, scale_bar, sheet
from warpcli.analysis.preview.views import View, middle_of, views_of
from warpcli.geometry.grid import show_shape
from warpcli.geometry.matrices import Array, transform
from warpcli.io.image import Image
from warpcli.resample.locator import Locator
from warpcli.transforms.chain import Chain

_HEIGHT = 340
_DARK_EDGE: Colour = (70, 74, 84)
_RATIOS = (1.1, 1.25, 1.5, 2, 3, 4, 8, 16)


@dataclass(frozen=True)
class Scene:
    """A finished job."""

    title: str
    result: Image
    small: Image
    """The result's miniature."""
    chain: Chain
    edges: Edges | None
    locator: Locator


def _short(name: str) -> str:
    name = PurePath(name).name
    return name if len(name) <= 60 else f"{name[:28]}...{name[-29:]}"


def _facts(image: Image) -> list[str]:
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
    """The result's panels, and what is added to them."""

    def __init__(self, scene: Scene, views: Sequence[View], colours: Sequence[Array]) -> None:
        self._scene, self._views, self._colours = scene, views, colours
        self.legend: list[PIL.Image.Image] = []

    def _outlined(self, colour: Colour) -> list[Panel]:
        edges, panels = self._scene.edges, []
        for view, colours in zip(self._views, self._colours, strict=True):
            lines = edges.opacity(view, self._scene.locator) if edges else np.zeros(view.inside.shape)
            panels.append(Panel(overlaid(colours, colour, lines), view, view.title))
        if edges:
            self.legend.append(key(colour, f"edges of {_short(edges.name)}"))
        return panels

    def _meshed(self) -> list[Panel]:
        scene = self._scene
        mesh = mesh_on(self._views, scene.chain, scene.chain.source or scene.result.grid, scene.locator)
        if mesh is None:
            return []
        self.legend.append(key(MESH, f"the source's {mesh.cell} grid, warped"))
        dimmed = (0.4 * colours for colours in self._colours)
        return [
            Panel(overlaid(colours, MESH, 0.85 * lines), view)
            for colours, lines, view in zip(dimmed, mesh.opacities, self._views, strict=True)
        ]

    def page(self, facts: Sequence[str], edge: Colour, before: Panel | None = None) -> PIL.Image.Image:
        rows = [row for row in (self._outlined(edge), self._meshed()) if row]
        if any(
            (colours[view.inside] == BLANK).all(-1).any()
            for colours, view in zip(self._colours, self._views, strict=True)
        ):
            self.legend.append(key(BLANK, "NaN or infinite"))
        if len(self._views) == 1:
            captions = "after" if before else "result", "deformation"
            panels = [row[0]._replace(caption=caption) for row, caption in zip(rows, captions, strict=False)]
            rows = [[before, *panels] if before else panels]
        return sheet(_short(self._scene.title), ", ".join(facts), rows, self.legend)


def warp_figure(scene: Scene, source: Image, labels: bool) -> PIL.Image.Image:
    """A volume's three slices, or a picture before and after."""
    grid, locator, before = scene.result.grid, scene.locator, None
    shown = [scene.small, *([Miniature(source).filled()] if grid.ndim == 2 else [])]
    tones = Tones.of(shown, labels or looks_like_labels(scene.small))
    if grid.ndim == 2:
        [view] = views_of(source.grid, np.zeros(3), _HEIGHT)
        before = Panel(tones.paint(shown[1], view, locator), view, f"before, {show_shape(source.grid.sizes)}")
    views = views_of(grid, middle_of(scene.small), _HEIGHT)
    figure = _Figure(scene, views, [tones.paint(scene.small, view, locator) for view in views])
    if tones.labels or scene.small.meaning.palette is not None:
        shades = "a colour for each label"
    else:
        shades = f"shown from {tones.low:.5g} to {tones.high:.5g}"
    return figure.page([*_facts(scene.result), shades], tones.edge, before)


def _widest_ratio(determinants: Image) -> float:
    values = scattering(determinants)[0]
    logs = np.abs(np.log(values[(values > 0) & np.isfinite(values)]))
    most = np.exp(np.percentile(logs, 99.5)) if len(logs) else 1
    return next((ratio for ratio in _RATIOS if ratio >= most), _RATIOS[-1])


def _worst_or_middle(scene: Scene) -> Array:
    values, grid = scene.small.read()[..., 0], scene.small.grid
    if (least := np.fmin.reduce(values, axis=None)) <= 0 < np.fmax.reduce(values, axis=None):
        return transform(grid.world_from_index, np.argwhere(values == least)[0, ::-1].astype(float))
    return middle_of(scene.edges.image) if scene.edges else transform(grid.world_from_index, grid.centre // 1)


def _determinant_colours(scene: Scene, view: View, ratio: float) -> Array:
    nearest, blended = (
        view.sample(scene.small, kernel, scene.locator)[..., 0] for kernel in ("nearest", "linear")
    )
    colours = diverging(np.log(np.where(blended > 0, blended, nearest)) / np.log(ratio))
    colours[nearest <= 0] = FOLD
    colours[~np.isfinite(nearest)] = BLANK
    return colours


def jacobian_figure(scene: Scene, folded: int) -> PIL.Image.Image:
    """`folded` counts the samples, of every frame, whose determinant is not positive."""
    ratio = _widest_ratio(scene.small)
    views = views_of(scene.result.grid, _worst_or_middle(scene), _HEIGHT)
    figure = _Figure(scene, views, [_determinant_colours(scene, view, ratio) for view in views])
    figure.legend += [
        note("source smaller"),
        scale_bar([f"{ratio**power:.3g}" for power in np.linspace(-1, 1, 5)]),
        note("source larger"),
        key(FOLD, f"folded or mirrored: {folded:,}") if folded else note("no folds"),
    ]
    return figure.page([*_facts(scene.result), "Jacobian determinant"], _DARK_EDGE)
