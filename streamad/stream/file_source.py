"""Records from a file, the files that match a glob, or stdin. Files may still be growing."""

import glob
import logging
import os
import select
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from streamad.config import SourceSettings
from streamad.errors import StreamadError
from streamad.records.batch import Batch, Positions
from streamad.records.parquet_reader import MAGIC, ParquetReader
from streamad.records.text_reader import TextReader
from streamad.stream.interfaces import PATIENCE, Source

log = logging.getLogger(__name__)


def matching_files(pattern: str) -> list[Path]:
    path = Path(pattern).expanduser()
    if path.is_dir():
        raise StreamadError(f"{pattern} is a folder; name its files, as in '{path / '*.json'}'")
    names = [str(path)] if path.exists() else glob.glob(str(path), recursive=True)  # noqa: PTH207
    return sorted(path.absolute() for path in map(Path, names) if not path.is_dir())


@dataclass
class _OpenFile:
    file: IO[bytes]
    reader: TextReader | ParquetReader

    def was_replaced(self, path: Path) -> bool:
        """Whether the path now leads elsewhere, or the file has been cut short."""
        status = os.fstat(self.file.fileno())
        if not path.exists() or not os.path.samestat(path.stat(), status):
            return True
        return status.st_size < self.file.tell()


class FileSource(Source):
    def __init__(self, settings: SourceSettings) -> None:
        self._settings = settings
        self._positions: Positions = {}
        self._open: dict[Path, _OpenFile] = {}
        self._waiting: list[Path] = []
        self._pipe: _OpenFile | None = None
        self._resumed = False

    def open(self, positions: Positions | None, on_revoke: Callable[[], None]) -> None:
        self._positions = dict(positions or {})
        address = self._settings.address
        if address == "-" or Path(address).is_fifo():
            self.replays = False
            name = "stdin" if address == "-" else address
            file = open(sys.stdin.fileno() if address == "-" else address, "rb", 0)  # noqa: SIM115, PTH123
            self._pipe = _OpenFile(file, self._text_reader(name, file))
            return
        self._waiting = matching_files(address)
        if not self._waiting and (self._settings.until_end or not glob.has_magic(address)):
            raise StreamadError(f"there is no file {address}")

    def poll(self) -> Batch | None:
        if self._pipe:
            return self._poll_pipe(self._pipe)
        while self._waiting:
            if (batch := self._read(self._waiting[0])) is not None:
                self._positions |= batch.end
                return batch
            self._waiting.pop(0)
        if self._settings.until_end:
            self.finished = True
        else:
            time.sleep(PATIENCE)
            self._waiting = sorted({*self._open, *matching_files(self._settings.address)})
        return None

    def close(self) -> None:
        for opened in self._open.values():
            opened.file.close()

    def _poll_pipe(self, pipe: _OpenFile) -> Batch | None:
        batch = pipe.reader.read(final=True)
        if batch is None:
            self.finished = pipe.reader.exhausted
            select.select([pipe.file], [], [], PATIENCE)
        return batch

    def _read(self, path: Path) -> Batch | None:
        try:
            opened = self._open.get(path) or self._open_file(path)
            if opened is None:
                return None
            final = self._settings.until_end or opened.was_replaced(path)
            batch = opened.reader.read(final)
        except OSError as error:
            raise StreamadError(f"cannot read {path}: {error.strerror}") from None
        if batch is None and final:
            self._open.pop(path).file.close()
        return batch

    def _open_file(self, path: Path) -> _OpenFile | None:
        if not self._settings.until_end and (not path.exists() or path.stat().st_size < len(MAGIC)):
            return None  # too early to tell what it holds
        file = path.open("rb", buffering=0)
        if os.pread(file.fileno(), len(MAGIC), 0) == MAGIC or path.suffix == ".parquet":
            opened = _OpenFile(file, ParquetReader(str(path), file, self._settings.batch_size))
        else:
            opened = _OpenFile(file, self._text_reader(str(path), file))
        if position := self._positions.get(str(path)):
            self._resume(opened, path, position)
        self._open[path] = opened
        return opened

    def _resume(self, opened: _OpenFile, path: Path, position: Positions) -> None:
        if not opened.reader.resume(position):
            log.info("%s is a new file, and is read from its start", path)
        elif not self._resumed:
            self._resumed = True
            log.info("resuming %s where the last run stopped; --restart begins again", path)

    def _text_reader(self, name: str, file: IO[bytes]) -> TextReader:
        return TextReader(name, file, self._settings.format, self._settings.batch_size)
