"""Find the chunks that a window meets, and keep them decoded: neighbouring windows want the same ones."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator
from concurrent.futures import Future

from warpcli.geometry.matrices import Array


def chunks_along(span: range | slice, side: int) -> Iterator[tuple[int, slice, slice]]:
    """Yield each chunk that a span of one axis meets: its number, and the overlap in it and in the span."""
    for index in range(span.start // side, -(-span.stop // side)):
        first = index * side
        low, high = max(span.start, first), min(span.stop, first + side)
        yield index, slice(low - first, high - first), slice(low - span.start, high - span.start)


class ChunkCache:
    """Keeps the most recently used, up to `size` bytes. Threads that want one chunk share its decoding."""

    def __init__(self, size: int) -> None:
        self._room, self._lock = size, threading.Lock()
        self._held: OrderedDict[Hashable, Array] = OrderedDict()
        self._coming: dict[Hashable, Future[Array]] = {}

    def __contains__(self, key: Hashable) -> bool:
        return key in self._held

    def get(self, key: Hashable, decode: Callable[[], Array]) -> Array:
        with self._lock:
            if key in self._held:
                self._held.move_to_end(key)
                return self._held[key]
            other = self._coming.get(key)
            coming = self._coming[key] = other or Future()
        if other:
            return other.result()
        try:
            chunk = decode()
        except BaseException as error:
            with self._lock:
                del self._coming[key]
            coming.set_exception(error)
            raise
        with self._lock:
            del self._coming[key]
            self._held[key] = chunk
            self._room -= chunk.nbytes
            while self._room < 0 and len(self._held) > 1:
                self._room += self._held.popitem(last=False)[1].nbytes
        coming.set_result(chunk)
        return chunk
