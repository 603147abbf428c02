"""Guest ports, through a real agent that has a network of its own with loopback alone."""

import base64
import hashlib
import os
import socket
import sys
import time

import pytest

from support.connect import frame, read_line, read_to_end
from support.namespaces import needs_root, private_network

pytestmark = needs_root

SERVER = r"""
import base64, hashlib, http.server, socket, sys

class Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n" + body)

    def do_GET(self):
        if self.path == "/events":
            self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Type: text/event-stream\r\n\r\n")
            while line := sys.stdin.readline():
                self.wfile.write(f"data: {line}\n".encode())
            return
        key = self.headers["Sec-WebSocket-Key"] + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
        self.wfile.write(
            b"HTTP/1.1 101 OK\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
            b"Sec-WebSocket-Accept: %b\r\n\r\n\x81\x02hi"
            % base64.b64encode(hashlib.sha1(key.encode()).digest())
        )
        while data := self.rfile.read1(65536):
            self.wfile.write(data)
        self.wfile.write(b"bye")

class Server(http.server.ThreadingHTTPServer):
    address_family = socket.AF_INET6 if ":" in sys.argv[1] else socket.AF_INET
    server_bind = http.server.socketserver.TCPServer.server_bind

server = Server((sys.argv[1], 8000), Handler)
print("listening", flush=True)
server.serve_forever()
"""


@pytest.fixture
def sandbox(bridge, start_agent):
    return bridge.register(start_agent(prefix=private_network(), tcp=False))


def serve(sandbox, address="127.0.0.1"):
    with sandbox.client.start([sys.executable, "-c", SERVER, address], stdin=True) as stream:
        return stream.read_until(lambda output: b"listening" in output.stdout).pid


def read_head(sock):
    return b"".join(iter(lambda: read_line(sock).removesuffix(b"\r\n"), b""))


def read_exactly(sock, size):
    data = b""
    while len(data) < size:
        data += sock.recv(size - len(data)) or pytest.fail("the connection ended")
    return data


@pytest.mark.parametrize("address", ["127.0.0.1", "::1", "::"])
def test_a_server_answers_the_moment_it_listens(sandbox, address):
    start = time.monotonic()
    closed = sandbox.port(8000).get("/")
    assert time.monotonic() - start < 4
    message = "The sandbox is running but port is not open"
    assert closed.json() == {"sandboxId": sandbox.id, "port": 8000, "message": message, "code": 502}

    serve(sandbox, address)
    content = os.urandom(3 << 20)
    assert sandbox.port(8000).post("/", content).body == content


def test_events_arrive_one_by_one(sandbox):
    pid = serve(sandbox)
    with sandbox.port(8000).open("GET", "/events") as stream:
        assert stream.headers["Content-Type"] == "text/event-stream"
        for word in ("one", "two"):
            sandbox.client.send_input(pid, f"{word}\n")
            assert stream.response.read(len(word) + 8) == f"data: {word}\n\n".encode()


def test_a_websocket_carries_early_bytes_and_each_end_of_file(sandbox):
    serve(sandbox)
    key = base64.b64encode(os.urandom(16))
    proof = hashlib.sha1(key + b"258EAFA5-E914-47DA-95CA-C5AB0DC85B11").digest()
    asking = {"Connection": "keep-alive, Upgrade", "Upgrade": "websocket"}
    client = sandbox.port(8000).with_headers(asking | {"Sec-WebSocket-Key": key.decode()})
    with client.dial() as sock:
        sock.sendall(client.head("GET", "/socket") + b"early")
        head = read_head(sock)
        assert head.startswith(b"HTTP/1.1 101") and base64.b64encode(proof) in head
        assert read_exactly(sock, 9) == b"\x81\x02hiearly"
        for _ in range(20):
            sock.sendall(message := os.urandom(30_000))
            assert read_exactly(sock, len(message)) == message
        sock.shutdown(socket.SHUT_WR)
        assert read_to_end(sock) == b"bye"


def test_the_agents_own_tunnels_pass_through(sandbox):
    serve(sandbox)
    asking = {"Connection": "Upgrade", "Upgrade": "envd-tunnel"}
    with sandbox.client.dial() as sock:
        sock.sendall(sandbox.client.head("GET", "/tunnel?port=8000", asking))
        assert read_head(sock).startswith(b"HTTP/1.1 101")
        sock.sendall(frame(b"POST / HTTP/1.0\r\nContent-Length: 2\r\n\r\nok"))
        expected = frame(b"HTTP/1.0 200 OK\r\n\r\nok")
        assert read_exactly(sock, len(expected)) == expected


def test_a_tunnel_cannot_reach_the_agent_by_its_real_port(bridge, agent):
    assert bridge.register(agent).port(agent.port).post("/init", json={}).status == 403
