"""Find a table's header below its title, its comments and Excel's `sep=` line."""

import csv
import re
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from typing import NamedTuple

# Excel pads this line like any other row when it saves the file again.
_SEP = re.compile(r'"?sep=([^"\r\n])"?[,;\t]*\s*', re.IGNORECASE)
_FILLED = re.compile(r"[^\s,;]")
_COMMENT = re.compile(r'\s*"?#')


class HeaderRow(NamedTuple):
    at: int
    """How many lines lie above it."""
    delimiter: str
    padded: bool
    """Whether blanks follow the delimiter."""


def plain_name(title: str) -> str:
    return title.strip().lower()


def _sniffed(lines: Sequence[str], at: int, stated: str | None) -> HeaderRow:
    try:
        dialect = csv.Sniffer().sniff(lines[at].rstrip("\r\n")[:4096], stated or ",;\t")
    except csv.Error:
        # A table of one column has no delimiter to find.
        return HeaderRow(at, stated or ",", False)
    return HeaderRow(at, dialect.delimiter, dialect.skipinitialspace)


def find_header(lines: Sequence[str], wanted: Collection[str], name_of: Callable[[str], str]) -> HeaderRow:
    """The first of the rows that hold most of the `wanted` names. `name_of` gives a cell's name.

    A row that starts with `#` is the header only if it holds more than any other, as `np.savetxt`'s does.
    """
    filled = [at for at, line in enumerate(lines) if _FILLED.search(line)]
    stated = None
    if filled and (sep := _SEP.fullmatch(lines[filled[0]])):
        stated, filled = sep[1], filled[1:]
    if not filled:
        return HeaderRow(len(lines), ",", False)
    comments = [at for at in filled if _COMMENT.match(lines[at])]
    # Of comments that name as much, the one nearest to the rows is their header.
    candidates = [*sorted({*filled} - {*comments}), *reversed(comments)]
    marks = re.compile(f'[,;\t"#{re.escape(stated or "")}]')
    best, most = _sniffed(lines, candidates[0], stated), 0
    for at in candidates:
        # Sniffing is slow, so a line must first show a name. A quoted cell may go on in the next line.
        if at not in (filled[0], best.at) and not any(name_of(c) in wanted for c in marks.split(lines[at])):
            continue
        # The sniffer prefers a comma, which a name between tabs may hold.
        by_tabs = [HeaderRow(at, "\t", False)] if "\t" in lines[at] and not stated else []
        for row in (_sniffed(lines, at, stated), *by_tabs):
            with suppress(csv.Error):
                cells = next(csv.reader(lines[at:], delimiter=row.delimiter, skipinitialspace=row.padded))
                held = len({name_of(c) for c in uncommented(cells, wanted, name_of)}.intersection(wanted))
                if held > most:
                    best, most = row, held
        if most == len(wanted):
            break
    return best


def remarks(above: Sequence[str]) -> list[str]:
    """Those lines above a header that say something to a reader."""
    return [line.strip() for line in above if _FILLED.search(line) and not _SEP.fullmatch(line)]


def uncommented(header: list[str], wanted: Collection[str], name_of: Callable[[str], str]) -> list[str]:
    """The header without the `#` before its first name, if that name is wanted."""
    if header and header[0].startswith("#") and name_of(first := header[0].lstrip("# ")) in wanted:
        return [first, *header[1:]]
    return header
