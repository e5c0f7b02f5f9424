"""Know a DICOM image by its first bytes, as most have no extension. This loads neither pydicom nor numpy."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from warpcli.io.dicom import DICOM
from warpcli.io.folders import visible_files
from warpcli.io.registry import family_of

START_BYTES = 1024
# Without the preamble, a file starts with one of the first elements of group 0002 or 0008.
_BARE_START = re.compile(rb"\x02\0[\0\x01]\0(UL|OB)|\x08\0[\0\x05\x08]\0(UL|CS|[\0-\x7f]\0\0\0)")
# The storage classes that hold no image: DICOMDIR, spectra, waveforms, presentation states, raw data,
# registrations and surfaces, value maps, reports, documents, and radiotherapy's contours, records and plans.
_NO_IMAGE = re.compile(
    rb"(\x02\0\x02\0UI..|\x08\0\x16\0(UI..|.\0\0\0))1\.2\.840\.10008\.(1\.3\.10|5\.1\.4\.1\.1\."
    rb"(4\.2|(9|11|68|88|104)\.[\d.]+|66(\.[12356])?|67|481\.([3-9]|1\d|2[0-2])))[\0\x02\x08]",
    re.DOTALL,
)


def start_of(path: str | os.PathLike[str]) -> bytes:
    """Return a DICOM file's first bytes; and nothing for any other file, or what cannot be read."""
    # Opening a pipe would wait for its writer.
    if os.path.isfile(path):  # noqa: PTH113 (pathlib raises on an overlong name)
        with suppress(OSError), open(path, "rb", buffering=0) as file:  # noqa: PTH123
            if (start := file.read(START_BYTES))[128:132] == b"DICM" or _BARE_START.match(start):
                return start
    return b""


def is_image(start: bytes) -> bool:
    return bool(start) and not _NO_IMAGE.search(start)


def has_dicom_extension(name: str) -> bool:
    return name.lower().endswith(DICOM.extensions)


def is_dicom_file(path: str) -> bool:
    """Whether a file is named as DICOM, or has no other format's extension and starts as a DICOM image."""
    if family := family_of(path):
        return family is DICOM and not os.path.isdir(path)  # noqa: PTH112
    return is_image(start_of(path))


def holds_series(folder: str | os.PathLike[str], names: Iterable[str]) -> bool:
    """Whether one of these files of a folder is a DICOM image, or a damaged one by its name."""
    for name in names:
        start = start_of(path := os.path.join(folder, name))  # noqa: PTH118
        if is_image(start) or (not start and has_dicom_extension(name) and not os.path.isdir(path)):  # noqa: PTH112
            return True
    return False


def is_dicom(path: Path) -> bool:
    """Whether an input is read as DICOM. A file with another format's extension is not."""
    if os.path.isdir(path):  # noqa: PTH112
        return holds_series(path, (file.name for file in visible_files(path)))
    return family is DICOM if (family := family_of(path)) else bool(start_of(path))
