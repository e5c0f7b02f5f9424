"""A NIfTI header's extensions. AFNI's is carried; the others may describe the old grid, so they are not."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from nibabel.nifti1 import Nifti1Extension

from warpcli.io.extras import Extras

_PADDING, _AFNI, _CARET = 0, 4, 30
# DICOM's tags, a comment, XCEDE, a workflow, and FreeSurfer's tags: they tell how the input was made.
_HISTORY = {2, 6, 8, 12, 14}
_ATTRIBUTE = re.compile(rb'<AFNI_atr\b[^<>]*?atr_name="(\w+)"[^<]*</AFNI_atr>')
# The rest is the grid and its space, slice timing, and statistics of the values that resampling changes.
_STILL_TRUE = re.compile(
    rb"BRICK_(LABS|STATSYM|STATAUX|KEYWORDS)|DATASET_KEYWORDS|HISTORY_NOTE|NOTES?_\w+"
    rb"|VALUE_LABEL_DTABLE|ATLAS_LABEL_TABLE"
)
# History and notes, and the "#0~#1" or "none" with which AFNI fills in absent labels and statistics.
_SAYS_NOTHING = re.compile(rb'atr_name="(HISTORY_NOTE|NOTES?_\w+)"|>(?:[\s"~;]|#\d++|none)*+</AFNI_atr>')
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", '"': "&quot;", "'": "&apos;"})


def read_extras(header: Any) -> Extras:
    found = [(int(e.get_code()), e.content) for e in getattr(header, "extensions", ())]
    codes = {code for code, content in found if content.strip(b"\0")}
    # Workbench gives every volume its provenance. Only the names of labels are more than that.
    named = any(code == _CARET and b"<Label " in content for code, content in found)
    history = _HISTORY if named else {*_HISTORY, _CARET}
    others = sorted(codes - {_PADDING, _AFNI, *history})
    way_out = "It may describe the old grid; copy it with nibabel if it does not."
    return replace(
        _extras_of_elements(b"".join(content for code, content in found if code == _AFNI)),
        history=bool(codes & history),
        left_behind=tuple((f"the header extension of code {code}", way_out) for code in others),
    )


def extras_of_afni(attributes: Mapping[str, Any]) -> Extras:
    """Return the same for the attributes of a HEAD file, each of which is text or an array."""
    elements = []
    for name, value in attributes.items():
        if isinstance(value, str):
            kind, count, text = "String", 1, f'"{value.translate(_ENTITIES)}"'
        else:
            kind, count, text = (
                "int" if value.dtype.kind == "i" else "float",
                len(value),
                " ".join(map(str, value)),
            )
        elements.append(
            f'<AFNI_atr ni_type="{kind}" ni_dimen="{count}" atr_name="{name}" >\n {text}\n</AFNI_atr>'
        )
    return _extras_of_elements("".join(elements).encode("latin-1"))


def _extras_of_elements(content: bytes) -> Extras:
    kept = (match[0] for match in _ATTRIBUTE.finditer(content) if _STILL_TRUE.fullmatch(match[1]))
    # These labels mark a field, and one that has been warped as an image is no longer a transform.
    still_true = [element for element in kept if b"x_delta~y_delta" not in element]
    return Extras(
        afni_attributes=b"\n".join(still_true),
        afni_names=any(not _SAYS_NOTHING.search(element) for element in still_true),
    )


def carried(header: Any, extras: Extras) -> list[Any]:
    """Return the extensions of an output with this header."""
    if not extras.afni_attributes:
        return []
    # By these AFNI tells whether another program has changed the file under its extension.
    sizes = [size if axis <= header["dim"][0] else 1 for axis, size in enumerate(header["dim"][1:6], 1)]
    numbers = ",".join(str(int(n)) for n in (*sizes, header["datatype"]))
    start = f'<?xml version=\'1.0\' ?>\n<AFNI_attributes\n  NIfTI_nums="{numbers}"\n  ni_form="ni_group" >\n'
    return [Nifti1Extension(_AFNI, start.encode() + extras.afni_attributes + b"\n</AFNI_attributes>\n\0")]
