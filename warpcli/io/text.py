"""Read text files, and parse numbers and matrices as people type and paste them."""

import math
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from warpcli.errors import InputError
from warpcli.geometry.matrices import Array
from warpcli.io.read_errors import reading
from warpcli.runtime.memory import require_memory

_NUMBER = re.compile(r"[-+]?(\d++\.?\d*+|\.\d+)([eE][-+]?\d+)?")
# C's %a, in which FSL before 5.0.9 could print a matrix.
_HEXADECIMAL = re.compile(r"[-+]?0x[\da-f]++\.?[\da-f]*+p[-+]?\d+", re.IGNORECASE)
# Tried only where a word starts, or a long line of commas would take hours.
_DECIMAL_COMMAS = re.compile(r"(?<!\S)(?=\S*?\d,\d)\S++(?<![,;\]])[ \t]+[-+]?\d|\d[ \t]+[-+]?\d+,\d")
# Every number or cell becomes an object of its own.
_PARSED_BYTES_A_BYTE = 8


def read_text(
    path: Path, most_bytes: int | None = None, hint: str = "Check that it is the right file."
) -> str:
    """Read a UTF-8 file. `hint` is the advice for one over `most_bytes`, or too large for the memory."""
    with reading(path, "text"):
        size = path.stat().st_size
        if most_bytes and size > most_bytes:
            raise InputError(f"{path} has {size:,} bytes; a file of its kind may have {most_bytes:,}.", hint)
        require_room_to_parse(path, hint)
        try:
            text = path.read_text(encoding="utf-8-sig")
        except UnicodeDecodeError:
            raise _not_text(path) from None
    if "\0" in text:
        raise _holds_nul(path, text)
    return text


def read_lines(path: Path) -> Iterator[str]:
    """Yield a UTF-8 file's lines, each with the ending that it has."""
    with reading(path, "text"), path.open(encoding="utf-8-sig", newline="") as file:
        lines_before = 0
        try:
            while lines := file.readlines(1 << 16):
                if "\0" in (text := "".join(lines)):
                    raise _holds_nul(path, text, lines_before)
                lines_before += len(lines)
                yield from lines
        except UnicodeDecodeError:
            raise _not_text(path) from None


def _not_text(path: Path) -> InputError:
    return InputError(
        f"{path} is not UTF-8 text.",
        hint="If it is text, save it as UTF-8; if it is binary, export it as text.",
    )


def _holds_nul(path: Path, text: str, lines_before: int = 0) -> InputError:
    line = lines_before + len(re.findall(r"\r\n?|\n", text.partition("\0")[0])) + 1
    return InputError(
        f"{path}, line {line} has a NUL byte, which text does not.",
        hint="If a crash or a broken copy left it, make the file again. If it is UTF-16, save it as UTF-8; "
        "if it is binary, export it as text.",
    )


def require_room_to_parse(path: Path, hint: str) -> None:
    with reading(path, "text"):
        require_memory(path.stat().st_size * _PARSED_BYTES_A_BYTE, f"Reading {path}", hint)


def parse_numbers(text: str, where: str) -> list[float]:
    """Read finite numbers parted by commas or blanks; `where` names the place for a refusal."""
    words = re.findall(r'[^\s,"]+', text.replace("\u2212", "-"))
    numbers = [float(word) if _NUMBER.fullmatch(word) else _hexadecimal(word) for word in words]
    for word, number in zip(words, numbers, strict=True):
        if not math.isfinite(number):
            raise InputError(
                f"{where}: '{word[:40]}' is not a finite number.",
                hint="Keep only numbers there; a comment starts with #.",
            )
    return numbers


def _hexadecimal(word: str) -> float:
    """NaN for a word that is no hexadecimal float."""
    try:
        return float.fromhex(word) if _HEXADECIMAL.fullmatch(word) else math.nan
    except OverflowError:
        return math.nan


def _inside_brackets(text: str, name: str) -> str:
    """Keep what the outer brackets hold, on the lines where it stood."""
    start, end = text.find("["), text.rfind("]")
    if start < 0 and end < 0:
        return text
    if text.count("[") != text.count("]") or end < start:
        raise InputError(f"{name} has a bracket with no partner.", hint="Paste the whole matrix.")
    if re.search(r"([*/-]|inv\w*\()[\w.(\s]*$", text[max(0, start - 40) : start]) or re.match(
        r"[\s)]*(\.?'|\.T\b|[*/^@])", text[end + 1 :]
    ):
        raise InputError(f"{name} does arithmetic on its matrix.", hint="Give the resulting numbers.")
    inside = text[start + 1 : end]
    if inside.find("]") < inside.find("["):
        # Rows with no pair around them all.
        inside = f"[{inside}]"
    return "\n" * text.count("\n", 0, start) + inside


def parse_matrix(text: str, name: str) -> Array:
    """Read rows of numbers, as numpy, torch, MATLAB, JSON and spreadsheets print them.

    Returns `(rows, columns)`, or `(matrices, rows, columns)` where brackets nest that deep.
    """
    text = _inside_brackets(re.sub(r"[#%].*", "", text.replace("\u2212", "-")), name)
    bracketed = "[" in text
    if not bracketed and "\n" in text.strip() and not re.search(r"[\d.][, \t]+[-+.\d]", text):
        # A spreadsheet's semicolons: nothing else parts the numbers of a line.
        text = text.replace(";", ",")
    rows: list[list[float]] = []
    line, has_lines = 1, "\n" in text
    for piece in re.findall(r"[^\]]*\]?" if bracketed else r"[^;\n]*[;\n]?", text):
        lead = piece.removesuffix(piece.lstrip(", \t\n["))
        first_line = line + lead.count("\n")
        where = f"{name}, line {first_line}" if has_lines else name
        if _DECIMAL_COMMAS.search(piece):
            raise InputError(f"{where} seems to have decimal commas.", hint="Write 0.5, not 0,5.")
        if row := parse_numbers(re.sub(r"[\[\];]", " ", piece), where):
            if rows and len(row) != len(rows[0]):
                raise InputError(
                    f"{where}: a row has {len(row)} numbers, but the first has {len(rows[0])}.",
                    hint="Give every row the same length, with a point as the decimal mark.",
                )
            rows.append(row)
        line += piece.count("\n")
    if not rows:
        raise InputError(f"{name} holds no numbers.", hint="Give a matrix, one row to a line.")
    blocks = len(re.findall(r"\][\s,]*\]", text))
    matrix = np.array(rows)
    return matrix.reshape(blocks, -1, len(rows[0])) if blocks and len(rows) % blocks == 0 else matrix
