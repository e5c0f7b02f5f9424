"""Make this folder's files, with surfa 0.6.3, which SynthMorph reads, writes and applies transforms with."""

import sys
from pathlib import Path

import numpy as np
import surfa

HERE = Path(__file__).parent
sys.path.insert(0, str(HERE.parents[1]))
from helpers import nifti, random_matrix, random_volume, saved, smooth_field  # noqa: E402

rng = np.random.default_rng(0)
source, target = random_volume(rng, (9, 11, 10), 1), random_volume(rng, (8, 7, 9), -1)
saved(source, HERE / "source.nii.gz")
moving = surfa.Volume(np.asarray(source.dataobj), surfa.ImageGeometry(source.shape, vox2world=source.affine))
ends = {"source": moving.geom, "target": surfa.ImageGeometry(target.shape, vox2world=target.affine)}


def store(transform, name):
    transform.save(str(HERE / name))
    result = moving.transform(transform, fill=np.nan).data.astype(np.float32)
    saved(nifti(result, target.affine), HERE / f"{Path(name).stem}_result.nii.gz")


matrix = surfa.Affine(random_matrix(rng), space="world", **ends)
store(matrix, "ras.lta")
store(matrix.convert(space="voxel"), "voxel.lta")
store(surfa.Warp(smooth_field(rng, target.shape), format=surfa.Warp.Format.disp_ras, **ends), "warp.nii")
