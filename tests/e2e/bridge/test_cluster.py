"""A cluster of bridges. `./dev cluster` tests one under Nomad, and tests/vm with real snapshots."""

import base64
import contextlib
import http.client
import os
import signal
import subprocess
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import pytest

from support.agent import clean_environment
from support.bridge import BRIDGE, Sandbox, team_keys
from support.cluster import drain, statuses
from support.connect import read_response, signature, wait_until
from support.mock_builder import begin_build, outcome_of, write_builder
from support.mock_guest import answer
from support.workload import reload


@pytest.fixture
def trio(mock_launcher, cluster):
    return cluster.start_all("abc", launcher=mock_launcher)


def node_of(sandbox):
    return sandbox.info()["nodeID"]


def create(bridge, key):
    return bridge.try_create({"Idempotency-Key": key})


@contextlib.contextmanager
def stopped(bridge):
    """Stops the bridge, as if its host lost its link: nothing is closed, and nothing answered."""
    os.kill(bridge.pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(bridge.pid, signal.SIGCONT)


@pytest.mark.parametrize("encrypted", [False, True], ids=["plain", "tls"])
def test_any_node_serves_any_sandbox(local_launcher, cluster, certificates, encrypted):
    a, b = cluster.start_all("ab", launcher=local_launcher, tls=certificates if encrypted else None)
    sandbox = a.create().on(b)
    assert node_of(sandbox) == "a" and sandbox.id.isalnum()
    with sandbox.client.start(["cat"], stdin=True) as cat:
        sandbox.client.send_input(cat.pid, b"live")
        cat.read_until(lambda output: output.stdout == b"live")
    content = os.urandom(8 << 20)
    path = sandbox.client.upload("big", content).json()[0]["path"]
    signed = {"path": path, "signature": signature(path, sandbox.token)}
    downloaded = b.anonymous.get("/files", query=signed)
    assert downloaded.body == content and "Envd-Peer-Authenticated" not in downloaded.headers
    assert b.anonymous.get("/files", query=signed | {"path": "/other"}).status == 401
    assert sandbox.client.with_token("wrong").get("/envs").status == 401

    assert sandbox.kill().status == 204
    assert (sandbox.get().status, sandbox.client.get("/health").status) == (404, 502)
    assert sandbox.logs()[-1]["message"] == "sandbox killed"
    assert b.end_of(sandbox.id)["reason"] == "killed"
    assert a.metric("forwarded_requests_total") == 0 < b.metric("forwarded_requests_total")


def test_a_guest_sees_nothing_of_the_cluster_and_may_upgrade(trio, mock_guest):
    def serve(peer, request):
        upgrade = ["Connection: Upgrade", "Upgrade: echo", "Envd-Peer-Authenticated: 1"]
        peer.send(answer(status=101, headers=upgrade))
        peer.send(peer.receive())

    a, b, _ = trio
    mock_guest.handler = serve
    port = a.register(mock_guest, "registered").on(b).port(80)
    with port.dial() as sock:
        sock.sendall(port.head("GET", "/", {"Connection": "Upgrade", "Upgrade": "echo"}))
        with sock.makefile("rb") as stream:
            head = b"".join(iter(stream.readline, b"\r\n"))
            assert b" 101 " in head, stream.read1()
            sock.sendall(b"ping")
            assert (b"Envd-Peer" in head, stream.read(4)) == (False, b"ping")
    assert "envd-peer" not in mock_guest.requests[-1].headers
    assert b.api.get("/sandboxes/registered").json()["nodeID"] == "a"
    assert b.api.get("/sandboxes/nowhere").status == 404
    a.api.request("DELETE", "/sandboxes/registered")
    assert trio[2].end_of("registered")["reason"] == "killed"


def test_an_id_is_not_registered_on_a_second_node(mock_launcher, mock_guest, cluster):
    keys = team_keys("other") + "team other allow=register"
    a, b = cluster.start_all("ab", launcher=mock_launcher, keys=keys)
    for sandbox in (a.create(), a.register(mock_guest)):
        assert b.as_team("other").put(sandbox.id, mock_guest.address).status == 404
        assert b.put(sandbox.id, mock_guest.address).status == 200
    assert len(b.ids()) == 2


def test_a_second_host_cannot_take_a_live_nodes_name(trio, cluster, start_bridge):
    flags = [f"--shared-dir={cluster.shared}", f"--peers={cluster.peers}", "--node=a"]
    with pytest.raises(AssertionError, match="is named 'a' already"):
        start_bridge(*flags, f"--state-dir={cluster.directory}/clone")
    assert set(statuses(trio[1]).values()) == {"ready"}


def test_a_hung_shared_directory_stops_no_running_sandbox(mock_launcher, cluster):
    a = cluster.start("a", launcher=mock_launcher)
    sandbox = a.create()
    version = cluster.shared / "templates.version"
    version.unlink()
    os.mkfifo(version)  # Opening the FIFO blocks for ever, like a hung filesystem.
    with contextlib.ExitStack() as calls:
        calls.callback(a.kill)
        waiting = [calls.enter_context(a.api.dial()) for _ in range(600)]
        for sock in waiting:
            sock.sendall(a.api.head("GET", "/templates"))
        assert sandbox.kill().status == 204
        assert {read_response(sock).status for sock in waiting} == {503}
        assert a.status("Threads") < 64


def test_only_a_cluster_node_is_accepted_as_a_peer(trio):
    a, _, _ = trio
    assert a.api.get("/sandboxes", headers={"Envd-Peer": "guess"}).status == 421
    assert a.anonymous.post("/nodes/inquiry", json={}).status == 401


def test_a_node_is_known_by_its_certificate(mock_launcher, cluster, start_bridge, certificates):
    a, b = cluster.start_all("ab", launcher=mock_launcher, tls=certificates)
    sandbox = a.create().on(b)
    certificates.issue("renewed")
    a.hang_up("certificate loaded")
    assert sandbox.get().status == 200

    a.kill()
    certificates.issue("of an impostor")
    start_bridge(f"--listen={a.address}", tls=certificates, listeners=2)
    assert "has another certificate" in sandbox.get().text


def test_a_create_goes_where_there_is_room(mock_launcher, cluster):
    a, b, c = cluster.start_all("abc", "--max-sandboxes=2", launcher=mock_launcher)
    drain(a, "c")
    assert statuses(b) == {"a": "ready", "b": "ready", "c": "draining"}
    assert Counter(node_of(bridge.create()) for bridge in (a, a, a, c)) == {"a": 2, "b": 2}
    refused = a.try_create()
    assert refused.status == 429 and "no node has room" in refused.text
    assert "--max-sandboxes" in refused.text and "Envd-Peer-No-Room" not in refused.headers
    drain(a, "c", "ready")
    assert node_of(b.create()) == "c"


def test_a_repeated_create_makes_one_sandbox_wherever_it_lands(trio, mock_launcher):
    a, b, c = trio
    drain(a, "a")
    with ThreadPoolExecutor(9) as pool:
        answers = list(pool.map(create, trio * 3, ["once"] * 9))
    assert len({answer.json()["sandboxID"] for answer in answers}) == 1
    assert len(mock_launcher.calls("create")) == 1
    assert a.try_create({"Idempotency-Key": "once"}, metadata={"a": "b"}).status == 409

    made = Sandbox(c, create(c, "twice").json())
    c.kill()
    unsure = create(b, "twice")
    assert (unsure.status, "may have been made" in unsure.text) == (503, True)
    assert made.id not in b.ids() and len(mock_launcher.calls("create")) == 2


def test_a_refused_create_is_not_tied_to_a_node(trio):
    a, b, _ = trio
    for name in "abc":
        drain(a, name)
    assert create(a, "key").status == 429
    a.kill()
    drain(b, "b", "ready")
    assert create(b, "key").status == 201


def test_old_claims_of_ended_sandboxes_are_swept(mock_launcher, cluster):
    a = cluster.start("a", launcher=mock_launcher)
    kept, ended = (Sandbox(a, create(a, key).json()) for key in ("kept", "ended"))
    ended.kill()
    a.stop()
    claims = cluster.shared / "claims"
    for claim in claims.iterdir():
        os.utime(claim, (0, 0))
    cluster.start("a", launcher=mock_launcher)
    wait_until(lambda: len(os.listdir(claims)) == 1)
    b = cluster.start("b", launcher=mock_launcher)
    assert create(b, "kept").json()["sandboxID"] == kept.id


def test_a_teams_limit_holds_across_nodes(mock_launcher, cluster):
    keys = team_keys("acme") + "team acme sandboxes=5"
    nodes = [n.as_team("acme") for n in cluster.start_all("abc", launcher=mock_launcher, keys=keys)]
    with ThreadPoolExecutor(18) as pool:
        answers = list(pool.map(lambda node: node.try_create(), nodes * 6))
    assert Counter(answer.status for answer in answers) == {201: 5, 429: 13}
    assert all("sandboxes=5" in answer.text for answer in answers if answer.status == 429)


@pytest.mark.parametrize("order", ["asc", "desc"])
def test_lists_are_merged_and_paged(trio, order):
    made = [trio[number * number % 3].create().id for number in range(11)]
    expected = made if order == "asc" else made[::-1]
    listed, token = [], ""
    for number in range(4):
        query = {"limit": 3, "order": order, "nextToken": token}
        page = trio[number % 3].api.get("/v2/sandboxes", query=query)
        listed += [item["sandboxID"] for item in page.json()]
        token = page.headers.get("X-Next-Token")
        assert "X-Unreachable-Nodes" not in page.headers
    assert (listed, token) == (expected, None)

    by_offset = {"limit": 3, "order": order, "nextToken": base64.b64encode(b"4").decode()}
    page = trio[2].api.get("/api/v1/sandboxes", query=by_offset)
    assert [item["sandboxID"] for item in page.json()] == expected[4:7]
    events = trio[2].events(offset=4, limit=3, orderAsc=str(order == "asc"))
    assert [event["sandboxId"] for event in events] == expected[4:7]


def test_a_silent_node_fails_its_own_sandboxes_alone_and_may_return(local_launcher, cluster):
    a, b, c = cluster.start_all("abc", "--peer-timeout=2s", launcher=local_launcher)
    lost, safe = c.create().on(a), b.create().on(a)
    with (
        lost.client.start(["cat"], stdin=True) as cat,
        safe.client.start(["cat"], stdin=True) as other,
    ):
        assert cat.pid and other.pid
        with stopped(c):
            with pytest.raises(http.client.IncompleteRead):
                cat.wait()
            for refused, status in [(lost.get(), 503), (lost.client.get("/health"), 502)]:
                assert (refused.status, "node 'c' does not answer" in refused.text) == (
                    status,
                    True,
                )
            listed = a.api.get("/v2/sandboxes")
            assert (len(listed.json()), listed.headers["X-Unreachable-Nodes"]) == (1, "c")
            assert "did not answer: c" in a.command("ls").stderr
            drain(a, "a")
            assert {node_of(a.create()) for _ in range(4)} == {"b"}
            safe.client.send_input(other.pid, b"well")
            other.read_until(lambda output: output.stdout == b"well")
    wait_until(lambda: lost.get().status == 200)


def test_the_peer_list_decides_which_nodes_are_alive(trio, cluster, mock_launcher):
    a, b, c = trio
    sandbox = c.create().on(a)
    cluster.list("a", "b")
    wait_until(lambda: statuses(a)["c"] == "gone")
    drain(a, "a")
    assert {node_of(a.create()) for _ in range(6)} == {"b"}
    assert a.api.get("/sandboxes").headers["X-Unreachable-Nodes"] == "c"
    assert sandbox.get().status == 200

    cluster.peers.write_text("not an address\n")
    wait_until(lambda: a.logged("cannot learn of the other nodes"))
    assert statuses(a)["b"] == "ready"

    cluster.list("a", "b")
    c.stop()
    c = cluster.start("c", launcher=mock_launcher)
    wait_until(lambda: sandbox.kill().status == 204)
    c.stop()
    assert set(statuses(b)) == {"a", "b"}


def test_peers_from_a_name_in_dns(internet, mock_launcher, cluster):
    internet.resolver.records["peers.corp.test"] = ["127.0.0.2", "127.0.0.3"]

    def start(name, address):
        flags = [f"--listen=tcp://{address}:8443", f"--advertise={address}:8443"]
        options = internet.bridge_options() | {"launcher": mock_launcher, "listeners": 2}
        return cluster.start(name, *flags, "--peers=dns://peers", **options)

    a, _ = start("a", "127.0.0.2"), start("b", "127.0.0.3")
    cluster.settle()
    internet.resolver.records["peers.corp.test"] = ["127.0.0.2"]
    wait_until(lambda: statuses(a) == {"a": "ready", "b": "gone"})


def test_a_forwarded_stream_outlives_a_reload_of_either_node(local_launcher, cluster):
    a, b = cluster.start_all("ab", launcher=local_launcher)
    sandbox = a.create().on(b)
    with sandbox.client.start(["cat"], stdin=True) as cat:
        for name in "ab":
            subprocess.run(reload(cluster.directory / name), check=True)
            sandbox.client.send_input(cat.pid, name.encode())
        cat.read_until(lambda output: output.stdout == b"ab")


def test_a_snapshot_is_shared_by_all_nodes(trio, cluster, mock_launcher):
    a, b, c = trio
    mock_launcher.prints("capabilities", verbs=["share-snapshot"])
    snapshot = a.create().on(b).post("snapshots", name="saved").json()["snapshotID"]
    shared = {"snapshotID": snapshot, "sharedDirectory": str(cluster.shared / "launcher")}
    assert mock_launcher.calls("share-snapshot") == [shared]
    a.kill()
    assert node_of(c.create("saved")) == "c"
    assert mock_launcher.calls("create")[-1].items() >= shared.items()

    assert b.api.request("DELETE", "/templates/saved").status == 204
    assert mock_launcher.calls("forget-snapshot") == [shared]
    assert c.api.get("/snapshots").json() == []
    assert cluster.start("a", launcher=mock_launcher).api.get("/snapshots").json() == []


def test_a_host_joins_with_what_it_had(mock_launcher, cluster, start_bridge):
    state = cluster.directory / "a"
    alone = start_bridge(f"--state-dir={state}", launcher=mock_launcher)
    sandbox = alone.create()
    sandbox.post("snapshots", name="saved")
    alone.api.post("/volumes", json={"name": "data"})
    alone.stop()
    with pytest.raises(AssertionError, match="has volumes from before"):
        cluster.start("a", launcher=mock_launcher)

    b = cluster.start("b", launcher=mock_launcher)
    (state / "volumes").rename(cluster.shared / "volumes")
    cluster.start_all("a", launcher=mock_launcher)
    assert node_of(sandbox.on(b)) == "a" and b.api.get("/volumes/data").status == 200
    wait_until(lambda: "saved" in b.api.get("/snapshots").text)


def test_a_volume_is_shared_by_all_nodes_and_is_made_once(trio, cluster, mock_guest):
    a, b, c = trio
    with ThreadPoolExecutor(6) as pool:
        answers = list(pool.map(lambda n: n.api.post("/volumes", json={"name": "data"}), trio * 2))
    [volume] = [answer.json() for answer in answers if answer.status == 201]
    path, query = f"/volumecontent/{volume['volumeID']}/file", {"path": "/note"}
    token = {"Authorization": f"Bearer {volume['token']}"}
    assert b.anonymous.request("PUT", path, b"hello", headers=token, query=query).status == 201
    assert c.anonymous.get(path, headers=token, query=query).body == b"hello"

    mock_guest.control["/mounts"] = answer(status=204)
    sandbox = a.create(volumeMounts=[{"name": "data", "path": "/mnt"}])
    assert sandbox.id in b.api.request("DELETE", "/volumes/data").text
    a.kill()
    assert b.api.request("DELETE", "/volumes/data").status == 503
    assert "is alive" in b.command("nodes", "--forget=a").stderr
    cluster.list("b", "c")
    wait_until(lambda: b.command("nodes", "--forget=a").returncode == 0)
    assert b.api.request("DELETE", "/volumes/data").status == 204
    assert c.anonymous.get(path, headers=token, query=query).status == 401


@pytest.fixture
def builders(tmp_path, mock_launcher, cluster):
    flag = f"--builder={write_builder(tmp_path, mock_launcher)}"
    return cluster.start_all("ab", flag, launcher=mock_launcher)


def test_each_call_of_a_build_may_reach_another_node(builders, cluster, mock_launcher):
    a, b = builders
    asked = a.api.post("/v3/templates", json={"name": "app"}).json()
    link = urlsplit(b.api.get(f"/templates/app/files/{'ab' * 32}").json()["url"])
    assert a.anonymous.request("PUT", f"{link.path}?{link.query}", b"tar").status == 200
    build = "/templates/{templateID}/builds/{buildID}".format(**asked)
    assert b.api.post(f"/v2{build}", json={"fromImage": "a"}).status == 202
    status = outcome_of(a.api, build)
    assert status["status"] == "ready" and status == outcome_of(b.api, build)

    a.create("app")
    files = cluster.shared / "templates/builds" / asked["buildID"]
    assert mock_launcher.calls("create")[-1]["templateDirectory"] == str(files)
    assert a.api.request("DELETE", "/templates/app").status == 204
    assert b.api.get("/templates/app").status == 404 and not files.exists()


def test_a_build_ends_with_its_node_and_with_no_other(builders, cluster, mock_launcher):
    a, b = builders
    build = begin_build(a.api, "app", "hang")
    wait_until(lambda: b.api.get(f"{build}/status").json()["logs"])
    b.stop()
    b = cluster.start("b", launcher=mock_launcher)
    assert b.api.get(f"{build}/status").json()["status"] == "building"
    assert os.listdir(cluster.shared / "templates/builds") == [build[-36:]]
    a.kill()
    assert "its node stopped" in outcome_of(b.api, build)["reason"]["message"]


def test_a_draining_node_passes_a_build_on_and_is_waited_for(builders):
    a, _ = builders
    drain(a, "a")
    begin_build(a.api, "app", "hang")
    assert [node["builds"] for node in a.api.get("/nodes").json()] == [0, 1]
    assert "and 1 builds" in a.command("drain", "b", "--wait=1ms").stderr


def test_a_sweep_spares_templates_that_were_moved_in(builders, cluster):
    a, b = builders
    moved = outcome_of(b.api, begin_build(b.api, "moved"))
    record = cluster.shared / "templates/records" / f"{moved['templateID']}.json"
    files = cluster.shared / "templates/builds" / moved["buildID"]
    for path in (record, files):
        path.rename(cluster.directory / path.name)
    outcome_of(b.api, begin_build(b.api, "first"))
    outcome_of(a.api, begin_build(a.api, "second"))
    for path in (record, files):
        (cluster.directory / path.name).rename(path)
    assert a.api.request("DELETE", "/templates/second").status == 204
    assert files.exists()


def test_a_newer_build_on_another_node_wins(builders):
    a, b = builders
    older = begin_build(a.api, "app", "hang")
    assert outcome_of(b.api, begin_build(b.api, "app"))["status"] == "ready"
    assert "a newer one" in outcome_of(a.api, older)["reason"]["message"]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--peers=p", "needs --shared-dir, --peers and --state-dir"),
        ("--peers=p --state-dir=s --shared-dir=absent", "--shared-dir 'absent'"),
        ("--peers=p --state-dir=. --shared-dir=.", "cannot be --shared-dir"),
        ("--peers=absent --state-dir=s --shared-dir=.", "--peers"),
        ("--peers=p --state-dir=s --shared-dir=. --node=a/b", "--node has"),
        ("--advertise=name:1", "IP:PORT"),
        ("--advertise=0.0.0.0:1", "wildcard"),
    ],
)
def test_bad_flags_are_named(tmp_path, cluster, flags, cause):
    command = [BRIDGE, "serve", "--listen=tcp://127.0.0.1:0", *flags.split()]
    env = clean_environment({"ENVD_BRIDGE_API_KEY": "key"})
    done = subprocess.run(
        command, env=env, cwd=tmp_path, capture_output=True, text=True, timeout=60
    )
    assert done.returncode != 0 and cause in done.stderr, done
