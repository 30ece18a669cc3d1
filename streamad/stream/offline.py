"""Trains on, or scores, all that a source holds now. Neither touches the store."""

import logging
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import IO

from streamad.config import Config, Endpoint, SourceSettings
from streamad.errors import StreamadError
from streamad.features.preparation import Preparation
from streamad.model.container import replacing
from streamad.model.detectors import make_detector
from streamad.model.labels import train_table
from streamad.model.model import Model
from streamad.model.scoring import Scorer
from streamad.progress import track
from streamad.records.batch import Batch
from streamad.records.tables import concatenated
from streamad.stream.dead_letters import DeadLetterGuard, dead_letter_messages
from streamad.stream.endpoints import feeds, read_all
from streamad.stream.file_sink import PipeSink

log = logging.getLogger(__name__)


def read_data(url: str, config: Config) -> Iterator[Batch]:
    """The batches of a file or a topic, read as `[source]` says if that is of the same kind."""
    settings = SourceSettings(url=url)
    if config.source and config.source.scheme == settings.scheme:
        settings = config.source.model_copy(update={"url": url})
    return track(read_all(config.completed(settings)), f"Reading {Path(url).name}")


def check_output(output: Path, url: str) -> None:
    if feeds(Endpoint(url=str(output)), Endpoint(url=url)):
        raise StreamadError(f"{output} is the input; name another file to write")
    if not output.parent.is_dir():
        raise StreamadError(f"cannot write {output}: there is no folder {output.parent}")


def train_on(url: str, config: Config) -> Model:
    settings = config.model
    make_detector(settings.detector, settings.options, settings.seed, settings.device)  # fail early
    guard, tables = _guard(config), []
    for batch in map(Preparation(config.fields).batch, read_data(url, config)):
        guard.see(batch)
        tables += [batch.table] if len(batch) else []
    guard.see_end()
    if not tables:
        which = "that pass fields.filter" if guard.filtered else "to train on"
        raise StreamadError(f"{url} has no records {which}")
    if guard.dead:
        log.warning("%d unreadable records are left out", guard.dead)
    return train_table(concatenated(tables), None, config.fields, settings, prepared=True)


def score_to(output: Path | None, url: str, config: Config) -> None:
    """Write the results to the file or stdout, and every dead letter to stderr."""
    assert config.model.file
    scorer = Scorer(Model.from_file(config.model.file, config.model.device), config)
    guard = _guard(config)
    with _opened(output, url) as file:
        for batch in map(Preparation(scorer.fields).batch, read_data(url, config)):
            scored = scorer.score(batch)
            guard.count(scored.batch)
            PipeSink(file).write(scored.messages(only_alerts=False))
            PipeSink(sys.stderr.buffer).write(dead_letter_messages(scored))
        guard.see_end(least=1)
    scorer.watch.finish()
    if guard.dead or guard.filtered or output:
        log.log(logging.WARNING if guard.dead else logging.INFO, "%s", guard.summary())


def _guard(config: Config) -> DeadLetterGuard:
    return DeadLetterGuard((config.source or SourceSettings(url="-")).max_dead_share)


def _opened(output: Path | None, url: str) -> AbstractContextManager[IO[bytes]]:
    if output is None or output == Path("-"):
        return nullcontext(sys.stdout.buffer)
    check_output(output, url)
    if output.suffix in (".csv", ".parquet"):
        raise StreamadError(f"results are JSON lines; write them to {output.with_suffix('.jsonl')}")
    return replacing(output)
