"""TIFF: pictures, stacks of pages, and ImageJ's and OME's hyperstacks."""

from warpcli.io.family import Family
from warpcli.runtime.lazy_module import LazyModule

_reading, _writing = LazyModule(f"{__name__}.reading"), LazyModule(f"{__name__}.writing")

_EXTENSIONS = ".ome.tif", ".ome.tiff", ".tif", ".tiff"

TIFF = Family(
    _EXTENSIONS,
    _reading.read,
    _writing.write,
    _writing.check,
    keeps=_writing.keeps,
    with_compression=_EXTENSIONS,
    holds_voxel_size=True,
)
