"""What /init sets besides the token, and the routes that describe the sandbox."""

import json
import os
import re
import time

import pytest


def init(client, **body):
    response = client.post("/init", json={"accessToken": client.token, **body})
    assert response.status == 204, response
    return response


def user_variables(client):
    variables = client.get("/envs").json()
    return {name: value for name, value in variables.items() if not name.startswith("E2B_")}


def test_the_version_enables_every_sdk_feature_but_not_upgrade(client):
    version = init(client).headers["X-Envd-Version"]
    assert re.fullmatch(r"0\.6\.([4-9]|10|11)", version)
    assert client.post("/upgrade").status == 501


def test_the_body_needs_no_content_type_and_may_be_empty(client):
    body = {"accessToken": client.token, "envVars": {"A": "1"}, "defaultUser": None, "new": [1]}
    assert client.post("/init", "\ufeff" + json.dumps(body)).status == 204
    assert client.post("/init", b"").status == 204
    assert user_variables(client) == {"A": "1"}


def test_variables_are_replaced_as_a_whole_or_kept(client):
    init(client, envVars={"A": "1", "B": 'two\n"lines" 雪'})
    init(client)
    assert user_variables(client) == {"A": "1", "B": 'two\n"lines" 雪'}
    init(client, envVars={"C": "3"})
    assert client.run('echo "$A|$C"').stdout == b"|3\n"
    init(client, envVars={})
    assert user_variables(client) == {}


def test_internal_variables_cannot_be_overridden(client):
    before = client.get("/envs").json()["E2B_SANDBOX"]
    init(client, envVars={"E2B_SANDBOX": "mine"})
    assert client.get("/envs").json()["E2B_SANDBOX"] == before


def test_the_workdir_is_the_default_but_relative_paths_start_at_home(client, tmp_path):
    home = client.call("Stat", {"path": "~"})["entry"]["path"]
    init(client, defaultWorkdir=str(tmp_path))
    init(client, defaultWorkdir="")
    assert client.run("pwd").stdout.decode() == f"{tmp_path}\n"
    assert client.call("Stat", {"path": ""})["entry"]["path"] == str(tmp_path)
    assert client.call("Stat", {"path": "."})["entry"]["path"] == home


def test_an_older_request_changes_nothing(client):
    init(client, timestamp="2026-01-01T12:00:00.5Z", envVars={"A": "newer"})
    init(client, timestamp="2026-01-01T13:00:00.25+01:00", envVars={"A": "older"})
    assert user_variables(client) == {"A": "newer"}
    init(client, timestamp="2026-01-01T11:30:00-01:00", envVars={"A": "newest"})
    assert user_variables(client) == {"A": "newest"}


@pytest.mark.parametrize(
    ("spoiled", "named"),
    [
        ({"timestamp": "yesterday"}, "timestamp"),
        ({"defaultUser": 1000}, "defaultUser"),
        ({"entropy": "not base64!"}, "entropy"),
        ({"accessToken": "two\nlines"}, "accessToken"),
        ({"envVars": {"A": "changed", "B": 2}}, "envVars"),
        ({"envVars": {"A": "changed", "B=C": "2"}}, "'='"),
        ({"envVars": {"A": "changed", "BIG": "x" * 140_000}}, "'BIG' is longer"),
    ],
)
def test_a_bad_field_is_named_and_nothing_is_applied(client, spoiled, named):
    init(client, envVars={"A": "1"})
    body = {"accessToken": client.token, "envVars": {"A": "changed"}, **spoiled}
    response = client.post("/init", json=body)
    assert response.status == 400 and named in response.text
    assert user_variables(client) == {"A": "1"}


def test_metrics_describe_this_machine(client):
    response = client.get("/metrics")
    metrics, disk = response.json(), os.statvfs("/")
    assert response.headers["Cache-Control"] == "no-store"
    assert abs(metrics["ts"] - time.time()) < 60
    assert metrics["cpu_count"] == os.cpu_count() and 0 <= metrics["cpu_used_pct"] <= 100
    assert metrics["mem_total"] == os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    assert metrics["mem_total_mib"] == metrics["mem_total"] >> 20
    assert 0 < metrics["mem_used"] < metrics["mem_total"]
    assert 0 < metrics["disk_used"] <= metrics["disk_total"] == disk.f_blocks * disk.f_frsize


def test_a_variable_that_is_null_is_left_unset(agent):
    body = {"accessToken": agent.token, "envVars": {"A": None, "B": "b"}}
    assert agent.client.post("/init", json=body).status == 204
    assert agent.client.run("echo ${A-unset} $B").stdout == b"unset b\n"
