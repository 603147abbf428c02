"""Lifecycle events record why each sandbox ended, and outlive the sandbox and the bridge."""

import json
import os
import signal
import uuid
from datetime import datetime

import pytest

from support.connect import wait_until

KILLED = "sandbox.lifecycle.killed"


def kinds(events):
    return [event["type"].removeprefix("sandbox.lifecycle.") for event in events]


def test_lifecycle_events_survive_a_crash_of_the_bridge(mock_launcher, start_bridge, tmp_path):
    bridge = start_bridge("--state-dir", tmp_path, launcher=mock_launcher)
    sandbox = bridge.create(metadata={"job": "7"}, envVars={"KEY": "hidden"})
    other = bridge.create()
    sandbox.post("timeout", timeout=500)
    for action in ("pause", "resume", "snapshots"):
        assert sandbox.post(action).status in (201, 204)
    sandbox.kill()
    events = bridge.events(sandbox.id)
    assert kinds(events) == ["killed", "checkpointed", "resumed", "paused", "updated", "created"]
    assert kinds(bridge.events(other.id)) == ["created"]

    assert len({uuid.UUID(event["id"]) for event in events}) == 6
    times = [datetime.fromisoformat(event["timestamp"]) for event in events]
    assert times == sorted(times, reverse=True)
    end = events[0]["eventData"]
    assert (end["reason"], end["sandbox_metadata"]) == ("killed", {"job": "7"})
    assert end["execution"]["execution_time"] >= 0
    for secret in ("hidden", sandbox.token, sandbox.traffic_token):
        assert secret not in json.dumps(events)

    bridge.kill()
    with (tmp_path / "events.jsonl").open("a") as file:
        file.write('{"cut short by the cra')
    bridge = start_bridge("--state-dir", tmp_path, launcher=mock_launcher)
    assert bridge.events(sandbox.id) == events
    other.on(bridge).kill()
    bridge.kill()
    bridge = start_bridge("--state-dir", tmp_path, launcher=mock_launcher)
    assert kinds(bridge.events(other.id)) == ["killed", "created"]


def test_events_are_paged_ordered_and_filtered(bridge, mock_guest):
    ids = [bridge.register(mock_guest).id for _ in range(12)]
    bridge.api.request("DELETE", f"/sandboxes/{ids[3]}")

    def ids_of(**query):
        return [event["sandboxId"] for event in bridge.events(**query)]

    assert ids_of() == [ids[3], *ids[:2:-1]]
    assert ids_of(orderAsc="true", offset=2, limit=3) == ids[2:5]
    assert ids_of(types=KILLED) == [ids[3]]
    assert bridge.events("never-was") == []
    assert bridge.anonymous.get("/events/sandboxes").status == 401


@pytest.mark.parametrize("query", ["limit=0", "offset=-1", "orderAsc=up", "types=died"])
def test_a_bad_query_is_named(bridge, query):
    refused = bridge.api.get(f"/events/sandboxes?{query}")
    name, _, value = query.partition("=")
    assert refused.status == 400
    assert (value if name == "types" else name) in refused.json()["message"]


def test_only_the_newest_events_are_kept(start_bridge, mock_guest, tmp_path):
    flags = ("--state-dir", tmp_path, "--max-event-bytes", "4K")
    bridge = start_bridge(*flags)
    ids = [bridge.register(mock_guest).id for _ in range(40)]
    kept = bridge.events(limit=100)
    assert 5 < len(kept) < 15
    assert [event["sandboxId"] for event in kept] == ids[::-1][: len(kept)]
    assert sum(path.stat().st_size for path in tmp_path.glob("events*")) < 9 << 10
    bridge.kill()
    assert start_bridge(*flags).events(limit=100) == kept


def test_a_timeout_and_a_crash_are_told_apart(local_launcher, start_bridge):
    bridge = start_bridge(launcher=local_launcher)
    expiring, crashing = bridge.create(timeout=1), bridge.create()
    os.kill(local_launcher.pid(crashing.id, "agent"), signal.SIGKILL)
    wait_until(lambda: "not found" in crashing.client.get("/health").text)
    wait_until(lambda: bridge.ids() == local_launcher.sandboxes() == [])
    assert bridge.end_of(expiring.id)["reason"] == "timeout"
    assert bridge.end_of(crashing.id)["reason"] == "crashed"
    assert bridge.metric('ends_total{reason="crashed"}') == 1


def test_a_paused_guest_that_was_killed_is_gone_at_connect(local_launcher, start_bridge):
    bridge = start_bridge(launcher=local_launcher)
    sandbox = bridge.create()
    assert sandbox.post("pause").status == 204
    os.kill(local_launcher.pid(sandbox.id, "agent"), signal.SIGKILL)
    wait_until(lambda: local_launcher.status(sandbox.id)["state"] == "exited")
    assert sandbox.post("connect").status == 404
    assert bridge.ids() == local_launcher.sandboxes() == []
    assert bridge.end_of(sandbox.id)["reason"] == "crashed"


def test_a_guest_that_died_before_its_auto_pause_has_crashed(local_launcher, start_bridge):
    bridge = start_bridge(launcher=local_launcher)
    sandbox = bridge.create(autoPause=True)
    os.kill(local_launcher.pid(sandbox.id, "agent"), signal.SIGKILL)
    wait_until(lambda: local_launcher.status(sandbox.id)["state"] == "exited")
    sandbox.post("timeout", timeout=0)
    wait_until(lambda: bridge.ids() == [])
    assert bridge.end_of(sandbox.id)["reason"] == "crashed"


def test_a_guest_that_dies_while_it_boots_fails_the_create(mock_launcher, start_bridge):
    bridge = start_bridge("--ready-timeout", "1h", launcher=mock_launcher)
    mock_launcher.prints("create", address=f"unix://{mock_launcher.directory}/absent")
    mock_launcher.prints("capabilities", verbs=["status"])
    mock_launcher.prints("status", state="exited", console="booting\r\npanic\x1b[2J\n")

    failed = bridge.try_create()
    message = failed.json()["message"]
    assert failed.status == 500 and message.endswith("\nbooting\npanic\\x1b[2J")
    [killed] = mock_launcher.calls("kill")
    end = bridge.end_of(killed["sandboxID"])
    assert (end["reason"], end["message"]) == ("failed_to_boot", message)
    assert "panic" not in bridge.log()
