"""Analysts' verdicts. None is ever dropped, whether or not its record is known."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec
import sqlalchemy as sa

from streamad.store.pipeline import Row, Transaction
from streamad.store.tables import records, verdicts

JUDGED = records.c.anomaly.in_((True, False))  # unlike IS NOT NULL, this always uses the index
_WAITING = verdicts.c.record.is_(None) & (verdicts.c.matches == 0)


@dataclass(frozen=True)
class Verdict:
    record_id: str | None
    """A result's id, or a stored record's key. It may be None if the fields are given."""
    anomaly: bool | None
    """None takes an earlier verdict back."""
    who: str
    note: str = ""
    fields: Mapping[str, Any] | None = None
    """The whole record, for when the store does not have it."""
    message: str | None = None


def give(tx: Transaction, verdict: Verdict, at: float) -> list[str]:
    """Store a verdict. Gives the keys of the records that it fits; it applies if there is one."""
    if verdict.message and tx.first(
        tx.select(verdicts).where(verdicts.c.message == verdict.message)
    ):
        return []
    record_id = verdict.record_id or _content_key(verdict.fields or {})
    matches = _matching(tx, record_id)
    if verdict.fields and len(matches) != 1:
        given = given_record(record_id, verdict.fields, at)
        add_records(tx, [given])
        matches = _matching(tx, given["key"])
    verdict_id = tx.insert(
        verdicts,
        record_id=record_id,
        matches=len(matches),
        anomaly=verdict.anomaly,
        who=verdict.who,
        note=verdict.note,
        at=at,
        message=verdict.message,
    )
    if len(matches) == 1:
        _apply(tx, verdict_id, verdict.anomaly, matches[0].id)
    return [row.key for row in matches]


def given_record(record_id: str, fields: Mapping[str, Any], at: float) -> dict[str, Any]:
    """A row of `records` for one that came with a verdict, and not through the stream."""
    unscored = {"alert": False, "score": None, "model": None, "why": (), "position": ""}
    return {
        "key": _content_key(fields),
        "record_id": record_id,
        "fields": fields,
        "at": at,
    } | unscored


def add_records(tx: Transaction, rows: Sequence[Mapping[str, Any]]) -> None:
    """Store records, each once, and apply the verdicts that were waiting for them."""
    tx.insert_new(records, rows)
    names = {row[name] for row in rows for name in ("record_id", "key")}
    waiting = tx.rows_among(tx.select(verdicts).where(_WAITING), verdicts.c.record_id, names)
    for verdict in list(waiting):
        matches = _matching(tx, verdict.record_id)
        tx.update(verdicts, verdicts.c.id == verdict.id, matches=len(matches))
        if len(matches) == 1:
            _apply(tx, verdict.id, verdict.anomaly, matches[0].id)


def keys_of(tx: Transaction, record_id: str) -> list[str]:
    return [row.key for row in _matching(tx, record_id)]


def awaited_ids(tx: Transaction) -> set[str]:
    """The ids of the verdicts that have yet to meet their record."""
    return {name for (name,) in tx.rows(tx.select(verdicts, verdicts.c.record_id).where(_WAITING))}


def unmatched(tx: Transaction) -> Sequence[Row]:
    return tx.rows(tx.select(verdicts).where(verdicts.c.record.is_(None)).order_by(verdicts.c.id))


def judged(tx: Transaction) -> Sequence[Row]:
    """The records that have a verdict in force."""
    return tx.rows(tx.select(records).where(JUDGED).order_by(records.c.id))


def tally(tx: Transaction, *conditions: Any) -> tuple[int, int]:
    """How many of those records are judged anomalies, and how many normal."""
    query = tx.select(records, records.c.anomaly, sa.func.count()).where(JUDGED, *conditions)
    counts = {row.anomaly: row[1] for row in tx.rows(query.group_by(records.c.anomaly))}
    return counts.get(True, 0), counts.get(False, 0)


def applied(tx: Transaction) -> int:
    """How many verdicts have met their record so far."""
    query = tx.select(verdicts, sa.func.count()).where(verdicts.c.record.is_not(None))
    return int(tx.value(query))


def _matching(tx: Transaction, name: str) -> Sequence[Row]:
    query = tx.select(records, records.c.id, records.c.key)
    return tx.rows(query.where(records.c.key == name)) or tx.rows(
        query.where(records.c.record_id == name)
    )


def _apply(tx: Transaction, verdict_id: int, anomaly: bool | None, record: int) -> None:
    tx.update(verdicts, verdicts.c.id == verdict_id, record=record)
    later = sa.func.coalesce(records.c.verdict, 0) < verdict_id
    state = {"anomaly": anomaly, "verdict": verdict_id, "muted": False}  # never judged and muted
    tx.update(records, records.c.id == record, later, **state)


def _content_key(fields: Mapping[str, Any]) -> str:
    return "given-" + hashlib.sha256(msgspec.json.encode(fields, order="sorted")).hexdigest()[:16]
