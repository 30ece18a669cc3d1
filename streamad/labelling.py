"""Gives a pipeline verdicts from the command line, and finds their records in an archive."""

import time
from collections.abc import Iterator, Sequence

from streamad.config import Config
from streamad.errors import StreamadError, some
from streamad.learning.intake import Intake
from streamad.store import verdicts
from streamad.store.pipeline import Pipeline, Row
from streamad.store.verdicts import Verdict
from streamad.stream.offline import read_data

PER_TRANSACTION = 500  # verdicts, so that a running daemon never waits long for the store


class Labeller:
    def __init__(self, pipeline: Pipeline, config: Config, who: str) -> None:
        self._pipeline = pipeline
        self._config = config
        self._who = who
        with pipeline.read() as tx:
            self._intake = Intake.of(tx, config)

    def verdict(self, record_id: str, anomaly: bool | None, note: str) -> Verdict:
        return Verdict(self._intake.stored_id(record_id.strip()), anomaly, self._who, note)

    def read(self, url: str, label: bool | None, whole: bool) -> list[Verdict]:
        """All of a file's verdicts, or an error: a file that is half taken is hard to put right."""
        found = []
        for batch in read_data(url, self._config):
            some_more, problems = self._intake.verdicts(batch, self._who, label, whole)
            for letter in batch.reject(problems).dead_letters:
                raise StreamadError(f"{letter.position}: {letter.reason}; no verdict was stored")
            found += some_more
        return found

    def give(self, found: Sequence[Verdict], archive: str | None) -> Iterator[str]:
        """Store the verdicts, then say what became of them."""
        matches: list[list[str]] = []
        for start in range(0, len(found), PER_TRANSACTION):
            with self._pipeline.write() as tx:
                part = found[start : start + PER_TRANSACTION]
                matches += [verdicts.give(tx, verdict, time.time()) for verdict in part]
        if archive:
            self._search(archive)
        yield f"stored {len(found):,} verdict{'s' * (len(found) != 1)}"
        yield from self._doubts(found, matches)

    def unmatched(self) -> Sequence[Row]:
        with self._pipeline.read() as tx:
            return verdicts.unmatched(tx)

    def _search(self, archive: str) -> None:
        with self._pipeline.read() as tx:
            wanted = verdicts.awaited_ids(tx)
        batches = read_data(archive, self._config) if wanted else ()
        # All at once, since an id that comes twice in the archive must match neither record.
        rows = [
            row for batch in batches for row in self._intake.records(batch, wanted, time.time())
        ]
        with self._pipeline.write() as tx:
            verdicts.add_records(tx, rows)

    def _doubts(self, found: Sequence[Verdict], matches: Sequence[list[str]]) -> Iterator[str]:
        doubtful = {
            v.record_id or "" for v, keys in zip(found, matches, strict=True) if len(keys) != 1
        }
        with self._pipeline.read() as tx:
            keys = {name: verdicts.keys_of(tx, name) for name in sorted(doubtful)}
        if waiting := [name for name, found in keys.items() if not found]:
            yield (
                f"no record is known yet for {some(waiting)}: kept, until it comes through the "
                "stream or `--records DATA` finds it"
            )
        for name in (name for name, found in keys.items() if len(found) > 1):
            yield f"{name!r} fits several records: kept; name one of {some(keys[name], 20)}"
