"""Work that goes on beside the stream loop, and the signals that stop it all."""

import gc
import logging
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from streamad.errors import StreamadError

log = logging.getLogger(__name__)


@contextmanager
def repeating(name: str, step: Callable[[], None], pause: float) -> Iterator[None]:
    """Call `step` again and again in a thread. Its failures are reported, and stop nothing."""
    done = threading.Event()

    def repeat() -> None:
        failure = ""
        while not done.wait(1 if failure else pause):
            try:
                step()
                failure = ""
            except Exception as error:
                if str(error) != failure:
                    log.warning(
                        "%s: %s", name, error, exc_info=not isinstance(error, StreamadError)
                    )
                failure = str(error) or "failed"

    thread = threading.Thread(target=repeat, name=f"streamad-{name}", daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


@contextmanager
def stopped_by_signals(stop: threading.Event) -> Iterator[None]:
    """Let SIGTERM and SIGINT set the event. The same signal again has its usual effect."""
    in_main = threading.current_thread() is threading.main_thread()
    usual = {kind: signal.getsignal(kind) for kind in (signal.SIGTERM, signal.SIGINT) if in_main}

    def handle(number: int, _: object) -> None:
        signal.signal(number, usual[signal.Signals(number)])
        stop.set()

    for kind in usual:
        signal.signal(kind, handle)
    try:
        yield
    finally:
        for kind, handler in usual.items():
            signal.signal(kind, handler)


@contextmanager
def short_collections() -> Iterator[None]:
    """Keep what start-up has made away from the garbage collector, and call on it less.

    A full collection of the libraries' objects would stall the stream for tens of milliseconds,
    and every batch makes thousands of objects that die without its help.
    """
    usual = gc.get_threshold()
    gc.freeze()
    gc.set_threshold(50_000)
    try:
        yield
    finally:
        gc.set_threshold(*usual)
        gc.unfreeze()
