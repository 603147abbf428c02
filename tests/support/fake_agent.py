"""A fake of the agent's side of egress. It announces any connection or DNS query a test wants."""

import contextlib
import http.client
import itertools
import json
import queue
import socket
import ssl
import struct
import threading
import urllib.parse

import pytest

from support.connect import END_OF_STREAM, TIMEOUT, frame, read_response, wait_until
from support.mock_guest import MockGuest, answer
from support.mock_servers import A

SWITCHED = b"HTTP/1.1 101 OK\r\nConnection: Upgrade\r\n\r\n"
GUEST_RESOLVER = "192.0.0.1"


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def take_varint(data):
    size = next(i for i, byte in enumerate(data) if byte < 128) + 1
    return sum((byte & 127) << 7 * i for i, byte in enumerate(data[:size])), data[size:]


def announcement(number, address="0.0.0.0", port=0, dns=b""):
    place = b"\x10" + varint(int.from_bytes(socket.inet_aton(address))) + b"\x18" + varint(port)
    return frame(b"\x08" + varint(number) + place + b"\x22" + varint(len(dns)) + dns)


def dns_query(name, kind=A):
    """`name` is text, or a list of labels."""
    labels = name.encode().split(b".") if isinstance(name, str) else name
    question = b"".join(bytes([len(label)]) + label for label in labels) + b"\0"
    return struct.pack(">6H", 0x1234, 0x100, 1, 0, 0, 0) + question + struct.pack(">2H", kind, 1)


class DnsAnswer:
    def __init__(self, query, message):
        assert message[:2] == query[:2] and message[12 : len(query)] == query[12:]
        flags, _, count = struct.unpack_from(">3H", message, 2)
        self.code, self.is_truncated, self.values = flags & 15, bool(flags & 0x200), []
        rest = message[len(query) :]
        for _ in range(count):
            size = int.from_bytes(rest[10:12])
            self.values.append(rest[12 : 12 + size])
            rest = rest[12 + size :]

    @property
    def addresses(self):
        return [socket.inet_ntoa(value) for value in self.values]


def reset(sock):
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    with contextlib.suppress(OSError):
        sock.shutdown(socket.SHUT_RD)  # Wakes a thread that reads it.
    sock.close()


class FakeAgent(MockGuest):
    """`connect` returns the guest program's socket, which is reset if the host refuses it."""

    def __init__(self, **readiness):
        super().__init__(self._handle)
        self.readiness = {"needsRoots": False, "hasNetworkDevice": False} | readiness
        self.setups, self.stream, self.streams = [], None, 0
        self.reads_replies = self.takes_tunnels = True
        self._numbers, self._waiting, self._sending = itertools.count(1), {}, threading.Lock()

    def send(self, data):
        wait_until(lambda: self.stream, what="the bridge to ask for announcements")
        with self._sending:
            self.stream.send(data)

    def query(self, message):
        answers = self._waiting[number := next(self._numbers)] = queue.Queue()
        self.send(announcement(number, dns=message))
        return answers.get(timeout=TIMEOUT)

    def resolve(self, name, kind=A):
        query = dns_query(name, kind)
        return DnsAnswer(query, self.query(query))

    def connect(self, host, port):
        """Opens an outbound connection. A hostname is resolved first, and must have an address."""
        address = host if host[0].isdigit() else self.resolve(host).addresses[0]
        with socket.create_server(("127.0.0.1", 0)) as listener:
            program = socket.create_connection(listener.getsockname(), TIMEOUT)
            self._waiting[number := next(self._numbers)] = listener.accept()[0]
        program.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.send(announcement(number, address, port))
        return program

    def secure(self, sock, name, roots):
        """Starts TLS as strictly as Python 3.13 does, trusting `roots` and the bridge's CA."""
        context = ssl.create_default_context(cafile=roots, cadata=self.setups[-1]["caCertificate"])
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        context.set_alpn_protocols(["h2", "http/1.1"])
        return context.wrap_socket(sock, server_hostname=name)

    def _handle(self, peer, request):
        path, _, query = request.target.partition("?id=")
        body = peer.read_body(request)
        if path == "/egress":
            self.setups.append(json.loads(body))
            peer.send(answer(json.dumps(self.readiness).encode()))
        elif path.startswith("/egress/announcements"):
            self._take_replies(peer)
        elif path.startswith("/journal"):
            peer.send(answer(b"{}"))
        elif not query:
            peer.send(answer(status=404))
            return False
        elif not self.takes_tunnels:
            peer.wait_for_close()
        else:
            peer.send(SWITCHED)
            if captured := self._waiting.pop(int(query), None):
                relay(peer, captured)
            peer.wait_for_close()
        return not (path == "/egress" or path.startswith("/journal"))

    def _take_replies(self, peer):
        peer.send(SWITCHED)
        self.stream = peer
        self.streams += 1
        if not self.reads_replies:
            threading.Event().wait(TIMEOUT)
        while len(prefix := peer.raw.read(5)) == 5:
            if message := peer.raw.read(int.from_bytes(prefix[1:])):
                number, rest = take_varint(message[1:])
                waiting = self._waiting.pop(number, None)
                if isinstance(waiting, queue.Queue):
                    waiting.put(rest and take_varint(rest[1:])[1])
                elif waiting:
                    reset(waiting)
        if self.stream is peer:
            self.stream = None


def relay(peer, captured):
    is_cut = threading.Event()

    def send_all():
        try:
            while data := captured.recv(1 << 16):
                peer.sock.sendall(frame(data))
            if not is_cut.is_set():
                peer.sock.sendall(frame(b"", END_OF_STREAM))
        except OSError:
            with contextlib.suppress(OSError):
                peer.sock.shutdown(socket.SHUT_WR)

    sender = threading.Thread(target=send_all, daemon=True)
    sender.start()
    with contextlib.suppress(OSError):
        while len(prefix := peer.raw.read(5)) == 5:
            if prefix[0] == END_OF_STREAM:
                captured.shutdown(socket.SHUT_WR)
                sender.join()
                return captured.close()
            captured.sendall(peer.raw.read(int.from_bytes(prefix[1:])))
    is_cut.set()
    return reset(captured)


class Guest:
    """A sandbox with a fake agent, and what its programs can do."""

    def __init__(self, agent, sandbox, internet):
        self.agent, self.sandbox, self.roots = agent, sandbox, internet.certificates.ca
        self.connect, self.resolve = agent.connect, agent.resolve

    def open(self, url, address=None):
        """A connection for this URL, which is dialled at `address` if that is given."""
        parts = urllib.parse.urlsplit(url)
        is_tls = parts.scheme == "https"
        sock = self.connect(address or parts.hostname, parts.port or (443 if is_tls else 80))
        with sock if is_tls else contextlib.nullcontext():
            return self.agent.secure(sock, parts.hostname, self.roots) if is_tls else sock

    def fetch(self, url, method="GET", headers=None, body=None, address=None):
        with self.open(url, address) as sock:
            return ask(sock, url, method, headers, body)

    def is_reset(self, host, port):
        """Whether a connection is reset, rather than echoed."""
        with self.connect(host, port) as sock:
            try:
                sock.sendall(b"ping")
                assert sock.recv(4) == b"ping"
            except (ConnectionResetError, BrokenPipeError):
                return True
        return False

    def cannot_fetch(self, url, address=None):
        with contextlib.suppress(ConnectionError, ssl.SSLEOFError):
            self.fetch(url, address=address)
            return False
        return True

    def refusals(self):
        return self.sandbox.bridge.api.get(f"/sandboxes/{self.sandbox.id}/network/refusals").json()

    def last_refusal(self):
        return wait_until(self.refusals, what="a refusal")[0]


def send_request(sock, url, method="GET", headers=None, body=None):
    parts = urllib.parse.urlsplit(url)
    client = http.client.HTTPConnection(parts.netloc)
    client.sock = sock
    client.request(method, url.partition(parts.netloc)[2] or "/", body, headers or {})


def ask(sock, url, method="GET", headers=None, body=None):
    send_request(sock, url, method, headers, body)
    return read_response(sock, method)


@pytest.fixture
def start_fake_agent():
    with contextlib.ExitStack() as agents:
        yield lambda **readiness: agents.enter_context(contextlib.closing(FakeAgent(**readiness)))


@pytest.fixture
def start_egress(internet, start_bridge):
    """Starts bridges with --egress, in `internet`."""

    def start(*flags, launcher=None, **env):
        return start_bridge("--egress", *flags, launcher=launcher, **internet.bridge_options(**env))

    return start


@pytest.fixture
def egress(start_egress):
    return start_egress()


@pytest.fixture
def start_guest(request, internet, start_fake_agent):
    """Registers a fake agent with these rules, on the `egress` bridge unless given another."""

    def start(bridge=None, **network):
        bridge, agent = bridge or request.getfixturevalue("egress"), start_fake_agent()
        return Guest(agent, bridge.register(agent, network=network), internet)

    return start
