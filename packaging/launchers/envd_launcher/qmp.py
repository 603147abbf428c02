"""A blocking client for QEMU's control socket."""

import json
import socket
from pathlib import Path
from typing import Any, Self

from envd_launcher.contract import LaunchError
from envd_launcher.daemon import PATIENCE_SECONDS


class Qmp:
    def __init__(self, path: Path) -> None:
        self._socket = socket.socket(socket.AF_UNIX)
        self._socket.settimeout(PATIENCE_SECONDS)
        self._socket.connect(str(path))
        self._replies = self._socket.makefile("rb")
        self.call("qmp_capabilities")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._replies.close()
        self._socket.close()

    def call(self, command: str, arguments: dict[str, Any] | None = None, fd: int = -1) -> Any:
        """Returns the command's result. `fd`, if given, travels with the command."""
        message = json.dumps({"execute": command, "arguments": arguments or {}}).encode()
        if fd >= 0:
            socket.send_fds(self._socket, [message], [fd])
        else:
            self._socket.sendall(message)
        for line in self._replies:
            reply = json.loads(line)  # The greeting and events come this way too.
            if "return" in reply:
                return reply["return"]
            if "error" in reply:
                raise LaunchError(f"QEMU refused {command}: {reply['error']['desc']}")
        raise ConnectionResetError(f"QEMU hung up during {command}")
