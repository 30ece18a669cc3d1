"""`streamad bench page` and `streamad bench explanations`."""

import tempfile
from typing import Annotated

from typer import Option, Typer, echo

from streamad_bench.options import Detectors

app = Typer()

EXPLAINED = ("auto", "iforest", "feawad", "devnet", "autoencoder", "randomforest")


@app.command()
def page(
    alerts: Annotated[int, Option(min=1000, help="How many to store.")] = 1_000_000,
    storm: Annotated[float, Option(min=0, max=1, help="The share that one entity has.")] = 0,
    store: Annotated[str | None, Option(help="A store to fill, or to use again.")] = None,
) -> None:
    """How long the review page's requests take, with simulated alerts in the store."""
    from streamad import progress
    from streamad_bench.review.page import measure

    with tempfile.TemporaryDirectory() as folder, progress.shown():
        table = measure(store or f"sqlite:///{folder}/page.db", alerts, storm)
    echo(table)


@app.command()
def explanations(detector: Detectors = None) -> None:
    """How often a field that was made extreme is named first, on simulated payments."""
    from streamad import progress
    from streamad_bench.review.explanations import measure

    with progress.shown():
        table = measure(detector or EXPLAINED)
    echo(table)
