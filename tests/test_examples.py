"""The worked examples, run as docs/examples.md says."""

import runpy
import shutil
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.mark.parametrize(
    ("example", "data", "culprit", "window"),
    [("payments", "payments.jsonl", "stolen", "card_hour:"), ("zeek", "conn.log", "scan", "host:")],
)
def test_the_attack_alerts_because_of_a_window(cli, capfd, example, data, culprit, window):
    shutil.copy(EXAMPLES / example / "streamad.toml", ".")
    runpy.run_path(str(EXAMPLES / example / "simulate.py"))
    Path(data).write_text(capfd.readouterr().out)
    results = cli("run", "--until-end").results
    attack = [result for result in results if result["id"].startswith(culprit)]
    assert sum(result["alert"] for result in attack) > len(attack) / 2
    assert any(result["why"] and result["why"][0]["field"].startswith(window) for result in attack)
    assert sum(result["alert"] for result in results if result not in attack) < 20
