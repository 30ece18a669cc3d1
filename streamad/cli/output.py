"""What the program prints. Text from records can never act on the terminal."""

import logging
import sys
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime


def printable(text: str) -> str:
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def moment(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M:%S}"


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(*header, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*(Text(printable(str(cell))) for cell in row))
    Console(width=None if sys.stdout.isatty() else 1000).print(table)


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = "warning: " if record.levelno >= logging.WARNING else ""
        lines = self.format(record).split("\n")
        print(prefix + "\n".join(map(printable, lines)), file=sys.stderr)


def log_to_stderr() -> None:
    logger = logging.getLogger("streamad")
    logger.setLevel(logging.INFO)
    logger.handlers = [_Handler()]
