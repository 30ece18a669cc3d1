"""Watches one worker over time, for anything that keeps growing."""

import time
from pathlib import Path
from typing import Any

from streamad import track
from streamad.store import tables
from streamad_bench.faults.site import Site, site

READINGS = 10


def watch(broker: str, store: str | None, client: str, minutes: float, rate: int) -> dict[str, Any]:
    # Time is compressed: a quarter of the run stands for the 30 days that records are kept.
    every = {"every": minutes * 2, "min_gap": minutes * 2}
    with site(
        broker, store, client, 0, retrain=every, retention={"max_age": minutes * 15}
    ) as running:
        running.rate = rate
        worker, readings = running.start_worker(), []
        for _ in track(range(READINGS), "Soaking"):
            time.sleep(minutes * 60 / READINGS)
            readings.append(_reading(running, Path(f"/proc/{worker.pid}")))
        running.catch_up()
        figures = {name: [reading[name] for reading in readings] for name in readings[0]}
        return figures | {"records": running.sent}


def _reading(running: Site, process: Path) -> dict[str, int]:
    status = dict(line.split(":", 1) for line in (process / "status").read_text().splitlines())
    return {
        "memory, MB": int(status["VmRSS"].split()[0]) >> 10,
        "open files": len(list((process / "fd").iterdir())),
        "threads": int(status["Threads"]),
        "store, MB": _store_bytes(running) >> 20,
        "models trained": len(running.stored(tables.decisions, tables.decisions.c.id)),
    }


def _store_bytes(running: Site) -> int:
    database = running.pipeline.database
    if database.is_sqlite:
        size = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
    else:
        size = "SELECT pg_database_size(current_database())"
    with database.transaction(write=False) as connection:
        return int(connection.exec_driver_sql(size).scalar_one())
