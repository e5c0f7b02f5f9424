"""A chunk or shard that is cut short is refused, whatever its codec."""

import os

import numcodecs
import numpy as np
import pytest
import zarr
from zarr.codecs import (
    BloscCodec,
    BytesCodec,
    Crc32cCodec,
    GzipCodec,
    ShardingCodec,
    TransposeCodec,
    ZstdCodec,
)

import warpcli
from warpcli.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore:Combining a `sharding|Numcodecs codecs")

SHAPE = (16, 16, 16)
TURNED = TransposeCodec(order=(2, 1, 0))


def version_2(codec, **more):
    return {"zarr_format": 2, "compressors": codec, **more}


def sharded(*codecs, at="end", checksum=True, **more):
    index = [BytesCodec(), *[Crc32cCodec()] * checksum]
    sharding = ShardingCodec(
        chunk_shape=(8, 8, 8), codecs=[BytesCodec(), *codecs], index_codecs=index, index_location=at
    )
    return {"serializer": sharding, "compressors": None, **more}


STORES = {
    "blosc": {"compressors": BloscCodec()},
    "blosc-transposed": {"compressors": BloscCodec(), "filters": TURNED},
    "blosc-after-gzip": {"compressors": [GzipCodec(), BloscCodec()]},
    "numcodecs.blosc": {"compressors": {"name": "numcodecs.blosc", "configuration": {}}},
    "zstd": {"compressors": ZstdCodec()},
    "gzip": {"compressors": GzipCodec()},
    "raw": {"compressors": None},
    "2-blosc": version_2(numcodecs.Blosc()),
    "2-blosc-fortran": version_2(numcodecs.Blosc(), order="F"),
    "2-blosc-as-filter": version_2(None, filters=[numcodecs.Blosc()]),
    **{f"2-{name}": version_2({"id": name}) for name in ("zstd", "zlib", "gzip", "bz2", "lzma", "lz4")},
    "2-raw": version_2(None),
    "shard": sharded(BloscCodec()),
    "shard-with-no-checksum": sharded(checksum=False),
    "shard-index-first": sharded(BloscCodec(), at="start"),
    "shard-index-first-raw": sharded(at="start"),
    "shard-index-first-transposed": sharded(at="start", filters=TURNED),
    "shard-in-blosc": sharded(compressors=BloscCodec()),
}


@pytest.mark.parametrize("chunks", [SHAPE, (8, 16, 16)])
@pytest.mark.parametrize("kind", STORES)
def test_a_cut_chunk_is_refused_and_a_whole_one_is_read(tmp_path, kind, chunks):
    # Blosc stores noise as it is, and copies it out with no look at the buffer's length.
    data = np.random.default_rng(0).integers(0, 256, SHAPE, np.uint8)
    zarr.create_array(store := tmp_path / "a.zarr", data=data, chunks=chunks, **STORES[kind])
    np.testing.assert_array_equal(warpcli.apply(store, [], interp="nearest", ndim=3).data, data)
    file = store / ("0.0.0" if kind.startswith("2") else "c/0/0/0")
    size = file.stat().st_size
    # The third ends a raw shard between two of its chunks.
    for length in (size - 1, size // 2, 8 * chunks[0] + 4 + 512, 16, 7, 0):
        os.truncate(file, length)
        with pytest.raises(InputError, match="cannot be read") as refusal:
            warpcli.apply(store, [], interp="nearest", ndim=3)
        assert str(file) in str(refusal.value)


def test_a_shard_may_leave_chunks_out(tmp_path):
    data = np.zeros(SHAPE, np.uint8)
    data[:8, :8, 8:] = 7
    zarr.create_array(store := tmp_path / "a.zarr", data=data, chunks=(8, 8, 8), shards=(8, 16, 16))
    np.testing.assert_array_equal(warpcli.apply(store, [], interp="nearest", ndim=3).data, data)
