"""Window state, by partition: a snapshot now and then, and a journal of the records since.

An entry covers the offsets from `start` up to `stop`. The store is written before a position is
committed, so it may be ahead of a new owner, and the snapshot before the latest is kept too.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import sqlalchemy as sa

from streamad.store.pipeline import Transaction
from streamad.store.tables import window_log

END = 2**62


class Entry(NamedTuple):
    part: int
    is_snapshot: bool
    start: int
    stop: int
    data: bytes


def add(tx: Transaction, layout: str, entry: Entry) -> None:
    if entry.is_snapshot and (previous := _snapshot_by(tx, entry.part, entry.stop - 1)):
        outdated = window_log.c.stop <= previous.stop, window_log.c.id != previous.id
        tx.delete(window_log, window_log.c.part == entry.part, *outdated)
    tx.insert(window_log, layout=layout, **entry._asdict())


def keep_only(tx: Transaction, layout: str | None) -> bool:
    """Delete the state of windows that were set up otherwise, and say whether there was any."""
    return tx.delete(window_log, window_log.c.layout != (layout or "")) > 0


def rewind(tx: Transaction, part: int, offset: int) -> Iterator[Entry]:
    """Delete what lies past that offset, and give the entries that lead up to it, in order."""
    own, c = window_log.c.part == part, window_log.c
    tx.delete(window_log, own, (c.start >= offset) | (c.is_snapshot & (c.stop > offset)))
    snapshot = _snapshot_by(tx, part, offset)
    since = own, ~c.is_snapshot, c.stop > (snapshot.stop if snapshot else -1)
    journal = tx.rows(tx.select(window_log, c.id).where(*since).order_by(c.start))
    for row in [snapshot, *journal] if snapshot else journal:
        query = tx.select(window_log, *c[Entry._fields]).where(c.id == row.id)
        yield Entry(*tx.rows(query)[0])


def _snapshot_by(tx: Transaction, part: int, offset: int) -> Any:
    c = window_log.c
    query = tx.select(window_log, c.id, c.stop).where(c.part == part, c.is_snapshot)
    return tx.first(query.where(c.stop <= offset).order_by(sa.desc(c.stop)))
