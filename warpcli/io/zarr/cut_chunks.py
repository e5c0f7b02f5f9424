"""Refuse chunks and shards that are cut short, where zarr would read them as whole.

Blosc takes a chunk's length from its header, and reads on past the end of the buffer. Zarr takes a chunk
that lies beyond the end of its shard for one that was never written. Other codecs fail by themselves.
"""

import math
import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numcodecs  # type: ignore[import-untyped]
import numpy as np
import zarr
from zarr.abc.codec import BytesBytesCodec
from zarr.codecs import ShardingCodec
from zarr.core.buffer import Buffer

_BLOSC_HEADER = 16
_NEVER_WRITTEN = 2**64 - 1


def _require_whole_blosc(content: Any) -> None:
    data = memoryview(content).cast("B")
    stated = max(int.from_bytes(data[12:_BLOSC_HEADER], "little"), _BLOSC_HEADER)
    if len(data) < stated:
        raise ValueError(f"it is cut short, at {len(data)} of at least {stated} bytes")


class CheckedBlosc(numcodecs.Blosc):  # type: ignore[misc]
    """Blosc for Zarr 2, and for chunks that are decoded without zarr."""

    def decode(self, buf: Any, out: Any = None) -> Any:
        _require_whole_blosc(buf)
        return super().decode(buf, out)


@dataclass(frozen=True)
class _BloscCheck(BytesBytesCodec):
    """Follows Blosc among the codecs of Zarr 3, and so is given the bytes just before it."""

    is_fixed_size = True

    async def _decode_single(self, chunk_data: Buffer, chunk_spec: Any) -> Buffer:
        _require_whole_blosc(chunk_data.as_numpy_array())
        return chunk_data

    def compute_encoded_size(self, input_byte_length: int, chunk_spec: Any) -> int:
        return input_byte_length


def _checked_2(codec: Any) -> Any:
    return CheckedBlosc() if isinstance(codec, numcodecs.Blosc) else codec


def _checked_3(codecs: Any) -> list[Any]:
    checked: list[Any] = []
    for codec in codecs:
        if isinstance(codec, ShardingCodec):
            checked.append(replace(codec, codecs=tuple(_checked_3(codec.codecs))))
        elif codec.to_dict()["name"] in ("blosc", "numcodecs.blosc"):
            checked += [codec, _BloscCheck()]
        else:
            checked.append(codec)
    return checked


def with_checked_blosc(array: "zarr.Array[Any]") -> "zarr.Array[Any]":
    """Return the array with a check of the length wherever Blosc decodes. It is only for reading."""
    metadata: Any = array.metadata
    if metadata.zarr_format == 2:
        filters = metadata.filters and list(map(_checked_2, metadata.filters))
        metadata = replace(metadata, compressor=_checked_2(metadata.compressor), filters=filters)
    else:
        metadata = replace(metadata, codecs=_checked_3(metadata.codecs))
    return zarr.Array(zarr.AsyncArray(metadata, array.store_path))


@dataclass(frozen=True)
class ShardIndex:
    """Where the shards of an array list their `count` chunks, each by an offset and a length."""

    count: int
    size: int
    dtype: str
    at_start: bool

    @classmethod
    def of(cls, array: "zarr.Array[Any]") -> "ShardIndex | None":
        """Return None unless the array's files are shards, with an index of plain numbers."""
        metadata: Any = array.metadata
        if metadata.zarr_format == 2 or not isinstance(sharding := metadata.codecs[-1], ShardingCodec):
            return None
        first, *checksums = settings = [codec.to_dict() for codec in sharding.index_codecs]
        if [entry["name"] for entry in settings] not in (["bytes"], ["bytes", "crc32c"]):
            return None
        count = math.prod(array.shards or array.chunks) // math.prod(sharding.chunk_shape)
        dtype = ">u8" if first.get("configuration") == {"endian": "big"} else "<u8"
        at_start = metadata.to_dict()["codecs"][-1]["configuration"]["index_location"] == "start"
        return cls(count, 16 * count + 4 * len(checksums), dtype, at_start)

    def require_whole(self, shard: Path) -> None:
        """Raise if a shard lists a chunk that it does not hold."""
        if not shard.is_file():
            return
        with shard.open("rb") as file:
            if (room := file.seek(0, os.SEEK_END) - self.size) < 0:
                raise ValueError("it is empty" if room == -self.size else "it is cut short")
            file.seek(0 if self.at_start else room)
            entries = np.frombuffer(file.read(16 * self.count), self.dtype).reshape(-1, 2)
        offsets, lengths = entries[(entries != _NEVER_WRITTEN).any(axis=1)].astype(float).T
        if ((lengths == 0) | (offsets + lengths > room + self.size * self.at_start)).any():
            raise ValueError("it is cut short, or its index is damaged")
