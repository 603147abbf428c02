"""HTTP/2 at the bridge: what it shares with HTTP/1.1, flow control, and hostile clients."""

import contextlib
import os
import signal
import subprocess
import threading

import pytest
from hyperframe import frame as frames

from support.agent import SANITIZED
from support.connect import chunk, wait_until
from support.http2 import ENHANCE_YOUR_CALM, INTERNAL_ERROR, NO_ERROR, Http2
from support.mock_guest import CHUNKED, answer


@pytest.fixture
def sandbox(bridge, mock_guest):
    return bridge.register(mock_guest)


@pytest.fixture
def h2(sandbox):
    with Http2(sandbox.client) as connection:
        yield connection


def curl(*arguments):
    command = ["curl", "--silent", "--write-out", " %{http_version}", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True).stdout.rpartition(" ")[2]


@pytest.mark.parametrize("is_on", [True, False])
def test_by_alpn_and_by_prior_knowledge_on_the_same_listener(start_bridge, certificates, is_on):
    flags = [] if is_on else ["--no-http2"]
    plain, tls = start_bridge(*flags), start_bridge(*flags, tls=certificates)
    trust = ["--cacert", certificates.ca]
    assert curl("--http2-prior-knowledge", f"{plain.url}/health") == ("2" if is_on else "0")
    assert curl(*trust, f"{tls.url}/health") == ("2" if is_on else "1.1")
    assert curl("--http2", f"{plain.url}/health") == curl(*trust, "--http1.1", tls.url) == "1.1"


def test_the_api_tokens_and_routing_are_those_of_http_1(bridge, mock_guest, sandbox):
    with Http2(bridge.api) as api, Http2(bridge.anonymous) as nobody:
        assert sandbox.id.encode() in api.request("GET", "/v2/sandboxes").body
        timeout = api.request("POST", f"/sandboxes/{sandbox.id}/timeout", body=b'{"timeout": 99}')
        assert (timeout.status, timeout.has_ended) == (204, True)
        assert nobody.request("GET", "/v2/sandboxes").status == 401
        assert nobody.request("GET", f"/8080-{sandbox.id}/").status == 403
        assert nobody.request("POST", f"/49983-{sandbox.id}/init").status == 404
    with Http2(sandbox.port(8080)) as port:
        cookies = [("cookie", "a=1"), ("cookie", "b=2")]
        assert port.request("PUT", "/x?y", cookies, b"body").body == b"body"
    request = mock_guest.requests.pop()
    assert (request.port, request.target, request.headers["cookie"]) == (8080, "/x?y", "a=1; b=2")
    assert (request.headers["via"], request.headers["host"][:5]) == ("2.0 envd-bridge", "8080-")


@pytest.mark.parametrize("has_length", [True, False])
def test_large_bodies_pass_both_ways(h2, has_length):
    body = os.urandom(5 << 20)
    extra = [("content-length", str(len(body)))] * has_length + [("expect", "100-continue")]
    echoed = h2.request("POST", "/", extra, body)
    assert ([head[":status"] for head in echoed.heads], echoed.body) == (["100", "200"], body)


def test_head_has_a_length_and_no_body(h2, mock_guest):
    mock_guest.handler = lambda peer, _: peer.send(b"HTTP/1.1 200 X\r\nContent-Length: 7\r\n\r\n")
    head = h2.request("HEAD", "/")
    assert (head.heads[0]["content-length"], head.body, head.has_ended) == ("7", b"", True)


@pytest.mark.parametrize("sent", [CHUNKED + chunk(b"part"), answer(b"part and more")[:-9]])
def test_an_answer_that_the_guest_cuts_is_reset_after_what_came(h2, mock_guest, sent):
    mock_guest.handler = lambda peer, _: peer.send(sent) or True
    cut = h2.request("GET", "/")
    assert (cut.status, cut.body, cut.has_ended, cut.reset) == (200, b"part", False, INTERNAL_ERROR)


def test_an_early_answer_stops_the_upload(h2, mock_guest):
    mock_guest.handler = lambda peer, _: peer.send(answer(b"no", 413)) or peer.wait_for_close()
    id = h2.start("POST", "/", end=False)
    h2.until(lambda: h2.streams[id].reset is not None)
    assert (h2.streams[id].body, h2.streams[id].has_ended, h2.streams[id].reset) == (b"no", True, 0)


def test_unread_streams_hold_up_no_other_and_the_guest_waits(bridge, agent, tmp_path):
    size = 64 << 20
    with (tmp_path / "large").open("wb") as file:
        file.truncate(size)
    with Http2(bridge.register(agent).client) as h2:
        before = bridge.rss()
        unread = [h2.start("GET", f"/files?path={tmp_path}/large") for _ in range(20)]
        for id in unread:
            h2.streams[id].is_read = False
        h2.until(lambda: all(len(h2.streams[id].body) == 65_535 for id in unread))
        assert [h2.request("GET", "/health").status for _ in range(50)] == [204] * 50
        assert bridge.metric("bytes_from_guests_total") < 20 << 20
        assert SANITIZED or bridge.rss() - before < 20 << 20
        h2.resume(unread[0])
        assert len(h2.wait(unread[0]).body) == size


def test_a_guest_that_reads_nothing_stops_one_upload_and_no_other(h2, mock_guest):
    go = threading.Event()

    def handler(peer, request):
        if request.target == "/slow":
            go.wait()
        peer.send(answer(str(len(peer.read_body(request))).encode()))

    mock_guest.handler = handler
    slow, sent = h2.start("POST", "/slow", end=False), 0
    while h2.request("POST", "/", body=b"x").body == b"1" and (room := h2.streams[slow].window):
        h2.send_body(slow, bytes(room), end=False)
        sent += room
        assert sent < 32 << 20
    go.set()
    h2.send_body(slow, b"end")
    assert h2.wait(slow).body == str(sent + 3).encode()


@pytest.mark.parametrize("how", ["reset", "close"])
def test_a_reset_stream_is_a_client_that_left(h2, mock_guest, how):
    left = threading.Event()
    mock_guest.handler = lambda peer, _: (peer.send(CHUNKED), peer.wait_for_close(), left.set())
    id = h2.start("GET", "/")
    h2.until(lambda: h2.streams[id].heads)
    h2.cancel(id) if how == "reset" else h2.close()
    assert left.wait(30)


def test_streams_count_towards_the_limits(start_bridge, mock_guest):
    mock_guest.handler = lambda peer, _: (peer.send(CHUNKED), peer.wait_for_close())
    for flag in ("--max-sandbox-connections", "--max-connections"):
        with Http2(start_bridge(flag, "4").register(mock_guest).client) as h2:
            streams = [h2.streams[h2.start("GET", "/")] for _ in range(6)]
            h2.until(lambda: all(stream.heads for stream in streams))  # noqa: B023
            assert (streams[0].status, streams[-1].status) == (200, 429)


SMUGGLED = b"POST /init HTTP/1.1\r\nHost: a\r\nContent-Length: 0\r\n\r\n"


@pytest.mark.parametrize(
    ("method", "path", "extra", "body"),
    [
        ("GET", "/", [("x", "a\r\n\r\n" + SMUGGLED.decode())], None),
        ("GET", "/", [("x", "a\nb: c")], None),
        ("GET", "/", [("x: a\r\ny", "b")], None),
        ("GET", "/", [("x y", "b")], None),
        ("GET", "/", [("X-Upper", "b")], None),
        ("GET", "/ HTTP/1.1\r\nHost: a\r\n\r\nGET /init", [], None),
        ("GET", "/a b", [], None),
        ("GET /init HTTP/1.1\r\nX:", "/", [], None),
        ("GET", "http://other/", [], None),
        ("GET", "/", [("host", "other")], None),
        ("GET", "/", [(":path", "/init")], None),
        ("GET", "/", [("connection", "upgrade"), ("upgrade", "websocket")], None),
        ("POST", "/", [("transfer-encoding", "chunked")], b"0\r\n\r\n" + SMUGGLED),
        ("POST", "/", [("content-length", "0"), ("content-length", "9")], SMUGGLED),
        ("POST", "/", [("content-length", "+5")], b"hello"),
        ("POST", "/", [("content-length", "5")], None),
    ],
)
def test_a_head_that_could_mean_two_things_reaches_no_guest(
    h2, mock_guest, method, path, extra, body
):
    refused = h2.request(method, path, extra, body)
    assert refused.status == 400 or (refused.status, bool(refused.reset)) == (None, True)
    assert (h2.request("GET", "/next").status, len(mock_guest.requests)) == (200, 1)


@pytest.mark.parametrize("length", [1, 500])
def test_a_body_of_another_length_is_never_a_second_request(h2, mock_guest, length):
    wrong = h2.request("POST", "/", [("content-length", str(length))], b"x" + SMUGGLED)
    assert (wrong.reset not in (None, NO_ERROR), h2.request("GET", "/next").status) == (True, 200)
    assert {request.target for request in mock_guest.requests} <= {"/", "/next"}
    assert len(mock_guest.inits) == 1


def test_trailers_are_dropped(h2, mock_guest):
    id = h2.start("POST", "/", end=False)
    h2.send_body(id, b"body", end=False)
    h2.send(*h2.head_frames(id, h2.encoder.encode([("x-late", "1")])))
    assert (h2.wait(id).body, "x-late" in mock_guest.requests[0].headers) == (b"body", False)


def test_a_head_too_large_is_431(h2):
    assert h2.request("GET", "/", [(f"x{n}", "a" * 10_000) for n in range(7)]).status == 431
    assert h2.request("GET", "/").status == 200


def rapid_resets(h2):
    for _ in range(5000):
        id = h2.new_id()
        head = h2.head_frames(id, h2.encoder.encode(h2.fields("GET", "/health")))
        yield from (*head, frames.RstStreamFrame(id, 8))


def resets_by_the_server(h2):
    for _ in range(5000):
        yield from h2.head_frames(
            h2.new_id(), h2.encoder.encode(h2.fields("GET", "/", [("A", "")]))
        )


def endless_continuation(h2):
    yield frames.HeadersFrame(1, h2.encoder.encode(h2.fields("GET", "/")))
    yield from (frames.ContinuationFrame(1) for _ in range(1000))


def header_bomb(h2):
    """An HPACK bomb: a 4 KB table entry, referenced 100,000 times at one byte each."""
    block = h2.encoder.encode(h2.fields("GET", "/", [("x", "a" * 4000)]))
    return h2.head_frames(1, block + b"\xbe" * 100_000)


@pytest.mark.parametrize(
    "attack", [rapid_resets, resets_by_the_server, endless_continuation, header_bomb]
)
def test_a_hostile_connection_is_ended(bridge, attack):
    before = bridge.rss()
    with Http2(bridge.anonymous) as h2:
        with contextlib.suppress(ConnectionError):
            h2.send(*attack(h2))
        h2.until(lambda: h2.is_closed)
        assert h2.goaways == [ENHANCE_YOUR_CALM]
    assert bridge.anonymous.get("/health").status < 300
    assert SANITIZED or bridge.rss() - before < 16 << 20


def test_a_caller_with_a_token_may_cancel_as_it_pleases(bridge):
    with Http2(bridge.api) as h2:
        for _ in range(30):
            ids = [h2.start("POST", "/sandboxes", end=False) for _ in range(100)]
            assert h2.request("GET", "/sandboxes").status == 200
            h2.send(*(frames.RstStreamFrame(id, 8) for id in ids))
        assert (h2.request("GET", "/sandboxes").status, h2.goaways) == (200, [])


def test_streams_with_no_token_share_the_budget_of_such_callers(bridge, mock_guest, sandbox):
    """Each stream holds 60 KB of headers, sent as a few bytes. Together they would be 230 MiB."""
    mock_guest.handler = lambda peer, _: peer.wait_for_close()
    large = [("x", "a" * 3000)] * 20
    with contextlib.ExitStack() as stack:
        trusted = stack.enter_context(Http2(sandbox.client))
        kept = trusted.start("GET", "/")
        for _ in range(4):
            h2 = stack.enter_context(Http2(bridge.anonymous))
            h2.send(frames.SettingsFrame(0, {frames.SettingsFrame.INITIAL_WINDOW_SIZE: 0}))
            with contextlib.suppress(ConnectionError):
                for _ in range(10):
                    last = h2.streams[[h2.start("GET", "/nothing", large) for _ in range(100)][-1]]
                    h2.until(lambda: last.heads or last.is_over or h2.is_closed)  # noqa: B023
        assert SANITIZED or bridge.status("VmHWM") < 160 << 10
        assert trusted.request("POST", "/init").status == 404
        assert not trusted.streams[kept].is_over


def test_at_a_stop_open_streams_finish(start_bridge, mock_guest):
    go = threading.Event()
    mock_guest.handler = lambda peer, _: (go.wait(), peer.send(answer(b"done")), None)[-1]
    bridge = start_bridge("--drain-timeout", "60s")
    with Http2(bridge.register(mock_guest).client) as h2:
        id = h2.start("GET", "/")
        wait_until(lambda: mock_guest.requests)
        bridge.process.send_signal(signal.SIGTERM)
        h2.until(lambda: len(h2.goaways) == 2)
        go.set()
        assert (h2.wait(id).body, h2.goaways) == (b"done", [NO_ERROR] * 2)
        h2.until(lambda: h2.is_closed)
    assert bridge.process.wait(30) == 0
