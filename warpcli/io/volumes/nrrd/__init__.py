"""NRRD, with 3D Slicer's segmentations and NA-MIC's diffusion keys."""

from warpcli.io.family import Family
from warpcli.runtime.lazy_module import LazyModule

_reading, _writing = LazyModule(f"{__name__}.reading"), LazyModule(f"{__name__}.writing")

NRRD = Family(
    (".seg.nrrd", ".nrrd", ".nhdr"),
    _reading.read,
    _writing.write,
    _writing.check,
    _reading.describe,
    _writing.keeps,
    fields_of="itk",
    with_compression=(".seg.nrrd", ".nrrd", ".nhdr"),
    holds_transforms=True,
    holds_voxel_size=True,
)
