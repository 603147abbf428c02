"""Opens many unauthenticated connections at once."""

import contextlib
import ssl

from support.connect import Client
from support.files import OCTETS

# What each connection sends before it stalls. It never reads.
MANNERS = {
    "silent": lambda client: b"",
    "long head": lambda client: client.head("GET", "/health", {"X-Pad": "x" * 60_000})[:-2],
    "many headers": lambda client: client.head("GET", "/", {f"h{n}": 1 for n in range(5000)})[:-2],
    "unfinished /init": lambda client: (
        client.head("POST", "/init", {"Content-Length": 1 << 20}) + bytes(100_000)
    ),
    "refused upload": lambda client: (
        client.head("POST", "/files", OCTETS | {"Content-Length": 1 << 30}) + bytes(100_000)
    ),
    "unread answers": lambda client: client.head("GET", "/health") * 20,
}


def client_hello():
    sent = ssl.MemoryBIO()
    with contextlib.suppress(ssl.SSLWantReadError):
        unverified().wrap_bio(ssl.MemoryBIO(), sent).do_handshake()
    return sent.read()


def unverified():
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context


# What each connection sends to a TLS listener, and whether it finishes a handshake first.
TLS_MANNERS = {
    "silent": (b"", False),
    "ClientHello": (client_hello(), False),
    # OpenSSL allocates for the 128 KiB that it announces.
    "part of a large ClientHello": (b"\x16\x03\x01\x40\x00\x01\x02\x00\x00" + bytes(16_380), False),
    "handshake and /health": (b"GET /health HTTP/1.1\r\nHost: localhost\r\n\r\n", True),
    "handshake and a long head": (b"GET / HTTP/1.1\r\nX-Pad: " + b"x" * 60_000, True),
}


def crowd(client, count, manner):
    return crowd_sending(client, count, MANNERS[manner](client))


def tls_crowd(address, count, manner):
    sent, shakes_hands = TLS_MANNERS[manner]
    client = Client(address, wrap=unverified().wrap_socket if shakes_hands else None)
    return crowd_sending(client, count, sent)


@contextlib.contextmanager
def crowd_sending(client, count, sent):
    with contextlib.ExitStack() as sockets:
        for _ in range(count):
            sock = sockets.enter_context(client.dial())
            # The server may have dropped the connection already.
            with contextlib.suppress(ConnectionError, ssl.SSLError):
                sock.sendall(sent)
        yield
