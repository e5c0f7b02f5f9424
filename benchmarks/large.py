"""Volumes larger than `--memory`, from one Zarr store to another."""

import sys

import data
import numpy as np
import zarr
from contest import WARPCLI, Contest, Process, close
from data import OUT
from scipy import ndimage

SIDE, TENFOLD = 768, 1656

_DASK_IMAGE = """
import sys, dask.array as da, numpy as np
from dask_image.ndinterp import affine_transform
volume, turn = da.from_zarr(sys.argv[1], "0"), np.load(sys.argv[3])
centre = (np.array(volume.shape) - 1) / 2
turned = affine_transform(volume, turn, centre - turn @ centre, order=1, output_chunks=(128,) * 3)
turned.to_zarr(sys.argv[2], component="0")
"""


@data.made("volume_{}.ome.zarr")
def volume(path, side):
    """Blobs under a camera's noise, in chunks of 64."""
    rng = np.random.default_rng(0)
    blobs = ndimage.gaussian_filter(rng.normal(size=(192,) * 3), 6, mode="wrap")
    cell = (blobs.clip(0) / blobs.max() * 4000 + 100).astype(np.uint16)
    axes = [{"name": name, "type": "space", "unit": "micrometer"} for name in "zyx"]
    level = {"path": "0", "coordinateTransformations": [{"type": "scale", "scale": [1.0] * 3}]}
    ome = {"version": "0.5", "multiscales": [{"axes": axes, "datasets": [level]}]}
    array = zarr.open_group(path, mode="w", attributes={"ome": ome}).create_array(
        "0", shape=(side,) * 3, chunks=(64,) * 3, dtype="uint16", dimension_names=tuple("zyx")
    )
    for start in np.ndindex((-(-side // 192),) * 3):
        block = tuple(slice(at * 192, min(side, at * 192 + 192)) for at in start)
        part = cell[tuple(slice(span.stop - span.start) for span in block)]
        array[block] = part + rng.integers(0, 16, part.shape, np.uint16)


@data.made("large_field.zarr")
def field(path):
    """Displacements on the volume's own grid: 5.4 GB of them."""
    array = zarr.create_array(
        path, shape=(SIDE,) * 3 + (3,), chunks=(64, 64, 64, 3), dtype="float32", overwrite=True
    )
    waves = 4 * np.sin(np.arange(SIDE, dtype=np.float32) / 60)
    for z, y in np.ndindex(SIDE // 64, SIDE // 64):
        rows = np.s_[z * 64 : z * 64 + 64], np.s_[y * 64 : y * 64 + 64]
        array[rows] = np.stack(
            np.broadcast_arrays(waves[rows[0], None, None], waves, waves[rows[1], None]), axis=-1
        )


@data.made("large_turn.npy")
def pull_matrix(path):
    np.save(path, data.TURN[::-1, ::-1])


def _ours(device, side, *more, name="warpcli"):
    centre, output = np.full(3, (side - 1) / 2), OUT / f"turned_{side}.ome.zarr"
    rows = np.column_stack([data.TURN, centre - data.TURN @ centre])
    link = f"pixel:{';'.join(','.join(map(str, row)) for row in rows)},invert"
    words = [
        "apply",
        volume(side),
        output,
        "-t",
        link,
        *more,
        "--levels",
        1,
        "--memory",
        "256M",
        "--device",
        device,
    ]
    return Process(name, [*WARPCLI, *words], output)


def _middle(path):
    return zarr.open_array(path / "0", mode="r")[320:448]


def turned(device):
    output = OUT / "dask.zarr"
    words = [sys.executable, "-c", _DASK_IMAGE, volume(SIDE), output, pull_matrix()]
    peer = Process("dask-image", words, output, needs="dask_image")
    # SciPy's edge is a cutoff at the last sample.
    return Contest(_ours(device, SIDE), [peer], close(1, 0.99, _middle), most_runs=2)


def with_field(device):
    return Contest(_ours(device, SIDE, "-t", f"pixel:{field()}"), [], None, most_runs=1)


def tenfold(device):
    return Contest(_ours(device, TENFOLD), [], None, most_runs=1)


JOBS = {
    "768³ uint16 OME-Zarr turned, `--memory 256M`": turned,
    "the same with a 5.4 GB field": with_field,
    "1656³, ten times the voxels": tenfold,
}
