"""Open a TIFF, and find which pages make up its image, and along which axes they are stacked."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tifffile import TIFF, TiffFile, TiffPage, TiffPageSeries

from warpcli.errors import InputError
from warpcli.io.library_logs import caught_log
from warpcli.io.read_errors import reading
from warpcli.io.tiff.chunk_index import find_runs
from warpcli.io.tiff.ome_parts import xml_of_whole
from warpcli.runtime.context import warn

# Slide scanners keep a label, an overview and a thumbnail behind the image.
_SLIDE_KINDS = ("svs", "ndpi", "qpi", "bif", "philips")
# Samples (S) are channels, and a run of pages that says no more about itself (I, Q) is z.
_OUR_AXES = {"X": "x", "Y": "y", "Z": "z", "T": "t", "C": "c", "S": "c", "I": "z", "Q": "z"}


@dataclass(frozen=True)
class PageStack:
    """The pages that hold a TIFF's image, and the image's axes."""

    pages: TiffPageSeries | list[TiffPage]
    first: TiffPage
    sizes: dict[str, int]
    """Along the letters `xyztc`, in the order of storage."""
    axes: str
    """The order in which a user expects them."""

    @property
    def full_shape(self) -> tuple[int, ...]:
        return tuple(self.sizes.get(axis, 1) for axis in "tzyxc")

    def plane_axes(self) -> tuple[str, list[str]]:
        """The axes that count planes, and those of a plane's rows, columns and samples ("" for just one).

        The last are y, x and c, unless the file names the axes of an array that was saved in another order.
        """
        outer, inner = [axis for axis, size in self.sizes.items() if size > 1], []
        for size in self.first.shaped[:1:-1]:
            if size > 1 and (not outer or self.sizes[outer[-1]] != size):
                raise ValueError("the shape that it describes is not that of its pages")
            inner.append(outer.pop() if size > 1 else "")
        return "".join(outer), inner[::-1]


@contextmanager
def open_tiff(path: Path) -> Iterator[TiffFile]:
    """Open a file, and fail where tifffile would log an error and go on with the pages that it found."""
    with caught_log("tifffile") as complaints, reading(path, "a TIFF"), ExitStack() as opened:
        file = opened.enter_context(TiffFile(path))
        if not len(file.pages):
            raise ValueError("it has no pages")
        if whole := xml_of_whole(path, file):
            file = opened.enter_context(TiffFile(path, omexml=whole))
        _raise_errors(complaints)
        yield file
        _raise_errors(complaints)
    for record in complaints:
        # tifffile rejects GDAL's usual mark for floats, -FLT_MAX. `found_extras.py` reads that tag itself.
        if "is not castable" not in (text := _wording(record)) or "GDAL_NODATA" not in text:
            warn("damage", f"{path}: {text}")


def _raise_errors(complaints: list[logging.LogRecord]) -> None:
    # Raising from the filter itself would not do: tifffile catches exceptions around much of its logging.
    for record in complaints:
        # Newer versions only warn of a tag that is cut off, which may be the one that holds the axes.
        if record.levelno >= logging.ERROR or "raised TiffFileError" in record.getMessage():
            raise ValueError(_wording(record))


def _wording(record: logging.LogRecord) -> str:
    """Return a message without the `<tifffile.TiffPages @8>` that it starts with."""
    return record.getMessage().split("> ", 1)[-1]


def find_stack(path: Path, file: TiffFile) -> PageStack:
    series = [s for s in file.series if not _is_thumbnail_or_mask(s.keyframe)] or file.series
    main = series[0]
    written_by_page = main.kind == "shaped" and len(series) > 1 and all(_is_one_page(s) for s in series)
    if main.kind in ("generic", "uniform") or written_by_page:
        pages = _equal_pages(path, file)
        return _stack(path, pages)
    if len(series) > 1 and main.kind not in _SLIDE_KINDS:
        raise InputError(
            f"{path} holds {len(series)} separate images, and warpcli reads one to a file.",
            hint="Save the one you want as a TIFF of its own: open that series in Fiji, or for the first "
            "run bfconvert -series 0 IN OUT.ome.tif.",
        )
    if main.kind == "ome":
        # Its planes are listed, and may lie in other files.
        find_runs(path, main)
    return _stack(path, main)


def _is_thumbnail_or_mask(page: TiffPage) -> bool:
    """Whether a page is marked as a thumbnail, a level of a pyramid or a mask."""
    return bool(page.is_reduced or page.is_mask or page.is_subifd)


def _is_one_page(series: TiffPageSeries) -> bool:
    return series.size == series.keyframe.size


def _equal_pages(path: Path, file: TiffFile) -> list[TiffPage]:
    # tifffile compares only a few pages of a long run, and takes any page of half the size for a pyramid's.
    every = [file.pages.get(index, aspage=True).aspage() for index in range(len(file.pages))]
    pages = [page for page in every if not _is_thumbnail_or_mask(page)] or every[:1]
    expected = _traits(pages[0])
    for page in pages[1:]:
        for trait, value in _traits(page).items():
            if value != expected[trait]:
                found = f" ({value}, not {expected[trait]})" if isinstance(value, str) else ""
                raise InputError(
                    f"{path} has unequal pages: page {page.index + 1} has another {trait}{found}.",
                    hint="Save the pages that belong together as a TIFF of their own.",
                )
    return pages


def _traits(page: TiffPage) -> dict[str, Any]:
    return {
        "size": f"{page.imagewidth}x{page.imagelength}",
        "type": str(page.dtype),
        "layout of samples": (page.shaped, page.bitspersample, page.extrasamples),
        "colour model": page.photometric,
        "palette": None if page.colormap is None else page.colormap.tobytes(),
        "orientation": page.tags.valueof("Orientation", 1),
    }


def _stack(path: Path, pages: TiffPageSeries | list[TiffPage]) -> PageStack:
    if isinstance(pages, list):
        first, axes, shape = pages[0], "I" + pages[0].axes, (len(pages), *pages[0].shape)
    else:
        first, axes, shape = pages.keyframe, pages.axes, pages.shape
    # Such a file records its array's shape, so an axis of length 1 is meant.
    exact = isinstance(pages, TiffPageSeries) and pages.kind == "shaped"
    if 0 in shape:
        raise ValueError("it has no pixels")
    kept_at_1 = "YX" + ("ZTC" if exact else "") + ("Q" if exact and axes in ("QYX", "QYXS") else "")
    kept = [(axis, size) for axis, size in zip(axes, shape, strict=True) if size > 1 or axis in kept_at_1]
    sizes = {_OUR_AXES.get(axis, "?"): int(size) for axis, size in kept}
    if "?" in sizes or len(sizes) < len(kept) or not {"x", "y"} <= sizes.keys():
        found = ", ".join(f"{TIFF.AXES_NAMES.get(axis, axis)} {size}" for axis, size in kept)
        raise InputError(
            f"{path} has axes that cannot be told apart as time, z, y, x and channel: {found}.",
            hint="Save it as an ImageJ or OME hyperstack, with at most one axis of each of those kinds.",
        )
    samples_last = sorted(kept, key=lambda entry: entry[0] == "S")
    return PageStack(pages, first, sizes, "".join(_OUR_AXES[axis] for axis, _ in samples_last))
