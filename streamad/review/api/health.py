"""Probes and metrics. The probes need no token, so they say little."""

from fastapi import APIRouter
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from streamad.errors import StreamadError
from streamad.review.api.common import TheDesk
from streamad.review.desk import Desk
from streamad.review.metrics import make_registry
from streamad.store import models

router = APIRouter(tags=["health"], default_response_class=PlainTextResponse)


@router.get("/healthz")
async def liveness(desk: TheDesk) -> PlainTextResponse:
    """503 if only a restart can help."""
    return _answer("the stream loop is stuck" if desk.vitals and desk.vitals.is_stuck() else None)


@router.get("/readyz")
def readiness(desk: TheDesk) -> PlainTextResponse:
    """503 while results are not flowing; without a stream, while the store is away."""
    return _answer(desk.vitals.trouble() if desk.vitals else _store_trouble(desk))


@router.get("/metrics")
def metrics(desk: TheDesk) -> PlainTextResponse:
    """For Prometheus."""
    return PlainTextResponse(generate_latest(make_registry(desk)), media_type=CONTENT_TYPE_LATEST)


def _answer(trouble: str | None) -> PlainTextResponse:
    return PlainTextResponse(trouble or "ok", 503 if trouble else 200)


def _store_trouble(desk: Desk) -> str | None:
    try:
        with desk.pipeline.read() as tx:
            models.live_id(tx)
    except StreamadError:
        return "the store is away"
    return None
