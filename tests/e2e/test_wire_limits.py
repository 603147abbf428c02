"""Past a limit the answer is immediate, names the limit, and the agent goes on serving."""

import contextlib
import gzip
import json
import select
import struct

import pytest

from support.agent import ROOT, SANITIZED
from support.connect import Client, RpcError, read_response, read_to_end, rpc_path, wait_until

MIB = 1 << 20
JSON = {"Content-Type": "application/json"}


def padded(size):
    return b"{}".ljust(size)


def list_call(client, body, headers=None):
    return client.post(rpc_path("List"), body, headers=JSON | (headers or {}))


def is_closed(sock):
    with contextlib.suppress(ConnectionResetError):
        read_to_end(sock)
    return True


def test_capabilities_report_the_limits_in_force(start_agent):
    client = start_agent("--max-watchers", "7", env={"ENVD_MAX_HEAD_TIME": "2s"}).client
    expected = {
        "max-head-size": 64 << 10,
        "max-head-time": 2000,
        "max-message-size": 32 * MIB,
        "max-json-depth": 64,
        "max-init-size": MIB,
        "max-strangers": 1024,
        "max-stranger-memory": 4 * MIB,
        "max-connections": 8192,
        "max-commands": 4096,
        "max-watchers": 7,
        "max-watcher-events": 65536,
        "max-listing-entries": 1_000_000,
        "max-held-output": 16 * MIB,
        "max-ended-commands": 1024,
    }
    assert expected.items() <= client.get("/capabilities").json()["limits"].items()


def test_the_limits_table_in_the_docs_has_every_limit(client):
    page = (ROOT / "docs/protocol.md").read_text()
    assert [n for n in client.get("/capabilities").json()["limits"] if f"`--{n}`" not in page] == []


def test_head_size(client):
    assert client.get("/envs", headers={"X-Padding": "x" * 60_000}).status == 200
    for status, oversized in (
        (431, {"headers": {"X-Padding": "x" * 70_000}}),
        (431, {"headers": {f"X-{n}": "x" for n in range(20_000)}}),
        (414, {"query": {"padding": "x" * 70_000}}),
    ):
        response = client.get("/envs", **oversized)
        assert response.status == status and "65536" in response.text


def test_head_time(start_agent):
    client = start_agent("--max-head-time", "2s").client
    with client.dial() as silent, client.dial() as slow:
        slow.sendall(b"GET /health HTTP/1.1\r\nHost: ")
        assert read_response(slow).status == 408
        assert is_closed(silent)


def test_head_time_does_not_cut_an_idle_connection_or_a_long_call(start_agent):
    client = start_agent("--max-head-time", "1s").client
    with client.dial() as idle:
        idle.sendall(client.head("GET", "/envs"))
        assert read_response(idle).status == 200
        assert client.run("sleep 1.2").exit_code == 0
        idle.sendall(client.head("GET", "/envs"))
        assert read_response(idle).status == 200


def test_idle_time(start_agent):
    client = start_agent("--max-idle-time", "200ms").client
    with client.dial() as idle:
        idle.sendall(client.head("GET", "/envs"))
        assert read_response(idle).status == 200
        assert is_closed(idle)


def test_message_size_however_the_message_comes(start_agent):
    client = start_agent("--max-message-size", "1000").client
    for size, status in ((1000, 200), (1001, 400)):
        for response in (
            list_call(client, padded(size)),
            list_call(client, iter([padded(size)[:600], padded(size)[600:]])),
            list_call(client, gzip.compress(padded(size)), {"Content-Encoding": "gzip"}),
        ):
            assert response.status == status
            assert status == 200 or "1000" in response.error().message

    streamed = {"Content-Type": "application/connect+json"}
    for body in (struct.pack(">BI", 0, 1001) + padded(1001), padded(1001)):
        with pytest.raises(RpcError, match="^invalid_argument: .*1000"):
            client.open("POST", rpc_path("Start"), body, headers=streamed).wait()
    assert client.post("/run", padded(1001)).status == 413


def test_a_declared_size_is_refused_before_the_body_comes(client):
    with client.dial() as sock:
        sock.sendall(client.head("POST", rpc_path("List"), JSON | {"Content-Length": 32 * MIB + 1}))
        assert read_response(sock).error().code == "invalid_argument"


def test_a_gzip_bomb_stops_at_the_limit(start_agent):
    agent = start_agent("--max-message-size", "2M")
    bomb = gzip.compress(padded(MIB)) * 1024
    assert list_call(agent.client, bomb, {"Content-Encoding": "gzip"}).status == 400
    assert SANITIZED or agent.peak_rss() < 64 * MIB


def test_an_uploader_that_reads_only_after_sending_still_gets_an_early_error(agent):
    unauthenticated, body = Client(agent.address), bytes(8 * MIB)
    with unauthenticated.dial() as sock:
        sock.sendall(unauthenticated.head("POST", "/files", {"Content-Length": len(body)}) + body)
        assert read_response(sock).status == 401


def test_json_depth(client):
    def nested(depth):
        return '{"unknown":' + "[" * (depth - 1) + "]" * (depth - 1) + "}"

    assert list_call(client, nested(64)).status == 200
    error = list_call(client, nested(65)).error()
    assert error.code == "invalid_argument" and "64" in error.message


def test_init_size(client):
    body = json.dumps({"accessToken": client.token}).encode()
    assert client.post("/init", body.ljust(MIB)).status == 204
    response = client.post("/init", body.ljust(MIB + 1))
    assert response.status == 413 and str(MIB) in response.text


def test_the_oldest_unauthenticated_connection_is_evicted_and_authenticated_ones_stay(start_agent):
    client = start_agent("--max-strangers", "4").client
    with contextlib.ExitStack() as sockets:
        cat = sockets.enter_context(client.start("head -c 1", stdin=True))
        connections = [sockets.enter_context(client.dial()) for _ in range(8)]
        assert all(map(is_closed, connections[:4]))
        connections[-1].sendall(client.head("GET", "/health"))
        assert read_response(connections[-1]).status == 204
        client.send_input(cat.pid, "x")
        assert cat.wait().stdout == b"x"


def test_unauthenticated_connections_share_one_memory_budget(agent):
    unauthenticated = Client(agent.address)
    unfinished = unauthenticated.head("POST", "/init", {"Content-Length": MIB}) + padded(MIB - 1)
    before = agent.rss()
    with contextlib.ExitStack() as sockets:
        connections = [sockets.enter_context(unauthenticated.dial()) for _ in range(48)]
        for sock in connections:
            with contextlib.suppress(ConnectionError):
                sock.sendall(unfinished)
        wait_until(lambda: len(select.select(connections, [], [], 0)[0]) >= 44, what="most to go")
        assert agent.client.run("printf x").stdout == b"x"
    assert SANITIZED or agent.peak_rss() - before < 16 * MIB


def test_connections(start_agent):
    client = start_agent("--max-connections", "3").client
    with contextlib.ExitStack() as streams:
        assert all(streams.enter_context(client.start("sleep 300")).pid for _ in range(3))
        response = client.get("/envs")
        assert response.status == 429 and "3" in response.text
    wait_until(lambda: client.get("/envs").status == 200)


def test_commands(start_agent):
    client = start_agent("--max-commands", "1").client
    first = client.start("sleep 300")
    pid = first.pid
    with pytest.raises(RpcError, match="^resource_exhausted: .*1"):
        client.run("true")
    assert client.post("/run", json={"cmd": "true"}).status == 429
    client.send_signal(pid)
    first.wait()
    assert client.run("true").exit_code == 0
