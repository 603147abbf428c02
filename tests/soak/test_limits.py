"""Each documented size and count, at its default: at or just below it, and far above.

The servers have 1 GiB of address space. The limits on time are tried, shortened, in tests/e2e.
"""

import contextlib
import gzip
import http.client
import itertools
import os
import subprocess
from collections import Counter

import pytest

from support.calls import JSON
from support.code import Context
from support.connect import RpcError, rpc_path, wait_until
from support.files import FORM, code_of, file_part, form, pull

MIB = 1 << 20
CAPPED = ["prlimit", f"--as={1 << 30}"]
pytestmark = pytest.mark.timeout(600)


def cost(server):
    return f"peak RSS {server.peak_rss() / MIB:.0f} MiB, {server.cpu_seconds():.1f} s of CPU"


@pytest.fixture
def agent(start_agent, figure):
    agent = start_agent(prefix=CAPPED)
    yield agent
    figure(cost(agent))
    wait_until(lambda: agent.client.get("/envs").status == 200)


@pytest.fixture
def bridge(start_bridge, figure):
    bridge = start_bridge(prefix=CAPPED)
    yield bridge
    figure(cost(bridge))
    wait_until(lambda: bridge.api.get("/v2/sandboxes").status == 200)


def gibibyte():
    return itertools.repeat(b" " * MIB, 1024)


def list_call(client, body, headers=None):
    return client.post(rpc_path("List"), body, headers=JSON | (headers or {}))


def launch(client, command, **fields):
    """Starts a command and leaves it."""
    with client.start(command, **fields) as stream:
        return stream.pid


def held_output(client, pid):
    request = {"process": {"pid": pid}, "offset": 0}
    return len(client.stream("Connect", request).wait().stdout)


def statuses_of_held_requests(client, path, count, sockets):
    """Asks on that many connections, and keeps open those that are served."""
    statuses = Counter()
    for _ in range(count):
        stream = client.open("GET", path)
        statuses[stream.rest().status] += 1
        sockets.callback(stream.close) if stream.status == 200 else stream.close()
    return statuses


def test_head_size(client):
    assert client.get("/envs", headers={"X-Padding": "x" * 65_300}).status == 200
    assert client.get("/envs", headers={"X-Padding": "x" * 64 * MIB}).status == 431


def test_message_size(client):
    assert list_call(client, b"{}".ljust(32 * MIB)).status == 200
    assert list_call(client, gibibyte()).status == 400
    bomb = gzip.compress(b" " * MIB) * 10_240
    assert list_call(client, bomb, {"Content-Encoding": "gzip"}).status == 400


def test_a_message_of_the_smallest_elements(client):
    for count, words in (((1 << 20) - 1, "argument list too long"), (8_000_000, "limit of")):
        with pytest.raises(RpcError, match=f"^invalid_argument: .*{words}"):
            client.run(["true", *[""] * count])


def test_json_depth(client):
    for depth, status in ((64, 200), (10_000_000, 400)):
        assert list_call(client, f'{{"a":{"[" * (depth - 1)}{"]" * (depth - 1)}}}').status == status


def test_init_size(client):
    assert client.post("/init", b"{}".ljust(MIB)).status == 204
    assert client.post("/init", gibibyte()).status == 413


def test_names(client, tmp_path):
    for field in ("tag", "requestId"):
        assert client.run("true", **{field: "x" * 1024}).exit_code == 0
        with pytest.raises(RpcError, match="^invalid_argument: .*1024"):
            client.run("true", **{field: "x" * 16 * MIB})
    for size, status in ((4000, 200), (60_000, 400)):
        headers = {f"X-Metadata-k{number}": "x" * 980 for number in range(size // 1000)}
        assert client.upload(tmp_path / "file", b"", headers).status == status


def test_output_of_run(client):
    for size in (32 * MIB, 1 << 30):
        answer = client.post("/run", json={"cmd": "sh", "args": ["-c", f"yes | head -c {size}"]})
        result = answer.json()
        assert len(result["stdout"]) == 32 * MIB and bool(result.get("error")) == (size > 32 * MIB)


def test_connections(client):
    with contextlib.ExitStack() as sockets:
        assert statuses_of_held_requests(client, "/envs", 8192, sockets) == {200: 8192}
        assert statuses_of_held_requests(client, "/envs", 20_000, sockets) == {429: 20_000}
        assert client.get("/health").status == 204


def test_commands(client):
    for _ in range(4096):
        launch(client, ["sleep", "600"])
    assert {client.post("/run", json={"cmd": "true"}).status for _ in range(10_000)} == {429}


def test_ended_commands(client):
    def is_remembered(number):
        with contextlib.suppress(RpcError):
            return client.stream("Connect", {"process": {"tag": str(number)}}).wait().end
        return False

    for number in range(5000):
        client.run(["true"], tag=str(number))
    assert list(filter(is_remembered, range(5000))) == list(range(5000 - 1024, 5000))


def test_command_output(client):
    for size in (MIB, 1 << 30):
        pid = launch(client, f"read _; head -c {size} /dev/zero", stdin=True)
        client.send_input(pid, "\n")
        wait_until(lambda: not client.call("List"), timeout=300)
        assert MIB <= held_output(client, pid) < MIB * 1.1


def test_held_output(client):
    for count, least in ((15, 15 * MIB), (200, 14 * MIB)):
        pids = [client.run(["head", "-c", MIB, "/dev/zero"]).pid for _ in range(count)]
        assert least <= sum(held_output(client, pid) for pid in pids) <= 16 * MIB


def test_contexts(client):
    def create():
        return client.post("/contexts", json={"language": "bash"}).status

    assert {create() for _ in range(256)} == {200}
    assert {create() for _ in range(2560)} == {429}


def test_result_size(client):
    python = Context(client, language="python")
    assert len(python("'x' * (31 << 20)").text) >= 31 * MIB
    assert python("'x' * (128 << 20)").error["name"] == "ResultTooLarge"


def test_watchers(client, tmp_path):
    codes = [code_of(client, "CreateWatcher", path=tmp_path) for _ in range(10_240)]
    assert set(codes[:1024]) == {"ok"} and set(codes[1024:]) == {"resource_exhausted"}


def test_watcher_events(client, tmp_path):
    files = [tmp_path / "a", tmp_path / "b"]  # The kernel merges an event with its like.
    for file in files:
        file.touch()
    watcher, pacer = (client.call("CreateWatcher", {"path": str(tmp_path)}) for _ in range(2))

    def change(count):
        for number in range(count):
            files[number % 2].chmod(0o600)
            if number % 4096 == 0:  # So that the kernel's own queue does not overflow first.
                client.call("GetWatcherEvents", pacer)

    change(65_500)
    assert len(client.call("GetWatcherEvents", watcher)["events"]) == 65_500
    change(655_000)
    with pytest.raises(RpcError, match="max-watcher-events"):
        for _ in range(2):
            client.call("GetWatcherEvents", watcher)


def test_listing_entries(client, tmp_path):
    def add(numbers):
        for number in numbers:
            os.link(f"{tmp_path}/0", f"{tmp_path}/{number}")

    (tmp_path / "0").touch()
    add(range(1, 1_000_000))
    with client.open("POST", rpc_path("ListDir"), json={"path": str(tmp_path)}) as answer:
        pieces = iter(lambda: answer.response.read(MIB), b"")
        assert sum(piece.count(b"}") for piece in pieces) == 1_000_000 + 1
    add(range(1_000_000, 3_000_000))
    assert code_of(client, "ListDir", path=tmp_path) == "resource_exhausted"
    assert code_of(client, "Remove", path=tmp_path) == "ok"


def test_files_in_a_form(client, tmp_path):
    for count, status in ((100_000, 200), (1_000_000, 429)):
        body = form(*(file_part(f"{tmp_path}/{number}", b"") for number in range(count)))
        assert client.post("/files", body, headers=FORM).status == status


def test_tree_depth(client, tmp_path):
    def make(top, depth):
        top.mkdir()
        level = os.open(top, os.O_PATH)
        for _ in range(depth):
            os.mkdir("d", dir_fd=level)
            level, above = os.open("d", os.O_PATH, dir_fd=level), level
            os.close(above)
        os.close(level)
        return top

    def codes(top):
        calls = {"ListDir": {"depth": 100_000}, "CreateWatcher": {"recursive": True}, "Remove": {}}
        return {code_of(client, method, path=top, **fields) for method, fields in calls.items()}

    try:
        shallow, deep = make(tmp_path / "shallow", 2000), make(tmp_path / "deep", 20_000)
        assert pull(client, shallow).status == 200 and codes(shallow) == {"ok"}
        with pytest.raises(http.client.IncompleteRead):
            pull(client, deep)
        assert codes(deep) == {"failed_precondition"}
    finally:
        subprocess.run(["rm", "-r", tmp_path], check=True)  # Python's own removal recurses.


def test_sandboxes_of_a_bridge(start_agent, bridge):
    guest = start_agent()
    statuses = [
        bridge.put(f"s{number}", guest.address, accessToken=guest.token).status
        for number in range(12_000)
    ]
    assert set(statuses[:4096]) == {201} and set(statuses[4096:]) == {429}


def test_connections_of_a_bridge(bridge):
    with contextlib.ExitStack() as sockets:
        for count, status in ((16_384, 200), (20_000, 429)):
            statuses = statuses_of_held_requests(bridge.api, "/sandboxes", count, sockets)
            assert statuses == {status: count}


def test_open_requests_to_a_sandbox(start_agent, bridge):
    client = bridge.register(start_agent()).client
    request = {"process": {"pid": launch(client, ["sleep", "600"])}}
    wait_until(lambda: bridge.metric("open_requests") == 0)
    with contextlib.ExitStack() as streams:
        assert all(streams.enter_context(client.stream("Connect", request)).pid for _ in range(512))
        assert {client.get("/envs").status for _ in range(5120)} == {429}
