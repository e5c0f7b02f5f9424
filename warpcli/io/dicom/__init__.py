"""DICOM: a folder of one series, or one file. It is indexed `[column, row, slice]`, and only read."""

from warpcli.io.family import Family
from warpcli.runtime.lazy_module import LazyModule

_reading = LazyModule(f"{__name__}.reading")

DICOM = Family(
    (".dcm", ".dicom", ".ima"),
    _reading.read,
    None,
    describe=_reading.describe,
    extra="dicom",
    package="pydicom",
)
