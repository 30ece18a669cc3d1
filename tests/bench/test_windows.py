"""`streamad bench windows`, on simulated sales."""

import numpy as np
import pyarrow as pa

from streamad_bench.windows.gain import STREAMS, auc_pr


def test_a_price_is_odd_only_against_its_products_usual_one():
    rng, count = np.random.default_rng(0), 4000
    products, fraud = rng.integers(100, size=count), rng.random(count) < 0.03
    prices = rng.lognormal(0, 3, 100)[products] * rng.lognormal(2 * fraud, 0.1)
    columns = {"ID": rng.integers(50, size=count), "Prod": products, "Quant": np.ones(count)}
    table = pa.table(columns | {"Val": prices, "Insp": np.where(fraud, "fraud", "ok")})
    sales = STREAMS["sales"]
    plain, windowed = (auc_pr(table, sales, f, "auto", 0) for f in (sales.plain, sales.windowed))
    assert plain < 0.5 < 0.9 < windowed


def test_a_missing_file_is_named(cli):
    assert "chargebacks.parquet" in cli("bench", "windows", "--data-dir", ".").error
