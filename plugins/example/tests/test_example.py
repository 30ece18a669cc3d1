import json
import os
import random
import subprocess
import sys

import pytest

from streamad import SinkSettings, UnavailableError
from streamad.testing import check_detector

sink = pytest.importorskip("streamad_example.sink", reason="needs `pip install ./plugins/example`")


def test_the_detector_keeps_the_contract():
    check_detector("robustz")


def test_the_sink_keeps_results_while_its_folder_is_away(tmp_path):
    folder = tmp_path / "outbox"
    spool = sink.Spool(SinkSettings(url=f"spool://{folder}"))
    spool.write([b"{}", b"{}"])
    folder.rmdir()
    with pytest.raises(UnavailableError):
        spool.flush()
    folder.mkdir()
    spool.flush()
    spool.flush()
    assert [file.read_bytes() for file in folder.iterdir()] == [b"{}\n{}\n"]


def test_the_daemon_uses_the_detector_and_the_sink(tmp_path):
    rng = random.Random(0)
    amounts = [rng.gauss(50, 5) for _ in range(2000)]
    amounts[1234] = 90
    lines = (json.dumps({"id": row, "amount": amount}) for row, amount in enumerate(amounts))
    (tmp_path / "payments.jsonl").write_text("\n".join(lines) + "\n")

    command = "streamad run --source payments.jsonl --sink spool://outbox --until-end"
    settings = {"STREAMAD_MODEL__DETECTOR": "robustz", "STREAMAD_FIELDS__ID": "id"}
    log = subprocess.check_output(
        [sys.executable, "-m", *command.split()],
        cwd=tmp_path,
        env=os.environ | settings,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=120,
    )

    files = sorted(tmp_path.glob("outbox/*.jsonl"))
    results = [json.loads(line) for file in files for line in file.read_text().splitlines()]
    assert [result["id"] for result in results] == [str(row) for row in range(2000)]
    assert max(results, key=lambda result: result["score"])["id"] == "1234"
    assert "robustz" in log
