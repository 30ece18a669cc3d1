"""Finds a CSV file's separator, and its header below any title."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from streamad.errors import StreamadError
from streamad.records.formats import NOT_UTF8

SEPARATORS = ",;\t|"
LINES = 60  # that are looked at

_NUMBER = re.compile(r"[-+]?\d*[.,]\d+")


class Header(NamedTuple):
    separator: str
    names: list[str]
    end: int
    """How many lines come before the records."""


def find_header(lines: Sequence[bytes], stated: str | None) -> Header:
    texts = [line.decode(errors="surrogateescape") + "\n" for line in lines[:LINES]]
    if "\0" in texts[0]:
        raise StreamadError(f"it is no CSV, JSON lines, Zeek or Parquet file, or {NOT_UTF8}")
    if excel := re.fullmatch(r'"?sep=(.)"?\n', texts[0]):
        stated, texts[0] = stated or excel[1], "\n"
    rows = _rows(texts, stated or _separator(texts))
    if not rows:
        raise StreamadError("it has no header line")
    # A title has fewer cells than the table, even where a spreadsheet has padded it.
    filled = [sum(map(bool, row.names)) for row in rows]
    usual = Counter(len(row.names) for row in reversed(rows)).most_common(1)[0][0]
    needed = min(usual - 1, max(filled)) if usual > 3 else min(usual, max(filled), 2)
    header = next(row for row, count in zip(rows, filled, strict=True) if count >= needed)
    if re.search("[\udc80-\udcff]", "".join(header.names)):
        raise StreamadError(NOT_UTF8)
    if number := next(filter(_NUMBER.fullmatch, header.names), None):
        raise StreamadError(f"it needs a header, and line {header.end} has the value {number!r}")
    return header


def _separator(texts: list[str]) -> str:
    """The library's guess, unless another separator gives more rows of one width."""
    candidates = SEPARATORS
    with suppress(csv.Error):
        candidates = csv.Sniffer().sniff("".join(texts)[:2000], SEPARATORS).delimiter + candidates

    def evenness(separator: str) -> int:
        widths = Counter(len(row.names) for row in _rows(texts, separator))
        return max((count for width, count in widths.items() if width > 1), default=0)

    return max(candidates, key=evenness)


def _rows(texts: list[str], separator: str) -> list[Header]:
    """Each row that has a value, as if it were the header."""
    reader, rows = csv.reader(texts, delimiter=separator, skipinitialspace=True), []
    with suppress(csv.Error):
        for cells in reader:
            if any(names := [cell.strip() for cell in cells]):
                rows.append(Header(separator, names, reader.line_num))
    return rows
