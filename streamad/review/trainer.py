"""Runs the retrains that are asked for on the page, each in a process of its own."""

import threading
from collections.abc import Callable

from streamad.config import Config
from streamad.errors import StreamadError
from streamad.learning.jobs import ProcessJob
from streamad.store import models
from streamad.store.models import Decision
from streamad.store.pipeline import Pipeline

TRIGGER = "on request"


class Trainer:
    def __init__(self, pipeline: Pipeline, config: Config, clock: Callable[[], float]) -> None:
        self._pipeline = pipeline
        self._config = config
        self._clock = clock
        self._turn = threading.Lock()
        self._closing = threading.Event()
        self._watcher: threading.Thread | None = None

    def is_busy(self) -> bool:
        """Whether a retrain is under way, here or in any worker."""
        return bool(self._watcher and self._watcher.is_alive()) or self._pipeline.is_training()

    def start(self) -> None:
        with self._pipeline.read() as tx:
            if models.live_id(tx) is None:
                raise StreamadError("this pipeline has no model yet; the first follows the warm-up")
        with self._turn:
            if self.is_busy():
                raise StreamadError("a retrain is under way")
            job = ProcessJob(self._pipeline, self._config, TRIGGER, self._clock())
            self._watcher = threading.Thread(target=self._watch, args=(job,), daemon=True)
            self._watcher.start()

    def close(self) -> None:
        self._closing.set()
        if self._watcher:
            self._watcher.join()

    def _watch(self, job: ProcessJob) -> None:
        while not job.is_done():
            if self._closing.wait(0.1):
                job.cancel()
                return
        if failure := job.failure():
            with self._pipeline.write() as tx:
                models.decide(tx, Decision("failed", TRIGGER, failure), self._clock())
