"""Crowds of connections that prove no token."""

import contextlib

from support.files import OCTETS

# What each one sends, before it falls silent and reads nothing.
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


@contextlib.contextmanager
def crowd(client, count, manner):
    sent = MANNERS[manner](client)
    with contextlib.ExitStack() as sockets:
        for _ in range(count):
            sock = sockets.enter_context(client.dial())
            with contextlib.suppress(ConnectionError):  # It may have been dropped already.
                sock.sendall(sent)
        yield
