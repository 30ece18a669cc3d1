"""Command-line options that the benchmarks share."""

from pathlib import Path
from typing import Annotated

from typer import Option

DEFAULT_OUTPUT = Path("bench-results")

DataDir = Annotated[
    Path | None,
    Option(
        envvar="STREAMAD_DATA_DIR",
        exists=True,
        file_okay=False,
        help="Look here for datasets before downloading them.",
    ),
]
Output = Annotated[Path, Option("--output", "-o", help="The folder for results.")]
Seeds = Annotated[int, Option(min=1, help="How many runs, with the seeds 0, 1 and so on.")]
Workers = Annotated[int | None, Option(min=1, help="How many processes. By default, one a core.")]
Restart = Annotated[bool, Option("--restart", help="Measure again what the folder already holds.")]
Datasets = Annotated[list[str] | None, Option(help="Only this dataset. May be repeated.")]
Detectors = Annotated[list[str] | None, Option(help="See `streamad plugins`. May be repeated.")]
DetectorOptions = Annotated[
    list[str] | None, Option(metavar="NAME=VALUE", help="An option for each of the detectors.")
]
