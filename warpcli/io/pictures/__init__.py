"""PNG, JPEG, WebP, BMP and GIF pictures."""

from warpcli.io.family import Family
from warpcli.runtime.lazy_module import LazyModule

_reading, _writing = LazyModule(f"{__name__}.reading"), LazyModule(f"{__name__}.writing")

PICTURES = Family(
    (".png", ".jpg", ".jpeg", ".webp", ".bmp", ".gif"),
    _reading.read,
    _writing.write,
    _writing.check,
    start_reading=LazyModule(f"{__name__}.decoders").start_decoding,
    keeps=_writing.keeps,
    with_quality=(".jpg", ".jpeg"),
    with_compression=(".png", ".webp"),
    holds_floats=False,
    written_whole=True,
)
