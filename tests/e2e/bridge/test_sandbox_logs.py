"""A sandbox's log, with real agents, and with a mock where the guest misbehaves."""

import getpass
import json
import os
import signal
import subprocess
from datetime import datetime

import pytest

from support.connect import RpcError, wait_until
from support.mock_guest import answer
from support.workload import new_agent, reload


@pytest.fixture
def state(tmp_path):
    return tmp_path / "state"


@pytest.fixture
def start(state, local_launcher, start_bridge):
    return lambda *flags: start_bridge(f"--state-dir={state}", *flags, launcher=local_launcher)


def messages(sandbox, **query):
    return [entry["message"] for entry in sandbox.logs(**query)]


def fail_to_start(sandbox, program):
    with pytest.raises(RpcError):
        sandbox.client.run([program], cwd="/absent")


def millis(entry):
    return int(datetime.fromisoformat(entry["timestamp"]).timestamp() * 1_000_000) // 1000


def test_the_log_omits_payloads_and_outlasts_the_sandbox(start, state):
    bridge = start()
    sandbox = bridge.create(envVars={"A": "hush"})
    sandbox.client.run(["sh", "-c", "echo hush; sleep 0.05; exit 3"], envs={"B": "hush"})
    fail_to_start(sandbox, "absent --password hush")
    with sandbox.client.start(["cat"], stdin=True) as cat:
        sandbox.client.send_input(cat.pid, b"hush")
        sandbox.client.send_signal(cat.pid)
        cat.wait()
    sandbox.post("pause")
    sandbox.post("resume")
    sandbox.kill()
    bridge.stop()

    sandbox = sandbox.on(start())
    entries = sandbox.logs()
    assert [entry["message"] for entry in entries] == [
        *("sandbox created", "command started", "command ended", "command failed to start"),
        *(
            "command started",
            "command ended",
            "sandbox paused",
            "sandbox resumed",
            "sandbox killed",
        ),
    ]
    ended = entries[2]["fields"]
    assert (ended["program"], ended["user"], ended["exitCode"]) == ("sh", getpass.getuser(), "3")
    assert 50 <= int(ended["durationMs"]) < 30_000
    assert (entries[3]["fields"]["program"], entries[5]["fields"]["signal"]) == (
        "absent",
        "SIGKILL",
    )
    assert entries[-1]["fields"] == {"logger": "lifecycle", "reason": "killed"}
    assert "hush" not in next((state / "logs").iterdir()).read_text()

    first_form = sandbox.bridge.api.get(f"/sandboxes/{sandbox.id}/logs").json()
    assert first_form["logEntries"] == entries
    assert json.loads(first_form["logs"][2]["line"]) == ended | {
        "level": "info",
        "message": "command ended",
    }


def test_filters_and_pages(local_launcher, start_bridge):
    sandbox = start_bridge(launcher=local_launcher).create()
    for program in ["true", "false"] * 5:
        sandbox.client.run([program])
    fail_to_start(sandbox, "absent")
    everything = sandbox.logs()
    assert len(everything) == 22 and len(sandbox.logs(search="false")) == 10
    assert messages(sandbox, level="WARN") == ["command failed to start"]
    assert sandbox.logs(direction="backward") == everything[::-1]

    paged = []
    while page := sandbox.logs(limit=8, cursor=millis(paged[-1]) + 1 if paged else 0):
        paged += page
    assert paged == everything
    for query in ({"limit": "x"}, {"cursor": -1}, {"level": "loud"}, {"direction": "up"}):
        refused = sandbox.bridge.api.get(f"/v2/sandboxes/{sandbox.id}/logs", query=query)
        assert (refused.status, next(iter(query)) in refused.text) == (400, True)
    assert sandbox.bridge.api.get("/sandboxes/absent/logs").status == 404


def test_the_end_of_a_command_that_nobody_watches_is_on_disk_before_a_crash(start, state, tmp_path):
    bridge = start()
    sandbox = bridge.create()
    with sandbox.client.start(f"until [ -e {tmp_path}/go ]; do sleep 0.01; done") as command:
        assert command.pid

    def on_disk():
        return "".join(path.read_text() for path in (state / "logs").glob("*.jsonl"))

    wait_until(lambda: "command started" in on_disk())
    bridge.stop()
    bridge = start()
    (tmp_path / "go").touch()
    wait_until(lambda: "command ended" in on_disk())
    bridge.kill()
    assert len(sandbox.on(start()).logs()) == 3


def test_a_guest_that_stalls_while_it_is_asked_loses_no_entry(agent, bridge):
    sandbox = bridge.register(agent)
    sandbox.client.run(["true"])
    os.kill(agent.pid, signal.SIGSTOP)
    try:
        sandbox.logs()
    finally:
        os.kill(agent.pid, signal.SIGCONT)
    assert messages(sandbox, search="true") == ["command started", "command ended"]


def test_upgrades_lose_and_repeat_no_entry(start, state):
    sandbox = start().create()
    sandbox.client.run(["true"])
    assert (
        sandbox.bridge.api.post(f"/sandboxes/{sandbox.id}/upgrade", new_agent().read_bytes()).status
        == 200
    )
    sandbox.client.run(["true"])
    subprocess.run(reload(state), check=True)
    sandbox.client.run(["true"])
    assert messages(sandbox, search="true") == ["command started", "command ended"] * 3


def test_an_agent_keeps_its_newest_entries_and_a_copy_none(agent):
    for _ in range(520):
        agent.client.run(["true"])
    pages = [agent.client.post("/journal").json()]
    assert agent.client.post("/journal").json()["receipt"] == pages[0]["receipt"]
    while pages[-1]["entries"]:
        pages.append(agent.client.post("/journal", query={"receipt": pages[-1]["receipt"]}).json())
    assert (pages[0]["dropped"], sum(len(page["entries"]) for page in pages)) == (16, 1024)

    agent.client.run(["true"])
    assert agent.client.post("/init", json={"accessToken": "new"}).status == 204
    assert agent.client.with_token("new").post("/journal").json()["entries"] == []


def test_a_hostile_guest_cannot_outgrow_its_log_or_hold_up_its_end(state, mock_guest, start_bridge):
    entry = {"event": "ended", "program": "\x1b[2J\n" + "x" * 500, "ageMicros": -(2**63), "pid": 1}
    page = {"entries": [entry] * 100, "dropped": 5}
    mock_guest.control["/journal"] = answer(json.dumps(page).encode())
    bridge = start_bridge(f"--state-dir={state}")
    sandbox = bridge.register(mock_guest)
    sandbox.client.post("/process.Process/Start")
    for _ in range(5):
        last = sandbox.logs(direction="backward", limit=1)[0]
    assert last["fields"]["program"].isprintable() and len(last["fields"]["program"]) < 200
    assert sandbox.logs(level="warn")[0]["fields"]["count"] == "5"

    mock_guest.control["/journal"] = b""
    assert sandbox.kill().status == 204
    bridge.stop()
    assert 100_000 < next((state / "logs").iterdir()).stat().st_size <= 256 << 10


def test_the_oldest_logs_make_room(state, mock_guest, start_bridge):
    bridge = start_bridge(f"--state-dir={state}", "--max-log-bytes=12K")
    sandboxes = [bridge.register(mock_guest) for _ in range(5)]
    assert [len(sandbox.logs()) for sandbox in sandboxes] == [0, 0, 1, 1, 1]
    bridge.stop()
    assert len(list((state / "logs").iterdir())) == 3
