"""A client or the bridge goes away at any moment, and leaves nothing behind."""

import contextlib
import http.client
import itertools
import select
import socket
import time

import pytest

from support.calls import FRAMES, leave
from support.connect import b64, chunk, frame, read_to_end, rpc_path, wait_until
from support.files import OCTETS, open_files
from support.holdings import connections_of, holdings, holdings_at_rest, wait_for_holdings


def stages(request):
    """(bytes sent, bytes of the answer read) for each point at which a client might leave."""
    head = request.index(b"\r\n\r\n") + 4
    sent = {0, head // 2, head, (head + len(request)) // 2, len(request) - 1, len(request)}
    return [(count, 0) for count in sorted(sent)] + [(len(request), 1)]


@pytest.mark.parametrize("route", ["direct", "bridge"])
def test_every_call_may_be_cut_at_each_stage(agent, start_bridge, calls_of, route):
    servers, client = [agent], agent.client
    if route == "bridge":
        servers.append(start_bridge())
        client = servers[1].register(agent).client
    calls = calls_of(client)
    assert calls.failures() == {}
    # The bridge keeps its connections for a moment.
    wait_until(lambda: route == "direct" or connections_of(servers[1]) == 0)
    before = [holdings_at_rest(server) for server in servers]

    for (name, request), abruptly in itertools.product(calls.requests.items(), (False, True)):
        for sent, read in stages(request):
            calls.prepare(name)
            sock = client.dial()
            sock.sendall(request[:sent])
            assert not read or sock.recv(read) == b"H", name
            leave(sock, abruptly)
        calls.hang_up_tunnels()

    assert client.get("/health").status == 204
    # Retry: an abandoned call may still be running, and undo what Calls.prepare did.
    wait_until(lambda: not calls.failures())
    assert calls.torn_files() == []
    for server, held in zip(servers, before, strict=True):
        wait_for_holdings(server, held)


@pytest.mark.parametrize("abruptly", [False, True])
@pytest.mark.parametrize("route", ["direct", "bridge"])
@pytest.mark.parametrize("chunked", [False, True])
def test_a_client_may_leave_while_its_streamed_input_is_blocked(
    agent, start_bridge, route, abruptly, chunked
):
    client = agent.client if route == "direct" else start_bridge().register(agent).client
    listeners = 2
    with client.start(["sleep", "300"], stdin=True) as deaf:
        start = frame({"start": {"process": {"pid": deaf.pid}}})
    body = start + frame({"data": {"input": {"stdin": b64(bytes(70_000))}}})  # Overfills a pipe.
    sock = client.dial()
    framing = {"Transfer-Encoding": "chunked"} if chunked else {"Content-Length": 1 << 20}
    sock.sendall(client.head("POST", rpc_path("StreamInput"), FRAMES | framing))
    sock.sendall(chunk(body) if chunked else body)
    wait_until(lambda: is_full(f"/proc/{deaf.pid}/fd/0"))
    leave(sock, abruptly)
    wait_until(lambda: holdings(agent)["socket"] == listeners)


@pytest.mark.parametrize("chunked", [False, True])
def test_a_whole_request_and_a_half_close_lose_nothing_however_slow_the_command(client, chunked):
    command = client.start("sleep 3; head -c 80000 | wc -c", stdin=True)
    piece = frame({"data": {"input": {"stdin": b64(bytes(80_000))}}})  # Overfills a pipe.
    body = frame({"start": {"process": {"pid": command.pid}}}) + piece
    rest = frame({"keepalive": {}})
    headers = FRAMES | {"Content-Length": len(body + rest)}
    if chunked:
        headers = FRAMES | {"Transfer-Encoding": "chunked"}
        body, rest = chunk(body), chunk(rest) + chunk(b"")
    with client.dial() as sock:
        sock.sendall(client.head("POST", rpc_path("StreamInput"), headers) + body)
        time.sleep(0.2)  # Only makes it likely that the rest is unread; either way must work.
        sock.sendall(rest)
        sock.shutdown(socket.SHUT_WR)
        assert command.wait().stdout == b"80000\n"


def is_full(pipe):
    with open(pipe, "wb", buffering=0) as end:
        return not select.select([], [end], [], 0)[1]


def test_a_bridge_that_is_killed_cuts_its_streams_and_loses_nothing(agent, start_bridge, tmp_path):
    flags = ("--state-dir", tmp_path / "state")
    bridge = start_bridge(*flags)
    sandbox = bridge.register(agent)
    client = sandbox.client.with_extensions()
    (files := tmp_path / "files").mkdir()
    (files / "kept").write_bytes(b"old")
    with (files / "large").open("wb") as large:
        large.truncate(1 << 30)

    with contextlib.ExitStack() as streams:
        command = streams.enter_context(client.start("echo one; read _; echo two", stdin=True))
        seen = command.read_until(lambda output: output.stdout)
        watch = streams.enter_context(client.stream("WatchDir", {"path": str(files)}))
        next(watch)
        download = streams.enter_context(
            client.open("GET", "/files", query={"path": files / "large"})
        )
        upload = streams.enter_context(client.dial())
        headers = OCTETS | {"Content-Length": 2 << 20}
        upload.sendall(client.head("POST", "/files", headers, {"path": files / "kept"}))
        upload.sendall(bytes(1 << 20))
        wait_until(lambda: any("deleted" in name for name in open_files(agent, files)))

        bridge.kill()
        for finish in (command.wait, watch.wait, download.rest):
            with pytest.raises((http.client.IncompleteRead, EOFError, ConnectionError)):
                finish()
        with contextlib.suppress(ConnectionError):
            assert read_to_end(upload) == b""

    assert agent.client.get("/health").status == 204
    wait_until(lambda: not open_files(agent, files) and holdings(agent)["watches"] == 0)
    assert (files / "kept").read_bytes() == b"old"
    client = sandbox.on(start_bridge(*flags)).client
    client.send_input(seen.pid, "\n")
    rest = client.stream("Connect", {"process": {"pid": seen.pid}, "offset": len(seen.stdout)})
    assert seen.stdout + rest.wait().stdout == b"one\ntwo\n"
