"""Which format a file is in, where the file itself says so. A guess would be a silently wrong image."""

from pathlib import Path

from warpcli.errors import InputError
from warpcli.formats.field_files import is_nifti
from warpcli.formats.itk_files import TEXT_MARK, is_matlab
from warpcli.io.reading import first_bytes


def marked_format(path: Path) -> str | None:
    if is_nifti(path):
        return _nifti_format(path)
    start = first_bytes(path)
    if path.suffix.lower() == ".flo":
        return "pixel"
    if TEXT_MARK.encode() in start or is_matlab(start):
        return "itk"
    return None


def _nifti_format(path: Path) -> str | None:
    from warpcli.io.volumes import read_header

    header = read_header(path)
    if "intent_code" not in header.keys():  # noqa: SIM118 (a header is not a dict)
        return None
    intent, name = int(header["intent_code"]), header["intent_name"].item()
    if intent == 1007 and len(header.get_data_shape()) == 5 and name not in (b"NREG_TRANS", b"Mapping"):
        return "itk"
    return None


def refuse_unmarked(name: str, path: Path | None) -> InputError:
    if path and is_nifti(path):
        could_be = "itk, pixel, world or grid"
    elif path and path.suffix.lower() in (".npy", ".npz"):
        could_be = "theta, grid, pixel or world"
    else:
        could_be = "theta, pixel or world"
    return InputError(
        f"{name} does not say which convention it is in; it could be {could_be}.",
        hint=f"Name the format, as in -t {could_be.partition(',')[0]}:{path or 'NUMBERS'}.",
    )
