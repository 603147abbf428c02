"""One test for each mistake that has been reported against another sandbox's egress."""

import contextlib
import os
import ssl
import subprocess
import time

import pytest

from support.bridge import Certificates
from support.connect import read_response
from support.fake_agent import Guest, ask, dns_query
from support.internet import API, ECHO_PORT, HOST, OTHER, PROXY, PROXY_PORT
from support.mock_servers import NXDOMAIN, TXT

ALL = ["0.0.0.0/0"]
SECRET = "sk-0123456789abcdef"
URL = "https://api.example.com"
RULES = {"api.example.com": [{"transform": {"headers": {"Authorization": f"Bearer {SECRET}"}}}]}
CLOSED = {"allowOut": ["api.example.com"], "denyOut": ALL}


@pytest.mark.parametrize("network", [{}, CLOSED])
def test_an_allowed_name_is_not_sent_to_the_guests_address(network, start_guest, internet):
    assert start_guest(**network, rules=RULES).fetch(URL, address=OTHER).status == 200
    assert internet.connections == [(API, 443)]


def test_a_secret_goes_only_over_verified_tls(start_guest, internet, tmp_path):
    guest = start_guest(rules=RULES)
    assert guest.fetch("http://api.example.com/").status == 200
    assert "Authorization" not in internet.web.last.headers

    impostor = Certificates(tmp_path, "DNS:api.example.com")
    internet.serve(9443, internet.web.serve, impostor)
    internet.resolver.records["wrong.test"] = [API]
    inject = {"allow": True, "inject": [{"header": "Authorization", "secret": SECRET}]}
    matches = [{"host": "api.example.com", "scheme": "https", "port": 9443}, {"host": "wrong.test"}]
    guest = start_guest(rules=[{"match": match, "action": inject} for match in matches])
    for url, why in [(f"{URL}:9443", "issuer"), ("https://wrong.test", "hostname mismatch")]:
        answer = guest.fetch(url)
        assert (answer.status, why in answer.text) == (502, True), answer
    assert len(internet.web.requests) == 1


@pytest.mark.parametrize("rebound", ["10.1.2.3", "127.0.0.1", "0.0.0.0", "240.0.0.1", HOST])
def test_dns_rebinding(rebound, start_guest, internet):
    answers = iter([[API], [rebound]])
    internet.resolver.records["api.example.com"] = lambda: next(answers)
    guest = start_guest(**CLOSED)
    assert guest.fetch(URL).status == 200  # The address that was checked is the one dialled.
    assert guest.cannot_fetch(URL, address=OTHER)
    assert guest.last_refusal()["rule"] == "address"
    assert internet.connections == [(API, 443)]


@pytest.mark.parametrize("scheme", ["https", "http"])
def test_host_must_agree_on_every_request(scheme, start_guest, internet):
    url = f"{scheme}://api.example.com/"
    with start_guest(**CLOSED, rules=RULES).open(url) as sock:
        assert ask(sock, url).status == 200
        for request in (
            "GET / HTTP/1.1\r\nHost: other.example.com",
            "GET http://other.example.com/ HTTP/1.1\r\nHost: api.example.com",
            "GET / HTTP/1.0\r\nConnection: keep-alive",
            "GET @other.example.com/ HTTP/1.1\r\nHost: api.example.com",
            "CONNECT other.example.com:443 HTTP/1.1\r\nHost: api.example.com",
        ):
            sock.sendall(f"{request}\r\n\r\n".encode())
            assert read_response(sock).status == 403, request
    assert len(internet.web.requests) == 1


@pytest.mark.parametrize("scheme", ["https", "http"])
def test_a_request_with_no_one_host_is_malformed(scheme, start_guest, internet):
    url = f"{scheme}://api.example.com/"
    guest = start_guest(**CLOSED, rules=RULES)
    for fields in (
        "Host: api.example.com\r\nHost: other.example.com\r\n",
        "Host: api.example.com:80@other.example.com\r\n",
        "",
    ):
        with guest.open(url) as sock:
            assert ask(sock, url).status == 200
            sock.sendall(f"GET / HTTP/1.1\r\n{fields}\r\n".encode())
            assert read_response(sock).status == 400, fields
    assert len(internet.web.requests) == 3


def test_a_leaf_has_one_name(start_guest):
    with start_guest(rules={"*.example.com": RULES["api.example.com"]}).open(URL) as sock:
        assert sock.getpeercert()["subjectAltName"] == (("DNS", "api.example.com"),)


def test_no_data_leaves_in_dns_queries(start_guest, internet):
    deny = {"match": {"host": "*.denied.example.com"}, "action": {"allow": False}}
    guest = start_guest(**CLOSED, rules=[deny])
    for name in ("stolen.evil.test", "stolen.api.example.com", "api.example.com.evil.test"):
        assert guest.resolve(name).code == guest.resolve(name, TXT).code == NXDOMAIN
    assert guest.cannot_fetch("https://stolen.example.com", address=API)
    assert guest.fetch("https://stolen.denied.example.com").status == 403
    # Neither letter case nor what follows the question is passed on.
    assert guest.agent.query(dns_query("aPi.ExAmPlE.cOm") + b"stolen")
    assert internet.resolver.asked == ["api.example.com"]


def test_odd_spellings_of_a_name(start_guest, internet):
    guest = start_guest(**CLOSED)

    def status(host):
        with guest.connect(OTHER, 80) as sock, contextlib.suppress(ConnectionResetError):
            sock.sendall(b"GET / HTTP/1.1\r\nHost: " + host + b"\r\n\r\n")
            return read_response(sock).status
        return "reset"

    for host in (b"API.example.COM", b"api.example.com.", b"api.example.com.:80"):
        assert status(host) == 200, host
    for host in (
        b"[api.example.com]",
        b"api.example.com..",
        b"api.example.com\0.evil.test",
        "\N{CYRILLIC SMALL LETTER A}pi.example.com".encode(),
        b"api%2eexample.com",
    ):
        assert status(host) in ("reset", 403), host
    for name in ([b"api.example", b"com"], "api.example.com\0", " api.example.com"):
        assert guest.resolve(name).code == NXDOMAIN
    assert set(internet.resolver.asked) == {"api.example.com"}


def test_odd_spellings_of_a_path(start_guest, internet):
    rules = [
        {"match": {"host": "api.example.com", "path": "/admin/*"}, "action": {"allow": False}},
        {"match": {"host": "api.example.com"}, "action": {"allow": True}},
    ]
    with start_guest(rules=rules).open(URL) as sock:
        for path in ["/admin/x", "/%61dmin/x", "//admin//x", "/a/../admin/x", "/a/%2e%2e/admin/x"]:
            assert ask(sock, URL + path).status == 403, path
        for path in ["/admin%2fx", "/admin;a/x", "/./admin/x", r"/admin\x", "/%zz", "/admin/?a"]:
            assert ask(sock, URL + path).status == 403, path
        assert ask(sock, URL + "/administrator?/admin/").status == 200
    assert len(internet.web.requests) == 1


def test_credentials_do_not_follow_a_redirect(start_guest, internet):
    guest = start_guest(rules=RULES)
    answer = guest.fetch(f"{URL}/redirect")
    assert (answer.status, len(internet.web.requests)) == (302, 1)
    assert guest.fetch(answer.headers["Location"]).status == 200
    assert "Authorization" not in internet.web.last.headers


def test_a_server_cannot_echo_the_secret_in_a_header_or_to_trace(start_guest, internet):
    guest = start_guest(rules=RULES)
    answer = guest.fetch(f"{URL}/reflect")
    assert SECRET in internet.web.last.headers["Authorization"]
    assert (answer.headers["X-Seen"], answer.headers["X-Plain"]) == ("[redacted]", "kept")
    assert guest.fetch(URL, "TRACE").status == 200
    assert "Authorization" not in internet.web.last.headers


def test_strict_verifiers_accept_the_certificates(start_guest, tmp_path):
    guest = start_guest(rules=RULES)
    with guest.open(URL) as sock:
        (tmp_path / "leaf").write_text(ssl.DER_cert_to_PEM_cert(sock.getpeercert(True)))
    (tmp_path / "ca").write_text(guest.agent.setups[0]["caCertificate"])
    verify = "openssl verify -x509_strict -purpose sslserver -CAfile ca leaf"
    assert subprocess.check_output(verify.split(), cwd=tmp_path) == b"leaf: OK\n"


def test_a_guest_with_no_roots_gets_the_hosts(start_egress, start_fake_agent, internet, tmp_path):
    """tests/vm covers the environment variables for programs with their own CA bundles."""
    files = internet.certificates
    (tmp_path / "roots").write_text(files.ca.read_text() + files.key.read_text())
    bridge = start_egress(SSL_CERT_FILE=tmp_path / "roots")
    bridge.register(agent := start_fake_agent(needsRoots=True))
    assert [setup.get("roots") for setup in agent.setups[:2]] == [None, files.ca.read_text()]


def test_the_ca_the_rules_and_the_secrets_outlast_a_restart(
    start_egress, start_guest, internet, tmp_path
):
    bridge = start_egress("--state-dir", tmp_path)
    bridge.api.post("/secrets", json={"name": "key", "value": SECRET})
    rules = {"api.example.com": [{"transform": {"headers": {"X-Key": "${e2b.secrets.key}"}}}]}
    before = start_guest(bridge, **CLOSED, rules=rules)
    assert before.fetch(URL).status == 200
    bridge.kill()
    before.agent.stream = None

    after = Guest(before.agent, before.sandbox.on(start_egress("--state-dir", tmp_path)), internet)
    assert after.fetch(URL).status == 200
    assert internet.web.last.headers["X-Key"] == SECRET
    assert after.is_reset(OTHER, ECHO_PORT)
    assert len({setup["caCertificate"] for setup in after.agent.setups}) == 1
    for path in (tmp_path / "egress-ca.pem", *tmp_path.glob("secrets/*")):
        assert path.stat().st_mode & 0o077 == 0


def test_only_hosts_with_rules_are_decrypted(start_guest):
    guest = start_guest(rules=RULES)
    with guest.open(URL) as ruled, guest.open("https://other.example.com") as other:
        assert ruled.selected_alpn_protocol() == "http/1.1"
        assert other.getpeercert()["issuer"] == ((("commonName", "test CA"),),)


def test_streams_and_websockets_pass_decrypted(start_guest, internet):
    with start_guest(rules=RULES).open(URL) as sock:
        sock.sendall(b"GET /stream HTTP/1.1\r\nHost: api.example.com\r\n\r\n")
        read_until(sock, b"first")
        internet.web.may_finish.set()
        read_until(sock, b"0\r\n\r\n")
        upgrade = "Connection: Upgrade\r\nUpgrade: WebSocket"
        sock.sendall(
            f"GET /upgrade HTTP/1.1\r\nHost: api.example.com\r\n{upgrade}\r\n\r\n".encode()
        )
        assert b" 101 " in read_until(sock, b"\r\n\r\n")
        sock.sendall(frame := os.urandom(50_000))
        assert read_until(sock, frame[-16:]) == frame
    assert all(SECRET in request.headers["Authorization"] for request in internet.web.requests)


def read_until(sock, end):
    data = b""
    while end not in data:
        assert (piece := sock.recv(1 << 16)), data
        data += piece
    return data


@pytest.mark.parametrize("rules", [{}, RULES])
def test_a_large_client_hello_in_many_records_and_reads(rules, start_guest):
    context = ssl.create_default_context()
    context.set_alpn_protocols([f"{n:0>200}" for n in range(20)] + ["http/1.1"])
    outgoing = ssl.MemoryBIO()
    with pytest.raises(ssl.SSLWantReadError):
        context.wrap_bio(
            ssl.MemoryBIO(), outgoing, server_hostname="api.example.com"
        ).do_handshake()
    hello = outgoing.read()[5:]
    pieces = [hello[at : at + 700] for at in range(0, len(hello), 700)]
    records = b"".join(b"\x16\3\1" + len(piece).to_bytes(2) + piece for piece in pieces)
    with start_guest(**CLOSED, rules=rules).connect(OTHER, 443) as sock:
        for at in range(0, len(records), 333):
            sock.sendall(records[at : at + 333])
            time.sleep(0.002)  # So that they are not read as one.
        assert sock.recv(6)[::5] == b"\x16\2"  # A ServerHello.


def test_a_client_hello_without_end_is_cut(start_guest):
    with start_guest(**CLOSED).connect("api.example.com", 443) as sock:
        record = b"\x16\3\1\x40\0" + b"\1\xff\xff\xff".ljust(1 << 14, b"\0")
        with pytest.raises(ConnectionError):
            sock.sendall(record * 5)
            sock.recv(1)


def test_traffic_with_no_name_does_not_skip_the_proxy(start_egress, start_guest, internet):
    """tests/vm checks that UDP, and so QUIC, fails at once."""
    for guest in (
        start_guest(start_egress(f"--egress-proxy=http://{PROXY}:{PROXY_PORT}")),
        start_guest(egressProxy={"address": f"{PROXY}:{PROXY_PORT}"}),
    ):
        assert not guest.is_reset(OTHER, ECHO_PORT)
        assert guest.resolve("api.example.com", 65).values == []  # No offer of HTTP/3.
    assert internet.proxy.targets == [(OTHER, ECHO_PORT)] * 2
