"""`envd-bridge upgrade`, which replaces agents, and `reload`, which replaces the bridge."""

import contextlib
import hashlib
import os
import signal
import socket
import subprocess
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from http.client import IncompleteRead
from types import SimpleNamespace

import pytest

import support.bridge
from support.connect import TIMEOUT, read_response, read_to_end, wait_until
from support.holdings import holdings
from support.http2 import Http2
from support.lifecycles import lifecycle_command, run_lifecycle
from support.mock_guest import answer
from support.processes import state_of
from support.workload import ROUNDS, Workload, new_agent, reload


@pytest.fixture
def state(tmp_path):
    return tmp_path / ("longer than the address of a socket may be " * 3)


@pytest.fixture
def launcher(local_launcher, tmp_path):
    """A launcher whose snapshots do nothing, and whose creates wait while a file `slow` exists."""
    program = tmp_path / "launcher"
    program.write_text(f"""#!/bin/sh
        case $1 in *snapshot) echo "{{}}"; exit;; esac
        while [ $1 = create -a -e {tmp_path}/slow ]; do touch {tmp_path}/waits; sleep 0.01; done
        exec {local_launcher.program} $1""")
    program.chmod(0o755)
    return SimpleNamespace(program=program, env=local_launcher.env)


@pytest.fixture
def start(launcher, start_bridge, state):
    return lambda *flags, **more: start_bridge(
        "--state-dir", state, *flags, launcher=launcher, **more
    )


@pytest.fixture
def bridge(start):
    return start()


@pytest.fixture
def try_reload(state):
    return lambda *flags: subprocess.run(reload(state, *flags), capture_output=True, text=True)


@pytest.fixture
def replace(try_reload):
    def replace():
        done = try_reload()
        assert done.returncode == 0, done.stderr

    return replace


def pids(bridge):
    return [entry["pid"] for entry in bridge.logged("listening")]


def is_gone(pid):
    return state_of(pid) is None


def descriptors(pid):
    held = holdings(SimpleNamespace(pid=pid, status=lambda _: 0, children=list))
    return Counter({target: n for target, n in held.items() if not target.startswith("/tmp/envd-")})


@pytest.mark.timeout(300)
def test_fifty_upgrades_and_reloads_lose_repeat_and_leak_nothing(
    start, certificates, replace, tmp_path
):
    bridge = start(tls=certificates)
    at_first = descriptors(bridge.pid)
    sandbox = bridge.create(timeout=600)
    with Workload(sandbox.client, tmp_path).running():
        for number in range(ROUNDS):
            replace()
            done = bridge.command("upgrade", "--all", new_agent(), SSL_CERT_FILE=certificates.ca)
            assert done.returncode == 0, done
            if number % 10 == 0:
                assert sandbox.post("snapshots").status == 201
    first, *between, last = wait_until(lambda: len(found := pids(bridge)) == ROUNDS + 1 and found)
    wait_until(lambda: all(map(is_gone, between)), what="the replaced processes to end")
    at_first["socket"] += 1  # The channel to the first process.
    with contextlib.suppress(AssertionError):
        wait_until(lambda: descriptors(last) == at_first)
    assert descriptors(last) == at_first
    assert (first, descriptors(first)["socket"]) == (bridge.pid, 1)
    assert not [entry for entry in bridge.logged() if entry["level"] == "error"]
    bridge.stop()
    wait_until(lambda: is_gone(last))


def test_a_stock_sdk_notices_neither_upgrade_nor_reload(start, certificates, state, tmp_path):
    bridge = start(tls=certificates)
    run_lifecycle(
        lifecycle_command("e2b", tmp_path, "with_e2b_upgrades.py"),
        bridge,
        SSL_CERT_FILE=certificates.ca,
        STATE=state,
        BRIDGE=support.bridge.BRIDGE,
        NEW_AGENT=new_agent(),
    )
    assert len(pids(bridge)) > 1 and bridge.logged("agent upgraded")


def test_no_connection_is_refused_and_each_call_runs_once(bridge, agent, replace):
    done = threading.Event()

    def register():
        count = 0
        while not done.is_set():
            sandbox = bridge.register(agent)
            assert sandbox.client.get("/health").status == 204
            assert sandbox.kill().status == 204
            count += 1
        return count

    with ThreadPoolExecutor() as pool:
        callers = [pool.submit(register) for _ in range(3)]
        try:
            for _ in range(10):
                replace()
        finally:
            done.set()
        assert all(caller.result() for caller in callers)
    assert bridge.ids() == []


def test_old_connections_reach_the_new_process_and_then_close(bridge, replace):
    with bridge.api.dial() as kept, bridge.api.dial() as silent, Http2(bridge.api) as h2:
        kept.sendall(bridge.api.head("GET", "/health"))
        assert read_response(kept).status == h2.request("GET", "/health").status == 200
        replace()
        created = h2.request("POST", "/sandboxes", body=b'{"templateID": "base"}')
        [sandbox_id] = bridge.ids()
        assert sandbox_id.encode() in created.body
        silent.sendall(bridge.api.head("GET", "/sandboxes"))
        listed = read_response(silent)
        assert (listed.json()[0]["sandboxID"], listed.headers["Connection"]) == (
            sandbox_id,
            "close",
        )
        assert read_to_end(kept) == b""
        wait_until(lambda: bridge.logged("retired"))


def test_an_http_2_stream_goes_on_beside_new_ones(bridge, replace):
    sandbox, data = bridge.create(), os.urandom(8 << 20)
    assert sandbox.client.upload("data", data).status == 200
    with Http2(sandbox.client) as h2:
        download = h2.start("GET", "/files?path=data")
        h2.streams[download].is_read = False
        assert h2.request("GET", "/health").status == 204
        for _ in range(3):
            replace()
            assert h2.request("GET", "/health").status == 204
        h2.resume(download)
        assert h2.wait(download).body == data


@contextlib.contextmanager
def websocket(client, server):
    with client.dial() as visitor:
        visitor.sendall(client.head("GET", "/", {"Connection": "Upgrade", "Upgrade": "websocket"}))
        with server.accept()[0] as served:
            served.settimeout(TIMEOUT)
            served.recv(4096)
            served.sendall(b"HTTP/1.1 101 OK\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
            assert b" 101 " in visitor.recv(4096)
            yield visitor, served


def test_a_flood_through_a_websocket_arrives_whole(bridge, replace):
    done, sent = threading.Event(), hashlib.sha256()

    def flood(sock):
        block = os.urandom(1 << 20)
        while not done.is_set():
            sock.sendall(block)
            sent.update(block)
        sock.shutdown(socket.SHUT_WR)

    with socket.create_server(("127.0.0.1", 0)) as server, ThreadPoolExecutor() as pool:
        port = bridge.create().port(server.getsockname()[1])
        with websocket(port, server) as (visitor, served), visitor.makefile("rb") as incoming:
            pool.submit(flood, served)
            received = pool.submit(hashlib.file_digest, incoming, "sha256")
            try:
                for _ in range(5):
                    replace()
            finally:
                done.set()
            assert received.result().digest() == sent.digest()


def test_the_new_process_counts_and_cuts_the_old_ones_requests(bridge, agent, replace):
    sandbox = bridge.register(agent, allowPublicTraffic=True)
    left, cut = sandbox.client.start("sleep 600"), sandbox.client.start("sleep 600")
    with (
        socket.create_server(("127.0.0.1", 0)) as server,
        websocket(sandbox.port(server.getsockname()[1], None), server) as (visitor, _),
    ):
        replace()
        replace()
        assert bridge.metric("open_requests") == 3
        bridge.register(agent, sandbox.id, allowPublicTraffic=False)
        assert read_to_end(visitor) == b""
    left.close()
    wait_until(lambda: bridge.metric("open_requests") == 1)
    assert sandbox.kill().status == 204
    with pytest.raises((EOFError, IncompleteRead)):
        cut.wait()


def test_a_change_under_way_is_waited_for(bridge, try_reload, replace, tmp_path):
    (tmp_path / "slow").touch()
    with ThreadPoolExecutor() as pool:
        creating = pool.submit(bridge.create)
        wait_until((tmp_path / "waits").exists)
        refused = try_reload("--wait", "100ms")
        assert (refused.returncode, "being changed" in refused.stderr) == (1, True)
        reloading = pool.submit(replace)
        wait_until(lambda: len(bridge.logged("reloading")) == 2)
        (tmp_path / "slow").unlink()
        reloading.result()
        assert bridge.ids() == [creating.result().id]


def test_an_interrupted_reload_releases_the_api(bridge, state, try_reload, tmp_path):
    (tmp_path / "slow").touch()
    with ThreadPoolExecutor() as pool:
        pool.submit(bridge.create)
        wait_until((tmp_path / "waits").exists)
        with subprocess.Popen(reload(state)) as first:
            wait_until(lambda: bridge.logged("reloading"))
            assert "another reload" in try_reload().stderr
            first.terminate()
        assert bridge.ids() == []
        (tmp_path / "slow").unlink()
    assert pids(bridge) == [bridge.pid]


@pytest.mark.parametrize("reloads", [1, 2, 3, 4])
def test_a_stop_right_after_a_reload_drains(start, agent, replace, reloads):
    bridge = start("--drain-timeout", "60s")
    sandbox, cats = bridge.register(agent), []
    for _ in range(reloads):
        cats.append(sandbox.client.start("cat", stdin=True))
        assert cats[-1].pid
        replace()
    bridge.process.terminate()
    wait_until(lambda: bridge.logged("draining"))
    for cat in cats:
        agent.client.call("CloseStdin", {"process": {"pid": cat.pid}})
        assert cat.wait().exit_code == 0
    assert bridge.process.wait(TIMEOUT) == 0


def test_the_new_process_takes_over_deadlines_and_pools(start, replace):
    bridge = start("--warm-pool", "base=1")
    sandbox = bridge.create(timeout=2)
    replace()
    wait_until(lambda: sandbox.get().status == 404)
    assert len(bridge.logged("sandbox timed out")) == 1
    assert bridge.create().client.run("true").exit_code == 0


def test_if_the_new_process_fails_the_old_one_serves_on(
    monkeypatch, start, certificates, try_reload, replace, tmp_path
):
    real, link = support.bridge.BRIDGE, tmp_path / "envd-bridge"
    link.symlink_to(real)
    monkeypatch.setattr(support.bridge, "BRIDGE", link)
    bridge = start(tls=certificates)
    sandbox = bridge.create()
    cat = sandbox.client.start("cat", stdin=True)

    @contextlib.contextmanager
    def spoiled(path, target):
        path.rename(tmp_path / "sound")
        path.symlink_to(target)
        yield
        (tmp_path / "sound").rename(path)

    for path, target, reason in [
        (link, "/bin/false", "ended without taking over"),
        (link, "/nowhere", "cannot run"),
        (bridge.key_file, "/nowhere", "api-key"),
        (certificates.key, "/dev/null", "key"),
    ]:
        with spoiled(path, target):
            failed = try_reload()
        assert (failed.returncode, reason in failed.stderr) == (1, True), failed.stderr
        assert bridge.create().kill().status == 204
        sandbox.client.send_input(cat.pid, "x")
    assert pids(bridge) == [bridge.pid]
    replace()
    sandbox.client.call("CloseStdin", {"process": {"pid": cat.pid}})
    assert cat.wait().stdout == b"xxxx"


def test_the_first_pid_stands_for_the_bridge(start, certificates, replace):
    bridge = start(tls=certificates)
    replace()
    replace()
    last = wait_until(lambda: pids(bridge)[2:])[0]
    bridge.process.send_signal(signal.SIGHUP)
    wait_until(lambda: len(bridge.logged("certificate loaded")) == 4)
    os.kill(last, signal.SIGKILL)
    assert bridge.process.wait(TIMEOUT) == 1
    bridge.kill()

    bridge = start()
    replace()
    last = wait_until(lambda: pids(bridge)[1:])[0]
    bridge.kill()
    wait_until(lambda: is_gone(last))


def test_reload_says_when_there_is_no_bridge(bridge, try_reload):
    bridge.stop()
    failed = try_reload()
    assert (failed.returncode, "no bridge" in failed.stderr) == (1, True)


def test_upgrade_says_which_sandboxes_could_not(bridge, mock_guest, tmp_path):
    good, paused, old = bridge.create(), bridge.create(), bridge.register(mock_guest)
    mock_guest.control["/upgrade/binary"] = answer(status=404)
    assert paused.post("pause").status == 204
    done = bridge.command("upgrade", "--all", new_agent())
    said = dict(line.split("  ", 1) for line in done.stdout.splitlines())
    assert (done.returncode, "2 of 3" in done.stderr) == (1, True)
    assert said[good.id].startswith("upgraded to ")
    assert "paused" in said[paused.id] and "too old" in said[old.id]

    (tmp_path / "half").write_bytes(new_agent().read_bytes()[:100_000])
    done = bridge.command("upgrade", good.id, "nobody", tmp_path / "half")
    assert "truncated" in done.stdout and "not found" in done.stdout
    assert bridge.command("upgrade", new_agent()).returncode == 2
    assert bridge.command("upgrade", good.id, good.id, new_agent()).returncode == 0
    assert "not an ELF" in bridge.command("upgrade", "--all", __file__).stderr
    assert good.client.post("/upgrade/binary", b"x").status == 404
