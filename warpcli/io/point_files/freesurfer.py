"""FreeSurfer's triangle surfaces, such as `lh.pial`.

The bytes around the vertices and triangles are copied. nibabel would drop the command history, and it does
not read the footer of a surface that is in scanner RAS.
"""

import re
import struct
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from warpcli.errors import InputError
from warpcli.geometry.matrices import Array, affine
from warpcli.io.point_files.point_file import Motion
from warpcli.io.point_files.surface import Surface
from warpcli.io.tables.points import RAS, PointSpace
from warpcli.io.text import require_room_to_parse

_HEADER = re.compile(rb"\xff\xff\xfe[^\n]*\n\n?(.{8})", re.DOTALL)
# Tag 2 says whether the vertices are in scanner RAS, and tag 20 starts the volume's geometry.
_FOOTER = re.compile(
    rb"(?:\0\0\0\x02\0\0\0(?P<scanner>[\0\x01]))?"
    rb"\0\0\0\x14valid *= *1\b.*\nfilename.*\nvolume.*\nvoxelsize.*\n"
    rb"xras *=(?P<x>.*)\nyras *=(?P<y>.*)\nzras *=(?P<z>.*)\ncras *=(?P<centre>.*)\n"
)
# In tkregister's RAS every volume runs along LIA, about its centre.
_INDEX_FROM_TKREGISTER = np.array([[-1, 0, 0], [0, 0, -1], [0, 1, 0]])
_STRUCTURES = {"lh.": "CortexLeft", "rh.": "CortexRight"}


def _space(path: Path, footer: bytes) -> tuple[PointSpace, Array]:
    """Return what the vertices mean, and the volume's c_ras."""
    if not (found := _FOOTER.match(footer)):
        raise InputError(
            f"{path} has no valid footer, so its c_ras, and its place in the scanner, is unknown.",
            hint="Give it its volume's geometry: mris_convert --vol-geom orig.mgz IN OUT.",
        )
    rows = [[float(word) for word in found[key].split()] for key in ("x", "y", "z", "centre")]
    if any(len(row) != 3 for row in rows) or not np.isfinite(rows).all():
        raise ValueError("its footer's xras, yras, zras and cras are not three numbers each")
    axes, centre = np.transpose(rows[:3]), np.array(rows[3])
    if np.abs(axes).max() > 1.01 or np.abs(axes.T @ axes - np.eye(3)).max() > 0.01:
        raise ValueError("its footer's xras, yras and zras are not unit vectors at right angles")
    if found["scanner"] == b"\x01":
        return RAS, centre
    return PointSpace("tkregister RAS mm", affine(axes @ _INDEX_FROM_TKREGISTER, centre)), centre


class FreeSurferSurface(Surface):
    def __init__(self, path: Path) -> None:
        require_room_to_parse(path, hint="Check that it is a surface.")
        raw = path.read_bytes()
        if not (header := _HEADER.match(raw)):
            raise InputError(
                f"{path} is not a FreeSurfer surface of triangles, or is cut short.",
                hint="Name one like lh.pial. Values such as lh.thickness follow their vertices, unchanged.",
            )
        vertex_count, triangle_count = struct.unpack(">II", header[1])
        middle = header.end() + 12 * vertex_count
        if (end := middle + 12 * triangle_count) > len(raw):
            raise ValueError(
                f"its {vertex_count:,} vertices and {triangle_count:,} triangles need {end:,} bytes, "
                f"but it has {len(raw):,}"
            )
        self._header, self._footer = header[0], raw[end:]
        self.space, self._centre = _space(path, self._footer)
        vertices = np.frombuffer(raw, ">f4", 3 * vertex_count, header.end()).reshape(-1, 3)
        triangles = np.frombuffer(raw, ">i4", 3 * triangle_count, middle).reshape(-1, 3)
        super().__init__(path, vertices, triangles, _STRUCTURES.get(path.name[:3]))

    def write_bytes(self, file: BinaryIO, motion: Motion) -> None:
        vertices, triangles = self.moved_mesh(motion)
        file.writelines([self._header, vertices.astype(">f4").tobytes(), triangles.tobytes(), self._footer])

    def describe(self) -> dict[str, Any]:
        return super().describe() | {"c_ras": self._centre.tolist()}
