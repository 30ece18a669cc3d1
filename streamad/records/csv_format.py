"""Separated values under a header. Every cell is read as text; the schema gives it meaning."""

import csv
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.csv

from streamad.errors import StreamadError
from streamad.records.batch import Decoded, Problems
from streamad.records.formats import MAX_RECORD_BYTES, Format, Frames
from streamad.records.tables import distinct_names

MOST_LINES = 1_000  # in one record; past this its opening quote is taken for a mistake


class CsvFormat(Format):
    def __init__(self) -> None:
        self._names: list[str] = []
        self._separator = ","

    def read_header(self, lines: Sequence[bytes]) -> int:
        index = next(index for index, line in enumerate(lines) if line.strip())
        try:
            header = lines[index].decode()
            self._separator = max(",;\t|", key=header.count)
            self._names = distinct_names(self._cells(header))
        except (UnicodeDecodeError, csv.Error) as error:
            raise StreamadError(f"not a CSV file in UTF-8: {error}") from None
        return index + 1

    def frame(self, lines: Sequence[bytes], at_end: bool) -> Frames:
        if b'"' not in b"".join(lines):
            return super().frame(lines, at_end)
        payloads, starts, start = [], [], 0
        while start < len(lines) and (count := self._span(lines, start, at_end)):
            if lines[start].strip():
                payloads.append(b"\n".join(lines[start : start + count]))
                starts.append(start)
            start += count
        return Frames(payloads, np.array(starts, np.int64), start)

    def decode(self, payloads: Sequence[bytes]) -> Decoded:
        if not self._names:
            raise StreamadError("CSV needs a header line, so it can be read only from a file")
        try:
            table = self._read(payloads)
            if table.num_rows == len(payloads):
                return Decoded(table, {})
        except pa.ArrowInvalid:
            pass
        problems: Problems = {}
        rows = []
        for index, payload in enumerate(payloads):
            try:
                rows.append(self._row(payload))
            except (ValueError, csv.Error) as error:
                problems[index] = f"not a CSV row: {error}"
        columns = [[row[index] for row in rows] for index in range(len(self._names))]
        return Decoded(pa.table(columns, schema=self._schema()), problems)

    def _span(self, lines: Sequence[bytes], start: int, at_end: bool) -> int:
        """How many lines the record at `start` has, or 0 if more must come first."""
        if lines[start].count(b'"') % 2 == 0:
            return 1
        ahead = lines[start : start + MOST_LINES]
        texts = (line.decode("latin-1") + "\n" for line in ahead)
        reader = csv.reader(texts, delimiter=self._separator, strict=True)
        try:
            return reader.line_num if len(next(reader)) == len(self._names) else 1
        except csv.Error as error:
            open_quote = "end of data" in str(error)
            return 0 if open_quote and not at_end and len(ahead) < MOST_LINES else 1

    def _read(self, payloads: Sequence[bytes]) -> pa.Table:
        text = b"\n".join([*payloads, b""])
        block = len(text) + MAX_RECORD_BYTES
        return pyarrow.csv.read_csv(
            pa.py_buffer(text),
            pyarrow.csv.ReadOptions(column_names=self._names, use_threads=False, block_size=block),
            pyarrow.csv.ParseOptions(delimiter=self._separator, newlines_in_values=True),
            pyarrow.csv.ConvertOptions(
                column_types=self._schema(), null_values=[""], strings_can_be_null=True
            ),
        )

    def _row(self, payload: bytes) -> list[str | None]:
        cells = self._cells(payload.decode())
        if len(cells) != len(self._names):
            raise ValueError(f"it has {len(cells)} fields and the header has {len(self._names)}")
        return [cell or None for cell in cells]

    def _cells(self, text: str) -> list[str]:
        return next(csv.reader([text], delimiter=self._separator, strict=True))

    def _schema(self) -> pa.Schema:
        return pa.schema([(name, pa.string()) for name in self._names])
