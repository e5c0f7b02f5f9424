"""Write values at a surface's vertices as GIFTI, which Connectome Workbench calls a metric file."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from warpcli.errors import InputError
from warpcli.geometry.matrices import Array
from warpcli.io.atomic_writes import replacing
from warpcli.io.long_arrays import spans, tally
from warpcli.io.memory_maps import copied_out
from warpcli.io.point_files.point_file import PointFile
from warpcli.io.point_files.surface import STRUCTURE, Surface


def are_vertex_values(path: Path) -> bool:
    """Whether the name is a GIFTI file's. Those that other tools take for something else are refused."""
    name = path.name.lower()
    if name.endswith((".surf.gii", ".label.gii", ".gii.gz")):
        raise InputError(f"{path} is not a name for values at vertices.", hint="End it in .func.gii.")
    return name.endswith(".gii")


def require_surface(file: PointFile, output: Path) -> Surface:
    if not isinstance(file, Surface):
        raise InputError(
            f"{output} holds values at a surface's vertices, but {file.name} is no surface.",
            hint="Give a GIFTI or FreeSurfer surface, or write a .csv, .tsv or .npy.",
        )
    return file


def write_vertex_values(
    path: Path, surface: Surface, names: Sequence[str], values: Array, overwrite: bool
) -> None:
    """Write `[vertex, column]` as a float32 array for each column, a few at a time."""
    from nibabel.gifti.gifti import GiftiDataArray, GiftiMetaData

    if values.dtype.kind != "f" and tally(lambda v: (v.astype(np.float32) != v).any(1), values).rows:
        raise InputError(f"{path} would hold float32, which loses these labels' digits.", "Write a .csv.")
    with replacing(path, overwrite) as hidden, hidden.open("wb") as file:
        file.write(b'<?xml version="1.0" encoding="UTF-8"?>\n')
        file.write(b'<GIFTI Version="1.0" NumberOfDataArrays="%d">' % len(names))
        file.write(GiftiMetaData({STRUCTURE: surface.structure} if surface.structure else {}).to_xml())
        for span in spans(len(names), 16 * max(1, len(values))):
            for name, column in zip(names[span], copied_out(values[:, span]).T, strict=True):
                file.write(GiftiDataArray(column.astype(np.float32), meta={"Name": name}).to_xml())
        file.write(b"</GIFTI>\n")
