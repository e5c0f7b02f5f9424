"""A CSV table of any length, kept in parts. Those that do not fit the budget wait in a scratch file."""

import bisect
import pickle
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from warpcli.geometry.matrices import Array
from warpcli.io.long_arrays import gathered, room_for_rows, spans
from warpcli.io.scratch_files import ScratchFile, scratch_shortage
from warpcli.io.tables.csv_files import CELL_BYTES, Table, read_parts

# Larger parts are no faster.
_PART_BYTES = 1 << 22


class LongTable:
    """The file is read once, so it may be a pipe. An array's points have a table with no cells."""

    def __init__(self, head: Table, count: int = 0) -> None:
        self.head, self.count = head, count
        """The header with no rows, and the number of rows."""
        self._parts: list[Table | tuple[ScratchFile, int, int]] = []
        self._starts: list[int] = []
        self._with_commas: set[int] = set()

    @classmethod
    def read(cls, path: Path, wanted: Collection[str]) -> "LongTable":
        room, scratch = room_for_rows(), None
        part_bytes = min(_PART_BYTES, room // 2)
        parts = read_parts(path, wanted, part_bytes=part_bytes)
        table = cls(next(parts))
        for part in parts:
            table._starts.append(table.count)
            table.count += len(part.lines)
            table._with_commas |= part.columns_with_commas()
            if len(table._starts) * part_bytes <= room or scratch_shortage(2 * part_bytes):
                table._parts.append(part)
            else:
                scratch, packed = scratch or ScratchFile(), pickle.dumps(part)
                table._parts.append((scratch, scratch.write(packed), len(packed)))
        return table

    @classmethod
    def of(cls, whole: Table) -> "LongTable":
        table = cls(replace(whole, columns=[()] * len(whole.header), lines=()), len(whole.lines))
        table._parts, table._starts = [whole], [0]
        return table

    def _part(self, index: int) -> Table:
        kept = self._parts[index]
        return kept if isinstance(kept, Table) else pickle.loads(kept[0].read(*kept[1:]))

    def where(self, row: int) -> str:
        if not self._parts:
            return self.head.where(row)
        index = bisect.bisect(self._starts, row) - 1
        return self._part(index).where(row - self._starts[index])

    def numbers(self, columns: Sequence[int]) -> Array:
        """As `Table.numbers`. One decimal comma, in any part, decides for all of them."""
        comma = not self._with_commas.isdisjoint(columns)
        parts = (self._part(index).numbers(columns, comma) for index in range(len(self._parts)))
        return gathered(parts, (self.count, len(columns)))

    def parts(self, new_columns: int) -> Iterator[tuple[slice, Table]]:
        """Yield spans of rows with their cells, short enough to be given as many more columns."""
        # A new cell is also an item of an array of text, and a piece of its line.
        row_bytes = 4 * CELL_BYTES * new_columns
        if not self._parts:
            yield from ((span, self.head) for span in spans(self.count, row_bytes))
        for index, start in enumerate(self._starts):
            part = self._part(index)
            for span in spans(len(part.lines), row_bytes):
                cut = replace(part, columns=[cells[span] for cells in part.columns], lines=part.lines[span])
                yield slice(start + span.start, start + span.stop), cut
