"""The mock servers of support.internet. Each records its requests."""

import base64
import contextlib
import http.server
import json
import selectors
import socket
import struct
import threading
from dataclasses import dataclass

from support.connect import wait_until

A, TXT, AAAA = 1, 16, 28
NXDOMAIN = 3


def echo(sock):
    while data := sock.recv(1 << 16):
        sock.sendall(data)
    sock.sendall(b"bye")


def greet(sock):
    sock.sendall(b"SSH-2.0-mock\r\n")
    echo(sock)


def refuse_upload(sock):
    read_exactly(sock, 1 << 20)
    sock.sendall(b"too large")


def read_exactly(sock, size):
    data = b""
    while len(data) < size:
        if not (piece := sock.recv(size - len(data))):
            raise ConnectionError("it ended early")
        data += piece
    return data


def read_dns_message(sock):
    return read_exactly(sock, int.from_bytes(read_exactly(sock, 2)))


class Resolver:
    """A DNS server.

    `records` maps a name to its addresses, or to a function that returns them; `texts` maps it to
    its TXT strings.
    """

    def __init__(self, address):
        self.records, self.texts, self.asked = {}, {}, []
        self._socket = socket.socket(type=socket.SOCK_DGRAM)
        self._socket.bind((address, 53))
        threading.Thread(target=self._serve, daemon=True).start()

    def addresses(self, name):
        found = self.records.get(name, [])
        return found() if callable(found) else found

    def close(self):
        with contextlib.suppress(OSError):  # shutdown() wakes the reader even though it fails.
            self._socket.shutdown(socket.SHUT_RDWR)
        self._socket.close()

    def _serve(self):
        with contextlib.suppress(OSError):
            while (received := self._socket.recvfrom(4096))[0]:
                message = self._answer(received[0])
                if len(message) > 512:
                    message = received[0][:2] + b"\x83\x80" + received[0][4:]  # Truncated.
                self._socket.sendto(message, received[1])

    def serve_tcp(self, sock):
        while message := self._answer(read_dns_message(sock)):
            sock.sendall(len(message).to_bytes(2) + message)

    def _answer(self, query):
        labels, at = [], 12
        while size := query[at]:
            labels.append(query[at + 1 : at + 1 + size].decode("latin-1"))
            at += size + 1
        name, (kind,) = ".".join(labels), struct.unpack_from(">H", query, at + 1)
        self.asked.append(name)
        values = [socket.inet_aton(one) for one in self.addresses(name)] if kind == A else []
        if kind == TXT:
            values = [bytes([len(text)]) + text for text in self.texts.get(name, [])]
        code = 0 if name in self.records or name in self.texts else NXDOMAIN
        head = query[:2] + struct.pack(">5H", 0x8180 | code, 1, len(values), 0, 0)
        records = (struct.pack(">3HIH", 0xC00C, kind, 1, 60, len(v)) + v for v in values)
        return head + query[12 : at + 5] + b"".join(records)


@dataclass
class WebRequest:
    address: str
    method: str
    target: str
    headers: object
    body: bytes


class Web:
    """Serves the files of `root` below /files/, a few special paths, and "hello" for the rest."""

    def __init__(self, root):
        self.root, self.requests, self._open = root, [], set()
        self.may_finish = threading.Event()  # /stream waits for it after its first piece.

    @property
    def last(self):
        return self.requests[-1]

    def serve(self, sock):
        self._open.add(sock)
        try:
            WebHandler(sock, sock.getpeername(), self)
        finally:
            sock.close()
            self._open.remove(sock)

    def wait_until_idle(self):
        wait_until(lambda: not self._open, what="the web server to close its connections")


class WebHandler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def handle_any(self):
        address, body = self.connection.getsockname()[0], self.read_body()
        self.server.requests.append(
            WebRequest(address, self.command, self.path, self.headers, body)
        )
        path = self.path.partition("?")[0]
        if path.startswith("/files/"):
            file = self.server.root / path.removeprefix("/files/")
            file = file / "index.html" if file.is_dir() else file
            kind = "text/html" if file.suffix == ".html" else "application/octet-stream"
            found = file.is_file()
            self.answer(
                200 if found else 404, file.read_bytes() if found else b"", Content_Type=kind
            )
        elif path == "/redirect":
            self.answer(302, b"", Location="https://other.example.com/landed")
        elif path == "/reflect":
            self.answer(200, b"", X_Seen=json.dumps(dict(self.headers)), X_Plain="kept")
        elif path == "/stream":
            self.wfile.write(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n5\r\nfirst\r\n")
            self.server.may_finish.wait(60)
            self.wfile.write(b"4\r\nlast\r\n0\r\n\r\n")
        elif path == "/sloppy":
            self.wfile.write(b"HTTP/1.1 200\nX-Plain: kept\nContent-Length: 5\n\nhello")
        elif path == "/upgrade":
            self.wfile.write(
                b"HTTP/1.1 101 OK\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n"
            )
            self.close_connection = True
            echo(self.connection)
        else:
            self.answer(200, b"hello")
            self.close_connection |= path == "/last"

    do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = do_TRACE = handle_any

    def read_body(self):
        if "Transfer-Encoding" not in self.headers:
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = b""
        while size := int(self.rfile.readline() or "0", 16):
            body += self.rfile.read(size + 2)[:-2]
        self.rfile.readline()
        return body

    def answer(self, status, body, **headers):
        self.send_response(status)
        for name, value in (headers | {"Content_Length": len(body)}).items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def log_message(self, *_):
        pass


class Proxy:
    """SOCKS5 and HTTP's CONNECT on one port. With `credentials`, it requires them."""

    def __init__(self, resolver):
        self.resolver, self.credentials, self.targets = resolver, None, []

    def serve(self, sock):
        is_socks = read_exactly(sock, 1) == b"\5"
        if target := self._socks(sock) if is_socks else self._http(sock):
            self.targets.append(target)
            host, port = target
            address = (self.resolver.addresses(host) or [host])[0]
            socket.inet_aton(address)  # No name may reach this machine's resolver.
            with socket.create_connection((address, port)) as server:
                sock.sendall(b"\5\0\0\1" + bytes(6) if is_socks else b"HTTP/1.1 200 OK\r\n\r\n")
                copy_both_ways(sock, server)

    def _socks(self, sock):
        def field():
            return read_exactly(sock, read_exactly(sock, 1)[0]).decode()

        field()
        sock.sendall(b"\5\2" if self.credentials else b"\5\0")
        if self.credentials:
            read_exactly(sock, 1)
            is_right = (field(), field()) == self.credentials
            sock.sendall(b"\1\0" if is_right else b"\1\1")
            if not is_right:
                return None
        is_name = read_exactly(sock, 4)[3] == 3
        host = field() if is_name else socket.inet_ntoa(read_exactly(sock, 4))
        return host, int.from_bytes(read_exactly(sock, 2))

    def _http(self, sock):
        head = b""
        while not head.endswith(b"\r\n\r\n"):
            head += read_exactly(sock, 1)
        if self.credentials and base64.b64encode(":".join(self.credentials).encode()) not in head:
            sock.sendall(b"HTTP/1.1 407 No\r\nContent-Length: 0\r\n\r\n")
            return None
        host, port = head.split()[1].decode().split(":")
        return host, int(port)


def copy_both_ways(one, other):
    """Relays data between two sockets until either reaches end-of-file."""
    with selectors.DefaultSelector() as selector:
        selector.register(one, selectors.EVENT_READ, other)
        selector.register(other, selectors.EVENT_READ, one)
        while True:
            for key, _ in selector.select():
                if not (data := key.fileobj.recv(1 << 16)):
                    return
                key.data.sendall(data)
