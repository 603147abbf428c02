"""What RFC 9110 and RFC 9112 ask of a gateway, and of the API as a server."""

import ssl

import pytest

from support.bridge import DOMAIN
from support.connect import dial, read_response
from support.mock_guest import answer


@pytest.fixture
def sandbox(bridge, mock_guest):
    return bridge.register(mock_guest)


def send(client, *lines, method="GET", target="/", version="1.1"):
    """A request with further header lines, whose names may repeat."""
    extra = "".join(f"{line}\r\n" for line in lines).encode()
    with client.dial() as sock:
        sock.sendall(client.head(method, target, version=version)[:-2] + extra + b"\r\n")
        return read_response(sock, method)


def test_a_request_that_names_two_destinations_reaches_none(bridge, mock_guest, sandbox):
    for client, line in [
        (sandbox.port(80), f"Host: 81-{sandbox.id}.{DOMAIN}"),
        (bridge.api, "Host: localhost"),
        (sandbox.client, "E2b-Sandbox-Id: other"),
        (sandbox.client, "E2b-Sandbox-Port: 80"),
    ]:
        refused = send(client, line)
        assert refused.status == 400 and line.partition(":")[0] in refused.text
    assert mock_guest.requests == []
    assert send(sandbox.client, f"E2b-Sandbox-Id: {sandbox.id}").status == 200


def test_a_list_on_several_lines_is_passed_on_whole(mock_guest, sandbox):
    forwarded = ["X-Forwarded-For: 192.0.2.1", "X-Forwarded-For: 192.0.2.2, 192.0.2.3"]
    send(sandbox.port(80), *forwarded, "Connection: Upgrade", "Upgrade: a", "Upgrade: b")
    seen = mock_guest.requests[-1].headers
    assert seen["x-forwarded-for"] == "192.0.2.1, 192.0.2.2, 192.0.2.3, 127.0.0.1"
    assert seen["upgrade"] == "a, b"


def test_the_guest_sees_the_host_tabs_and_version_that_were_sent(mock_guest, sandbox):
    send(sandbox.port(80), "Connection: Host", "X-Columns: a\tb", version="1.0")
    seen = mock_guest.requests[-1].headers
    assert (seen["host"], seen["x-columns"]) == (f"80-{sandbox.id}.{DOMAIN}", "a\tb")
    assert seen["via"] == "1.0 envd-bridge"


def test_max_forwards_counts_down_for_options_and_trace(mock_guest, sandbox):
    client = sandbox.port(80)
    assert send(client, "Max-Forwards: 0", method="OPTIONS").status == 204
    assert send(client, "Max-Forwards: 0", method="TRACE").status == 501
    assert mock_guest.requests == []
    for method, left in [("OPTIONS", "2"), ("TRACE", "2"), ("GET", "3")]:
        assert send(client, "Max-Forwards: 3", method=method).status == 200
        assert mock_guest.requests[-1].headers["max-forwards"] == left


def test_targets_that_are_no_path(mock_guest, sandbox):
    client = sandbox.port(80)
    assert send(client, method="OPTIONS", target="*").status == 204
    assert send(client, target="*").status == 400
    for target in ("a.test:443", "/"):
        assert send(client, method="CONNECT", target=target).status == 501
    assert mock_guest.requests == []


def test_a_date_is_added_only_where_the_guest_gave_none(mock_guest, sandbox):
    assert sandbox.port(80).get("/").headers["Date"].endswith(" GMT")
    date = "Thu, 01 Jan 2026 00:00:00 GMT"
    mock_guest.handler = lambda peer, _: peer.send(answer(status=401, headers=[f"Date: {date}"]))
    headers = sandbox.port(80).get("/").headers
    assert headers.get_all("Date") == [date] and "WWW-Authenticate" not in headers


def test_the_api_serves_head_and_says_what_it_would_accept(bridge, sandbox):
    head = send(bridge.api, method="HEAD", target="/sandboxes")
    assert head.status == 200
    assert int(head.headers["Content-Length"]) == len(bridge.api.get("/sandboxes").body)
    refused = bridge.api.post(f"/sandboxes/{sandbox.id}", json={})
    assert (refused.status, refused.headers["Allow"]) == (405, "PUT, GET, HEAD, DELETE")
    assert bridge.anonymous.get("/sandboxes").headers["WWW-Authenticate"].startswith("Bearer ")


def test_an_idle_tls_connection_ends_with_a_closure_alert(start_bridge, certificates):
    bridge = start_bridge("--drain-timeout", "60s", tls=certificates)
    context = ssl.create_default_context(cafile=certificates.ca)
    context.options &= ~ssl.OP_IGNORE_UNEXPECTED_EOF
    options = {"server_hostname": "localhost", "suppress_ragged_eofs": False}
    with context.wrap_socket(dial(bridge.address), **options) as sock:
        sock.sendall(bridge.api.head("GET", "/health"))
        assert read_response(sock).status == 200
        bridge.process.terminate()
        assert sock.recv(1) == b""
