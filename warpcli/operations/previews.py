"""`--preview`: watch a result go by, and draw it afterwards."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import numpy as np
import PIL.Image

from warpcli.commands import FileName, PreviewOptions
from warpcli.errors import InputError
from warpcli.io.atomic import check_folder, check_output, replacing
from warpcli.io.files import open_image
from warpcli.io.image import Image, ReadOptions
from warpcli.preview.edges import Edges
from warpcli.preview.figures import Scene, jacobian_figure, warp_figure
from warpcli.preview.miniature import Miniature
from warpcli.resample.chain import Chain
from warpcli.resample.locate import Locator


def _opened(image: Any, ndim: int, options: PreviewOptions) -> Image:
    """As `open_grid` does, heed `--channels` only where the array does not make sense without."""
    try:
        return open_image(image, ReadOptions(ndim))
    except InputError:
        return open_image(image, ReadOptions(ndim, cast(str | None, options.get("channels"))))


def _target_image(chain: Chain, options: PreviewOptions, ndim: int) -> Image | None:
    """The image of `-r`, or else the one on which the last link ends."""
    reference, last = options.get("reference"), chain.links[-1] if chain.links else None
    if reference is not None:
        return _opened(reference, ndim, options)
    named = last and (last.spec.source if last.spec.invert else last.spec.target)
    if last is None or named is None:
        return None
    image = _opened(named, ndim, options)
    # The chain knows whether a picture's DPI counts.
    in_chain = image.grid.kind == "plain" and last.end and last.end.shape == image.grid.shape
    return replace(image, grid=last.end) if in_chain and last.end else image


class Preview:
    """It refuses now what could not be drawn afterwards. `watched` is the image to deliver."""

    def __init__(
        self, image: Image, output: FileName | None, chain: Chain, locator: Locator, options: PreviewOptions
    ) -> None:
        self.path, self._overwrite = Path(options["preview"] or ""), options["overwrite"]
        if self.path.suffix.lower() != ".png":
            raise InputError(
                f"A preview is a PNG, but {self.path} is not named as one.", hint="End it in .png."
            )
        check_output(self.path, self._overwrite or options["dry_run"])
        check_folder(self.path.parent)
        target = None if options["dry_run"] else _target_image(chain, options, image.grid.ndim)
        miniature = Miniature(image)
        self.watched = replace(image, store=miniature)
        self._scene = Scene(
            str(output or image.name), image, miniature.image, chain, Edges.of(target), locator
        )

    def write_warp(self, source: Image, labels: bool) -> None:
        self._write(lambda: warp_figure(self._scene, source, labels))

    def write_jacobian(self, folded: int) -> None:
        self._write(lambda: jacobian_figure(self._scene, folded))

    def _write(self, draw: Callable[[], PIL.Image.Image]) -> None:
        with np.errstate(all="ignore"):
            page = draw()
        with replacing(self.path, self._overwrite) as partial:
            page.save(partial, "PNG", compress_level=3)
