"""A mock guest and a mock launcher, with scripted responses. Both record their requests."""

import contextlib
import http.client
import json
import shutil
import socket
import struct
import tempfile
import threading
from dataclasses import dataclass, field
from pathlib import Path

import pytest

from support.connect import END_OF_STREAM, frame

NO_CONTENT = b"HTTP/1.1 204 No Content\r\n\r\n"
CHUNKED = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"
TUNNEL_OPEN = b"HTTP/1.1 101 OK\r\nConnection: Upgrade\r\nUpgrade: envd-tunnel\r\n\r\n"
CUT = (http.client.IncompleteRead, ConnectionResetError)  # What the reader of a cut stream gets.


def answer(body=b"", status=200, headers=()):
    lines = "".join(f"{line}\r\n" for line in headers)
    return f"HTTP/1.1 {status} X\r\n{lines}Content-Length: {len(body)}\r\n\r\n".encode() + body


@dataclass
class Request:
    method: str
    target: str
    headers: dict = field(repr=False)  # By lower-case name.
    port: int | None = None  # Of the tunnel that it came through.
    body: bytes = field(default=b"", repr=False)


class Peer:
    """The guest's end of a connection. Once `port` is set, its bytes are inside tunnel frames."""

    def __init__(self, sock):
        self.sock, self.port, self._buffer = sock, None, b""
        self.raw = sock.makefile("rb")

    def send(self, data):
        self.sock.sendall(frame(data) if self.port else data)

    def receive(self):
        """Some bytes, or none at end-of-file."""
        if self._buffer:
            data, self._buffer = self._buffer, b""
            return data
        if not self.port:
            return self.raw.read1(1 << 16)
        prefix = self.raw.read(5)
        flags, size = struct.unpack(">BI", prefix) if len(prefix) == 5 else (END_OF_STREAM, 0)
        return b"" if flags & END_OF_STREAM else self.raw.read(size)

    def wait_for_close(self):
        with contextlib.suppress(ConnectionError):
            while self.receive():
                pass

    def read_request(self):
        first, *lines = self._until(b"\r\n\r\n").decode("latin-1").split("\r\n")
        headers = {name.lower(): value for name, _, value in (x.partition(": ") for x in lines)}
        return Request(*first.split(" ")[:2], headers, self.port)

    def read_body(self, request):
        if "transfer-encoding" not in request.headers:
            return self._exactly(int(request.headers.get("content-length", 0)))
        pieces = []
        while size := int(self._until(b"\r\n"), 16):
            pieces.append(self._exactly(size + 2)[:-2])
        self._exactly(2)
        return b"".join(pieces)

    def _more(self):
        if not (data := self.receive()):
            raise EOFError
        return data

    def _until(self, end):
        data = b""
        while end not in data:
            data += self._more()
        data, _, self._buffer = data.partition(end)
        return data

    def _exactly(self, size):
        data = bytearray()
        while len(data) < size:
            data += self._more()
        self._buffer = bytes(data[size:]) + self._buffer
        return bytes(data[:size])

    def close(self):
        self.raw.close()
        self.sock.close()


def echo(peer, request):
    request.body = peer.read_body(request)
    peer.send(answer(request.body))


class MockGuest:
    """Answers /health, /init, /freeze and /tunnel as an agent would, and the rest with `handler`.

    A handler that returns True ends the connection. With `firecracker`, connections begin with
    the CONNECT line, which `handshake` answers; it returns False to end the connection.
    `on_tunnel` is called with each new tunnel before a request is read from it.
    """

    def __init__(self, handler=echo, *, firecracker=False, listening=True):
        self.directory = Path(tempfile.mkdtemp(prefix="envd-"))
        self.path = self.directory / "guest.sock"
        self.address = f"hvsock://{self.path}:49983" if firecracker else f"unix://{self.path}"
        self.handler, self.firecracker = handler, firecracker
        self.handshake = lambda peer: peer.send(b"OK 1073741824\n")
        self.on_tunnel = lambda peer: None
        self.control = dict.fromkeys(["/health", "/init", "/freeze"], NO_CONTENT)
        self.control["/tunnel"] = TUNNEL_OPEN
        self.control["/connections/park"] = answer(status=404)
        self.control["/journal"] = answer(status=404)
        self.requests, self.control_requests, self.peers = [], [], set()
        self.connections = 0
        self._listener = socket.socket(socket.AF_UNIX)
        if listening:
            self.listen()

    @property
    def inits(self):
        """The token in the header of each /init, and its body."""
        found = [request for request in self.control_requests if request.target == "/init"]
        return [(r.headers.get("x-access-token"), json.loads(r.body)) for r in found]

    def listen(self):
        self._listener.bind(str(self.path))
        self._listener.listen(1024)
        threading.Thread(target=self._accept, daemon=True).start()

    def reset(self):
        """Ends every connection, as a snapshot does."""
        for peer in list(self.peers):
            with contextlib.suppress(OSError):
                peer.sock.shutdown(socket.SHUT_RDWR)

    def close(self):
        with contextlib.suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        self.reset()
        shutil.rmtree(self.directory, ignore_errors=True)

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                peer = Peer(self._listener.accept()[0])
                self.connections += 1
                self.peers.add(peer)
                threading.Thread(target=self._serve, args=[peer], daemon=True).start()

    def _serve(self, peer):
        with contextlib.closing(peer), contextlib.suppress(OSError, EOFError):
            if not self.firecracker or self._shake_hands(peer):
                while not self._serve_request(peer, peer.read_request()):
                    pass
        self.peers.discard(peer)

    def _shake_hands(self, peer):
        # Firecracker takes one read for the line, and drops a connection that sends more or less.
        return peer.sock.recv(4096) == b"CONNECT 49983\n" and self.handshake(peer) is not False

    def _serve_request(self, peer, request):
        path, _, query = request.target.partition("?")
        if peer.port or path not in self.control:
            self.requests.append(request)
            return self.handler(peer, request)
        request.body = peer.read_body(request)
        self.control_requests.append(request)
        peer.send(self.control[path])
        if self.control[path] is TUNNEL_OPEN:
            peer.port = int(query.removeprefix("port="))
            self.on_tunnel(peer)
        return False


class MockLauncher:
    """A shell script. Every create names the one `guest`, until `script` gives a verb new text."""

    def __init__(self, directory, guest):
        self.directory, self.guest, self.env = directory, guest, {}
        self.program = directory / "launcher"
        self.program.write_text(
            '#!/bin/sh\ncd "${0%/*}"\nread -r request\nprintf "%s %s\\n" "$1" "$request" >> calls\n'
            'if [ -e "$1.sh" ]; then . "./$1.sh"; else echo "{}"; fi\n'
        )
        self.program.chmod(0o755)
        (directory / "calls").touch()
        self.prints("create", address=guest.address)

    def script(self, verb, text):
        (self.directory / f"{verb}.sh").write_text(text)

    def prints(self, verb, exit_code=0, **fields):
        self.script(verb, f"cat <<'END'\n{json.dumps(fields)}\nEND\nexit {exit_code}\n")

    def waits(self, verb):
        """Makes the verb block before its script runs, until the returned function is called."""
        script, gate = self.directory / f"{verb}.sh", self.directory / f"{verb}.gate"
        rest = script.read_text() if script.exists() else ""
        wait = f"for _ in $(seq 1500); do [ -e {gate.name} ] && break; sleep 0.02; done\n"
        self.script(verb, wait + rest)
        return gate.touch

    def calls(self, verb):
        lines = [line.partition(" ") for line in (self.directory / "calls").read_text().split("\n")]
        return [json.loads(request) for name, _, request in lines[:-1] if name == verb]


@pytest.fixture
def start_mock_guest():
    with contextlib.ExitStack() as guests:
        yield lambda *a, **k: guests.enter_context(contextlib.closing(MockGuest(*a, **k)))


@pytest.fixture
def mock_guest(start_mock_guest):
    return start_mock_guest()


@pytest.fixture
def mock_launcher(tmp_path_factory, mock_guest):
    return MockLauncher(tmp_path_factory.mktemp("launcher"), mock_guest)
