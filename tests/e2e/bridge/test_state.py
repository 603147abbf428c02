"""What a restart, a crash and a damaged state directory leave."""

import contextlib
import json
import shutil
import stat
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.connect import wait_until
from support.mock_guest import NO_CONTENT


@pytest.fixture
def state(tmp_path):
    return tmp_path / "var/state"


@pytest.fixture
def start(state, mock_launcher, start_bridge):
    return lambda: start_bridge("--state-dir", state, launcher=mock_launcher)


def test_only_the_folders_of_records_are_private(start_bridge, state):
    start_bridge("--state-dir", state, umask=0o022)
    folders = (state.parent, state / "sandboxes", state / "snapshots")
    assert [stat.S_IMODE(path.stat().st_mode) for path in folders] == [0o755, 0o700, 0o700]


def test_kill_9_loses_nothing(start, state, mock_guest, mock_launcher):
    bridge = start()
    registered = bridge.register(mock_guest, timeout=600, metadata={"a": "é"}, templateID="own")
    paused, extended = bridge.create(), bridge.create(envVars={"A": "1"})
    snapshot = extended.post("snapshots", name="ready").json()
    assert (paused.post("pause").status, extended.post("timeout", timeout=999).status) == (204, 204)
    bridge.create().kill()
    before = [each.info() for each in (registered, paused, extended)]
    bridge.kill()

    bridge = start()
    assert [each.on(bridge).info() for each in (registered, paused, extended)] == before
    assert len(bridge.ids()) == 3
    assert registered.on(bridge).port(80).get("/").status == 200
    assert paused.on(bridge).post("connect").status == 201
    assert bridge.api.get("/snapshots").json() == [snapshot]
    bridge.create("ready")
    assert mock_guest.inits[-1][0] == extended.token
    assert {stat.S_IMODE(path.stat().st_mode) for path in state.glob("sandboxes/*")} == {0o600}

    bridge.stop()
    assert len(mock_launcher.calls("kill")) == 1


def test_a_deadline_that_passed_meanwhile_is_kept(start, state, mock_launcher):
    bridge = start()
    sandbox = bridge.create()
    bridge.kill()
    path = state / f"sandboxes/{sandbox.id}.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"endAt": "2020-01-01T00:00:00Z"}))
    start()
    wait_until(lambda: not path.exists())
    assert mock_launcher.calls("kill") == [{"sandboxID": sandbox.id}]


@pytest.mark.parametrize(
    ("verb", "undo"), [("create", "kill"), ("kill", "kill"), ("snapshot", "forget-snapshot")]
)
def test_what_a_crash_interrupted_is_cleaned_up(start, state, mock_launcher, verb, undo):
    bridge = start()
    sandbox, bystander = bridge.create(), bridge.create()
    actions = {
        "create": bridge.create,
        "kill": sandbox.kill,
        "snapshot": lambda: sandbox.post("snapshots"),
    }
    earlier, proceed = len(mock_launcher.calls(verb)), mock_launcher.waits(verb)
    with ThreadPoolExecutor() as pool:
        pool.submit(actions[verb])
        [interrupted] = wait_until(lambda: mock_launcher.calls(verb)[earlier:])
        bridge.kill()
    undone = len(mock_launcher.calls(undo))

    bridge = start()
    # Other calls go on, but the clean-up must not overtake the launcher that still runs.
    assert bystander.on(bridge).post("pause").status == 204
    assert len(mock_launcher.calls(undo)) == undone
    proceed()
    [cleanup] = wait_until(lambda: mock_launcher.calls(undo)[undone:])
    assert cleanup.items() <= interrupted.items()
    kept = {bystander.id} if verb == "kill" else {bystander.id, sandbox.id}
    assert set(bridge.ids()) == kept
    wait_until(lambda: {path.stem for path in state.glob("sandboxes/*")} == kept)


@pytest.mark.parametrize("crashes", [False, True])
def test_a_token_that_the_guest_may_have_taken_is_offered_again(start, state, mock_guest, crashes):
    bridge = start()
    mock_guest.control["/init"] = b""  # its answer is lost
    with ThreadPoolExecutor() as pool:
        limit = 30_000 if crashes else 2000
        attempt = pool.submit(bridge.put, "box", mock_guest.address, readyTimeoutMs=limit)
        taken = wait_until(lambda: mock_guest.inits)[0][1]["accessToken"]
        if crashes:
            bridge.kill()
            bridge = start()
        else:
            assert attempt.result().status == 504
    wait_until(lambda: not list(state.glob("sandboxes/*")))
    mock_guest.control["/init"] = NO_CONTENT
    sandbox = bridge.register(mock_guest, "box")
    assert sandbox.token == taken
    sandbox.kill()
    assert bridge.register(mock_guest, "box").token != taken


def test_damaged_files_are_set_aside_and_the_rest_load(start, state, mock_guest):
    bridge = start()
    good = bridge.register(mock_guest, "good")
    bridge.stop()
    text = (state / "sandboxes/good.json").read_text()

    def changed(name, **fields):
        return json.dumps(json.loads(text) | {"sandboxID": name} | fields)

    damaged = {
        "cut": text[:100],
        "empty": "",
        "deep": "[" * 100_000,
        "copy": text,
        "typed": changed("typed", launched="yes"),
        "address": changed("address", address="nowhere"),
        "open": changed("open", trafficToken=""),
    }
    sound = {"later": changed("later", version=2), "bom": "\ufeff" + changed("bom") + "\r\n"}
    for name, content in (damaged | sound).items():
        (state / f"sandboxes/{name}.json").write_text(content)
    (state / "snapshots/bad.json").write_text("{")

    bridge = start()
    assert sorted(bridge.ids()) == ["bom", "good"]
    assert good.on(bridge).client.get("/health").status == 204
    reported = {entry["path"] for entry in bridge.logged("set a damaged state file aside")}
    assert reported == set(map(str, state.glob("*/*.damaged"))) and len(reported) == 8
    assert (state / "sandboxes/cut.json.damaged").read_text() == damaged["cut"]
    assert (state / "sandboxes/later.json").exists() and bridge.logged("skipped a state file")
    assert bridge.metric("unusable_state_files_total") == 9
    assert good.token not in bridge.log()


def test_what_cannot_be_saved_is_not_done(start, state, mock_guest, mock_launcher):
    bridge = start()
    sandbox = bridge.create()
    before = sandbox.info()
    shutil.rmtree(state / "sandboxes")
    for failed in (
        bridge.put("box", mock_guest.address),
        bridge.api.post("/sandboxes", json={"templateID": "base"}),
        sandbox.post("timeout", timeout=9),
        sandbox.post("pause"),
    ):
        assert failed.status == 500 and "cannot save state" in failed.json()["message"]
    assert (bridge.ids(), sandbox.info()) == ([sandbox.id], before)
    assert (len(mock_launcher.calls("create")), mock_launcher.calls("pause")) == (1, [])
    assert sandbox.kill().status == 204


def test_two_bridges_cannot_share_a_directory(start):
    start()
    with pytest.raises(AssertionError, match="another bridge"):
        start()


def test_with_no_state_directory_nothing_launched_outlives_the_bridge(mock_launcher, start_bridge):
    bridge = start_bridge(launcher=mock_launcher)
    bridge.register(mock_launcher.guest)
    snapshot_id = bridge.create().post("snapshots").json()["snapshotID"]
    proceed = mock_launcher.waits("create")
    with ThreadPoolExecutor() as pool, contextlib.closing(bridge):
        pool.submit(bridge.create)
        wait_until(lambda: len(mock_launcher.calls("create")) == 2)
        bridge.process.terminate()
        wait_until(lambda: bridge.logged("draining"))
        proceed()
        assert bridge.process.wait(30) == 0
    killed = {call["sandboxID"] for call in mock_launcher.calls("kill")}
    assert killed == {call["sandboxID"] for call in mock_launcher.calls("create")}
    assert mock_launcher.calls("forget-snapshot") == [{"snapshotID": snapshot_id}]


def test_a_rollback_that_a_crash_interrupted_is_done_again(start, mock_launcher):
    bridge = start()
    sandbox = bridge.create()
    snapshot = sandbox.post("snapshots").json()["snapshotID"]
    proceed = mock_launcher.waits("create")
    with ThreadPoolExecutor() as pool:
        pool.submit(sandbox.post, "rollback", snapshotID=snapshot)
        wait_until(lambda: len(mock_launcher.calls("create")) == 2)
        bridge.kill()
    proceed()

    sandbox = sandbox.on(start())
    wait_until(lambda: sandbox.client.get("/x").status == 200)
    assert [call.get("snapshotID") for call in mock_launcher.calls("create")[1:]] == [snapshot] * 2
