"""`streamad demo`: the daemon on the Statlog shuttle data (UCI), which River ships."""

import gzip
import json
import tempfile
from importlib.resources import files
from pathlib import Path

import pyarrow.csv

from streamad.cli.output import print_table
from streamad.config import Config
from streamad.daemon import Daemon

SHOWN = 10


def run_demo() -> None:
    with tempfile.TemporaryDirectory() as name:
        data, output = Path(name, "shuttle.csv"), Path(name, "results.jsonl")
        data.write_bytes(gzip.decompress((files("river") / "datasets/shuttle.csv.gz").read_bytes()))
        settings = {
            "store": f"sqlite:///{name}/demo.db",
            "source": {"url": str(data), "until_end": True},
            "sinks": [{"url": str(output)}],
            "fields": {"label": "anomaly"},
        }
        Daemon(Config.model_validate(settings)).run()
        results = list(map(json.loads, output.read_text().splitlines()))
        truth = pyarrow.csv.read_csv(data)["anomaly"].to_pylist()
    alerts = [(result, bad) for result, bad in zip(results, truth, strict=True) if result["alert"]]
    rows = [
        (result["id"], f"{result['score']:.2f}", "yes" if bad else "no", _reasons(result["why"]))
        for result, bad in sorted(alerts, key=lambda pair: -pair[0]["score"])[:SHOWN]
    ]
    print(
        f"\nThe top alerts among {len(results):,} real shuttle sensor readings, with no labels:\n"
    )
    print_table(("id", "score", "truly anomalous", "why"), rows)
    print(f"\n{len(alerts)} alerts, of which {sum(bad for _, bad in alerts)} are true anomalies.")


def _reasons(why: list[dict[str, float]]) -> str:
    return ", ".join(f"{r['field']} = {r['value']:g} (typically {r['typical']:g})" for r in why)
