"""NumPy arrays, tensors and `.npy` files, indexed `[y, x]` or `[z, y, x]` as in torch."""

from warpcli.io.family import Family
from warpcli.runtime.lazy_module import LazyModule

_npy = LazyModule(f"{__name__}.npy")

NPY = Family(
    (".npy",),
    _npy.read,
    _npy.write,
    describe=_npy.describe,
    keeps=_npy.keeps,
    uncompressed=(".npy",),
    holds_bare_arrays=True,
    holds_only_values=True,
    holds_transforms=True,
)
