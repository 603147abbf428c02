"""Routing, tokens, and what the bridge changes in requests and answers."""

import base64
import hashlib
import os
import threading
import time

import pytest

from support.agent import SANITIZED
from support.bridge import DOMAIN
from support.connect import chunk, read_response, read_to_end, wait_until
from support.mock_guest import CHUNKED, answer

NOT_FOUND = "The sandbox was not found"


@pytest.fixture
def sandbox(bridge, mock_guest):
    return bridge.register(mock_guest, "my-box")


def signed(path, operation, token, expiration=None):
    text = ":".join(map(str, [path, operation, "", token] + [expiration] * bool(expiration)))
    digest = base64.b64encode(hashlib.sha256(text.encode()).digest()).decode().rstrip("=")
    return {"path": str(path), "signature": f"v1_{digest}", "signature_expiration": expiration}


@pytest.mark.parametrize("port", [49983, 8080])
def test_every_routing_reaches_the_guest(bridge, mock_guest, sandbox, port):
    client = bridge.anonymous.with_headers({"E2B-Traffic-Access-Token": sandbox.traffic_token})
    by_headers = {"E2b-Sandbox-Id": "my-box", "E2b-Sandbox-Port": port}
    for prefix, headers in [
        ("", {"Host": f"{port}-MY-BOX.{DOMAIN.upper()}:443"}),
        ("", by_headers),
        (f"/{port}-my-box", {}),
        (f"/sandbox/my-box/{port}", {}),
        (f"/{port}-my-box", by_headers),
    ]:
        assert client.post(f"{prefix}/a%20b?c=%2F", b"body", headers=headers).body == b"body"
        request = mock_guest.requests.pop()
        assert (request.target, request.port or 49983) == ("/a%20b?c=%2F", port)
        assert request.headers["host"] == headers.get("Host", "localhost")


def test_a_sandbox_host_never_reaches_the_api_or_another_sandbox(bridge, start_mock_guest):
    mine, other = start_mock_guest(), start_mock_guest()
    host = {"Host": f"49983-{bridge.register(mine).id}.{DOMAIN}"}
    bridge.register(other, "other").client.get("/49983-other/x", headers=host)
    bridge.api.get("/sandboxes", headers=host)
    assert [request.target for request in mine.requests] == ["/49983-other/x", "/sandboxes"]
    assert other.requests == []


def test_errors_are_those_that_sdks_know(bridge):
    missing = bridge.anonymous.get("/49983-absent/health", headers={"Origin": "https://app.test"})
    assert missing.status == 502
    assert missing.json() == {"sandboxId": "absent", "message": NOT_FOUND, "code": 502}
    assert missing.headers["Access-Control-Allow-Origin"] == "*"
    for headers in ({"E2b-Sandbox-Id": "a"}, {"Host": f"70000-a.{DOMAIN}"}):
        assert bridge.anonymous.get("/", headers=headers).status == 400


def test_no_spelling_reaches_an_internal_route(mock_guest, sandbox):
    mock_guest.control_requests.clear()
    spellings = [
        *("/{}", "/{}/", "//{}", "/./{}", "/x/../{}", "/../{}", "/%2e%2e/{}", "/{}?a=b", "/{}#x"),
        *("/x%2F..%2F{}", "/%2F{}", "/{}%00", "/{};a", "/x\\..\\{}", "http://localhost/{}", "{}"),
    ]
    for name in (
        "init",
        "freeze",
        "unfreeze",
        "fsfreeze",
        "fsthaw",
        "collapse",
        "upgrade",
        "mounts",
    ):
        encoded = f"%{ord(name[0]):x}{name[1:]}"
        paths = [spelling.format(name) for spelling in spellings]
        for path in [*paths, f"/{encoded}", f"/{name.upper()}", f"/49983-my-box/{name}"]:
            assert sandbox.client.post(path, json={}).status in (400, 404), path
    assert sandbox.client.get("/init").json()["path"] == "/init"
    assert mock_guest.requests == mock_guest.control_requests == []
    assert sandbox.port(8080).get("/init").status == 200


@pytest.mark.parametrize(
    "framing",
    [
        "Content-Length: 5\r\nTransfer-Encoding: chunked",
        "Transfer-Encoding: chunked\r\nContent-Length: 5",
        "Content-Length: 5\r\nContent-Length: 6",
        "Content-Length: +5",
        "Transfer-Encoding: gzip",
        "Transfer-Encoding: chunked, identity",
        "Transfer-Encoding : chunked",
    ],
)
def test_a_body_of_doubtful_length_is_refused(mock_guest, sandbox, framing):
    smuggled = b"0\r\n\r\nPOST /init HTTP/1.1\r\nHost: x\r\n\r\n"
    with sandbox.client.dial() as sock:
        sock.sendall(
            sandbox.client.head("POST", "/x")[:-2] + f"{framing}\r\n\r\n".encode() + smuggled
        )
        answers = read_to_end(sock)
    assert (
        answers.startswith((b"HTTP/1.1 400", b"HTTP/1.1 501")) and answers.count(b"HTTP/1.1 ") == 1
    )
    assert (mock_guest.requests, len(mock_guest.inits)) == ([], 1)


def test_a_connection_header_cannot_unframe_a_body(mock_guest, sandbox):
    smuggled = b"POST /init HTTP/1.1\r\nHost: x\r\nContent-Length: 2\r\n\r\n{}"
    headers = {"Connection": "Content-Length, X-Private", "X-Private": "1"}
    assert sandbox.client.post("/x", smuggled, headers=headers).body == smuggled
    assert "x-private" not in mock_guest.requests[0].headers and len(mock_guest.inits) == 1


def test_an_upgrade_that_the_guest_declines_opens_no_raw_path(mock_guest, sandbox):
    upgrade = sandbox.client.head("GET", "/x", {"Connection": "Upgrade", "Upgrade": "websocket"})
    with sandbox.client.dial() as sock:
        sock.sendall(upgrade + sandbox.client.head("GET", "/freeze", {"Connection": "close"}))
        read_to_end(sock)
    assert [request.target for request in mock_guest.requests] == ["/x"]


def test_ports_need_the_traffic_token_unless_public(bridge, mock_guest, sandbox):
    public = bridge.register(mock_guest, allowPublicTraffic=True)
    for token in (None, "wrong", public.traffic_token, sandbox.token):
        assert sandbox.port(80, token).get("/").json()["code"] == 403
    assert public.port(49999, None).get("/").status == 403
    assert mock_guest.requests == []

    assert sandbox.port(80).get("/").status == public.port(80, None).get("/").status == 200
    as_cube = {"Cube-Traffic-Access-Token": sandbox.traffic_token}
    assert sandbox.port(80, None).get("/", headers=as_cube).status == 200
    assert public.port(49999).get("/").status == 200
    assert public.port(49999, None).with_token(public.token).get("/").status == 200


def test_credentials_go_no_further_than_they_must(bridge, mock_guest, sandbox):
    everything = {
        "X-API-Key": bridge.api_key,
        "Authorization": f"Bearer {bridge.api_key}",
        "E2B-Traffic-Access-Token": sandbox.traffic_token,
        "Cube-Traffic-Access-Token": sandbox.traffic_token,
        "X-Access-Token": sandbox.token,
    }
    sandbox.client.get("/", headers=everything)
    sandbox.port(80).get("/", headers=everything)
    to_agent, to_port = (str(request.headers) for request in mock_guest.requests)
    assert sandbox.token in to_agent and sandbox.token not in to_port
    for secret in (bridge.api_key, sandbox.traffic_token):
        assert secret not in to_agent + to_port
    assert mock_guest.control_requests[-1].headers["x-access-token"] == sandbox.token

    sandbox.port(80).get("/", headers={"X-API-Key": "the app's", "Authorization": "Bearer own"})
    seen = mock_guest.requests[-1].headers
    assert (seen["x-api-key"], seen["authorization"]) == ("the app's", "Bearer own")


def test_guests_share_no_browser_origin(bridge, mock_guest, sandbox):
    headers = [
        f"Set-Cookie: a=1; dOmain ={DOMAIN}; Path=/",
        "Set-Cookie: domain=2;Domain=localhost",
        "Service-Worker-Allowed: /",
        "Content-Security-Policy: default-src *",
    ]
    mock_guest.handler = lambda peer, request: peer.send(answer(headers=headers))
    own = sandbox.port(80).get("/").headers
    assert own.get_all("Set-Cookie") == ["a=1; Path=/", "domain=2"]
    assert own.get_all("Content-Security-Policy") == ["default-src *"]
    for shared in (sandbox.client.get("/").headers, bridge.anonymous.get("/49983-my-box/").headers):
        assert "Set-Cookie" not in shared and "Service-Worker-Allowed" not in shared
        assert "sandbox" in shared.get_all("Content-Security-Policy")


def test_preflights_that_can_carry_no_name_or_token_are_answered(bridge, mock_guest, sandbox):
    asking = {
        "Origin": "https://app.test",
        "Access-Control-Request-Method": "POST",
        "Access-Control-Request-Headers": "e2b-sandbox-id",
    }
    for client in (bridge.anonymous, sandbox.port(49999, None)):
        allowed = client.request("OPTIONS", "/execute", headers=asking)
        assert allowed.status == 204
        assert allowed.headers["Access-Control-Allow-Headers"] == "e2b-sandbox-id"
    assert mock_guest.requests == []


def test_a_signed_url_finds_its_sandbox(bridge, start_agent, tmp_path):
    first, second = (bridge.register(start_agent()) for _ in range(2))
    path = tmp_path / "a b+c"
    octets = {"Content-Type": "application/octet-stream"}
    for sandbox in (first, second):
        query = signed(path, "write", sandbox.token)
        assert (
            bridge.anonymous.post("/files", sandbox.id, query=query, headers=octets).status == 200
        )
        query = signed(path, "read", sandbox.token, int(time.time()) + 600)
        assert bridge.anonymous.get("/files", query=query).text == sandbox.id
    expired = bridge.anonymous.get("/files", query=signed(path, "read", first.token, 1000))
    assert expired.status == 401 and "expired" in expired.text
    for query in (signed(path, "read", "unknown"), signed(path, "write", first.token)):
        assert bridge.anonymous.get("/files", query=query).status == 401


def test_large_bodies_pass_both_ways_in_flat_memory(bridge, agent, tmp_path):
    client = bridge.register(agent).client
    content = os.urandom(1 << 20) * 48
    client.upload(tmp_path / "warm", content[: 1 << 20])
    before = bridge.peak_rss()
    assert client.upload(tmp_path / "sized", content).status == 200
    assert client.upload(tmp_path / "chunked", iter([content[:9], content[9:]])).status == 200
    for name in ("sized", "chunked"):
        assert client.download(tmp_path / name).body == content
    assert SANITIZED or bridge.peak_rss() - before < 8 << 20


def test_both_bodies_stream_at_once(mock_guest, sandbox):
    def shout(peer, request):
        peer.send(CHUNKED)
        while data := peer.receive():
            peer.send(data.upper())

    mock_guest.handler = shout
    for client in (sandbox.client, sandbox.port(80)):
        with client.dial() as sock:
            sock.sendall(client.head("POST", "/", {"Transfer-Encoding": "chunked"}))
            for word in (b"one", b"two"):
                sock.sendall(chunk(word))
                received = b""
                while word.upper() not in received:
                    received += sock.recv(4096) or pytest.fail("the stream ended")


def test_an_uploader_gets_an_early_answer(mock_guest, sandbox):
    mock_guest.handler = lambda peer, request: peer.send(answer(b"no", 507)) or True
    assert sandbox.client.post("/files", bytes(4 << 20)).status == 507


def test_expect_continue_is_answered(sandbox):
    with sandbox.client.dial() as sock:
        sock.sendall(
            sandbox.client.head("POST", "/", {"Expect": "100-continue", "Content-Length": 2})
        )
        assert sock.recv(4096).startswith(b"HTTP/1.1 100")
        sock.sendall(b"hi")
        assert read_response(sock).body == b"hi"


def test_answers_with_no_body_keep_the_connection_in_step(mock_guest, sandbox):
    cases = [
        ("HEAD", b"HTTP/1.1 200 OK\r\nContent-Length: 77\r\n\r\n", 200),
        ("GET", b"HTTP/1.1 304 Same\r\nContent-Length: 77\r\n\r\n", 304),
        ("GET", b"HTTP/1.1 103 Hints\r\n\r\nHTTP/1.1 204 None\r\n\r\n", 204),
    ]
    for client in (sandbox.client, sandbox.port(80)):
        with client.dial() as sock:
            for method, reply, status in cases:
                mock_guest.handler = lambda peer, request, reply=reply: peer.send(reply)
                sock.sendall(client.head(method, "/"))
                response = read_response(sock, method)
                assert (response.status, response.body) == (status, b"")
                assert method != "HEAD" or response.headers["Content-Length"] == "77"


@pytest.mark.parametrize("port", [49983, 8080])
@pytest.mark.parametrize("said", [b"", CHUNKED + chunk(b"x")], ids=["waiting", "streaming"])
def test_a_client_that_leaves_is_passed_on(bridge, mock_guest, sandbox, port, said):
    reached, left = threading.Event(), threading.Event()

    def wait(peer, request):
        if said:
            peer.send(said)
        reached.set()
        peer.wait_for_close()
        left.set()

    mock_guest.handler = wait
    with sandbox.client.dial() as sock:
        sock.sendall(sandbox.port(port).head("GET", "/"))
        assert reached.wait(30)
    assert left.wait(4)
    wait_until(lambda: bridge.metric("open_requests") == 0)


@pytest.mark.parametrize(("size", "kept"), [(2, True), (1 << 20, False)])
def test_an_early_answer_tells_the_truth_about_its_connection(bridge, agent, size, kept):
    unauthenticated = bridge.register(agent).client.with_token("wrong")
    with unauthenticated.dial() as sock:
        sock.sendall(
            unauthenticated.head("POST", "/process.Process/List", {"Content-Length": size})
        )
        refusal = read_response(sock)
        assert (refusal.status, refusal.headers["Connection"]) == (401, None if kept else "close")
        if kept:
            sock.sendall(bytes(size) + unauthenticated.head("GET", "/health"))
            assert read_response(sock).status == 204


def test_ending_a_sandbox_cuts_its_streams(mock_guest, sandbox):
    mock_guest.handler = lambda peer, request: peer.send(CHUNKED) or peer.wait_for_close()
    with sandbox.client.open("GET", "/") as stream:
        assert sandbox.kill().status == 204
        with pytest.raises(Exception, match="IncompleteRead|reset"):
            stream.rest()
    assert sandbox.client.get("/health").json()["message"] == NOT_FOUND


def test_each_sandbox_has_its_own_connection_limit(start_bridge, start_mock_guest):
    bridge = start_bridge("--max-sandbox-connections", "4")
    guest = start_mock_guest(lambda peer, request: peer.send(CHUNKED) or peer.wait_for_close())
    busy, other = bridge.register(guest), bridge.register(guest)
    unauthenticated = busy.client.with_token(None)
    streams = [unauthenticated.open("GET", "/") for _ in range(3)]
    assert unauthenticated.get("/health").status == 429
    streams.append(busy.client.open("GET", "/"))
    assert [stream.status for stream in streams] == [200] * 4

    refused = busy.client.get("/health")
    assert refused.status == 429 and "--max-sandbox-connections" in refused.json()["message"]
    assert other.client.get("/health").status == 204
    for stream in streams:
        stream.close()
    wait_until(lambda: busy.client.get("/health").status == 204)
