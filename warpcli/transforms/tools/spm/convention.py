"""Turn SPM's deformations into pull maps in RAS mm, and back."""

import re
from pathlib import Path

import numpy as np

from warpcli.errors import InputError
from warpcli.geometry.grid import show_shape
from warpcli.io.family import VECTOR_INTENT
from warpcli.io.registry import is_volume
from warpcli.io.volume_marks import volume_marks
from warpcli.runtime.context import warn
from warpcli.transforms.export import Export
from warpcli.transforms.files.fields import field_link, read_field_volume, write_field_volume
from warpcli.transforms.link import Link, ReadContext
from warpcli.transforms.syntax import Transform
from warpcli.transforms.tools.spm.realignment import read_realignment

_MAKE_ONE = "Write a y_*.nii from it with SPM's Deformations utility."


def read(spec: Transform, context: ReadContext) -> Link:
    path = spec.file()
    if path.suffix.lower() == ".mat" and (link := read_realignment(spec)):
        return link
    _require_deformation(path)
    return field_link(spec, *read_field_volume(path, context), absolute=True, margin=0)


def _require_deformation(path: Path) -> None:
    """Refuse SPM's other kinds of transform. The intent is not checked: not all of SPM's writers set it."""
    if not is_volume(path):
        raise InputError(
            f"{path} is neither a NIfTI deformation nor the NAME.mat of a series NAME.nii beside it; "
            "warpcli does not read SPM's _sn.mat.",
            hint=_MAKE_ONE,
        )
    marks = volume_marks(path)
    if marks.shape[3:] != (1, 3):
        raise InputError(
            f"{path} is {show_shape(marks.shape)}, but an SPM deformation is X,Y,Z,1,3.",
            hint="Give a y_*.nii, or name the tool that made this file.",
        )
    description = marks.description.decode("latin-1")
    # DARTEL's u_*.nii and Shoot's v_*.nii have a deformation's shape.
    if re.match(r"flow field|velocity", description, re.IGNORECASE):
        raise InputError(
            f"{path} says that it is a '{description}': a velocity of DARTEL or Shoot, which is not read.",
            hint=_MAKE_ONE,
        )


def write_field(export: Export) -> None:
    if export.path.suffix.lower() == ".gz":
        warn("export", f"SPM works on uncompressed files, so gunzip {export.path} before it is used there.")
    vectors = export.vectors(np.eye(4), None)
    write_field_volume(
        export, vectors, intent_code=VECTOR_INTENT, intent_name="Mapping", descrip="Deformation field"
    )
