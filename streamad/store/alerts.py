"""The queue of alerts. Its queries walk an index from the worst score, however many are stored."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, get_args

import msgspec
import sqlalchemy as sa

from streamad.config import Config
from streamad.store import entities, mutes, verdicts
from streamad.store.pipeline import Row, Transaction
from streamad.store.tables import records
from streamad.store.tables import verdicts as verdict_table

MOST_COUNTED = 10_000  # alerts in the queue; an exact count would have to visit every one
MOST_COUNTED_EACH = 1_000  # the same for one entity
STRIDE = 200  # alerts looked at in one step of the search for entities

State = Literal["open", "anomaly", "normal", "muted"]
Condition = sa.ColumnElement[bool]

_others: Any = records.alias("others")


class Place(NamedTuple):
    """An alert's place in the queue."""

    score: float
    id: int


@dataclass(frozen=True)
class Filter:
    state: State = "open"
    entity: str | None = None
    since: float | None = None
    min_score: float | None = None
    model: str | None = None
    search: str | None = None
    """An entity, or an id, or else any text in the record."""


class Queue:
    def __init__(self, tx: Transaction, wanted: Filter) -> None:
        self._tx = tx
        self._wanted = wanted
        self._entity = wanted.entity
        self._ids: list[int] = []
        self._text = ""
        if wanted.search:
            self._resolve(wanted.search)

    def page(self, after: Place | None, size: int, grouped: bool) -> list[Row]:
        """The next alerts, or if `grouped` the worst alert of each of the next entities."""
        if grouped:
            ids = self._worst_of_each(after, size)
        else:
            ids = [row.id for row in self._tx.rows(self._following(after).limit(size))]
        same = self._of_same_entity().limit(MOST_COUNTED_EACH).subquery()
        count = sa.select(sa.func.count()).select_from(same).scalar_subquery()
        query = self._tx.select(records, records, count.label("of_entity"))
        found = self._tx.rows_among(query, records.c.id, ids)
        return sorted(found, key=lambda row: (row.score, row.id), reverse=True)

    def count(self) -> int:
        query = self._tx.select(records, records.c.id).where(*self._conditions(records))
        some = query.limit(MOST_COUNTED).subquery()
        return int(self._tx.value(sa.select(sa.func.count()).select_from(some)))

    def _worst_of_each(self, after: Place | None, size: int) -> list[int]:
        worse = self._of_same_entity().where(_place(_others) > _place(records)).exists()
        ids: list[int] = []
        met: set[str] = set()  # only to hurry past an entity that has a great many alerts
        while len(ids) < size:
            query = self._following(after).add_columns(records.c.entity, worse.label("outdone"))
            rows = self._tx.rows(query.where(records.c.entity.not_in(met)).limit(STRIDE))
            ids += [row.id for row in rows if not row.outdone]
            if len(rows) < STRIDE:
                break
            met |= {row.entity for row in rows if row.outdone}
            after = Place(rows[-1].score, rows[-1].id)
        return ids[:size]

    def _following(self, after: Place | None) -> sa.Select[*tuple[Any, ...]]:
        query = self._tx.select(records, records.c.id, records.c.score)
        query = query.where(*self._conditions(records))
        if after:
            query = query.where(_place(records) < tuple(after))
        # PostgreSQL follows the index only if the order names a column that is tested for null.
        return query.order_by(*map(sa.desc, records.c["anomaly", "score", "id"]))

    def _of_same_entity(self) -> sa.Select[*tuple[Any, ...]]:
        same = _others.c.entity == records.c.entity, records.c.entity != ""
        query = self._tx.select(_others, _others.c.id).where(*same, *self._conditions(_others))
        return query.correlate(records)

    def _conditions(self, table: sa.Table) -> list[Condition]:
        wanted, c = self._wanted, table.c
        if wanted.state in ("open", "muted"):
            conditions = [c.anomaly.is_(None), c.muted == (wanted.state == "muted")]
        else:
            conditions = [c.anomaly == (wanted.state == "anomaly")]
        if self._entity:
            conditions.append(c.entity == self._entity)
        if self._ids:
            conditions.append(c.id.in_(self._ids))
        if self._text:
            conditions.append(sa.cast(c.fields, sa.Text).icontains(self._text, autoescape=True))
        if wanted.since is not None:
            conditions.append(c.at >= wanted.since)
        if wanted.min_score is not None:
            conditions.append(c.score >= wanted.min_score)
        if wanted.model:
            conditions.append(c.model == wanted.model)
        return [c.alert, *conditions]

    def _resolve(self, search: str) -> None:
        ids = self._tx.select(records, records.c.id)
        if not self._entity and self._tx.first(ids.where(records.c.entity == search)):
            self._entity = search
        elif found := self._tx.rows(ids.where(records.c.record_id == search).limit(MOST_COUNTED)):
            self._ids = [row.id for row in found]
        else:
            self._text = msgspec.json.encode(search).decode()[1:-1]  # as the store spells it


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
    return list(tx.rows_among(tx.select(records).where(records.c.alert), records.c.id, ids))


def of_entity(tx: Transaction, entity: str, most: int) -> dict[State, list[Row]]:
    """The entity's worst alerts in each state."""
    states = get_args(State) if entity else ()
    return {s: Queue(tx, Filter(s, entity)).page(None, most, grouped=False) for s in states}


def stored_after(tx: Transaction, after: int, most: int) -> Sequence[Row]:
    """Alerts that are not muted, in the order in which they were stored."""
    query = tx.select(records).where(records.c.id > after, records.c.alert, ~records.c.muted)
    return tx.rows(query.order_by(records.c.id).limit(most))


def verdicts_on(tx: Transaction, record: int) -> Sequence[Row]:
    query = tx.select(verdict_table).where(verdict_table.c.record == record)
    return tx.rows(query.order_by(verdict_table.c.id.desc()))


def _place(table: sa.Table) -> sa.Tuple:
    return sa.tuple_(table.c.score, table.c.id)
