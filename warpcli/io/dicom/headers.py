"""The few attributes of a DICOM file that its image needs. None of them tells of the patient.

In a damaged file one attribute's value may run on into the next ones. So no message repeats a file's text,
nor what pydicom says of it.
"""

import io
import math
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Literal

from pydicom import Dataset, dcmread
from pydicom.datadict import dictionary_VR
from pydicom.tag import BaseTag, Tag

from warpcli.errors import InputError, WarpError
from warpcli.io.library_logs import caught_log
from warpcli.io.read_errors import damaged, reading

CONVERT = "Convert it with dcm2niix, and warp the NIfTI file."
_DEFLATED = b"1.2.840.10008.1.2.1.99"
# Where an enhanced file keeps what a classic one has at its top.
_GROUPS = (
    "PlanePositionSequence",
    "PlaneOrientationSequence",
    "PixelMeasuresSequence",
    "PixelValueTransformationSequence",
)
_WANTED = """
    SOPClassUID SeriesInstanceUID SeriesNumber InstanceNumber Modality ImageType
    ImagePositionPatient ImageOrientationPatient PixelSpacing ImagerPixelSpacing
    SliceThickness SpacingBetweenSlices GridFrameOffsetVector
    Rows Columns NumberOfFrames SamplesPerPixel PlanarConfiguration PhotometricInterpretation
    BitsAllocated BitsStored HighBit PixelRepresentation
    RescaleSlope RescaleIntercept DoseGridScaling ModalityLUTSequence
    SharedFunctionalGroupsSequence PerFrameFunctionalGroupsSequence
"""
_TAGS: dict[str, BaseTag] = {keyword: Tag(keyword) for keyword in _WANTED.split()}


class _WithinFile(io.BufferedReader):
    """A plain `read` would first allocate whatever length the file claims."""

    def __init__(self, path: Path) -> None:
        super().__init__(io.FileIO(path))
        self.size = path.stat().st_size

    def read(self, size: int | None = -1, /) -> bytes:
        return super().read(size and min(size, self.size))


@contextmanager
def _parsing(path: Path) -> Iterator[None]:
    with caught_log("pydicom"), warnings.catch_warnings(action="ignore"):
        try:
            yield
        except (WarpError, MemoryError):
            raise
        except Exception:
            raise unreadable(path, "its header is damaged") from None


def unreadable(path: Path, why: str) -> InputError:
    return damaged(f"{path} cannot be read as DICOM", why)


def in_words(keyword: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])", " ", keyword)


@cache
def _is_binary(keyword: str) -> bool:
    return dictionary_VR(keyword) == "US"


@dataclass(frozen=True)
class Attributes:
    """Those of a file, or of one of its frames. Values are parsed here, which is far quicker than pydicom."""

    path: Path
    datasets: Sequence[Dataset]
    """The first that has an attribute counts."""
    order: Literal["little", "big"]

    def has(self, keyword: str) -> bool:
        return any(_TAGS[keyword] in dataset for dataset in self.datasets)

    def _stored(self, keyword: str) -> bytes:
        for dataset in self.datasets:
            if (element := dataset.get_item(_TAGS[keyword], keep_deferred=True)) is not None:
                return element.value if isinstance(element.value, bytes) else b""
        return b""

    def text(self, keyword: str) -> str:
        return self._stored(keyword).decode("latin-1").strip(" \0")

    def numbers(self, keyword: str, count: int) -> tuple[float, ...] | None:
        """None if the attribute is absent or empty."""
        if not (text := self.text(keyword)):
            return None
        try:
            numbers = tuple(map(float, text.split("\\")))
        except ValueError:
            numbers = ()
        if len(numbers) != count or not all(abs(number) < 1e30 for number in numbers):
            raise unreadable(self.path, f"its {in_words(keyword)} is damaged")
        return numbers

    def number(self, keyword: str) -> float | None:
        return numbers[0] if (numbers := self.numbers(keyword, 1)) else None

    def whole(self, keyword: str, default: int | None = None) -> int:
        if _is_binary(keyword):
            stored = self._stored(keyword)
            value = int.from_bytes(stored, self.order) if len(stored) == 2 else math.nan if stored else None
        else:
            value = self.number(keyword)
        if value is None and default is not None:
            return default
        if value is None or value % 1:
            raise unreadable(self.path, f"its {in_words(keyword)} is missing or damaged")
        return int(value)

    def label(self, keyword: str) -> int | None:
        """A number on which the image does not depend, so that a bad one is only passed over."""
        return int(text) if re.fullmatch(r"[-+]?[0-9]{1,12}", text := self.text(keyword)) else None


@dataclass(frozen=True)
class Header(Attributes):
    syntax: str
    """The transfer syntax's UID, or nothing."""
    is_private: bool
    """Whether its class is a maker's own, which may or may not be an image."""
    end: int
    """Where the header ends, and the element with the pixels starts."""
    size: int

    def of_frames(self, count: int) -> list[Attributes]:
        top = self.datasets[0]
        if not self.has("PerFrameFunctionalGroupsSequence") and not self.has(
            "SharedFunctionalGroupsSequence"
        ):
            return [self] * count
        with _parsing(self.path):
            shared = [*_groups_in(top.get("SharedFunctionalGroupsSequence") or ()), top]
            frames = top.get("PerFrameFunctionalGroupsSequence") or [Dataset()] * count
            if len(frames) != count:
                raise unreadable(self.path, f"it describes {len(frames)} frames, but has {count}")
            return [Attributes(self.path, [*_groups_in([own]), *shared], self.order) for own in frames]


def _groups_in(items: Sequence[Dataset]) -> list[Dataset]:
    found = [group for item in items[:1] for keyword in _GROUPS for group in (item.get(keyword) or ())[:1]]
    if not all(isinstance(group, Dataset) for group in found):
        raise ValueError
    return found


def read_header(path: Path, start: bytes) -> Header:
    """`start` is the file's first bytes."""
    if _DEFLATED in start:
        raise InputError(f"{path} is deflated DICOM, which warpcli does not read.", CONVERT)
    with reading(path, "DICOM"), _WithinFile(path) as file, _parsing(path):
        wanted: Any = list(_TAGS.values())
        dataset = dcmread(file, stop_before_pixels=True, force=True, specific_tags=wanted)
        syntax = str(dataset.file_meta.get("TransferSyntaxUID") or "")
        kind = str(dataset.file_meta.get("MediaStorageSOPClassUID") or "")
        order: Literal["little", "big"] = "little" if dataset.original_encoding[1] else "big"
        # A damaged class must not pass for a private one, so the file has to say it twice.
        private = bool(kind) and not kind.startswith("1.2.840.10008.") and kind == dataset.get("SOPClassUID")
        return Header(path, [dataset], order, syntax, private, file.tell(), file.size)
