"""Zarr stores: OME-Zarr 0.4 and 0.5, and plain arrays, whose axes are as in an `.npy` file."""

from warpcli.io.family import Family
from warpcli.runtime.lazy_module import LazyModule

_reading, _writing = LazyModule(f"{__name__}.reading"), LazyModule(f"{__name__}.writing")

ZARR = Family(
    (".ome.zarr", ".zarr"),
    _reading.read,
    _writing.write,
    _writing.check,
    _reading.describe,
    keeps=lambda path, image: ("place", "voxel_size", "channel_names", "channel_colours"),
    with_compression=(".ome.zarr", ".zarr"),
    holds_bare_arrays=True,
    holds_transforms=True,
    holds_voxel_size=True,
    is_store=True,
    extra="zarr",
)
