"""Find the colour table among the tags that follow an MGH file's footer."""

import io
import struct
from contextlib import suppress

_COLOUR_TABLE, _OLD_USE_REAL_RAS, _OLD_TRANSFORM = 1, 2, 30


def colour_table(tags: bytes) -> bytes:
    """Return the table with its tag, or nothing if there is no whole one."""
    stream = io.BytesIO(tags)
    with suppress(struct.error, ValueError, OverflowError):
        while tag := _number(stream):
            if tag == _COLOUR_TABLE:
                start = stream.tell() - 4
                _skip_table(stream)
                return tags[start : stream.tell()]
            if tag == _OLD_USE_REAL_RAS:
                _number(stream)
            else:
                _skip(stream, _number(stream, ">i" if tag == _OLD_TRANSFORM else ">q"))
    return b""


def _number(stream: io.BytesIO, form: str = ">i") -> int:
    return int(struct.unpack(form, stream.read(struct.calcsize(form)))[0])


def _skip(stream: io.BytesIO, count: int) -> None:
    if len(stream.read(count)) != count:
        raise ValueError("a tag is cut short")


def _skip_table(stream: io.BytesIO) -> None:
    """This tag states no length. It starts with the count of entries, or with -2 if each has a number."""
    count = _number(stream)
    if numbered := count == -2:
        _number(stream)  # The highest label, plus one.
    elif count < 0:
        raise ValueError("the table's version is unknown")
    _skip(stream, _number(stream))  # The name of the file that it came from.
    for _ in range(_number(stream) if numbered else count):
        _skip(stream, 4 * numbered)
        _skip(stream, _number(stream))  # The label's name.
        _skip(stream, 16)  # Red, green, blue and transparency.
