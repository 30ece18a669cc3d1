"""Takes records out of the store: old ones by the retention limits, and others on request."""

from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamad.config import RetentionSettings
from streamad.features.fields import Category
from streamad.model import container
from streamad.records import values
from streamad.records.schema import find_column
from streamad.records.tables import column_of
from streamad.store import models, mutes, sample, tables
from streamad.store.pipeline import Transaction
from streamad.store.tables import activity, dead_letters, records, samples, storms, verdicts

PAGE = 5_000


def expire(tx: Transaction, limits: RetentionSettings, now: float) -> None:
    """Apply the limits. They never touch a verdict, nor a record that has had one."""
    oldest, unjudged = max(now - limits.max_age, -1e18), records.c.verdict.is_(None)
    tx.delete(records, unjudged, records.c.at < oldest)
    for table in (samples, dead_letters, activity):
        tx.delete(table, table.c.at < oldest)
    tx.delete(storms, storms.c.ended < oldest)
    newest_first = tx.select(records, records.c.at).order_by(records.c.at.desc())
    if (last := tx.value(newest_first.offset(limits.max_alerts))) is not None:
        tx.delete(records, unjudged, records.c.at <= last)
    newest_first = tx.select(dead_letters, dead_letters.c.id).order_by(dead_letters.c.id.desc())
    if (last := tx.value(newest_first.offset(limits.max_dead_letters))) is not None:
        tx.delete(dead_letters, dead_letters.c.id <= last)
    models.prune(tx)


def purge(tx: Transaction, field: str, texts: list[str], is_id: bool) -> tuple[Counter[str], bool]:
    """Erase all that has one of these values in that field.

    Gives what was erased, and whether the live model still knows such a value.
    """
    wanted = values.texts(pa.array(texts))
    erased: Counter[str] = Counter()
    for record, record_id in _matching_records(tx, field, wanted):
        erased["records"] += tx.delete(records, records.c.id == record)
        waiting = verdicts.c.record.is_(None) & (verdicts.c.record_id == record_id)
        erased["verdicts"] += tx.delete(verdicts, (verdicts.c.record == record) | waiting)
    if is_id:
        erased["verdicts"] += tx.delete(verdicts, verdicts.c.record_id.in_(texts))
    for rule in mutes.listing(tx):
        if rule.value in texts and rule.field.casefold() == field.strip().casefold():
            erased["mute rules"] += tx.delete(tables.mutes, tables.mutes.c.id == rule.id)
    erased["sampled records"] = _purge_sample(tx, field, wanted)
    # A dead letter has no fields to go by, so any that holds the text goes.
    for letter in tx.rows(tx.select(dead_letters, dead_letters.c.id, dead_letters.c.payload)):
        if any(text.encode() in letter.payload for text in texts):
            erased["dead letters"] += tx.delete(dead_letters, dead_letters.c.id == letter.id)
    knowing, live = _models_knowing(tx, field, set(wanted.to_pylist())), models.live_id(tx)
    others = tables.models.c.model.in_(knowing - {live})
    erased["models"] = tx.update(tables.models, others, data=None)
    return erased, live in knowing


def _matches(
    column: values.Column | None, wanted: pa.Array, size: int
) -> np.typing.NDArray[np.bool_]:
    if column is None:
        return np.zeros(size, bool)
    return np.asarray(pc.is_in(values.texts(column), wanted))


def _matching_records(tx: Transaction, field: str, wanted: pa.Array) -> list[tuple[int, str]]:
    query = tx.select(records, records.c.id, records.c.record_id, records.c.fields)
    found: list[tuple[int, str]] = []
    after, name = 0, field.strip().casefold()
    while page := tx.rows(query.where(records.c.id > after).order_by(records.c.id).limit(PAGE)):
        cells = [{key.casefold(): v for key, v in row.fields.items()}.get(name) for row in page]
        hits = np.flatnonzero(_matches(column_of(cells), wanted, len(page))).tolist()
        found += [(page[hit].id, page[hit].record_id) for hit in hits]
        after = page[-1].id
    return found


def _purge_sample(tx: Transaction, field: str, wanted: pa.Array) -> int:
    erased = 0
    for period in sample.periods(tx):
        table = sample.stored_rows(tx, period)
        hits = _matches(find_column(table, field), wanted, len(table))
        if hits.any():
            rest = table.filter(~hits)
            tx.update(
                samples, samples.c.id == period.id, size=len(rest), data=sample.to_bytes(rest)
            )
            erased += int(hits.sum())
    return erased


def _models_knowing(tx: Transaction, field: str, texts: set[str]) -> set[str]:
    stored = tables.models
    knowing = set()
    for (model_id,) in tx.rows(tx.select(stored, stored.c.model).where(stored.c.data.is_not(None))):
        header, _ = container.unpack(models.data_of(tx, model_id))
        for encoding in header.encodings:
            named = encoding.field.name.casefold() == field.strip().casefold()
            if named and isinstance(encoding, Category) and texts.intersection(encoding.values):
                knowing.add(model_id)
    return knowing
