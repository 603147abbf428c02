"""HTTP as real clients speak it, and as broken ones do."""

import json
import re
import socket
import time
from email.utils import parsedate_to_datetime

import pytest

from support.connect import Client, chunk, frame, read_line, read_response, read_to_end, rpc_path

STAT = rpc_path("Stat")
STAT_ROOT = b'{"path":"/"}'
JSON = {"Content-Type": "application/json"}
CHUNKED_JSON = JSON | {"Transfer-Encoding": "chunked"}


def stat_request(client, headers=None, **options):
    headers = JSON | {"Content-Length": len(STAT_ROOT)} | (headers or {})
    return client.head("POST", STAT, headers, **options) + STAT_ROOT


def statuses(raw):
    return [int(status) for status in re.findall(rb"HTTP/1\.[01] (\d{3}) ", raw)]


def test_health_is_204_on_every_listener_with_no_token(agent):
    for address in agent.addresses:
        response = Client(address).get("/health")
        assert (response.status, response.body) == (204, b"")
        assert response.headers["Cache-Control"] == "no-store"


def test_unknown_path_and_wrong_method(client):
    assert client.get("/nothing").status == 404
    assert client.post("/process.Process/Nothing", json={}).status == 404
    assert client.get(STAT).status == 405
    response = client.request("DELETE", "/files")
    assert response.status == 405
    assert {"GET", "POST"} <= set(response.headers["Allow"].split(", "))


def test_a_rest_error_has_a_numeric_code(client):
    response = client.download("/no/such/file")
    assert response.json() == {"code": 404, "message": "path '/no/such/file' does not exist"}
    assert response.headers["Content-Type"] == "application/json; charset=utf-8"
    assert response.headers["X-Content-Type-Options"] == "nosniff"


def test_one_connection_serves_calls_streams_and_errors_in_turn(client):
    start = frame({"process": {"cmd": "true"}})
    streamed = {"Content-Type": "application/connect+json", "Content-Length": len(start)}
    with client.dial() as sock:
        for request, status in 2 * [
            (stat_request(client), 200),
            (client.head("POST", rpc_path("Start"), streamed) + start, 200),
            (client.head("GET", "/files", query={"path": "/missing"}), 404),
            (client.head("GET", "/health"), 204),
        ]:
            sock.sendall(request)
            assert read_response(sock).status == status


def test_pipelined_requests_are_answered_in_order(client):
    start = frame({"process": {"cmd": "sleep", "args": ["0.05"]}})
    streamed = {"Content-Type": "application/connect+json", "Content-Length": len(start)}
    with client.dial() as sock:
        sock.sendall(
            stat_request(client)
            + client.head("GET", "/nothing")
            + (client.head("POST", rpc_path("Start"), streamed) + start)
            + client.head("HEAD", "/nothing")
            + client.head("GET", "/health", {"Connection": "close"})
        )
        raw = read_to_end(sock)
    assert statuses(raw) == [200, 404, 200, 404, 204]
    assert b"exit status 0" in raw


def test_an_answer_to_head_has_no_body(client):
    with client.dial() as sock:
        sock.sendall(client.head("HEAD", "/nothing", {"Connection": "close"}))
        assert read_to_end(sock).partition(b"\r\n\r\n")[2] == b""


def test_a_request_may_arrive_byte_by_byte(client):
    body = chunk(STAT_ROOT[:5]) + chunk(STAT_ROOT[5:]) + chunk(b"")
    with client.dial() as sock:
        for byte in client.head("POST", STAT, CHUNKED_JSON) + body:
            sock.sendall(bytes([byte]))
        assert read_response(sock).json()["entry"]["path"] == "/"


def test_chunk_extensions_and_trailers_are_ignored(client):
    body = b"C;note=1\r\n" + STAT_ROOT + b"\r\n0\r\nX-Checksum: 1\r\n\r\n"
    with client.dial() as sock:
        sock.sendall(client.head("POST", STAT, CHUNKED_JSON) + body)
        assert read_response(sock).json()["entry"]["path"] == "/"


def test_header_names_take_any_case(agent):
    headers = {"x-ACCESS-token": f"  {agent.token} ", "CONTENT-TYPE": "application/json"}
    assert Client(agent.address).post(STAT, STAT_ROOT, headers=headers).status == 200


def test_a_target_in_absolute_form(client):
    assert client.get("http://localhost/envs").status == 200


def test_expect_100_continue(client):
    head = stat_request(client, {"Expect": "100-Continue"}).removesuffix(STAT_ROOT)
    with client.dial() as sock:
        sock.sendall(head)
        assert read_line(sock) + read_line(sock) == b"HTTP/1.1 100 Continue\r\n\r\n"
        sock.sendall(STAT_ROOT)
        assert read_response(sock).status == 200


def test_a_refused_request_gets_no_100_continue(client):
    head = stat_request(client.with_token("wrong"), {"Expect": "100-continue"})
    with client.dial() as sock:
        sock.sendall(head.removesuffix(STAT_ROOT))
        assert statuses(read_line(sock)) == [401]


def test_http_1_0_gets_no_chunks_and_a_close(client):
    start = frame({"process": {"cmd": "true"}})
    headers = {
        "Content-Type": "application/connect+json",
        "Content-Length": len(start),
        "Host": None,
    }
    with client.dial() as sock:
        sock.sendall(client.head("POST", rpc_path("Start"), headers, version="1.0") + start)
        head, _, body = read_to_end(sock).partition(b"\r\n\r\n")
    assert b"chunked" not in head.lower()
    assert body[5:].startswith(b'{"event":{"start"') and body.endswith(frame(b"{}", flags=2))

    with client.dial() as sock:
        sock.sendall(stat_request(client, version="1.0"))
        assert json.loads(read_to_end(sock).partition(b"\r\n\r\n")[2])["entry"]["path"] == "/"


def test_a_unary_call_is_answered_after_a_half_close(client):
    with client.dial() as sock:
        sock.sendall(stat_request(client))
        sock.shutdown(socket.SHUT_WR)
        assert read_response(sock).status == 200


def test_an_unread_body_is_never_taken_for_a_request(client, tmp_path):
    hidden = json.dumps({"path": str(tmp_path / "made")}).encode()
    inner = (
        client.head("POST", rpc_path("MakeDir"), JSON | {"Content-Length": len(hidden)}) + hidden
    )
    with client.dial() as sock:
        sock.sendall(client.head("POST", "/nothing", {"Content-Length": len(inner)}) + inner)
        sock.shutdown(socket.SHUT_WR)
        assert statuses(read_to_end(sock)) == [404]
    assert not (tmp_path / "made").exists()


INIT = b"POST /init HTTP/1.1\r\nHost: localhost\r\n"
MALFORMED = {
    "not HTTP": b"hello\r\n\r\n",
    "TLS": b"\x16\x03\x01\x02\x00\x01\x00\x01\xfc\x03\x03" + bytes(64),
    "HTTP/2": b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n",
    "no colon": b"GET /health HTTP/1.1\r\nHost localhost\r\n\r\n",
    "NUL in a header": b"GET /health HTTP/1.1\r\nHost: a\0b\r\n\r\n",
    "LF lines": b"GET /health HTTP/1.1\nHost: a\n\r\n",
    "no Host": b"GET /health HTTP/1.1\r\n\r\n",
    "two Hosts": b"GET /health HTTP/1.1\r\nHost: a\r\nhost: a\r\n\r\n",
    "two Hosts in HTTP/1.0": b"GET /health HTTP/1.0\r\nHost: a\r\nHost: b\r\n\r\n",
    "two Hosts and a URL": b"GET http://a/health HTTP/1.1\r\nHost: a\r\nHost: b\r\n\r\n",
    "a URL with a user": b"GET http://a@b/health HTTP/1.1\r\nHost: b\r\n\r\n",
    "a URL with no host": b"GET http:///health HTTP/1.1\r\nHost: b\r\n\r\n",
    **{
        f"Host {host}": f"GET /health HTTP/1.1\r\nHost: {host}\r\n\r\n".encode()
        for host in ("a, b", "a/b", "a:80@b", "a:http", "[::1", "[::1]x", "::1")
    },
    "negative length": INIT + b"Content-Length: -1\r\n\r\n",
    "huge length": INIT + b"Content-Length: 99999999999999999999999\r\n\r\n",
    "two lengths": INIT + b"Content-Length: 1\r\nContent-Length: 2\r\n\r\n{}",
    "length and chunks": INIT + b"Content-Length: 5\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
    "unknown coding": INIT + b"Transfer-Encoding: rot13\r\n\r\n{}",
    "bad chunk size": INIT + b"Transfer-Encoding: chunked\r\n\r\nzz\r\n{}\r\n",
    "chunks in LF lines": INIT + b"Transfer-Encoding: chunked\r\n\r\n2\n{}\n0\n\n",
}


@pytest.mark.parametrize("raw", MALFORMED.values(), ids=MALFORMED)
def test_malformed_http_gets_an_error_and_a_close(client, raw):
    with client.dial() as sock:
        sock.sendall(raw)
        response = read_response(sock)
        assert response.status == 400 and response.body
        assert sock.recv(1) == b""
    assert client.get("/health").status == 204


def test_every_form_of_host_is_served(client):
    for host in (
        "",
        "a_b.test.",
        "a:",
        "10.0.0.1:80",
        "[::1]",
        "[fe80::1%25eth0]:80",
        "%2Frun%2Fs",
    ):
        assert client.get("/health", headers={"Host": host}).status == 204, host


def test_an_unknown_coding_before_chunked_is_a_501(client):
    with client.dial() as sock:
        sock.sendall(INIT + b"Transfer-Encoding: gzip, chunked\r\n\r\n0\r\n\r\n")
        assert statuses(read_to_end(sock)) == [501]


def test_close_outranks_keep_alive(client):
    with client.dial() as sock:
        asking = {"Connection": "keep-alive, close"}
        sock.sendall(client.head("GET", "/health", asking, version="1.0"))
        assert read_response(sock).headers["Connection"] == "close"


def test_answers_have_a_date_and_a_401_has_a_challenge(client):
    refused = [client.with_token("wrong").get("/envs"), client.with_token(None).post(STAT, json={})]
    for response in refused:
        assert (response.status, response.headers["WWW-Authenticate"]) == (401, "X-Access-Token")
    for response in (*refused, client.get("/health"), client.download("/etc/passwd")):
        assert abs(parsedate_to_datetime(response.headers["Date"]).timestamp() - time.time()) < 600


def test_a_body_cut_short_does_nothing(client, tmp_path):
    body = json.dumps({"path": str(tmp_path / "made")}).encode()
    head = client.head("POST", rpc_path("MakeDir"), JSON | {"Content-Length": len(body) + 1})
    with client.dial() as sock:
        sock.sendall(head + body)
        sock.shutdown(socket.SHUT_WR)
        assert statuses(read_to_end(sock)) == [499]
    assert not (tmp_path / "made").exists()


def test_a_preflight_needs_no_token(agent):
    response = Client(agent.address).request(
        "OPTIONS",
        rpc_path("Start"),
        headers={
            "Origin": "https://app.example",
            "Access-Control-Request-Method": "POST",
            "Access-Control-Request-Headers": "content-type,x-access-token",
        },
    )
    assert response.status == 204
    assert response.headers["Access-Control-Allow-Origin"] == "*"
    assert "POST" in response.headers["Access-Control-Allow-Methods"]
    assert response.headers["Access-Control-Allow-Headers"] == "content-type,x-access-token"
    assert response.headers["Access-Control-Max-Age"] == "7200"
    assert "Access-Control-Allow-Credentials" not in response.headers


def test_browsers_may_read_answers_streams_and_errors(client):
    browser = client.with_headers({"Origin": "https://app.example"})
    with browser.start("true") as stream:
        refused = browser.with_token("wrong").get("/envs")
        for answer in (stream, refused, browser.get("/envs"), browser.download("/etc/passwd")):
            assert answer.headers.get_all("Access-Control-Allow-Origin") == ["*"]
            assert "Grpc-Status" in answer.headers["Access-Control-Expose-Headers"]


@pytest.mark.parametrize("first_line_end", [b"\n", b"\r\n"])
def test_a_head_with_lf_line_ends_gets_an_error_that_says_so(client, first_line_end):
    with client.dial() as sock:
        sock.sendall(b"GET /health HTTP/1.1%bHost: x\n\n" % first_line_end)
        answer = read_response(sock)
    assert answer.status == 400 and "lines must end in CRLF" in answer.text
