"""Benchmarks, added to the program as `streamad bench`."""

from typer import Typer

from streamad import hookimpl
from streamad_bench.cli import bench


@hookimpl
def streamad_commands(app: Typer) -> None:
    app.add_typer(bench, name="bench")
