"""HTTP to an agent or a bridge, at a tcp://, unix:// or hvsock:// address."""

import http.client
import socket

DEFAULT_TIMEOUT = 300  # Seconds. Longer than the agent's keep-alive interval.


class Connection(http.client.HTTPConnection):
    def __init__(self, address: str, timeout: float = DEFAULT_TIMEOUT) -> None:
        super().__init__("localhost")
        self._address, self._socket_timeout = address, timeout

    def connect(self) -> None:
        scheme, _, place = self._address.partition("://")
        start, _, port = place.rpartition(":")
        if scheme == "tcp":
            self.sock = socket.create_connection(
                (start.strip("[]"), int(port)), self._socket_timeout
            )
            return
        self.sock = socket.socket(socket.AF_UNIX)
        self.sock.settimeout(self._socket_timeout)
        self.sock.connect(place if scheme == "unix" else start)
        if scheme == "hvsock":
            self.sock.sendall(f"CONNECT {port}\n".encode())
            with self.sock.makefile("rb", buffering=0) as answer:
                if not answer.readline(64).startswith(b"OK"):
                    raise ConnectionRefusedError(f"nothing listens at {self._address}")
