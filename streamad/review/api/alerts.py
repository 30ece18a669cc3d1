"""Alerts and verdicts."""

from typing import Annotated, Literal

from fastapi import APIRouter, HTTPException, Query, Response
from pydantic import BaseModel, ConfigDict, Field, StrictBool

from streamad.review import export
from streamad.review.api.common import Id, Signed, Stored, Text, TheDesk
from streamad.review.shapes import Alert, alert_facts
from streamad.store import alerts, verdicts
from streamad.store.pipeline import Row, Transaction

router = APIRouter(tags=["alerts"])

MOST = 500  # alerts in one request, so that the daemon never waits long for the store
RELATED = 8  # alerts of each state


class Wanted(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    state: alerts.State = "open"
    entity: Text | None = None
    search: Text | None = Field(None, description="An entity, an id, or any text in the record.")
    since: float | None = None
    min_score: float | None = None
    model: Text | None = None
    grouped: bool = Field(False, description="Only the worst alert of each entity.")
    size: int = Field(50, ge=1, le=MOST)
    after: str | None = Field(
        None, pattern=r"^-?\d+(\.\d+)?(e[+-]\d+)?,\d{1,18}$", description="A page's `next`."
    )

    def place(self) -> alerts.Place | None:
        score, _, number = (self.after or "").partition(",")
        return alerts.Place(float(score), int(number)) if self.after else None


class Listed(Alert):
    of_entity: int = Field(description="Its entity's alerts that fit the filters, up to 1,000.")


class Page(BaseModel):
    alerts: list[Listed]
    count: int = Field(description="All the alerts that fit the filters, up to 10,000.")
    next: str | None


class Verdict(Stored):
    anomaly: bool | None
    who: str
    note: str
    at: float


class Opened(Alert):
    verdicts: list[Verdict] = Field(description="The latest first.")
    related: list[Alert] = Field(description="Its entity's worst other alerts, of each state.")
    of_entity: dict[alerts.State, int] = Field(description="Each up to 1,000.")


class Judgement(Signed):
    alerts: list[Id] = Field(min_length=1, max_length=MOST, description="Their numbers.")
    anomaly: StrictBool | None = Field(description="Null takes the verdict back.")
    note: Text = ""


@router.get("/alerts")
def list_alerts(desk: TheDesk, wanted: Annotated[Wanted, Query()]) -> Page:
    """The queue, worst first."""
    filters = alerts.Filter(**wanted.model_dump(exclude={"grouped", "size", "after"}))
    with desk.pipeline.read() as tx:
        queue = alerts.Queue(tx, filters)
        found, count = queue.page(wanted.place(), wanted.size + 1, wanted.grouped), queue.count()
    rows = found[: wanted.size]
    return Page(
        alerts=[Listed(**alert_facts(row, row.why, desk.config)) for row in rows],
        count=count,
        next=f"{rows[-1].score!r},{rows[-1].id}" if len(found) > len(rows) else None,
    )


@router.get("/alerts/{number}")
def open_alert(desk: TheDesk, number: Id) -> Opened:
    """One alert. If a storm left it unexplained, it is explained now."""
    with desk.pipeline.read() as tx:
        (row,), history = _known(tx, [number]), alerts.verdicts_on(tx, number)
        by_state = alerts.of_entity(tx, row.entity, RELATED)
    related = (other for others in by_state.values() for other in others if other.id != number)
    return Opened(
        **alert_facts(row, desk.explainer.why([row])[0], desk.config),
        verdicts=list(map(Verdict.model_validate, history)),
        related=[Alert(**alert_facts(other, other.why, desk.config)) for other in related],
        of_entity={state: others[0].of_entity for state, others in by_state.items() if others},
    )


@router.post("/verdicts", status_code=204)
def give_verdicts(desk: TheDesk, judgement: Judgement) -> None:
    """Judge all of these alerts, or none if one is unknown."""
    with desk.pipeline.write() as tx:
        for row in _known(tx, judgement.alerts):
            verdict = verdicts.Verdict(row.key, judgement.anomaly, judgement.who, judgement.note)
            verdicts.give(tx, verdict, desk.clock())


@router.get("/verdicts")
def export_verdicts(desk: TheDesk, format: Literal["csv", "jsonl"] = "jsonl") -> Response:
    """The verdicts in force, with their records."""
    with desk.pipeline.read() as tx:
        rows = export.in_force(tx)
    headers = {"Content-Disposition": f'attachment; filename="verdicts.{format}"'}
    if format == "csv":
        return Response(export.as_csv(rows), headers=headers, media_type="text/csv")
    return Response(export.as_lines(rows), headers=headers, media_type="application/x-ndjson")


def _known(tx: Transaction, numbers: list[int]) -> list[Row]:
    rows = alerts.among(tx, numbers)
    if missing := set(numbers) - {row.id for row in rows}:
        raise HTTPException(404, f"there is no alert number {min(missing)}")
    return rows
