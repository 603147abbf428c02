"""HTTP to an agent or a bridge, at an address as launchers spell it."""

import http.client
import socket

PATIENCE = 300  # Longer than the agent's keep-alives are apart.


class Connection(http.client.HTTPConnection):
    def __init__(self, address: str, patience: float = PATIENCE) -> None:
        super().__init__("localhost")
        self._address, self._patience = address, patience

    def connect(self) -> None:
        scheme, _, place = self._address.partition("://")
        start, _, port = place.rpartition(":")
        if scheme == "tcp":
            self.sock = socket.create_connection((start.strip("[]"), int(port)), self._patience)
            return
        self.sock = socket.socket(socket.AF_UNIX)
        self.sock.settimeout(self._patience)
        self.sock.connect(place if scheme == "unix" else start)
        if scheme == "hvsock":
            self.sock.sendall(f"CONNECT {port}\n".encode())
            with self.sock.makefile("rb", buffering=0) as answer:
                if not answer.readline(64).startswith(b"OK"):
                    raise ConnectionRefusedError(f"nothing listens at {self._address}")
