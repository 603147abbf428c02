"""`network.httpsPorts`: servers in a guest that speak TLS themselves."""

import contextlib
import http.server
import os
import queue
import socketserver
import ssl
import subprocess
import threading

import pytest

from support.bridge import DOMAIN, Sandbox
from support.connect import read_line
from support.mock_servers import read_exactly


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%b" % (len(body), body))

    def do_GET(self):
        self.close_connection = True
        if "Upgrade" not in self.headers:
            self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\nhello")
            return
        self.wfile.write(b"HTTP/1.1 101 OK\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n\r\nhi")
        while data := self.rfile.read1(65536):
            self.wfile.write(data)

    def log_message(self, *_):
        pass


class HttpsServer(socketserver.ThreadingTCPServer):
    """A self-signed HTTPS server that records each SNI, and how each connection ended."""

    daemon_threads = True

    def __init__(self, directory):
        super().__init__(("127.0.0.1", 0), Handler)
        self.port, self.names, self.endings = self.server_address[1], [], queue.Queue()
        pem = directory / "self-signed.pem"
        key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", pem]
        command = ["openssl", "req", "-x509", "-subj", "/CN=other.test", *key, "-out", pem]
        subprocess.run(command, check=True, capture_output=True)
        self.context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.context.options &= ~ssl.OP_IGNORE_UNEXPECTED_EOF
        self.context.load_cert_chain(pem)
        self.context.sni_callback = lambda _sock, name, _context: self.names.append(name)

    def finish_request(self, sock, address):
        try:
            with self.context.wrap_socket(sock, True, suppress_ragged_eofs=False) as encrypted:
                super().finish_request(encrypted, address)
            self.endings.put("clean")
        except OSError as error:
            self.endings.put(error)


@pytest.fixture
def server(tmp_path):
    """An HttpsServer on this machine's loopback, which the test's agents share."""
    with HttpsServer(tmp_path) as started:
        threading.Thread(target=started.serve_forever, args=[0.02], daemon=True).start()
        yield started
        started.shutdown()


@pytest.fixture
def sandbox(bridge, agent, server):
    return bridge.register(agent, network={"httpsPorts": [server.port]})


def test_a_created_sandbox_keeps_its_ports_through_a_pause_and_a_crash(
    local_launcher, start_bridge, server, tmp_path
):
    flags = ("--state-dir", tmp_path / "state")
    bridge = start_bridge(*flags, launcher=local_launcher)
    sandbox = bridge.create(network={"httpsPorts": [server.port, 443, server.port]})
    fetched = sandbox.port(server.port, token=None).get("/")
    assert (fetched.status, fetched.body) == (200, b"hello")

    assert sandbox.post("pause").status == 204
    bridge.kill()
    sandbox = sandbox.on(start_bridge(*flags, launcher=local_launcher))
    assert sandbox.post("connect").status == 201
    assert sandbox.info()["network"]["httpsPorts"] == [443, server.port]
    assert sandbox.port(server.port).get("/").body == b"hello"
    assert sandbox.kill().status == 204


@pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3])
def test_large_bodies_pass_and_the_server_gets_a_closure_alert(sandbox, server, version):
    server.context.maximum_version = version
    content = os.urandom(6 << 20)
    assert sandbox.port(server.port).post("/", content).body == content
    assert server.endings.get(timeout=30) == "clean"


@pytest.mark.parametrize("tls", [False, True], ids=["ws", "wss"])
def test_a_websocket_passes(start_bridge, certificates, agent, server, tls):
    bridge = start_bridge(tls=certificates if tls else None)
    client = bridge.register(agent, network={"httpsPorts": [server.port]}).port(server.port)
    asking = {"Connection": "Upgrade", "Upgrade": "websocket"}
    with client.dial() as sock:
        sock.sendall(client.head("GET", "/", asking) + b"early")
        assert read_line(sock).startswith(b"HTTP/1.1 101")
        while read_line(sock) != b"\r\n":
            pass
        assert read_exactly(sock, 7) == b"hiearly"
        for size in (1, 16_384, 16_385, 50_000):
            sock.sendall(message := os.urandom(size))
            assert read_exactly(sock, size) == message
    assert server.endings.get(timeout=30) == "clean"


def test_the_sni_is_the_host_that_the_server_sees(sandbox, server):
    for mask in ("", "localhost:${PORT}", "127.0.0.1"):
        assert sandbox.put("network", maskRequestHost=mask).status == 204
        assert sandbox.port(server.port).get("/").status == 200
    assert server.names == [f"{server.port}-{sandbox.id}.{DOMAIN}", "localhost", None]


def test_only_listed_ports_get_tls_and_the_list_can_change(bridge, agent, sandbox, server):
    assert bridge.register(agent, sandbox.id).port(server.port).get("/").status == 200
    assert sandbox.port(server.port, token=None).get("/").status == 403
    for ports, status in [([1], 502), ([server.port], 200), ([], 502)]:
        assert sandbox.put("network", httpsPorts=ports).status == 204
        assert sandbox.port(server.port).get("/").status == status
        assert sandbox.info()["network"].get("httpsPorts", []) == ports


def test_a_fork_keeps_the_list_and_a_silent_server_is_a_502(mock_launcher, start_bridge):
    bridge = start_bridge("--guest-timeout", "2s", launcher=mock_launcher)
    [forked] = bridge.create(network={"httpsPorts": [8443]}).post("fork").json()
    copy = Sandbox(bridge, forked["sandbox"])
    assert copy.info()["network"]["httpsPorts"] == [8443]
    failed = copy.port(8443).get("/")
    assert failed.status == 502 and "starting TLS, as httpsPorts asks: nothing came" in failed.text
    assert copy.port(8080).get("/").status == 200


def plain_http(peer):
    peer.send(b"HTTP/1.1 400 Bad Request\r\n\r\n")


def endless_hello_requests(peer):
    """Floods TLS HelloRequests.

    A client ignores them, and OpenSSL does not return for as long as they come.
    """
    with contextlib.suppress(ConnectionError):
        for _ in range(100):
            peer.send(b"\x16\x03\x03\x00\x04\x00\x00\x00\x00" * 10_000)


@pytest.mark.parametrize(
    ("respond", "cause"),
    [
        (plain_http, "wrong version number"),
        (lambda peer: peer.sock.shutdown(2), "the connection ended"),
        (endless_hello_requests, "too many records"),
    ],
    ids=["plain HTTP", "a close", "endless records"],
)
def test_a_server_that_does_not_speak_tls_is_a_prompt_502(start_bridge, mock_guest, respond, cause):
    bridge = start_bridge("--guest-timeout", "1h")
    sandbox = bridge.register(mock_guest, network={"httpsPorts": [8443]})
    mock_guest.on_tunnel = lambda peer: (peer.receive(), respond(peer))
    failed = sandbox.port(8443).get("/")
    assert failed.status == 502 and "httpsPorts" in failed.text and cause in failed.text
    assert sandbox.client.get("/health").status == 204


@pytest.mark.parametrize(
    ("ports", "cause"),
    [
        *((ports, "whole numbers") for ports in (443, "443", ["443"], [1.5], [None])),
        ([1e30], "too large"),
        *(([port], "from 1 to 65535") for port in (0, -1, 65536)),
        ([49983], "the agent's own port"),
        (list(range(1, 130)), "more than 128"),
    ],
)
def test_a_bad_list_is_refused_by_name(mock_launcher, start_bridge, mock_guest, ports, cause):
    bridge = start_bridge(launcher=mock_launcher)
    network = {"httpsPorts": ports}
    for refused in (
        bridge.try_create(network=network),
        bridge.put("box", mock_guest.address, network=network),
        bridge.register(mock_guest).put("network", **network),
    ):
        assert refused.status == 400 and "httpsPorts" in refused.text and cause in refused.text
    assert mock_launcher.calls("create") == []
