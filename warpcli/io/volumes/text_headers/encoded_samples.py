"""Read the samples behind a text header: raw, compressed or typed, in one file or in one for each slice."""

import bz2
import io
import itertools
import stat
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, Literal, TypeAlias

import numpy as np
from isal import igzip_lib, isal_zlib

from warpcli.errors import InputError
from warpcli.geometry.matrices import Array
from warpcli.io import stored_values
from warpcli.io.gzip_streams import BEST_RATIO, is_gzipped
from warpcli.io.image import Reader
from warpcli.io.parallel_deflate import BLOCK_BYTES
from warpcli.io.read_errors import damaged, reading
from warpcli.io.volumes.voxel_data import GzipReader, VoxelLayout, file_reader
from warpcli.runtime.context import warn
from warpcli.runtime.memory import show_size

Encoding: TypeAlias = Literal["raw", "gzip", "zlib", "bzip2", "text", "hex"]

_WHAT = "a volume's samples"
# The most bytes of samples that one byte of a file can give. A typed 0 and its space give a float64.
_MOST_PER_BYTE = {"raw": 1, "gzip": BEST_RATIO, "zlib": BEST_RATIO, "bzip2": 1 << 21, "text": 8, "hex": 1}
_LONGEST_NUMBER = 1024


@dataclass(frozen=True)
class Samples:
    """Where a header says that its samples are. Several files hold equal shares, in order."""

    header: Path
    files: Sequence[Path]
    encoding: Encoding = "raw"
    offset: int = 0
    """The bytes of each file that come first. With -1, raw samples end with the file."""
    lines: int = 0
    """The lines of text that follow those."""
    skipped: int = 0
    """The bytes that come first once it is decoded."""
    bits: bool = False
    """Whether each byte holds eight samples, the highest bit first."""


def samples_reader(samples: Samples, layout: VoxelLayout) -> Reader:
    """Return a reader, or refuse files that are missing or too small. Raw samples in one file are mapped."""
    needed = -(-layout.bytes // 8) if samples.bits else layout.bytes
    share, left = divmod(needed, len(samples.files))
    if left or share % layout.stored.itemsize:
        raise ValueError(f"its samples cannot be shared among {len(samples.files)} files")
    starts = [_checked_start(samples, file, share) for file in samples.files]
    first = samples.files[0]
    if samples.encoding == "raw" and len(starts) == 1 and not (samples.bits or is_gzipped(first)):
        return file_reader(first, starts[0], layout)

    def blocks() -> Generator[bytes]:
        for file, start in zip(samples.files, starts, strict=True):
            for block in _share_of(samples, file, start, share, layout.stored):
                yield np.unpackbits(np.frombuffer(block, np.uint8)).tobytes() if samples.bits else block

    return GzipReader(samples.header, layout, partial(_pieces, blocks, layout.bytes))


def _checked_start(samples: Samples, path: Path, share: int) -> int:
    """Return the offset of a file's samples, having compared its size with the header's promise."""
    with reading(path, _WHAT):
        if not (path.exists() or path.is_symlink()):
            raise InputError(
                f"{samples.header} keeps its samples in {path}, which does not exist.",
                hint="Keep the two files together. If that one was renamed, put its new name in the header.",
            )
        # A pipe or a device would never end.
        if not stat.S_ISREG((status := path.stat()).st_mode):
            raise InputError(f"{samples.header} keeps its samples in {path}, which is no file.", "Repair it.")
        start = max(0, status.st_size - share) if samples.offset < 0 else samples.offset
        if samples.lines:
            with path.open("rb") as file:
                file.seek(start)
                start += sum(map(len, itertools.islice(file, samples.lines)))
    raw = samples.encoding == "raw"
    start += samples.skipped * raw
    spare = (status.st_size - start) * _MOST_PER_BYTE[samples.encoding] - share
    if spare < 0:
        raise stored_values.cut_short(path, share)
    if raw and spare and not _ends_with_line_end(path, spare):
        warn(
            "damage",
            f"{path} holds {show_size(spare)} more than the header of {samples.header} describes. If the "
            "sizes or the type there are wrong, so is the image.",
        )
    return start


def _ends_with_line_end(path: Path, spare: int) -> bool:
    """Scripts leave one. Any other spare byte may mean that the samples start later than is thought."""
    with reading(path, _WHAT), path.open("rb") as file:
        file.seek(-spare, io.SEEK_END)
        return file.read(3) in (b"\n", b"\r\n")


def _share_of(
    samples: Samples, path: Path, start: int, size: int, stored: stored_values.DType
) -> Iterator[bytes]:
    """Yield one file's `size` bytes of samples, and read on to its checksum."""
    raw = samples.encoding == "raw"
    skip, left = 0 if raw else samples.skipped, size
    with path.open("rb") as file:
        file.seek(start)
        for whole in _decoded(file, samples.encoding, stored):
            block, skip = whole[skip:], max(0, skip - len(whole))
            if left > 0:
                yield block[:left]
            left -= len(block)
            if raw and left <= 0:
                return
            if left < 0:
                raise damaged(
                    f"{samples.header} cannot be read", "it holds more samples than its header says"
                )
    if left > 0:
        raise stored_values.cut_short(path, size)


def _decoded(file: BinaryIO, encoding: Encoding, stored: stored_values.DType) -> Iterator[bytes]:
    if encoding == "zlib" and not _starts_as_gzip(file):
        return _from_zlib(file)
    if encoding in ("text", "hex"):
        return _from_text(file, stored) if encoding == "text" else _from_hex(file)
    # MetaImage's readers take gzip for zlib.
    stream: Any = file if encoding == "raw" else bz2.open(file) if encoding == "bzip2" else _gunzipped(file)  # noqa: SIM115
    return iter(partial(stream.read, BLOCK_BYTES), b"")


def _gunzipped(file: BinaryIO) -> Any:
    return isal_zlib._GzipReader(file, BLOCK_BYTES)


def _starts_as_gzip(file: BinaryIO) -> bool:
    start = file.read(2)
    file.seek(-len(start), io.SEEK_CUR)
    return start == b"\x1f\x8b"


def _from_zlib(file: BinaryIO) -> Iterator[bytes]:
    inflater = igzip_lib.IgzipDecompressor(igzip_lib.DECOMP_ZLIB)
    while not inflater.eof:
        more = file.read(BLOCK_BYTES) if inflater.needs_input else b""
        block = inflater.decompress(more, BLOCK_BYTES)
        if not (more or block or inflater.eof) and inflater.needs_input and not file.peek(1):  # type: ignore[attr-defined]
            raise EOFError("its compressed samples are cut short")
        yield block


def _from_text(file: BinaryIO, stored: stored_values.DType) -> Iterator[bytes]:
    part, pending = stored_values.part_type(stored), b""
    number = float if part.kind == "f" else int
    for block in itertools.chain(iter(partial(file.read, BLOCK_BYTES), b""), [b" "]):
        text = (pending + block).replace(b",", b" ")
        words = text.split()
        pending = b"" if text[-1:].isspace() else words.pop()
        if len(pending) > _LONGEST_NUMBER:
            raise ValueError("its samples are not numbers")
        with np.errstate(over="raise"):
            values = np.array(list(map(number, words)), part)
        yield values.tobytes()


def _from_hex(file: BinaryIO) -> Iterator[bytes]:
    digits = b""
    while block := file.read(BLOCK_BYTES):
        digits += b"".join(block.split())
        even = len(digits) // 2 * 2
        yield bytes.fromhex(digits[:even].decode("ascii"))
        digits = digits[even:]


def _pieces(blocks: Callable[[], Generator[bytes]], size: int, piece_bytes: int) -> Iterator[Array]:
    """Yield `size` bytes in pieces. The last comes only once every checksum has passed."""
    with closing(blocks()) as source:
        block = np.empty(0, np.uint8)
        for start in range(0, size, piece_bytes):
            # In a list, so that this suspended generator does not keep a piece that was converted.
            piece, filled = [np.empty(min(piece_bytes, size - start), np.uint8)], 0
            while filled < piece[0].size:
                block = block if block.size else np.frombuffer(next(source), np.uint8)
                count = min(block.size, piece[0].size - filled)
                piece[0][filled : filled + count] = block[:count]
                block, filled = block[count:], filled + count
            if start + piece_bytes >= size:
                for _ in source:
                    pass
            yield piece.pop()
