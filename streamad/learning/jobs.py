"""Ways to run a retrain: in a process of its own, or at once for a repeatable replay."""

import logging
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Protocol

import msgspec

from streamad.config import Config
from streamad.errors import StreamadError
from streamad.learning.retraining import retrain
from streamad.store import models
from streamad.store.models import Decision
from streamad.store.pipeline import Pipeline

log = logging.getLogger(__name__)

ON_REQUEST = "on request"


class Job(Protocol):
    def is_done(self) -> bool: ...
    def failure(self) -> str | None:
        """Why it ended without storing a decision, if it did."""

    def cancel(self) -> None: ...


StartJob = Callable[[Pipeline, Config, str, float], Job]


class InlineJob:
    def __init__(self, pipeline: Pipeline, config: Config, trigger: str, now: float) -> None:
        self._failure = None
        try:
            retrain(pipeline, config, trigger, now)
        except Exception as error:  # a detector is a stranger's code, and must not stop scoring
            self._failure = _cause(error)

    def is_done(self) -> bool:
        return True

    def failure(self) -> str | None:
        return self._failure

    def cancel(self) -> None:
        pass


class ProcessJob:
    def __init__(self, pipeline: Pipeline, config: Config, trigger: str, now: float) -> None:
        self._timeout = config.retrain.timeout
        self._deadline = time.monotonic() + self._timeout
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115
        # The settings may hold secrets, so they go through a pipe and not the command line.
        settings = config.model_dump(exclude_unset=True) | {"name": pipeline.name}
        order = msgspec.msgpack.encode([settings, trigger, now], enc_hook=_plain)
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=self._errors,
            env={"OMP_NUM_THREADS": str(max((os.cpu_count() or 1) // 2, 1))} | dict(os.environ),
            start_new_session=True,  # Ctrl-C is for the daemon, which then ends the job
        )
        assert self._process.stdin
        with suppress(BrokenPipeError), self._process.stdin as pipe:
            pipe.write(order)

    def is_done(self) -> bool:
        if time.monotonic() > self._deadline:
            self.cancel()
        return self._process.poll() is not None

    def failure(self) -> str | None:
        with self._errors as errors:
            errors.seek(0)
            last_line = errors.read().decode(errors="replace").strip().rpartition("\n")[2]
        status = self._process.returncode
        if status >= 0:
            return (last_line or f"it exited with status {status}") if status else None
        if time.monotonic() > self._deadline:
            return f"it was stopped after {self._timeout:g} s; see retrain.timeout"
        hint = ", perhaps for lack of memory" if status == -signal.SIGKILL else ""
        return f"it was ended by {signal.Signals(-status).name}{hint}"

    def cancel(self) -> None:
        self._process.kill()
        self._process.wait()


def retrain_on_request(pipeline: Pipeline, config: Config) -> Decision:
    """Retrain in this process, after any retrain that is under way. A failure is stored too."""
    try:
        while not (decision := retrain(pipeline, config, ON_REQUEST, time.time())):
            log.info("waiting for the retrain that is under way")
            while pipeline.is_training():
                time.sleep(0.5)
    except Exception as error:
        with pipeline.write() as tx:
            models.decide(tx, Decision("failed", ON_REQUEST, _cause(error)), time.time())
        raise StreamadError(f"retraining failed: {_cause(error)}") from error
    return decision


def _cause(error: Exception) -> str:
    return str(error) if isinstance(error, StreamadError) else repr(error)


def _plain(value: object) -> str:
    return getattr(value, "get_secret_value", value.__str__)()


def _main() -> None:
    settings, trigger, now = msgspec.msgpack.decode(sys.stdin.buffer.read())
    config = Config.model_validate(settings)
    logging.disable()
    os.nice(10)
    signal.alarm(int(min(config.retrain.timeout + 5, 1e9)))  # in case the daemon is gone by then
    with suppress(OSError):  # if memory runs out, Linux should end this process and not the daemon
        Path("/proc/self/oom_score_adj").write_text("1000")
    sys.exit(InlineJob(Pipeline.open(config), config, trigger, now).failure())


if __name__ == "__main__":
    _main()
