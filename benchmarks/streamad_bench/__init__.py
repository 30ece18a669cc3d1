"""Benchmarks, added to the program as `streamad bench`."""

from typer import Typer

from streamad import hookimpl
from streamad_bench.cli import bench
from streamad_bench.speed.cli import app as speed
from streamad_bench.stream.cli import app as stream


@hookimpl
def streamad_commands(app: Typer) -> None:
    bench.add_typer(stream)
    bench.add_typer(speed)
    app.add_typer(bench, name="bench")
