"""Small files of each kind that `points` moves, and readers of them that owe nothing to warpcli."""

import csv
import json
from pathlib import Path

import nibabel as nib
import numpy as np
from helpers import homogeneous, move
from scipy.spatial.transform import Rotation

# An octahedron whose normals point out.
VERTICES = np.vstack([np.eye(3), -np.eye(3)]) * (7, 9, 5) + (1.5, -2.25, 3)
TRIANGLES = np.array(
    [(0, 1, 2), (1, 3, 2), (3, 4, 2), (4, 0, 2), (1, 0, 5), (3, 1, 5), (4, 3, 5), (0, 4, 5)], np.int32
)
LINES = [VERTICES[:2], VERTICES[2:3], VERTICES[3:]]
TURN = Rotation.from_euler("xyz", (20, -35, 50), degrees=True).as_matrix()
MOTION = homogeneous(TURN * (1.1, 0.9, 1.2), (3, -4, 5))
"""Where the points go, in RAS mm."""
TO_LPS = np.array([-1, -1, 1])


def transform_file(folder, motion=MOTION):
    np.savetxt(folder / "push.txt", motion)
    return f"world:{folder / 'push.txt'}"


def write_fcsv(path, system="LPS"):
    stored = VERTICES * (TO_LPS if system in ("LPS", "1") else 1)
    rows = [f'{n:03},{x},{y},{z},0,0,0,1,1,1,0,"é, ""{n}""",,,2,0' for n, (x, y, z) in enumerate(stored)]
    columns = "# columns = id,x,y,z,ow,ox,oy,oz,vis,sel,lock,label,desc,associatedNodeID"
    top = ["# Markups fiducial file version = 5.2", f"# CoordinateSystem = {system}", columns]
    path.write_bytes("\r\n".join([*top, *rows, ""]).encode())


def read_fcsv(path):
    lines = path.read_text(encoding="utf-8").splitlines()
    system = next(line for line in lines if "coordinatesystem" in line.lower()).split("=")[1].strip().upper()
    rows = csv.reader(line for line in lines if line and not line.strip().startswith("#"))
    return np.array([row[1:4] for row in rows], float) * (TO_LPS if system in ("LPS", "1") else 1)


def write_markups(path):
    def markup(kind, system, positions):
        points = [{"label": f"é{n}", "position": list(position)} for n, position in enumerate(positions)]
        return {"type": kind, "coordinateSystem": system, "controlPoints": points}

    markups = [markup("Line", "LPS", VERTICES[:2] * TO_LPS), markup("Curve", "RAS", VERTICES[2:])]
    markups[1]["controlPoints"].append({"label": "later", "position": "", "positionStatus": "undefined"})
    path.write_text(json.dumps({"@schema": "markups", "markups": markups}))


def read_markups(path):
    return np.array(
        [
            np.multiply(point["position"], 1 if markup.get("coordinateSystem") == "RAS" else TO_LPS)
            for markup in json.loads(path.read_text(encoding="utf-8"))["markups"]
            for point in markup.get("controlPoints", ())
            if point.get("position")
        ]
    )


def write_gifti(path, meta=(), **options):
    arrays = [
        nib.gifti.GiftiDataArray(VERTICES.astype(np.float32), "pointset", meta=dict(meta), **options),
        nib.gifti.GiftiDataArray(TRIANGLES, "triangle", **options),
    ]
    nib.save(nib.GiftiImage(darrays=arrays), path)


def scanner_from_tkregister(footer):
    header = nib.freesurfer.mghformat.MGHHeader()
    header.set_data_shape((256, 200, 120))
    header["delta"], header["Pxyz_c"] = (1, 0.8, 1.5), footer["cras"]
    header["Mdc"] = [footer[f"{axis}ras"] for axis in "xyz"]
    return header.get_vox2ras() @ np.linalg.inv(header.get_vox2ras_tkr())


def write_freesurfer(path):
    """Its volume is not conformed, so c_ras alone would misplace it."""
    footer = {"head": [2, 0, 20], "valid": "1  # volume info valid", "filename": "orig.mgz"}
    footer |= {"volume": [256, 200, 120], "voxelsize": [1, 0.8, 1.5], "cras": [5.25, -18.5, 9]}
    footer |= dict(zip(("xras", "yras", "zras"), -TURN, strict=True))
    stored = move(np.linalg.inv(scanner_from_tkregister(footer)), VERTICES)
    nib.freesurfer.write_geometry(path, stored, TRIANGLES, "made by a test", footer)
    path.write_bytes(path.read_bytes() + b"\0\0\0\x03" + (12).to_bytes(8) + b"mris_smooth\0")


def read_freesurfer(path):
    vertices, _, footer = nib.freesurfer.read_geometry(path, read_metadata=True)
    return move(scanner_from_tkregister(footer), vertices)


def write_tck(path, lines=LINES):
    nib.streamlines.save(nib.streamlines.Tractogram(lines, affine_to_rasmm=np.eye(4)), path)


def write_trk(path, lines=LINES):
    tracts = nib.streamlines.Tractogram(
        lines,
        {"weight": [[n, -n] for n in range(len(lines))]},
        {"fa": [line[:, :1] / 7 for line in lines]},
        np.eye(4),
    )
    header = {"dimensions": (20, 24, 18), "voxel_sizes": (2, 2.5, 3), "voxel_order": "LPS"}
    header["voxel_to_rasmm"] = homogeneous(np.diag([2, 2.5, 3]), (-20, -30, -25))
    nib.streamlines.save(tracts, path, header=header)


def read_streamlines(path):
    return nib.streamlines.load(path).streamlines.get_data()


KINDS = {
    "a.fcsv": (write_fcsv, read_fcsv),
    "a.mrk.json": (write_markups, read_markups),
    "a.surf.gii": (write_gifti, lambda path: nib.load(path).agg_data("pointset")),
    "lh.pial": (write_freesurfer, read_freesurfer),
    "a.tck": (write_tck, read_streamlines),
    "a.trk": (write_trk, read_streamlines),
}
"""By a file's name: what writes `VERTICES` to it, and what reads them in RAS mm."""


def made(folder, name):
    KINDS[name][0](path := Path(folder, name))
    return path
