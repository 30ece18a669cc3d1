"""Starts what runs beside a daemon's loop: the page's server and the webhook."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from threading import Event

from streamad.review.desk import Desk
from streamad.review.server import serving
from streamad.review.webhook import delivering


@contextmanager
def attending(desk: Desk, stop: Event, finite: bool) -> Iterator[None]:
    enabled, webhook = desk.config.review.enabled, desk.config.webhook
    with ExitStack() as stack:
        if enabled or (enabled is None and not finite):
            stack.enter_context(serving(desk))
        if webhook:
            stack.enter_context(delivering(desk, webhook, stop))
        yield
