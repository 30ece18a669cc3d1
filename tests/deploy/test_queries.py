"""The dashboard, the alert rules and the scaler, against what a worker really serves."""

import json
import logging
import re
import socket
from collections import defaultdict

import httpx
import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from tests.support import payments, wait_for

METRIC = re.compile(r"\b(?:streamad|process)_\w+")
FROM_PROMETHEUS = {"job", "instance"}


@pytest.fixture
def rules(deploy):
    (group,) = yaml.safe_load((deploy / "monitoring/alerts.yml").read_text())["groups"]
    return {rule["alert"]: rule for rule in group["rules"]}


@pytest.fixture
def queries(deploy, rules):
    panels = json.loads((deploy / "monitoring/dashboard.json").read_text())["panels"]
    scaler = yaml.safe_load((deploy / "kubernetes/scaling/scaled-object.yaml").read_text())
    return [
        *(rule["expr"] for rule in rules.values()),
        *(target["expr"] for panel in panels for target in panel["targets"]),
        *(trigger["metadata"]["query"] for trigger in scaler["spec"]["triggers"]),
    ]


@pytest.fixture
def worker(broker, model_file, caplog, running):
    """A client of a worker that reads a topic, and whose webhook refuses every connection."""
    caplog.set_level(logging.INFO, "streamad")
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        running(
            source={"url": broker.topic(payments(100)).url},
            sinks=[{"url": "out.jsonl"}],
            model={"file": model_file},
            review={"port": 0},
            webhook={"url": f"http://127.0.0.1:{deaf.getsockname()[1]}"},
        )
        url = wait_for(lambda: re.search(r"page is at (\S+)", caplog.text))[1]
        with httpx.Client(base_url=url, timeout=60, trust_env=False) as client:
            wait_for(lambda: "streamad_lag_records{" in client.get("/metrics").text)
            yield client


def labels_by_metric(worker):
    served = defaultdict(set)
    for family in text_string_to_metric_families(worker.get("/metrics").text):
        for sample in family.samples:
            served[sample.name] |= set(sample.labels.items())
    return dict(served)


def test_every_metric_label_and_probe_that_is_named_exists(worker, queries, deploy):
    served = labels_by_metric(worker)
    for query in queries:
        metrics = set(METRIC.findall(query))
        assert metrics <= served.keys(), query
        assert metrics or query.startswith("up{"), query
        pairs = {pair for metric in metrics for pair in served[metric]}
        grouped = re.findall(r"\w+", " ".join(re.findall(r"\bby \((.*?)\)", query)))
        assert set(grouped) <= dict(pairs).keys() | FROM_PROMETHEUS, query
        selected = re.findall(r'(\w+)="(.*?)"', query)
        assert {pair for pair in selected if pair[0] not in FROM_PROMETHEUS} <= pairs, query

    probes = re.findall(r"httpGet: {path: (\S+),", (deploy / "kubernetes/pod.yaml").read_text())
    assert {worker.get(path).status_code for path in probes} == {200}


def test_every_query_is_valid(queries, validator, folder):
    plain = (query.replace("$__rate_interval", "1m") for query in queries)
    records = [{"record": f"query{index}", "expr": query} for index, query in enumerate(plain)]
    (folder / "all.yml").write_text(yaml.dump({"groups": [{"name": "all", "rules": records}]}))
    assert (
        f"{len(queries)} rules found" in validator("promtool", "check", "rules", "all.yml").stdout
    )


# Seventy minutes of one worker, as promtool writes series: START+STEPxMINUTES.
FAILED = 'streamad_model_decisions_total{outcome="failed"}'
HEALTHY = {
    "up": "1x70",
    "streamad_ready": "0x3 1x66",  # it warms up
    "streamad_store_up": "1x66 0 1x2",
    "streamad_records_total": "0+6000x64 0+6000x5",  # it restarts
    "streamad_dead_letters_total": "0+6x64 0+6x5",
    'streamad_lag_records{partition="0"}': "50x65 900000x4",  # a burst
    'streamad_lag_records{partition="1"}': "50x70",
    "streamad_storms_held": "0x70",
    FAILED: "3x70",  # long ago
    "streamad_model_age_seconds": "0+60x70",
    "streamad_webhook_delay_seconds": "2x70",
}
FAULTS = {
    "StreamadDown": {"streamad_ready": "1x50 stale"},
    "StreamadWorkerDown": {"up": "1x50 0x19"},
    "StreamadWorkerNotReady": {"streamad_ready": "1x50 0x19"},
    "StreamadStoreAway": {"streamad_store_up": "1x66 0x3"},
    "StreamadNoRecords": {
        "streamad_records_total": "0+6000x40 240000x29",
        "streamad_dead_letters_total": "0x70",
    },
    "StreamadFallingBehind": {f'streamad_lag_records{{partition="{n}"}}': "60000x70" for n in "01"},
    "StreamadDeadLetters": {"streamad_dead_letters_total": "0+120x70"},
    "StreamadAlertStorm": {"streamad_storms_held": "0x68 1x1"},
    "StreamadRetrainFailed": {FAILED: "3x50 4x19"},
    "StreamadModelOld": {"streamad_model_age_seconds": "170000+60x70"},
    "StreamadWebhookBehind": {"streamad_webhook_delay_seconds": "0+60x70"},
}


def scenario(series, firing):
    def of_worker(name):
        metric, _, labels = name.rstrip("}").partition("{")
        return f'{metric}{{job="streamad", instance="worker", {labels}}}'

    check = {
        "expr": 'count by (alertname) (ALERTS{alertstate="firing"})',
        "eval_time": "70m",
        "exp_samples": [{"labels": f'{{alertname="{name}"}}', "value": 1} for name in firing],
    }
    inputs = [{"series": of_worker(name), "values": values} for name, values in series.items()]
    return {"interval": "1m", "input_series": inputs, "promql_expr_test": [check]}


def test_each_fault_fires_its_own_alert_and_a_healthy_worker_none(rules, validator, folder):
    assert FAULTS.keys() == rules.keys()
    faults = (scenario(HEALTHY | fault, [alert]) for alert, fault in FAULTS.items())
    plan = {
        "rule_files": ["deploy/monitoring/alerts.yml"],
        "tests": [scenario(HEALTHY, []), *faults],
    }
    (folder / "plan.yml").write_text(yaml.dump(plan))
    assert "SUCCESS" in validator("promtool", "test", "rules", "plan.yml").stdout
