"""Read a sloppy NIfTI header as the standard's own library does, and so as ITK, FSL and AFNI do."""

import logging
import math
import struct
from typing import IO, Any

import numpy as np
from nibabel.nifti1 import Nifti1Extension, xform_codes

_ALIGNED = 2
_QUATERNION = ("quatern_b", "quatern_c", "quatern_d")
# A half turn that was rounded to two decimals stays under this. Anything longer is damage.
_LONGEST_QUATERNION = 1.01
# nibabel would print each harmless repair, such as a qfac of 0, on stderr.
_SILENT = logging.Logger(__name__, logging.CRITICAL + 1)


def header_from(stream: IO[bytes], header_class: Any) -> Any:
    """Read a header and its extensions. An axis past the third whose length is 0 is no axis."""
    header = header_class(stream.read(header_class.sizeof_hdr), check=False)
    if stream.read(4)[:1] not in (b"", b"\0"):
        header.extensions.extend(_extensions(stream, header))
    dim = header["dim"]
    if 3 < dim[0] <= 7:
        while dim[0] > 3 and dim[dim[0]] == 0:
            dim[0] -= 1
        dim[4:][dim[4:] == 0] = 1
    return header


def _extensions(stream: IO[bytes], header: Any) -> list[Nifti1Extension]:
    """The first that does not fit ends them: the room before the samples need not be filled."""
    end = float(header["vox_offset"]) if header.is_single else math.inf
    found = []
    while len(start := stream.read(8)) == 8:
        size, code = struct.unpack(f"{header.endianness}ii", start)
        if not 8 <= size <= end - stream.tell() + 8 or len(content := stream.read(size - 8)) < size - 8:
            break
        found.append(Nifti1Extension(code, content.rstrip(b"\0")))
    return found


def repaired(header: Any) -> Any:
    """Return a copy that nibabel can take its scaling and its forms from, or raise if it is damaged."""
    sound = header.copy()
    if not np.isfinite(sound["scl_inter"]):
        sound["scl_inter"] = 0
    # Only the sign counts, but nibabel takes anything other than -1 for 1.
    sound["pixdim"][0] = -1 if sound["pixdim"][0] < 0 else 1
    for form in ("sform_code", "qform_code"):
        # Any code above 0 says that the form is set. nibabel resets one that it does not know.
        if sound[form] > 0 and int(sound[form]) not in xform_codes.value_set():
            sound[form] = _ALIGNED
    if 1 < (length := math.hypot(*(float(sound[part]) for part in _QUATERNION))) <= _LONGEST_QUATERNION:
        for part in _QUATERNION:
            sound[part] = float(sound[part]) / length
    sound.check_fix(_SILENT, logging.ERROR)
    return sound
