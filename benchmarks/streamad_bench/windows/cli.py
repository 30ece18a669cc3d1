"""`streamad bench windows` and `streamad bench window-cost`."""

from pathlib import Path
from typing import Annotated

from typer import Option, Typer, echo

from streamad_bench.options import Seeds

app = Typer()


@app.command()
def windows(
    data_dir: Annotated[
        Path,
        Option(
            envvar="STREAMAD_DATA_DIR", help="Has streams/chargebacks.parquet and sales.parquet."
        ),
    ],
    detector: Annotated[str, Option(help="See `streamad plugins`.")] = "auto",
    seeds: Seeds = 5,
) -> None:
    """AUC-PR with and without entity windows, on chargebacks and on sales reports."""
    from streamad_bench.windows.gain import measure

    echo(measure(data_dir, detector, seeds))


@app.command()
def window_cost(
    entities: Annotated[int, Option(min=1000, help="How many cards.")] = 1_000_000,
) -> None:
    """The time and memory that entity windows take, on simulated payments."""
    from streamad_bench.windows.cost import measure

    echo(measure(entities))
