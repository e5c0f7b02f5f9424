"""GIFTI surfaces.

nibabel decodes and encodes the arrays. The rest of the XML is copied, since nibabel keeps only one of an
array's coordinate systems, and rounds it.
"""

import gzip
import math
import warnings
from pathlib import Path
from typing import Any, BinaryIO
from xml.etree import ElementTree

import numpy as np
from nibabel.gifti.gifti import GiftiDataArray, GiftiImage
from nibabel.nifti1 import data_type_codes

from warpcli.errors import InputError
from warpcli.geometry.matrices import Array
from warpcli.io.point_files.point_file import Motion
from warpcli.io.point_files.surface import STRUCTURE, Surface
from warpcli.io.read_errors import reading
from warpcli.io.text import require_room_to_parse
from warpcli.runtime.context import warn

_DECLARATION = b'<?xml version="1.0" encoding="UTF-8"?>\n'


def _check_external(path: Path, array: ElementTree.Element) -> None:
    """nibabel would allocate whatever size is claimed."""
    sizes = [int(array.attrib[f"Dim{axis}"]) for axis in range(int(array.attrib["Dimensionality"]))]
    dtype: Any = data_type_codes.dtype[array.attrib["DataType"]]
    needed = math.prod(sizes) * dtype.itemsize
    with reading(data := path.parent / array.attrib["ExternalFileName"], f"the data of {path}"):
        if not 0 <= needed <= data.stat().st_size - int(array.get("ExternalFileOffset") or 0):
            raise ValueError(f"it has too few bytes for an array of {needed:,}")


def _store(array: ElementTree.Element, data: Array) -> None:
    """Replace an array's numbers, in the encoding that every reader takes."""
    native = data.astype(data.dtype.newbyteorder("="))
    encoded = ElementTree.fromstring(GiftiDataArray(native, datatype=native.dtype).to_xml())
    array.attrib |= {key: value for key, value in encoded.attrib.items() if key != "Intent"}
    array.findall("Data")[-1].text = encoded.findtext("Data")


def _warn_of_offset(path: Path, meta: dict[str, str]) -> None:
    centre = [float(meta.get(f"VolGeomC_{axis}") or 0) for axis in "RAS"]
    if any(centre):
        warn(
            "placement",
            f"{path} has FreeSurfer's VolGeomC of {', '.join(f'{x:g}' for x in centre)}, which is not added "
            "to its vertices. Unless they are in scanner RAS already, use the FreeSurfer surface itself.",
        )


def _parsed(path: Path) -> ElementTree.Element:
    require_room_to_parse(path, hint="Check that it is a surface.")
    with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
        return ElementTree.parse(file).getroot()


def describe_values(path: Path) -> dict[str, Any] | None:
    """What `info` says of values or labels at a surface's vertices. None if the file holds a surface."""
    with reading(path, "a GIFTI file"):
        root = _parsed(path)
        arrays = list(root.iter("DataArray"))
        if not arrays or any(array.get("Intent") == "NIFTI_INTENT_POINTSET" for array in arrays):
            return None
        meta = {entry.findtext("Name"): entry.findtext("Value") for entry in root.iter("MD")}
        labelled = arrays[0].get("Intent") == "NIFTI_INTENT_LABEL"
        return {
            "kind": f"GIFTI {'labels' if labelled else 'values'} at vertices",
            "vertices": int(arrays[0].attrib["Dim0"]),
            "arrays": len(arrays),
            "structure": meta.get(STRUCTURE),
        }


class Gifti(Surface):
    def __init__(self, path: Path) -> None:
        self._root = _parsed(path)
        self._elements = list(self._root.iter("DataArray"))
        if int(self._root.get("NumberOfDataArrays", len(self._elements))) != len(self._elements):
            raise ValueError(f"it holds {len(self._elements)} arrays, which is not its NumberOfDataArrays")
        self._external = [at for at, a in enumerate(self._elements) if "External" in a.get("Encoding", "")]
        for at in self._external:
            _check_external(path, self._elements[at])
        with warnings.catch_warnings(action="ignore"):
            image = GiftiImage.from_file_map(GiftiImage.make_file_map({"image": str(path)}), mmap=False)
        self._arrays = [array.data for array in image.darrays]
        if any(array is None for array in self._arrays):
            raise ValueError("an array has no Data")
        self._vertices, self._triangles, self._vectors = (
            [image.darrays.index(array) for array in image.get_arrays_from_intent(intent)]
            for intent in ("pointset", "triangle", "vector")
        )
        if len(self._vertices) != 1 or len(self._triangles) > 1:
            raise InputError(
                f"{path} holds {len(self._vertices)} arrays of vertices, and "
                f"{len(self._triangles)} of triangles.",
                hint="Name a .surf.gii. Values and labels follow their vertices, unchanged.",
            )
        vertices = image.darrays[self._vertices[0]]
        triangles = self._arrays[self._triangles[0]] if self._triangles else np.empty((0, 3), int)
        meta = {**image.meta, **vertices.meta}
        super().__init__(path, vertices.data, triangles, meta.get(STRUCTURE))
        _warn_of_offset(path, meta)

    def write(self, path: Path, motion: Motion, overwrite: bool) -> Array | None:
        self._gzipped = path.suffix.lower() == ".gz"
        return super().write(path, motion, overwrite)

    def write_bytes(self, file: BinaryIO, motion: Motion) -> None:
        vertices, triangles = self.moved_mesh(motion)
        if self._vectors:
            warn(
                "directions", f"{self.name} holds vectors, such as normals, which are copied and not turned."
            )
        # Data in another file comes inside, since the output may lie in another folder.
        changed = {at: self._arrays[at] for at in self._external}
        changed |= {self._vertices[0]: vertices} | dict.fromkeys(self._triangles, triangles)
        for at, data in changed.items():
            _store(self._elements[at], data)
        text = _DECLARATION + ElementTree.tostring(self._root, "utf-8") + b"\n"
        file.write(gzip.compress(text, 1, mtime=0) if self._gzipped else text)

    def describe(self) -> dict[str, Any]:
        return super().describe() | {"arrays": len(self._arrays)}
