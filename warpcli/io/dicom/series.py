"""Which files of a folder make up the series that is wanted."""

import re
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from warpcli.errors import InputError
from warpcli.io.dicom.headers import Header, read_header
from warpcli.io.dicom.pixels import has_pixels
from warpcli.io.dicom.recognising import has_dicom_extension, is_image, start_of
from warpcli.io.folders import visible_files
from warpcli.io.read_errors import reading
from warpcli.runtime.context import warn

_MOST_LISTED = 30


def _name_pattern(path: Path) -> str:
    return re.sub(r"[0-9]+", "0", path.name)


def _headers(path: Path) -> list[Header]:
    starts = {file: start_of(file) for file in (visible_files(path) if path.is_dir() else [path])}
    images = [file for file, start in starts.items() if is_image(start)]
    patterns = set(map(_name_pattern, images))
    for file, start in starts.items():
        # Passing over the first or last slice would leave no gap by which to notice.
        if not start and (file == path or has_dicom_extension(file.name) or _name_pattern(file) in patterns):
            with reading(file, "DICOM"):
                raise ValueError("it does not start as DICOM does")
    headers = (read_header(file, starts[file]) for file in images)
    return [header for header in headers if has_pixels(header) or not header.is_private]


def slices_of_one_series(files: Iterable[Path]) -> tuple[Path, Path] | None:
    """Return two of these files that are slices of one series. X-rays and files of many frames are none."""
    first: dict[str, Path] = {}
    for file in files:
        # A damaged file is refused when it is read.
        with suppress(InputError):
            header = read_header(file, start_of(file))
            is_slice = header.has("ImagePositionPatient") and header.whole("NumberOfFrames", 1) == 1
            if is_slice and (other := first.setdefault(header.text("SeriesInstanceUID"), file)) != file:
                return other, file
    return None


def modality_of(header: Header) -> str | None:
    return text if re.fullmatch(r"[A-Z]{2,3}|RT(DOSE|IMAGE)", text := header.text("Modality")) else None


def _listed(every: list[list[Header]]) -> str:
    """Without their descriptions, which are free text."""
    entries = []
    for first, *others in every[:_MOST_LISTED]:
        number = first.label("SeriesNumber")
        files = f"{len(others) + 1} files from {first.path.name}" if others else first.path.name
        kind = ", ".join(filter(None, (modality_of(first), files)))
        entries.append(f"{'no number' if number is None else number} ({kind})")
    return ", ".join(entries) + ", ..." * (len(every) > _MOST_LISTED)


def find_series(path: Path, number: int | None) -> list[Header]:
    """Return the headers of a file, of a folder's only series, or of the one with this Series Number."""
    by_uid = defaultdict(list)
    for header in _headers(path):
        by_uid[header.text("SeriesInstanceUID")].append(header)
    if not (every := sorted(by_uid.values(), key=lambda series: series[0].label("SeriesNumber") or 0)):
        raise InputError(
            f"{path} is DICOM, but holds no image.", hint="Name the folder in which a series' slices lie."
        )
    wanted = [s for s in every if number is None or any(one.label("SeriesNumber") == number for one in s)]
    if not wanted:
        raise InputError(f"{path} has no series {number}, only {_listed(every)}.", "Correct --series.")
    if len(wanted) > 1:
        apart = "put each series in a folder of its own, or convert them with dcm2niix."
        raise InputError(
            f"{path} holds {len(wanted)} DICOM series: {_listed(wanted)}.",
            hint=f"Pick an input's with --series NUMBER; or {apart}" if number is None else f"So {apart}",
        )
    if not path.is_dir():
        _note_other_slices(path)
    return wanted[0]


def _note_other_slices(path: Path) -> None:
    """Viewers open a whole series by any of its files, so one that is named alone may stand for them all."""
    # The nearest names are enough to ask, as the folder may hold thousands.
    with suppress(InputError, OSError):
        files = sorted({path, *visible_files(path.parent)})
        at = files.index(path)
        others = (file for file in files[max(at - 1, 0) : at + 2] if file != path and start_of(file))
        if any(slices_of_one_series([path, other]) for other in others):
            warn(
                "passed-over",
                f"{path} is one slice, and the rest of its series is not read. "
                f"For the volume, name the folder {path.parent}.",
            )
