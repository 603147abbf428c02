"""/metrics, and what the routes that change the machine do without --guest."""

import os
import shutil
import time
from pathlib import Path


def test_metrics_describe_this_machine(client):
    answer = client.get("/metrics")
    metrics = answer.json()
    assert answer.headers["Cache-Control"] == "no-store"
    assert abs(metrics["ts"] - time.time()) < 30
    assert metrics["cpu_count"] == os.cpu_count()
    assert 0 <= metrics["cpu_used_pct"] <= 100
    assert metrics["mem_total"] == int(Path("/proc/meminfo").read_text().split()[1]) * 1024
    assert 0 < metrics["mem_used"] < metrics["mem_total"]
    assert 0 < metrics["mem_cache"] < metrics["mem_total"]
    assert metrics["mem_total_mib"] == metrics["mem_total"] >> 20
    assert metrics["mem_used_mib"] == metrics["mem_used"] >> 20
    assert metrics["disk_total"] == shutil.disk_usage("/").total
    assert 0 < metrics["disk_used"] <= metrics["disk_total"]


def test_processor_use_is_since_the_previous_call(client):
    client.get("/metrics")
    client.run("timeout 0.3 sh -c 'while :; do :; done'")
    assert client.get("/metrics").json()["cpu_used_pct"] > 10 / os.cpu_count()


def test_metrics_need_the_token(client):
    assert client.with_token(None).get("/metrics").status == 401


def test_upgrade_is_not_implemented(client):
    assert client.post("/upgrade", b"binary").status == 501
