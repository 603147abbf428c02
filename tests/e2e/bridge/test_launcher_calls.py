"""Create, pause, snapshots and fork, as the bridge asks them of a launcher. All are mocks."""

import hashlib
import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from support.bridge import Sandbox
from support.connect import wait_until
from support.mock_guest import answer


@pytest.fixture
def bridge(mock_launcher, start_bridge):
    return start_bridge(launcher=mock_launcher)


def ids_of(calls):
    return sorted(call["sandboxID"] for call in calls)


def is_alive(pid):
    stat = Path(f"/proc/{pid}/stat")
    return stat.exists() and stat.read_text().rpartition(") ")[2][0] != "Z"


def resume_request(sandbox):
    hashed = hashlib.sha512(sandbox.token.encode()).hexdigest()
    return {"sandboxID": sandbox.id, "tokenSha512": hashed}


def test_create_tells_the_launcher_only_the_hash(bridge, mock_launcher, mock_guest):
    defaults = {"defaultUser": "user", "envVars": {"A": "image", "B": "image"}, "cpuCount": 2}
    mock_launcher.prints("create", address=mock_guest.address, **defaults)
    sandbox = bridge.create("$(reboot) x", metadata={"k": "v"}, envVars={"B": "secret"})
    assert mock_launcher.calls("create") == [
        {
            "sandboxID": sandbox.id,
            "templateID": "$(reboot) x",
            "rotatesToken": True,
            "tokenSha512": hashlib.sha512(sandbox.token.encode()).hexdigest(),
            "metadata": {"k": "v"},
        }
    ]
    [(_, init)] = mock_guest.inits
    assert (init["defaultUser"], init["envVars"]) == ("user", {"A": "image", "B": "secret"})
    assert sandbox.info()["cpuCount"] == 2
    assert sandbox.port(80, token=None).get("/").status == 200
    assert sandbox.kill().status == 204
    assert mock_launcher.calls("kill") == [{"sandboxID": sandbox.id}]


@pytest.mark.parametrize(
    ("script", "status", "cause"),
    [
        ('echo \'{"code": 404, "message": "no template x"}\'; exit 1', 404, "no template x"),
        ("echo out of disk >&2; exit 3", 500, "exited with 3: out of disk"),
        ("kill -SEGV $$", 500, "SIGSEGV"),
        ("echo not json", 500, "invalid JSON"),
        ("echo {}", 500, "address is required"),
        ('echo \'{"address": "nowhere"}\'', 500, "nowhere"),
        ("head -c 4000000 /dev/zero", 500, "printed more than"),
        ('echo "{\\"address\\": \\"unix://$PWD/absent\\"}"', 504, "not ready"),
    ],
)
def test_a_failed_create_says_why_and_kills(mock_launcher, start_bridge, script, status, cause):
    bridge = start_bridge("--ready-timeout", "100ms", launcher=mock_launcher)
    mock_launcher.script("create", script)
    failed = bridge.try_create()
    assert (failed.status, failed.headers["Should-Retry"]) == (status, "false")
    assert cause in failed.json()["message"]
    assert ids_of(mock_launcher.calls("kill")) == ids_of(mock_launcher.calls("create")) != []
    assert bridge.ids() == []


def test_a_hanging_launcher_is_ended_with_its_children(mock_launcher, start_bridge):
    bridge = start_bridge("--launcher-timeout", "2s", launcher=mock_launcher)
    mock_launcher.script("create", "sleep 60 & echo $$ $! > pids; wait")
    failed = bridge.try_create()
    assert failed.status == 504 and "create" in failed.json()["message"]
    pids = (mock_launcher.directory / "pids").read_text().split()
    wait_until(lambda: not any(map(is_alive, pids)))
    assert len(mock_launcher.calls("kill")) == 1


def test_a_launcher_starts_clean_and_may_leave_a_daemon(mock_launcher, start_bridge, mock_guest):
    bridge = start_bridge(launcher=mock_launcher, env={"ENVD_BRIDGE_API_KEY": "unused"})
    mock_launcher.script(
        "create",
        "(for _ in $(seq 1500); do [ -e done ] && break; sleep 0.02; done) &\n"
        "{ env; grep Sig /proc/self/status; ls -l /proc/self/fd/; } > seen\n"
        f"echo '{json.dumps({'address': mock_guest.address})}'",
    )
    bridge.create()
    (mock_launcher.directory / "done").touch()
    seen = (mock_launcher.directory / "seen").read_text()
    assert "ENVD_BRIDGE_API_KEY" not in seen and "socket:" not in seen
    assert "SigBlk:\t0000000000000000" in seen
    assert int(seen.partition("SigIgn:")[2].split()[0], 16) & 0x7FFFFFFF == 0


def test_a_failed_kill_is_reported_and_tried_again(bridge, mock_launcher):
    sandbox = bridge.create()
    mock_launcher.prints("kill", exit_code=1, message="busy")
    failed = sandbox.kill()
    assert failed.status == 500 and "busy" in failed.json()["message"]
    assert bridge.ids() == []
    mock_launcher.prints("kill")
    wait_until(lambda: bridge.logged("sandbox ended"))


def test_a_create_outlives_its_caller_and_a_repeat_gets_it(bridge, mock_launcher):
    proceed, key = mock_launcher.waits("create"), {"Idempotency-Key": "once"}
    body = b'{"templateID": "base"}'
    with bridge.api.dial() as sock:
        sock.sendall(bridge.api.head("POST", "/sandboxes", key | {"Content-Length": len(body)}))
        sock.sendall(body)
        wait_until(lambda: mock_launcher.calls("create"))
    wait_until(lambda: bridge.metric('requests_total{kind="api",status="499"}'))
    with ThreadPoolExecutor() as pool:
        repeat = pool.submit(bridge.try_create, key)
        proceed()
    assert [repeat.result().json()["sandboxID"]] == ids_of(mock_launcher.calls("create"))
    assert bridge.try_create(key, templateID="other").status == 409


def test_unsupported_options_are_refused_by_name(bridge, mock_launcher):
    for fields, name in [
        ({"allow_internet_access": False}, "allow_internet_access"),
        ({"network": {"denyOut": ["0.0.0.0/0"]}}, "network.denyOut"),
        ({"network": {"exposeLocalhostPorts": False}}, "exposeLocalhostPorts"),
        ({"iam": {"tokens": {"a": {"audience": "b"}}}}, "iam"),
        ({"autoPause": True, "autoPauseMemory": False}, "autoPauseMemory"),
    ]:
        refused = bridge.try_create(**fields)
        assert refused.status == 501 and name in refused.json()["message"]
    assert mock_launcher.calls("create") == []
    assert "memoryMB" in bridge.try_create(memoryMB=4096).json()["message"]

    idle = {"network": {"allowOut": []}, "volumeMounts": [], "mcp": {"a": {}}, "autoPause": False}
    sandbox = bridge.create(secure=True, allow_internet_access=True, **idle)
    for action in ("pause", "snapshots"):
        refused = sandbox.post(action, memory=False)
        assert refused.status == 501 and "memory" in refused.json()["message"]
    path = f"/sandboxes/{sandbox.id}/network"
    assert bridge.api.request("PUT", path, json={"allowOut": ["1.1.1.1"]}).status == 501
    assert bridge.api.request("PUT", path, json={}).status == 204


def test_with_no_launcher_its_calls_are_501(start_bridge, mock_guest):
    bridge = start_bridge()
    refused = bridge.try_create()
    assert refused.status == 501 and "--launcher" in refused.json()["message"]
    sandbox = bridge.register(mock_guest)
    assert [sandbox.post(action).status for action in ("pause", "snapshots", "fork")] == [501] * 3


def test_a_verb_that_the_launcher_lacks_disturbs_nothing(bridge, mock_launcher):
    sandbox = bridge.create()
    for verb, action in [("pause", "pause"), ("snapshot", "snapshots"), ("snapshot", "fork")]:
        mock_launcher.prints(verb, exit_code=1, code=501, message="not here")
        refused = sandbox.post(action)
        assert refused.status == 501 and "not here" in refused.json()["message"]
    assert sandbox.client.get("/health").status == 204
    assert bridge.api.get("/snapshots").json() == []


def test_a_guest_is_resumed_after_a_snapshot_that_was_cut_short(bridge, mock_launcher):
    sandbox = bridge.create()
    mock_launcher.script("snapshot", "kill -KILL $$")
    assert sandbox.post("snapshots").status == 500
    assert mock_launcher.calls("resume") == [resume_request(sandbox)]
    assert len(mock_launcher.calls("forget-snapshot")) == 1


def test_registering_a_launched_sandbox_keeps_its_lifecycle(bridge, mock_guest):
    sandbox = bridge.create(autoPause=True, network={"maskRequestHost": "inner"})
    before = sandbox.info()
    assert bridge.put(sandbox.id, mock_guest.address, resetConnections=True).status == 200
    assert sandbox.info() == before


def test_pause_and_resume(bridge, mock_launcher, start_mock_guest):
    sandbox = bridge.create()
    assert sandbox.post("resume").status == 409
    assert [sandbox.post("pause").status for _ in range(2)] == [204, 409]
    assert sandbox.client.get("/health").json()["message"] == "The sandbox was not found"
    assert (bridge.ids(state="paused"), bridge.api.get("/sandboxes").json()) == ([sandbox.id], [])
    assert sandbox.post("fork").status == 409

    moved = start_mock_guest()
    mock_launcher.prints("resume", address=moved.address)
    resumed = sandbox.post("connect")
    assert (resumed.status, resumed.json()) == (201, sandbox.fields)
    [(_, init)] = moved.inits
    assert init["accessToken"] == sandbox.token and init["entropy"] and init["timestamp"]
    assert sandbox.client.get("/x").status == 200 and len(moved.requests) == 1


def test_pause_takes_the_field_that_go_e2b_always_sends(bridge):
    sandbox = bridge.create()
    assert sandbox.post("pause", keepMemory=True).status == 204
    assert sandbox.info()["state"] == "paused"


def test_timeouts_kill_or_pause_and_traffic_may_resume(bridge, mock_launcher):
    killed = bridge.create(timeout=1)
    retained = bridge.create(timeout=1, autoPause=True, pausedRetentionSeconds=1)
    sleeper = bridge.create(timeout=1, autoPause=True, autoResume={"enabled": True})
    cube = bridge.create(timeout=1, lifecycle={"onTimeout": "pause"})
    wait_until(lambda: ids_of(mock_launcher.calls("kill")) == sorted([killed.id, retained.id]))
    wait_until(lambda: bridge.ids(state="paused") == [cube.id, sleeper.id])

    assert cube.client.get("/x").status == sleeper.client.with_token("no").get("/x").status == 502
    with ThreadPoolExecutor() as pool:
        assert set(pool.map(lambda _: sleeper.client.get("/x").status, range(4))) == {200}
    assert mock_launcher.calls("resume") == [resume_request(sleeper)]


def test_a_restored_snapshot_is_rotated_from_its_own_token(bridge, mock_launcher, mock_guest):
    parent = bridge.create(envVars={"A": "1"})
    snapshot = parent.post("snapshots", name="team/ready").json()
    snapshot_id = snapshot["snapshotID"]
    assert mock_launcher.calls("snapshot") == [{"sandboxID": parent.id, "snapshotID": snapshot_id}]
    parent.kill()
    for query in ({}, {"sandboxID": parent.id}, {"name": "team/ready"}):
        assert bridge.api.get("/snapshots", query=query).json() == [snapshot]
    assert bridge.api.get("/snapshots", query={"sandboxID": "other"}).json() == []

    for reference in (snapshot_id, "team/ready"):
        child = bridge.create(reference, envVars={"B": "2"})
        assert mock_launcher.calls("create")[-1]["snapshotID"] == snapshot_id
        previous, init = mock_guest.inits[-1]
        assert previous == parent.token != child.token == init["accessToken"]
        assert init["envVars"] == {"A": "1", "B": "2"}

    deletions = [bridge.api.request("DELETE", "/templates/team%2Fready") for _ in range(2)]
    assert [each.status for each in deletions] == [204, 404]
    assert mock_launcher.calls("forget-snapshot") == [{"snapshotID": snapshot_id}]


def test_a_snapshot_is_not_forgotten_under_a_restore(bridge, mock_launcher):
    snapshot_id = bridge.create().post("snapshots").json()["snapshotID"]
    proceed = mock_launcher.waits("create")
    with ThreadPoolExecutor() as pool:
        restore = pool.submit(bridge.create, snapshot_id)
        wait_until(lambda: len(mock_launcher.calls("create")) == 2)
        deletion = pool.submit(bridge.api.request, "DELETE", f"/templates/{snapshot_id}")
        wait_until(lambda: bridge.api.get("/snapshots").json() == [])
        assert mock_launcher.calls("forget-snapshot") == []
        proceed()
    assert restore.result().id and deletion.result().status == 204


def test_fork_reports_each_copy(mock_launcher, start_bridge):
    bridge = start_bridge("--max-sandboxes", "3", launcher=mock_launcher)
    parent = bridge.create(metadata={"k": "v"})
    deadline = parent.info()["endAt"]
    forked = parent.post("fork", count=3)
    assert forked.status == 201
    *made, failed = forked.json()
    assert failed["error"]["code"] == 429
    forks = [Sandbox(bridge, each["sandbox"]) for each in made]
    assert len({each.token for each in [parent, *forks]}) == 3
    assert len(bridge.ids(metadata="k=v")) == 3 and parent.info()["endAt"] == deadline
    assert len(mock_launcher.calls("snapshot")) == len(mock_launcher.calls("forget-snapshot")) == 1
    assert bridge.api.get("/snapshots").json() == []


def test_rollback_keeps_id_and_tokens(bridge, mock_launcher):
    sandbox = bridge.create()
    snapshot_id = sandbox.post("snapshots").json()["snapshotID"]
    assert sandbox.post("rollback", snapshotID="absent").status == 404
    assert sandbox.post("rollback", snapshotID=snapshot_id).json()["sandboxID"] == sandbox.id
    assert ids_of(mock_launcher.calls("create")) == [sandbox.id] * 2
    assert sandbox.post("connect").json() == sandbox.fields


def test_a_masked_host_is_what_ports_see(bridge, mock_guest):
    network = {"maskRequestHost": "localhost:${PORT}", "allowPublicTraffic": False}
    sandbox = bridge.create(network=network)
    assert sandbox.port(5173, token=None).get("/").status == 403
    sandbox.port(5173).get("/")
    seen = mock_guest.requests[-1].headers
    assert seen["host"] == "localhost:5173" and seen["x-forwarded-host"].startswith("5173-")


def test_metrics_are_the_guests_own(bridge, mock_guest):
    sandbox = bridge.create()
    path = f"/sandboxes/{sandbox.id}/metrics"
    mock_guest.control["/metrics"] = answer(b'{"cpu_used_pct": 12.5, "mem_total": 8589934592}')
    [sample] = bridge.api.get(path).json()
    assert (sample["cpuUsedPct"], sample["memTotal"]) == (12.5, 8589934592)
    assert bridge.api.get(path, query={"end": sample["timestampUnix"] - 1}).json() == []
    mock_guest.control["/metrics"] = answer(b"[" * 60_000)
    assert bridge.api.get(path).status == 502


def test_a_silent_guest_is_ended_only_if_the_launcher_reports_its_exit(mock_launcher, start_bridge):
    bridge = start_bridge("--guest-timeout", "50ms", launcher=mock_launcher)
    launched, registered = bridge.create(), bridge.register(mock_launcher.guest)
    mock_launcher.prints("resume", exit_code=1, code=500)
    mock_launcher.guest.close()
    wait_until(lambda: len(mock_launcher.calls("resume")) >= 2)
    assert sorted(bridge.ids()) == sorted([launched.id, registered.id])
    mock_launcher.prints("resume", exit_code=1, code=404)
    assert wait_until(lambda: mock_launcher.calls("kill")) == [{"sandboxID": launched.id}]
    assert bridge.ids() == [registered.id]


def test_a_silent_guest_is_followed_to_its_new_address(
    mock_launcher, start_bridge, start_mock_guest
):
    bridge = start_bridge("--guest-timeout", "200ms", launcher=mock_launcher)
    sandbox, moved = bridge.create(), start_mock_guest()
    mock_launcher.prints("resume", address=moved.address)
    mock_launcher.guest.close()
    wait_until(lambda: sandbox.client.get("/x").status == 200)
    assert sandbox.info()["address"] == moved.address


def test_slow_crash_checks_do_not_delay_others(mock_launcher, start_bridge):
    bridge = start_bridge("--guest-timeout", "200ms", launcher=mock_launcher)
    *slow, crashed = (bridge.create() for _ in range(12))
    gone = f"case $request in *{crashed.id}*) echo '{{\"code\": 404}}'; exit 1;; esac\n"
    proceed = mock_launcher.waits("resume")
    mock_launcher.script("resume", gone + (mock_launcher.directory / "resume.sh").read_text())
    mock_launcher.guest.close()
    wait_until(lambda: sorted(bridge.ids()) == sorted(each.id for each in slow), timeout=20)
    proceed()


def test_a_launcher_with_six_verbs_is_left_alone_during_a_boot(mock_launcher, start_bridge):
    bridge = start_bridge("--ready-timeout", "2500ms", launcher=mock_launcher)
    mock_launcher.prints("create", address=f"unix://{mock_launcher.directory}/absent")
    mock_launcher.script("capabilities", "echo usage >&2; exit 2")
    assert bridge.try_create().status == 504
    calls = (mock_launcher.directory / "calls").read_text().splitlines()
    assert [call.split()[0] for call in calls] == ["create", "capabilities", "kill"]


def test_a_launcher_that_hangs_on_a_new_verb_keeps_the_six_basic_verbs(mock_launcher, start_bridge):
    bridge = start_bridge("--guest-timeout", "200ms", launcher=mock_launcher)
    mock_launcher.script("capabilities", "sleep 60")
    bridge.create()
    mock_launcher.prints("resume", exit_code=1, code=404)
    mock_launcher.guest.close()
    wait_until(lambda: bridge.ids() == [])
