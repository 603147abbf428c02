"""The machine runs out of something: the error says what, /health answers, and all recovers."""

import contextlib
import os
import resource
import secrets
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest

from support.agent import ENVD
from support.calls import LARGE
from support.connect import RpcError, read_response, wait_until
from support.files import after_mounting, as_seen_by, code_of, compose, names_in, push, tar
from support.holdings import connections_of, holdings_at_rest, wait_for_holdings
from support.namespaces import needs_root

STARTS = {"Start", "Start with output", "Start on a terminal", "run"}
BEHIND_A_PIPE = ["bash", "-c", 'exec "$@" 2> >(exec cat >&2)', "bash"]


@contextlib.contextmanager
def descriptors_left(server, count):
    """Lowers the limit of a running server, so that it can open this many more."""
    used = set(map(int, os.listdir(f"/proc/{server.pid}/fd")))
    free = [number for number in range(max(used) + count + 2) if number not in used]
    before = resource.prlimit(server.pid, resource.RLIMIT_NOFILE)
    resource.prlimit(server.pid, resource.RLIMIT_NOFILE, (free[count], before[1]))
    try:
        yield
    finally:
        resource.prlimit(server.pid, resource.RLIMIT_NOFILE, before)


def test_every_call_may_run_out_of_descriptors_at_each_step(agent, calls_of):
    calls = calls_of(agent.client)
    assert calls.failures() == {}
    before = holdings_at_rest(agent)
    failing, ever_failed = list(calls.requests), set()
    for left in range(20):
        with descriptors_left(agent, left):
            failures = calls.failures(failing)
            assert agent.client.get("/health").status == 204
        for name, error in failures.items():
            if error.code != "cut":  # A response that has begun can only be cut short.
                assert error.code in ("resource_exhausted", 429), (name, error)
                assert "too many open files" in error.message, (name, error)
        ever_failed |= failures.keys()
        if not (failing := list(failures)):
            break
    assert not failing and ever_failed >= STARTS | {"upload", "pull", "ListDir", "tunnel"}
    assert calls.failures() == {} and calls.torn_files() == []
    wait_for_holdings(agent, before)


def test_with_no_descriptors_left_a_command_can_still_be_killed(agent):
    client = agent.client
    sleeper = client.start(["sleep", "300"])
    pid = sleeper.pid
    with descriptors_left(agent, 0), contextlib.ExitStack() as kept:
        for _ in range(10):  # Keep-alive clients must not tie up the spare descriptors.
            sock = kept.enter_context(client.dial())
            sock.sendall(client.head("GET", "/envs"))
            assert read_response(sock).status == 200
        assert client.get("/health").status == 204
        client.send_signal(pid)
        assert sleeper.wait().exit_code == -1


def test_streams_cannot_keep_the_last_descriptors(agent):
    client = agent.client
    with client.start(["sleep", "300"]) as sleeper, contextlib.ExitStack() as kept:
        selector = {"process": {"pid": sleeper.pid}}
        with descriptors_left(agent, 0):
            for _ in range(4):
                next(kept.enter_context(client.stream("Connect", selector)))
            assert client.get("/health").status == 204


def test_a_bridge_may_run_out_of_descriptors(agent, start_bridge, tmp_path):
    bridge = start_bridge("--guest-timeout", "1s", "--state-dir", tmp_path)
    sandbox = bridge.register(agent)
    wait_until(lambda: connections_of(bridge) == 0)  # Closing them later would free descriptors.
    with descriptors_left(bridge, 0):
        assert bridge.anonymous.get("/health").status < 300
        assert "too many open files" in sandbox.client.get("/envs").text
        assert "too many open files" in sandbox.post("timeout", timeout=600).text
        assert bridge.ids() == [sandbox.id]
    assert sandbox.client.run("printf x").stdout == b"x"
    assert sandbox.post("timeout", timeout=600).status == 204


@pytest.fixture
def lone_user():
    """A uid that has no other process, and a directory of its own with the agent in it."""
    uid = 100_000 + secrets.randbelow(100_000)
    with tempfile.TemporaryDirectory() as directory:
        shutil.copy(ENVD, directory)
        yield uid, Path(directory)


@contextlib.contextmanager
def forks_failing(agent, uid):
    def set_limit(value):
        command = ["prlimit", f"--pid={agent.pid}", f"--nproc={value}:"]
        subprocess.run(command, user=uid, group=uid, check=True)

    set_limit(1)
    try:
        yield
    finally:
        set_limit(resource.getrlimit(resource.RLIMIT_NPROC)[0])


@needs_root
def test_while_fork_fails_only_new_commands_do(lone_user, start_agent, calls_of):
    uid, top = lone_user
    top.chmod(0o777)
    agent = start_agent(binary=top / "envd", user=uid, group=uid, cwd="/")
    assert agent.client.post("/init", json={"defaultWorkdir": "/"}).status == 204
    calls = calls_of(agent.client, top)
    (top / "out").chmod(0o777)
    names = calls.requests.keys() - {"Remove"}  # The directory to remove belongs to root.
    assert calls.failures(names) == {}
    with (top / "sparse").open("wb") as sparse:
        sparse.truncate(1 << 30)
    # This download's file is closed on the thread pool, which by then cannot start a thread.
    download = agent.client.open("GET", "/files", query={"path": top / "sparse"})
    holdings_at_rest(agent)

    with forks_failing(agent, uid):
        download.reset()
        failures = calls.failures(names)
        assert agent.client.get("/health").status == 204
    assert failures.keys() == STARTS
    for error in failures.values():
        assert error.code in ("resource_exhausted", 429) and "create a process" in error.message
    assert calls.failures(names) == {}


@pytest.mark.parametrize("full_of", ["bytes", "inodes"])
def test_each_way_of_writing_tells_of_a_full_disk(start_agent, tmp_path, full_of):
    (disk := tmp_path / "disk").mkdir()
    agent = start_agent(prefix=after_mounting(f"mount -t tmpfs -o size=4M,nr_inodes=20 x {disk}"))
    client, seen = agent.client, as_seen_by(agent, disk)
    (part := tmp_path / "part").write_bytes(LARGE)
    writers = [
        lambda: client.upload(disk / "a/upload", LARGE),
        lambda: client.post("/file", LARGE, query={"path": disk / "file"}),
        lambda: client.post(
            "/files/batch", json={"files": [{"path": f"{disk}/b", "content": "b"}]}
        ),
        lambda: push(client, disk, tar(("pushed", LARGE))),
        lambda: compose(client, [part], disk / "joined"),
    ]
    with pytest.raises(OSError, match="No space"):
        for number in range(20):
            (seen / f"filler{number}").write_bytes(bytes(5 << 20 if full_of == "bytes" else 0))
    fillers = names_in(seen)

    for write in writers:
        answer = write()
        assert answer.status == 507 and "no space left" in answer.text, answer
    assert names_in(seen) == fillers and part.exists()
    assert client.get("/health").status == 204
    assert client.run(["rm", *fillers], cwd=disk).exit_code == 0
    assert [write().status // 100 for write in writers] == [2] * len(writers)


def test_inotify_watches_may_run_out(start_agent, tmp_path):
    # The setting belongs to the new user namespace.
    script = 'echo 8 > /proc/sys/user/max_inotify_watches && exec "$@"'
    agent = start_agent(prefix=["unshare", "--map-root-user", "sh", "-c", script, "sh"])
    client, watch = agent.client, {"path": str(tmp_path), "recursive": True}
    directories = [tmp_path / str(number) for number in range(8)]

    with client.stream("WatchDir", watch) as growing:
        next(growing)
        for directory in directories:
            directory.mkdir()
        with pytest.raises(RpcError, match="^resource_exhausted: .*max_user_watches"):
            list(growing)
    with pytest.raises(RpcError, match="^resource_exhausted: .*max_user_watches"):
        client.call("CreateWatcher", watch)
    assert client.get("/health").status == 204

    # The tree now needs all eight watches, so this works only if the failures leaked none.
    directories.pop().rmdir()
    wait_until(lambda: code_of(client, "CreateWatcher", **watch) == "ok")


@pytest.mark.parametrize("kind", ["agent", "bridge"])
def test_a_log_that_nobody_reads_holds_up_nothing(start_agent, start_bridge, kind):
    server = (start_agent if kind == "agent" else start_bridge)("--verbose", prefix=BEHIND_A_PIPE)
    client = server.client if kind == "agent" else server.api
    [reader] = server.children()
    os.kill(reader, signal.SIGSTOP)
    try:
        for _ in range(400):  # Twice what the pipe and the queue hold.
            assert client.get("/" + "x" * 1000).status == 404
        assert client.get("/health").status < 300
    finally:
        os.kill(reader, signal.SIGCONT)

    def loss_is_admitted():
        client.get("/again")
        return any(entry.get("lines_dropped_before") for entry in server.logged())

    wait_until(loss_is_admitted)
