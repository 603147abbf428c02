"""A change is applied whole, or refused with an error that names it.

Guests and launchers are mocks.
"""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.connect import wait_until
from support.mock_guest import CHUNKED, CUT


@pytest.fixture
def bridge(mock_launcher, start_bridge):
    return start_bridge(launcher=mock_launcher)


def is_public(sandbox):
    return {200: True, 403: False}[sandbox.port(80, token=None).get("/").status]


def test_a_new_retention_counts_from_the_call(bridge):
    sandbox = bridge.create()
    sandbox.post("pause")
    wait_until(lambda: sandbox.seconds_left() < -2.5)
    asked_at = time.monotonic()
    assert sandbox.put("paused-retention", pausedRetentionSeconds=2).status == 204
    wait_until(lambda: sandbox.get().status == 404)
    assert time.monotonic() - asked_at > 1.9


def test_a_sandbox_can_be_made_private_and_its_visitors_are_cut(bridge, mock_guest):
    sandbox = bridge.create(network={"maskRequestHost": "inner:${PORT}"})
    echo, mock_guest.handler = mock_guest.handler, lambda peer, _: peer.send(CHUNKED)
    with sandbox.port(80, token=None).open("GET", "/") as visit:
        assert sandbox.put("network", allowPublicTraffic=False).status == 204
        with pytest.raises(CUT):
            visit.rest()
    mock_guest.handler = echo
    assert not is_public(sandbox)
    assert sandbox.put("network").status == 204 and not is_public(sandbox)
    assert sandbox.put("network", allowPublicTraffic=True).status == 204 and is_public(sandbox)
    assert mock_guest.requests[-1].headers["host"] == "inner:80"


def test_a_false_value_is_applied_or_refused_in_any_field(bridge, mock_launcher):
    for fields, name in [
        ({"allowInternetAccess": False}, "allowInternetAccess"),
        ({"network": {"allowInternetAccess": False}}, "allowInternetAccess"),
        ({"allowSomethingNew": False}, "allowSomethingNew"),
        ({"lifecycle": {"keepAlive": False}}, "lifecycle.keepAlive"),
    ]:
        refused = bridge.try_create(**fields)
        assert refused.status == 501 and name in refused.json()["message"]
    assert mock_launcher.calls("create") == []
    assert not is_public(bridge.create(allowPublicTraffic=False))
    assert not is_public(
        bridge.create(allowPublicTraffic=False, network={"allowPublicTraffic": True})
    )


def test_two_changes_at_once_both_hold(bridge, mock_guest):
    with ThreadPoolExecutor() as pool:
        for _ in range(40):
            sandbox = bridge.register(mock_guest, allowPublicTraffic=True)
            changes = [{"allowPublicTraffic": False}, {"metadata": {"k": "v"}}]
            calls = [pool.submit(bridge.put, sandbox.id, mock_guest.address, **c) for c in changes]
            assert [call.result().status for call in calls] == [200, 200]
            assert sandbox.info()["metadata"] == {"k": "v"} and not is_public(sandbox)


def test_an_idempotency_key_stands_for_one_request(bridge, mock_launcher):
    key = {"Idempotency-Key": "once"}
    first = bridge.try_create(key, envVars={"A": "1", "B": "2"}, timeout=60)
    assert bridge.try_create(key, timeout=60, envVars={"B": "2", "A": "1"}).json() == first.json()
    refused = bridge.try_create(key, envVars={"A": "other", "B": "2"}, timeout=60)
    assert refused.status == 409 and "Idempotency-Key" in refused.json()["message"]
    assert len(mock_launcher.calls("create")) == 1


def test_a_fork_honours_its_idempotency_key(bridge):
    source, other = bridge.create(), bridge.create()

    def fork(sandbox, count):
        path, key = f"/sandboxes/{sandbox.id}/fork", {"Idempotency-Key": "once"}
        return bridge.api.post(path, json={"count": count}, headers=key)

    with ThreadPoolExecutor() as pool:
        first, repeat = pool.map(fork, [source] * 2, [2] * 2)
    assert first.status == 201 and first.json() == repeat.json()
    assert (fork(source, 3).status, fork(other, 2).status) == (409, 409)
    assert len(bridge.ids()) == 4


def test_a_key_is_free_again_after_a_create_that_failed(bridge, mock_launcher, mock_guest):
    key = {"Idempotency-Key": "once"}
    mock_launcher.script("create", "kill -SEGV $$")
    assert bridge.try_create(key).status == 500
    mock_launcher.prints("create", address=mock_guest.address)
    assert bridge.try_create(key).status == 201


def test_traffic_resumes_a_sandbox_with_the_timeout_that_it_was_made_with(bridge):
    sandbox = bridge.create(timeout=3600, autoPause=True, autoResume={"enabled": True})
    assert sandbox.post("timeout", timeout=0).status == 204
    wait_until(lambda: sandbox.info()["state"] == "paused")
    assert sandbox.client.get("/x").status == 200
    assert 3500 < sandbox.seconds_left() <= 3600


def test_a_name_goes_with_its_snapshot(bridge):
    sandbox = bridge.create()
    older, _ = (sandbox.post("snapshots", name="ready").json()["snapshotID"] for _ in range(2))
    assert [bridge.api.request("DELETE", "/templates/ready").status for _ in range(2)] == [204, 404]
    [left] = bridge.api.get("/snapshots").json()
    assert (left["snapshotID"], left["names"]) == (older, [])


@pytest.mark.parametrize(
    ("fields", "name"),
    [
        *(
            ({"network": {"maskRequestHost": host}}, "maskRequestHost")
            for host in (
                "https://a.test",
                "a.test/path",
                "a.test:port",
                "user@a.test",
                "a\r\nb",
                "...",
            )
        ),
        ({"envVars": {"LARGE": "x" * 140_000}}, "LARGE"),
        ({"defaultUser": "user\n"}, "defaultUser"),
        ({"defaultWorkdir": "/a" * 2500}, "defaultWorkdir"),
        ({"envVars": {"A=B": "1"}}, "envVars"),
        ({"envVars": {"A": "\0"}}, "envVars"),
    ],
)
def test_what_could_never_work_is_a_400_before_any_boot(bridge, mock_launcher, fields, name):
    refused = bridge.try_create(**fields)
    assert refused.status == 400 and name in refused.json()["message"]
    assert mock_launcher.calls("create") == []


def test_connect_needs_no_memory_of_a_running_sandbox(bridge):
    sandbox = bridge.create()
    assert sandbox.post("connect", memory=False).status == 200
    sandbox.post("pause")
    refused = sandbox.post("connect", memory=False)
    assert refused.status == 501 and "memory" in refused.json()["message"]


def test_routes_of_e2b_that_are_not_served_are_named(bridge, mock_launcher):
    mock_launcher.prints("capabilities", verbs=["templates"])
    mock_launcher.prints("templates", templates=[{"templateID": "base"}])
    for route in [
        "GET /templates/base/tags/count",
        "GET /nodes/a",
        "GET /sandboxes/metrics",
        "GET /teams",
        "POST /events/webhooks",
    ]:
        refused = bridge.api.request(*route.split())
        assert refused.status == 501 and route in refused.json()["message"]
    assert bridge.api.get("/nothing").status == 404
