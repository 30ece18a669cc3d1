"""Reads a text file, or a pipe, as batches of records. It can go on from where it stopped."""

import codecs
import os
import select
import zlib
from typing import IO, Any

from streamad.errors import StreamadError
from streamad.records.batch import Batch
from streamad.records.formats import Format, format_named, format_of_file

BLOCK_BYTES = 1 << 21
CHECKED_BYTES = 4096


def fingerprint(file: IO[bytes], length: int) -> int:
    """A hash of the two ends of the file's first `length` bytes, to know that file again."""
    size = min(length, CHECKED_BYTES)
    ends = (os.pread(file.fileno(), size, start) for start in (0, length - size))
    return zlib.crc32(b"".join(ends))


class TextReader:
    def __init__(self, name: str, file: IO[bytes], format_name: str | None, size: int) -> None:
        self.name = name
        self.exhausted = False
        """Whether the last read reached the end, as it stood then."""
        self._file = file
        self._format_name = format_name
        self._format: Format | None = None
        self._size = size
        self._lines: list[bytes] = []  # whole, with their endings, and not yet in a batch
        self._partial = b""
        self._offset = 0
        self._line = 1

    def resume(self, position: dict[str, Any]) -> bool:
        """Skip to a position, if this is still the file that gave it."""
        offset = position.get("offset", -1)
        if offset < 0 or fingerprint(self._file, offset) != position["check"]:
            return False
        self._fill(final=True)
        self._start()
        self._file.seek(offset)
        self._lines, self._partial, self._offset, self._line = [], b"", offset, position["line"]
        return True

    def read(self, final: bool) -> Batch | None:
        """The next records, if there are any yet. `final` says that the file will not grow."""
        self.exhausted = False
        if len(self._lines) < self._size:
            self._fill(final)
        if self._format is None and not self._start():
            return None
        batch = self._take(self._size, final)
        if batch is None and self._lines:  # one record needs more lines than a batch holds
            self._fill(final)
            batch = self._take(len(self._lines), final)
        return batch

    def _fill(self, final: bool) -> None:
        """Read until a batch is full or nothing more has been written."""
        while select.select([self._file], [], [], 0)[0]:
            block = self._file.read(BLOCK_BYTES)
            self.exhausted = not block
            lines = (self._partial + block).splitlines(keepends=True)
            unfinished = lines and not lines[-1].endswith(b"\n") and not (final and not block)
            self._partial = lines.pop() if unfinished else b""
            self._lines += lines
            if not block or len(self._lines) >= self._size:
                return

    def _start(self) -> bool:
        """Choose the format and pass the header, once there is something to go by."""
        if self._offset == 0 and self._lines and self._lines[0].startswith(codecs.BOM_UTF8):
            self._lines[0] = self._lines[0].removeprefix(codecs.BOM_UTF8)
            self._offset = len(codecs.BOM_UTF8)
        if not any(map(bytes.strip, self._lines)):
            self._advance(len(self._lines))
            return False
        head = b"".join(self._lines[:100])
        name = self._format_name
        self._format = format_named(name) if name else format_of_file(self.name.lower(), head)
        try:
            self._advance(self._format.read_header(self._bare(len(self._lines))))
        except StreamadError as error:
            raise StreamadError(f"{self.name}: {error}") from None
        return True

    def _take(self, count: int, final: bool) -> Batch | None:
        assert self._format
        at_end = final and self.exhausted and count >= len(self._lines)
        payloads, starts, used = self._format.frame(self._bare(count), at_end)
        if not used:
            return None
        line_numbers = starts + self._line
        self._advance(used)
        decoded = self._format.decode(payloads)
        return Batch.of(self.name, payloads, decoded, line_numbers, end=self._position())

    def _bare(self, count: int) -> list[bytes]:
        return [line.rstrip(b"\r\n") for line in self._lines[:count]]

    def _advance(self, count: int) -> None:
        self._offset += sum(map(len, self._lines[:count]))
        self._line += count
        del self._lines[:count]

    def _position(self) -> dict[str, Any]:
        if not self._file.seekable():
            return {}
        check = fingerprint(self._file, self._offset)
        return {self.name: {"offset": self._offset, "line": self._line, "check": check}}
