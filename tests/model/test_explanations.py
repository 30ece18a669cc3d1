import pytest

import streamad
from tests.support import frauds, payments, table, write_lines

EXTREMES = {"amount": 2000, "items": 40, "distance": -60, "risk": 4, "country": "ZZ"}


@pytest.mark.parametrize(
    ("detector", "options"),
    [("auto", {}), ("iforest", {}), ("devnet", {"steps": 100}), ("river:HalfSpaceTrees", {})],
)
def test_the_field_that_was_made_extreme_is_named_first(cli, detector, options):
    training = table(payments(3000) + frauds(20, start=3000))
    labels = [row >= 3000 for row in range(3020)]
    model = streamad.train(
        training, label=labels, detector=detector, options=options, alert_rate=0.01
    )
    model.save("model")
    for name, value in EXTREMES.items():
        records = [record | {name: value} for record in payments(15, seed=1)]
        results = cli("score", write_lines("in.jsonl", records), "--model", "model").results
        firsts = [result["why"][0] for result in results if result["alert"]]
        right = [why for why in firsts if (why["field"], why["value"]) == (name, value)]
        assert len(right) >= 0.9 * len(firsts) > 0


def test_in_a_storm_only_the_worst_are_explained(cli, model_file):
    storm = [record | {"amount": 5000 + 50 * n} for n, record in enumerate(payments(300))]
    results = cli("score", write_lines("in.jsonl", storm), "--model", model_file).results
    explained = [result for result in results if result["why"]]
    assert all(result["alert"] for result in results)
    assert 0 < len(explained) < 30
    assert min(r["score"] for r in explained) >= max(r["score"] for r in results if not r["why"])
    assert explained[0]["why"][0]["typical"] == pytest.approx(33, abs=1)
