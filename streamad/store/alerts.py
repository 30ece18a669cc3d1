"""Puts alerts into the store, and reads particular ones. `queue` finds them by rank."""

from collections.abc import Mapping, Sequence
from typing import Any

import sqlalchemy as sa

from streamad.config import Config
from streamad.store import entities, mutes, verdicts
from streamad.store.pipeline import Row, Transaction
from streamad.store.tables import records
from streamad.store.tables import verdicts as verdict_table


def add(tx: Transaction, rows: Sequence[Mapping[str, Any]], config: Config, at: float) -> None:
    """Store scored records, each under its entity, and mute those that a rule fits."""
    if rows:
        before = last_id(tx)
        known = [{**row, "entity": entities.entity_of(row["fields"], config)} for row in rows]
        verdicts.add_records(tx, known)
        mutes.apply(tx, before, at)


def last_id(tx: Transaction) -> int:
    """No later record of this pipeline will have an id as low."""
    return int(tx.value(tx.select(records, sa.func.max(records.c.id))) or 0)


def among(tx: Transaction, ids: Sequence[int]) -> list[Row]:
    return [row for row in tx.rows_among(tx.select(records), records.c.id, ids) if row.alert]


def stored_after(tx: Transaction, after: int, most: int) -> Sequence[Row]:
    """Alerts that are not muted, in the order in which they were stored."""
    query = tx.select(records).where(records.c.id > after, records.c.alert, ~records.c.muted)
    return tx.rows(query.order_by(records.c.id).limit(most))


def verdicts_on(tx: Transaction, record: int) -> Sequence[Row]:
    query = tx.select(verdict_table).where(verdict_table.c.record == record)
    return tx.rows(query.order_by(verdict_table.c.id.desc()))
