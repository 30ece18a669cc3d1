"""Takes verdicts from a topic, or a growing file, while the daemon runs."""

import logging
from collections.abc import Callable
from dataclasses import replace

from streamad.config import Config, SourceSettings
from streamad.learning.intake import Intake
from streamad.records.batch import Batch
from streamad.records.privacy import Privacy
from streamad.store import journal, positions, verdicts
from streamad.store.pipeline import Pipeline
from streamad.stream.endpoints import make_source

log = logging.getLogger(__name__)


class VerdictFeed:
    def __init__(
        self,
        pipeline: Pipeline,
        config: Config,
        settings: SourceSettings,
        clock: Callable[[], float],
    ) -> None:
        self._pipeline = pipeline
        self._config = config
        self._clock = clock
        self._source = make_source(settings)
        self._unstored: Batch | None = None
        with pipeline.read() as tx:
            self._source.open(positions.load(tx, "verdicts"), lambda: None)

    def step(self) -> None:
        """Store a batch, and only then commit it. If the store is away, the batch is kept."""
        if self._unstored is None:
            self._unstored = self._source.poll()
        else:
            self._source.idle()
        if (batch := self._unstored) is not None:
            self._store(batch)
            self._unstored = None
            self._source.commit(batch.end)

    def close(self) -> None:
        self._source.close()

    def _store(self, batch: Batch) -> None:
        with self._pipeline.write() as tx:
            intake = Intake.of(tx, self._config)
            found, problems = intake.verdicts(batch, who=batch.origin)
            batch = Privacy(intake.fields).batch(batch.reject(problems))
            keyed = zip(found, batch.keys.to_pylist(), strict=True)
            given = [replace(verdict, message=f"{batch.origin} {key}") for verdict, key in keyed]
            for name, keys in verdicts.give(tx, given, self._clock()).items():
                if keys:
                    log.warning("the verdict on %r fits %d records", name, len(keys))
            for letter in batch.dead_letters:
                log.warning("bad verdict at %s: %s", letter.position, letter.reason)
            journal.add_dead_letters(tx, batch.dead_letters, self._clock())
            positions.save(tx, "verdicts", batch.end)
