"""Chunks that are whole slices are decoded a few times, however many windows meet them."""

from collections import Counter

import numpy as np
import pytest
import zarr

import warpcli
from warpcli.geometry.grid import Box
from warpcli.io.zarr import chunk_reading
from warpcli.io.zarr.chunk_reading import ZarrReader


@pytest.fixture
def decodings(monkeypatch):
    counts, decoded = Counter(), ZarrReader._decoded

    def counted(self, first, index):
        counts[first, index] += 1
        return decoded(self, first, index)

    monkeypatch.setattr(ZarrReader, "_decoded", counted)
    return counts


def read_windows(path, chunks):
    """Read 20 windows of each frame through a cache that holds one block, and compare them with NumPy's."""
    rng = np.random.default_rng(0)
    data = rng.integers(0, 60_000, (5, 2, 19, 21, 23), np.uint16)
    reader = ZarrReader(path, zarr.create_array(path, data=data, chunks=chunks), "tczyx", room=1)
    for frame in range(len(data)):
        for _ in range(20):
            box = Box(tuple(rng.integers(0, 6, 3).tolist()), (18, 16, 14))
            np.testing.assert_array_equal(
                reader.read(frame, box), np.moveaxis(data[frame], 0, -1)[box.slices]
            )


@pytest.mark.slow
@pytest.mark.parametrize("chunks", [(1, 2, 1, 21, 23), (2, 2, 19, 2, 23), (1, 2, 16, 16, 1), (5, 2, 8, 8, 8)])
def test_windows_through_the_scratch_file_hold_the_stored_values(tmp_path, decodings, chunks):
    read_windows(tmp_path / "a.zarr", chunks)
    assert decodings.total() <= 12 * len(decodings)


@pytest.mark.slow
def test_a_full_temporary_folder_costs_only_time(tmp_path, monkeypatch):
    monkeypatch.setattr(chunk_reading, "scratch_shortage", lambda size: "There is no room")
    with pytest.warns(Warning, match="TMPDIR"):
        read_windows(tmp_path / "a.zarr", (1, 2, 1, 21, 23))


@pytest.mark.slow
def test_a_rotation_decodes_slices_a_few_times(tmp_path, decodings):
    data = np.random.default_rng(0).integers(0, 256, (96, 128, 128), np.uint8)
    zarr.create_array(store := tmp_path / "a.zarr", data=data, chunks=(1, 128, 128))
    turned = warpcli.apply(store, ["rotate:20,30,40"], ndim=3, memory="1M").data
    assert decodings.total() <= 6 * len(decodings)
    np.testing.assert_array_equal(turned, warpcli.apply(data, ["rotate:20,30,40"], ndim=3).data)
