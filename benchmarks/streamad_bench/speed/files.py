"""From a file to a file of results."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from streamad_bench.speed.workload import Row, Workload


def write(workload: Workload, suffix: str, copies: int) -> Path:
    path, table = workload.folder / f"records{suffix}", pa.concat_tables([workload.table] * copies)
    if suffix == ".jsonl":
        with path.open("wb") as file:
            file.writelines([b"\n".join([*workload.messages, b""])] * copies)
    elif suffix == ".csv":
        pyarrow.csv.write_csv(table, path)
    else:
        pyarrow.parquet.write_table(table, path)
    return path


def measure(workload: Workload) -> Iterator[Row]:
    for suffix in (".csv", ".jsonl", ".parquet"):
        path = write(workload, suffix, workload.copies)
        time = partial(workload.time, source=str(path))
        rates = workload.rates(
            {
                "pandas + PyOD": partial(time, "peers", "pandas_pyod"),
                "score": partial(time, "product", "score"),
                "run": partial(time, "product", "run", sink="results.jsonl", only_alerts=False),
            }
        )
        path.unlink()
        yield {
            "file to file": suffix,
            **rates,
            "score's ratio": rates["score"] / rates["pandas + PyOD"],
        }
