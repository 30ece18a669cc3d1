"""The faults."""

import random
import resource
import shlex
import signal
import subprocess
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import cycle, islice
from typing import Any

from streamad import track
from streamad.store import models, tables
from streamad_bench.faults.audit import audit
from streamad_bench.faults.cli import Commands
from streamad_bench.faults.site import Site

WORKERS = 2
SECONDS_A_FAULT = 10  # about, with the recovery; it sets the rate of the traffic
FROZEN = 7.0  # seconds, which is past the session timeout


class Faults:
    def __init__(
        self, site: Site, broker: Commands, store: Commands, outage: float, seed: int
    ) -> None:
        self._site = site
        self._broker, self._store = broker, store
        self._outage = outage
        self._random = random.Random(seed)
        self._statuses: list[int] = []

    def inflict(self, count: int, records: int) -> dict[str, Any]:
        site = self._site
        kinds = [self.kill, self.join_and_leave, self.freeze, self.full_disk, self.slow_sink]
        kinds += [self.killed_retrain, self.corrupt_model]
        kinds += [self.broker_crash] * bool(self._broker) + [self.store_away] * bool(self._store)
        plan: list[Callable[[], None]] = list(islice(cycle(kinds), count))
        site.rate = max(records // (count * SECONDS_A_FAULT), 1_000)
        self._replace_the_dead()
        site.wait_until(lambda: site.results, "the first model")
        for fault in track(plan, "Inflicting faults"):
            time.sleep(self._random.random())
            fault()
            self._replace_the_dead()
            site.catch_up()
        site.rate = max(site.rate, (records - site.sent) // 10)
        site.wait_until(lambda: site.sent >= records, "the last records")
        site.rate = 0
        return {"faults": dict(Counter(fault.__name__ for fault in plan))} | audit(
            site, self._statuses
        )

    def kill(self) -> None:
        worker = self._victim()
        worker.kill()
        worker.wait()

    def join_and_leave(self) -> None:
        leaver = self._victim()
        self._site.start_worker()
        time.sleep(2)
        leaver.terminate()
        leaver.wait()

    def freeze(self) -> None:
        worker = self._victim()
        worker.send_signal(signal.SIGSTOP)
        time.sleep(FROZEN)
        worker.send_signal(signal.SIGCONT)

    def full_disk(self) -> None:
        """No file of a worker can grow: not the store's, if it is SQLite, nor a sink's."""
        path = self._site.folder / f"results-{time.monotonic_ns()}.jsonl"
        worker = self._swap_in(sinks=self._sinks(str(path)))
        self._site.wait_until(lambda: path.exists() and path.stat().st_size, "results in a file")
        usual = resource.prlimit(worker.pid, resource.RLIMIT_FSIZE, (0, resource.RLIM_INFINITY))
        time.sleep(4)
        resource.prlimit(worker.pid, resource.RLIMIT_FSIZE, usual)

    def slow_sink(self) -> None:
        """A worker also writes to a pipe that nobody reads for a while."""
        worker = self._swap_in(sinks=self._sinks("-"), stdout=subprocess.PIPE)
        assert worker.stdout
        worker.stdout.readline()
        time.sleep(FROZEN)
        worker.terminate()
        worker.communicate()

    def killed_retrain(self) -> None:
        job = self._site.command("retrain")
        self._site.wait_until(self._site.pipeline.is_training, "a retrain to begin")
        job.kill()
        job.wait()

    def corrupt_model(self) -> None:
        """The operator promotes a model whose bytes are damaged, and a worker starts on it."""
        damaged = f"bad{self._random.getrandbits(20):05x}"
        with self._site.pipeline.write() as tx:
            live = models.describe(tx, models.live_id(tx) or "")
            copy = {name: getattr(live, name) for name in ("at", "origin", "card", "held_out")}
            tx.insert(
                tables.models, model=damaged, data=models.data_of(tx, live.model)[:-99], **copy
            )
            models.promote(tx, damaged, "the benchmark", time.time())
        self.kill()

    def broker_crash(self) -> None:
        with _away(self._broker):
            time.sleep(3)

    def store_away(self) -> None:
        with _away(self._store):
            time.sleep(self._outage)
        self._outage = min(self._outage, 5)

    def _victim(self) -> subprocess.Popen[bytes]:
        return self._random.choice(self._site.workers)

    def _swap_in(self, **changes: Any) -> subprocess.Popen[bytes]:
        leaver = self._victim()
        leaver.terminate()
        leaver.wait()
        return self._site.start_worker(**changes)

    def _sinks(self, extra: str) -> list[dict[str, str]]:
        return [*self._site.settings["sinks"], {"url": extra}]

    def _replace_the_dead(self) -> None:
        site = self._site
        dead = [worker for worker in site.workers if worker.poll() is not None]
        self._statuses += [worker.returncode for worker in dead]
        site.workers = [worker for worker in site.workers if worker not in dead]
        while len(site.workers) < WORKERS:
            site.start_worker()


@contextmanager
def _away(commands: Commands) -> Iterator[None]:
    assert commands
    subprocess.run(shlex.split(commands[0]), check=True, stdout=subprocess.DEVNULL)
    try:
        yield
    finally:
        subprocess.run(shlex.split(commands[1]), check=True, stdout=subprocess.DEVNULL)
