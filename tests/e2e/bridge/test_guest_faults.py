"""Guests and VMM sockets that are late, fragile, silent or hostile. All are mocks."""

import contextlib
import http.client
import select
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.agent import SANITIZED
from support.connect import END_OF_STREAM, chunk, frame, read_to_end, wait_until
from support.mock_guest import CHUNKED, CUT, NO_CONTENT, answer, echo


@pytest.fixture
def firecracker(start_mock_guest):
    return start_mock_guest(firecracker=True)


def test_a_socket_that_appears_late_refuses_and_then_sends_all_at_once(bridge, start_mock_guest):
    guest = start_mock_guest(firecracker=True, listening=False)
    ready_at = time.monotonic() + 3

    def refuse_then_hurry(peer):
        if time.monotonic() >= ready_at:
            peer.send(b"OK 1073741824\n" + NO_CONTENT)
            guest.requests.append(peer.read_request())
            peer.read_body(guest.requests[-1])
        return False

    guest.handshake = refuse_then_hurry
    threading.Timer(1, guest.listen).start()
    sandbox = bridge.register(guest)
    wait_until(lambda: not guest.peers)
    assert [request.target for request in guest.requests].count("/init") == 1

    # The same refusals, now that the sandbox is registered.
    ready_at = time.monotonic() + 0.5
    assert sandbox.client.post("/once", b"x").status == 204
    wait_until(lambda: not guest.peers)
    assert [request.target for request in guest.requests].count("/once") == 1


@pytest.mark.parametrize("port", [49983, 8080])
def test_a_half_close_is_never_sent_before_the_reply(bridge, firecracker, port):
    def reply_unless_half_closed(peer, request):
        body = peer.read_body(request)
        peer.sock.settimeout(0.2)
        with contextlib.suppress(TimeoutError):
            if peer.sock.recv(1, socket.MSG_PEEK) == b"":
                return True
        peer.sock.settimeout(None)
        peer.send(answer(body))

    firecracker.handler = reply_unless_half_closed
    client = bridge.register(firecracker).port(port)
    assert client.post("/", b"sized", headers={"Connection": "close"}).body == b"sized"
    assert client.post("/", iter([b"chunked"])).body == b"chunked"


def test_connections_are_reused_until_a_snapshot_resets_them(bridge, firecracker):
    client = bridge.register(firecracker).client
    for number in range(20):
        if number % 5 == 0:
            firecracker.reset()
        assert client.post(f"/{number}", b"x").status == 200
    assert [request.target for request in firecracker.requests] == [f"/{n}" for n in range(20)]
    assert firecracker.connections < 15


def test_streams_that_a_snapshot_kills_in_silence_are_cut(mock_launcher, start_bridge, firecracker):
    mock_launcher.prints("create", address=firecracker.address)
    bridge = start_bridge(launcher=mock_launcher)
    sandbox = bridge.create()
    firecracker.handler = lambda peer, request: peer.send(CHUNKED) or peer.wait_for_close()
    for snapshot in (
        lambda: sandbox.post("snapshots"),
        lambda: bridge.register(firecracker, sandbox.id, resetConnections=True),
    ):
        with sandbox.client.open("GET", "/") as stream, pytest.raises(CUT):
            snapshot()
            stream.rest()
        assert sandbox.client.get("/health").status == 204


@pytest.mark.parametrize("method", ["GET", "POST"])
def test_a_request_that_may_have_run_is_not_sent_again(bridge, firecracker, method):
    client = bridge.register(firecracker).client
    assert client.get("/warm").status == 200
    firecracker.handler = lambda peer, request: True
    failed = client.request(method, "/once")
    assert failed.status == 502 and "port is not open" in failed.json()["message"]
    assert [request.target for request in firecracker.requests] == ["/warm", "/once"]


def test_silence_fails_within_a_bound_and_names_the_stage(start_bridge, firecracker):
    bridge = start_bridge("--guest-timeout", "3s")
    sandbox = bridge.register(firecracker)

    def stage_of(failed, status=502):
        assert failed.status == status, failed
        return failed.json()["message"]

    firecracker.control["/tunnel"] = firecracker.control["/health"] = b""
    firecracker.handler = lambda peer, request: peer.wait_for_close()
    with ThreadPoolExecutor() as pool:
        to_port = pool.submit(sandbox.port(80).get, "/")
        assert "waiting for the answer" in stage_of(sandbox.client.post("/once"))
        assert "opening the tunnel" in stage_of(to_port.result())
    assert [request.target for request in firecracker.requests] == ["/once"]

    firecracker.handshake = lambda peer: peer.wait_for_close() or False
    assert "handshake" in stage_of(sandbox.client.post("/never"))
    assert "handshake" in stage_of(bridge.put("new", firecracker.address, readyTimeoutMs=300), 504)


def test_a_slow_answer_is_awaited_while_the_agent_lives(start_bridge, firecracker):
    sandbox = start_bridge("--guest-timeout", "2s").register(firecracker)

    def after_three_probes(peer, request):
        before = len(firecracker.control_requests)
        wait_until(lambda: len(firecracker.control_requests) >= before + 3)
        echo(peer, request)

    firecracker.handler = after_three_probes
    assert sandbox.client.post("/", b"late").body == b"late"


def endless(start, piece):
    def send(peer, request):
        peer.send(start)
        for _ in range((64 << 20) // len(piece)):
            peer.send(piece)

    return send


def says(data):
    return lambda peer, request: peer.send(data)


BAD_HEADS = {
    "endless headers": endless(b"HTTP/1.1 200 OK\r\n", b"X: y\r\n" * 4096),
    "endless line": endless(b"HTTP/1.1 200 OK\r\nX: ", b"y" * 65536),
    "endless interim answers": endless(b"HTTP/1.1 102 X\r\n\r\n", b"HTTP/1.1 102 X\r\n\r\n" * 999),
    "not HTTP": says(b"SSH-2.0-OpenSSH\r\n\r\n"),
    "two lengths": says(answer(headers=["Content-Length: 9"])),
    "length and chunks": says(answer(headers=["Transfer-Encoding: chunked"])),
    "another protocol that then waits": says(b"+OK ready"),
    "two lengths, in LF lines": says(b"HTTP/1.1 200\nContent-Length: 1\nContent-Length: 2\n\nok"),
    "space after Content-Length": says(b"HTTP/1.1 200\nContent-Length : 2\n\nok"),
    "space after Transfer-Encoding": says(b"HTTP/1.1 200\nTransfer-Encoding : chunked\n\n"),
    "four digits": says(b"HTTP/1.1 2000\n\n"),
    "endless headers, in LF lines": endless(b"HTTP/1.1 200\n", b"X: y\n" * 4096),
    "bare CR in a header": says(answer(headers=["X: a\rSet-Cookie: b=c"])),
    "upgrade unasked": says(b"HTTP/1.1 101 X\r\nConnection: Upgrade\r\nUpgrade: x\r\n\r\n"),
}
BAD_BODIES = {
    "bad chunk size": says(CHUNKED + chunk(b"ok") + b"zz\r\n"),
    "chunks in LF lines": says(CHUNKED + b"2\nok\n0\n\n"),
    "last chunk in LF lines": says(CHUNKED + b"0\n\n"),
    "LF in a chunk extension": says(CHUNKED + b'2;a="\n"\r\nok\r\n0\r\n\r\n'),
    "overlong chunk": says(CHUNKED + b"2\r\ntoo long\r\n0\r\n\r\n"),
    "huge chunk size": says(CHUNKED + b"f" * 40 + b"\r\n"),
    "endless chunk extension": endless(CHUNKED + b"1;", b"x" * 65536),
    "endless trailers": endless(CHUNKED + b"0\r\n", b"X: y\r\n" * 4096),
    "short body": lambda peer, request: peer.send(answer(b"whole")[:-2]) or True,
}


@pytest.mark.parametrize("port", [49983, 8080])
def test_a_hostile_guest_harms_no_other(bridge, start_mock_guest, port):
    hostile = start_mock_guest()
    client, neighbour = bridge.register(hostile).port(port), bridge.register(start_mock_guest())
    descriptors, memory = bridge.fd_count(), bridge.peak_rss()
    for name, hostile.handler in (BAD_HEADS | BAD_BODIES).items():
        try:
            assert client.get("/").status == 502, name
        except CUT:
            assert name in BAD_BODIES
        assert neighbour.client.post("/", name).text == name
    wait_until(lambda: bridge.fd_count() <= descriptors, what="connections to be dropped")
    assert SANITIZED or bridge.peak_rss() - memory < 8 << 20


SLOPPY = {
    "no reason": b"HTTP/1.1 200\r\nX-A: 1\r\nContent-Length: 3\r\n\r\no\nk",
    "LF": b"HTTP/1.1 200 OK\nX-A: 1\nContent-Length: 3\n\no\nk",
    "both, until the close": b"HTTP/1.0 200\nX-A: 1\n\no\nk",
    "mixed, after an interim answer": b"HTTP/1.1 100\n\nHTTP/1.1 200\r\nX-A: 1\n\r\no\nk",
    "LF before chunks": b"HTTP/1.1 200\nX-A: 1\nTransfer-Encoding: chunked\n\n"
    + (chunk(b"o\nk") + chunk(b"")),
    "space before a colon": b"HTTP/1.1 200 OK\r\nX-A \t: 1\r\n\r\no\nk",
    "folded": b"HTTP/1.1 200 OK\nX-A:\n 1\n\no\nk",
}


@pytest.mark.parametrize("said", SLOPPY.values(), ids=SLOPPY)
def test_a_sloppy_head_reaches_the_client_in_strict_form(bridge, start_mock_guest, said):
    def say_and_end(peer, request):
        peer.send(said)
        peer.sock.sendall(frame(b"", END_OF_STREAM))

    client = bridge.register(start_mock_guest(say_and_end)).port(80)
    got = client.get("/")
    assert (got.status, got.headers["X-A"], got.body) == (200, "1", b"o\nk")
    with client.dial() as sock:
        sock.sendall(client.head("GET", "/", {"Connection": "close"}))
        head = read_to_end(sock).partition(b"\r\n\r\n")[0]
    assert head.startswith(b"HTTP/1.1 200 OK\r\n") and b"\n" not in head.replace(b"\r\n", b"")


@pytest.mark.parametrize("frames", [b"\x07\0\0\0\1x", b"\0\xff\xff\xff\xffx", b"\0\0"])
def test_bad_tunnel_frames_are_a_502(bridge, start_mock_guest, frames):
    guest = start_mock_guest(lambda peer, request: peer.sock.sendall(frames) or True)
    assert bridge.register(guest).port(80).get("/").status == 502


def test_an_upgrade_that_names_no_protocol_is_a_502(bridge, start_mock_guest):
    client = bridge.register(start_mock_guest(says(b"HTTP/1.1 101 X\r\n\r\n"))).port(80)
    failed = client.get("/", headers={"Connection": "Upgrade", "Upgrade": "websocket"})
    assert failed.status == 502 and "names no protocol" in failed.text


def test_an_extra_response_reaches_no_client(bridge, start_mock_guest):
    guest = start_mock_guest(says(answer(b"first") + answer(b"forged")))
    hostile, neighbour = bridge.register(guest), bridge.register(start_mock_guest())
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", bridge.port)) as shared:
        for sandbox, expected in [(hostile, b"first"), (neighbour, b"own"), (hostile, b"first")]:
            shared.request("POST", f"/49983-{sandbox.id}/", b"own")
            assert shared.getresponse().read() == expected


def test_a_silent_guest_and_a_stalled_client_hold_up_nobody(bridge, start_mock_guest):
    silent = bridge.register(start_mock_guest(lambda peer, request: peer.wait_for_close()))
    loud = bridge.register(start_mock_guest(endless(CHUNKED, chunk(bytes(65536)))))
    neighbour = bridge.register(start_mock_guest())
    memory = bridge.peak_rss()
    with contextlib.ExitStack() as sockets:
        for sandbox in [silent] * 20 + [loud] * 4:
            sockets.enter_context(sandbox.client.dial()).sendall(sandbox.client.head("GET", "/"))
        wait_until(lambda: bridge.metric("open_requests") == 24)
        for _ in range(20):
            assert neighbour.client.post("/", b"x").body == b"x"
        assert SANITIZED or bridge.peak_rss() - memory < 8 << 20


def test_an_endless_answer_to_init_registers_nothing(bridge, start_mock_guest):
    guest = start_mock_guest(endless(CHUNKED, chunk(bytes(65536))))
    del guest.control["/init"]
    assert bridge.put("box", guest.address, readyTimeoutMs=200).status == 504
    assert bridge.ids() == []


def test_a_dropped_connection_is_shut_down_and_drained_before_it_is_closed(bridge, firecracker):
    """Some vsock devices never tell the guest of a close that leaves data unread."""
    outcome = []

    def write_after_end_of_file(peer, request):
        peer.send(CHUNKED)
        peer.wait_for_close()
        try:
            peer.send(chunk(bytes(1 << 19)))
            outcome.append("drained")
        except OSError as error:
            outcome.append(error)

    firecracker.handler = write_after_end_of_file
    bridge.register(firecracker).client.open("GET", "/").close()
    assert wait_until(lambda: outcome) == ["drained"]


def test_a_dial_is_never_closed_between_connect_and_ok(start_bridge, firecracker):
    """Holds whether the caller disconnects, the dial times out, or the sandbox ends."""
    bridge = start_bridge("--guest-timeout", "1s")
    sandbox = bridge.register(firecracker)
    dials, proceed = [], threading.Event()
    firecracker.handshake = lambda peer: dials.append(peer) or proceed.wait(60)

    with sandbox.client.dial() as leaving:
        leaving.sendall(sandbox.client.head("GET", "/health"))
        wait_until(lambda: dials)
    assert sandbox.client.get("/health").status == 502
    assert sandbox.kill().status == 204
    closed, _, _ = select.select([peer.sock for peer in dials], [], [], 0)
    proceed.set()
    assert len(dials) >= 2 and closed == []


def test_a_guest_whose_agent_is_silent_can_still_be_saved(mock_launcher, start_bridge, mock_guest):
    bridge = start_bridge("--guest-timeout", "1s", launcher=mock_launcher)
    sandbox = bridge.create()
    mock_guest.control["/freeze"] = b""
    assert sandbox.post("snapshots").status == 201
    assert bridge.logged("the agent did not freeze its workload")


@pytest.mark.parametrize("tls", [False, True], ids=["plain", "TLS"])
def test_an_upload_that_nobody_reads_ends_when_its_client_leaves(
    start_bridge, certificates, firecracker, tls
):
    bridge = start_bridge("--guest-timeout", "1h", tls=certificates if tls else None)
    client = bridge.register(firecracker).client
    firecracker.handshake = lambda peer: peer.wait_for_close() or False
    with client.dial() as sock:
        sock.sendall(client.head("POST", "/", {"Transfer-Encoding": "chunked"}))
        wait_until(lambda: bridge.metric("open_requests") == 1)
        sock.sendall(chunk(b"this ends as a whole body does\r\n"))
        sock.shutdown(socket.SHUT_WR)
        wait_until(lambda: bridge.metric("open_requests") == 0)
