from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer, echo

from streamad_bench.options import DEFAULT_OUTPUT, DataDir, Output

app = Typer()


@app.command()
def stream(
    data: Annotated[Path | None, Argument(help="A labelled file. By default, creditcard.")] = None,
    label: Annotated[str, Option(help="The column that marks anomalies.")] = "Class",
    ignore: Annotated[list[str] | None, Option(help="A column that is no feature.")] = None,
    detector: Annotated[str, Option(help="See `streamad plugins`.")] = "auto",
    alert_rate: Annotated[float, Option(min=1e-6, max=0.5)] = 0.001,
    delay: Annotated[int, Option(min=0, help="Records from an alert to its verdict.")] = 1_000,
    every: Annotated[int, Option(min=1, help="Records between retrains.")] = 10_000,
    error_rate: Annotated[float, Option(min=0, max=1, help="The share of wrong verdicts.")] = 0,
    seed: Annotated[int, Option(min=0)] = 0,
    baselines: Annotated[bool, Option(help="Also run without verdicts, and River.")] = True,
    data_dir: DataDir = None,
    output: Output = DEFAULT_OUTPUT,
) -> None:
    """Replay a labelled file through the real loop, with a simulated analyst."""
    from streamad import progress
    from streamad_bench.datasets import locate
    from streamad_bench.stream.replay import Replay, Stream
    from streamad_bench.stream.report import report

    records = Stream.read(
        data or locate("streams/creditcard.parquet", data_dir), label, ignore or []
    )
    replay = Replay(records, detector, alert_rate, delay, every, error_rate, seed)
    with progress.shown():
        runs = {f"{detector} with verdicts": replay.through_the_loop(verdicts=True)}
        if baselines:
            runs[f"{detector} without verdicts"] = replay.through_the_loop(verdicts=False)
            runs["River's HalfSpaceTrees"] = replay.half_space_trees()
    echo(report(replay, runs, output))
