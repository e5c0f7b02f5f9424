"""Small chunks are read several to a block, and a frame that is read whole reuses the blocks in the cache."""

import numpy as np
import pytest
import zarr

from warpcli.errors import InputError
from warpcli.geometry.grid import Box
from warpcli.io.zarr.chunk_reading import ZarrReader

_WHOLE = Box((0, 0, 0), (13, 10, 9))


def _sparse_store(path, version=2, fill=0):
    array = zarr.create_array(
        path, shape=(2, 9, 10, 13), chunks=(1, 4, 4, 4), dtype="f4", fill_value=fill, zarr_format=version
    )
    array[:, 4:, :, 4:] = np.random.default_rng(0).random((2, 5, 10, 9))
    return array


@pytest.mark.parametrize("room", [1, 1 << 18, 1 << 30])
@pytest.mark.parametrize(("version", "fill"), [(2, None), (2, 7), (3, 7), (3, np.nan)])
def test_small_chunks_read_as_zarr_reads_them(tmp_path, version, fill, room):
    array = _sparse_store(tmp_path, version, fill)
    read = ZarrReader(tmp_path, array, "czyx", room).read(0, _WHOLE)
    np.testing.assert_array_equal(read, np.moveaxis(array[:], 0, -1))


def test_a_small_chunk_that_is_a_broken_link_is_refused(tmp_path):
    array = _sparse_store(tmp_path / "a")
    (tmp_path / "a/0.0.0.0").symlink_to(tmp_path / "gone")
    with pytest.raises(InputError, match="cannot be read"):
        ZarrReader(tmp_path / "a", array, "czyx", 1 << 30).read(0, _WHOLE)


def test_a_whole_frame_does_not_decode_cached_blocks_again(tmp_path, monkeypatch):
    reader = ZarrReader(tmp_path, _sparse_store(tmp_path), "czyx", 1 << 18)
    blocks, decoded = [], reader._decoded
    monkeypatch.setattr(reader, "_decoded", lambda *block: blocks.append(block) or decoded(*block))
    reader.read(0, Box((0, 0, 5), (13, 10, 1)))
    reader.read(0, _WHOLE)
    assert len(blocks) == len(set(blocks)) > 1
