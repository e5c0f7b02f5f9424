"""`--preview`: keep a small copy of the result while it is written, and draw that afterwards."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import PIL.Image

from warpcli.analysis.preview.edges import Edges
from warpcli.analysis.preview.figures import Means, Scene, jacobian_figure, warp_figure
from warpcli.analysis.preview.subsampled_copy import Miniature
from warpcli.errors import InputError
from warpcli.geometry.grid import Grid
from warpcli.io.atomic_writes import check_output, replacing
from warpcli.io.image import Image, ReadOptions
from warpcli.operations.common.inputs import open_reference
from warpcli.operations.common.outputs import Output
from warpcli.resample.locator import Locator
from warpcli.runtime.context import dropping_warnings
from warpcli.transforms.chain import Chain
from warpcli.transforms.syntax import last_target


def _target_image(chain: Chain, options: Mapping[str, Any], ndim: int) -> Image | None:
    """The image of `-r`, or else the one on which the last link ends."""
    reading = ReadOptions(ndim, options.get("channels"))
    if (reference := options.get("reference")) is not None:
        return open_reference(reference, reading)
    if (named := last_target([link.spec for link in chain.links])) is None:
        return None
    image, end = open_reference(named, reading), chain.links[-1].end
    # The chain knows whether a picture's DPI counts.
    if end and image.grid.kind == "plain" and end.shape == image.grid.shape:
        return replace(image, grid=end)
    return image


class Preview:
    """A planned preview. Deliver `watched`, which is the same image, and then call a `write` method."""

    def __init__(self, image: Image, output: Output, chain: Chain, locator: Locator) -> None:
        options = output.options
        self.path, self._overwrite = Path(options["preview"]), output.may_replace
        if self.path.suffix.lower() != ".png":
            raise InputError(
                f"A preview is a PNG, but {self.path} is not named as one.", hint="End it in .png."
            )
        check_output(self.path, self._overwrite)
        target = None if options["dry_run"] else _target_image(chain, options, image.grid.ndim)
        miniature = Miniature(image)
        self.watched = replace(image, reader=miniature)
        self._scene = Scene(
            str(output.path or image.name), image, miniature.image, chain, Edges.of(target), locator
        )

    def write_warp(self, source: Grid, small_source: Image | None, labels: bool, means: Means | None) -> None:
        self._write(lambda: warp_figure(self._scene, source, small_source, labels, means))

    def write_jacobian(self, folded: int) -> None:
        self._write(lambda: jacobian_figure(self._scene, folded))

    def _write(self, draw: Callable[[], PIL.Image.Image]) -> None:
        # The output has its name by now, so --strict could no longer hold it back.
        with np.errstate(all="ignore"), dropping_warnings():
            page = draw()
        with replacing(self.path, self._overwrite) as partial:
            page.save(partial, "PNG", compress_level=3)
