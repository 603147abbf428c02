"""The daemons under measurement, and the client that measures them."""

import http.client
import json
import os
import re
import secrets
import signal
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

Word = str | int | Path
ENVIRONMENT = {"PATH": "/usr/bin:/bin"}


def words(*command: Word) -> list[str]:
    return [str(word) for word in command]


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def mib(pid: int, field: str = "VmRSS") -> float:
    found = re.search(rf"{field}:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    assert found
    return int(found[1]) / 1024


def cpu_millis(pid: int) -> float:
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) * 1000 / os.sysconf("SC_CLK_TCK")


@dataclass(frozen=True)
class Target:
    """Somewhere that bench-client can call. `pid` is 0 if the agent is not on this machine."""

    programs: Path
    address: str = "tcp://127.0.0.1:0"
    token: str = ""
    sandbox: str = ""
    pid: int = 0

    def command(self, measure: str, *arguments: Word) -> list[str]:
        flags = ["--address", self.address, "--token", self.token, "--sandbox", self.sandbox]
        return words(self.programs / "bench-client", measure, *flags, *arguments)

    def time(self, measure: str, *arguments: Word, env: Any = None) -> dict[str, float]:
        """Milliseconds: `median`, `p99`, `total`, and the client's own `cpu`."""
        command = self.command(measure, *arguments)
        return dict(json.loads(subprocess.check_output(command, env=env or ENVIRONMENT)))


@dataclass(frozen=True)
class Daemon:
    """How to run an agent. The peer is sent no /init, so it checks no token; ours does."""

    name: str
    binary: Path
    programs: Path
    token: str = ""

    @staticmethod
    def ours(programs: Path) -> "Daemon":
        return Daemon("envd", programs / "envd", programs, secrets.token_hex(16))

    def invocation(self, port: int) -> tuple[list[str], dict[str, str]]:
        if not self.token:
            return words(self.binary, "-isnotfc", "-no-cgroups", "-port", port), ENVIRONMENT
        command = words(self.binary, "serve", "--listen", f"tcp://127.0.0.1:{port}")
        return command, ENVIRONMENT | {"ENVD_ACCESS_TOKEN": self.token}

    @contextmanager
    def running(self) -> Iterator[Target]:
        port = free_port()
        with serving(port, *self.invocation(port)) as pid:
            yield Target(self.programs, f"tcp://127.0.0.1:{port}", self.token, pid=pid)


def request(address: str, method: str, path: str, body: Any = None, key: str = "") -> Any:
    with closing(http.client.HTTPConnection(address.removeprefix("tcp://"), timeout=60)) as link:
        link.request(method, path, body and json.dumps(body), {"X-API-Key": key})
        response = link.getresponse()
        text = response.read()
        assert response.status < 300, text
        return json.loads(text or "null")


@contextmanager
def serving(port: int, command: list[str], env: dict[str, str]) -> Iterator[int]:
    """Yields the pid of a server, once it answers."""
    with subprocess.Popen(command, env=env, stderr=subprocess.DEVNULL) as server:
        try:
            while True:
                assert server.poll() is None, f"{command[0]} exited with {server.returncode}"
                with suppress(ConnectionError):
                    request(f"127.0.0.1:{port}", "GET", "/health")
                    break
                time.sleep(0.01)
            yield server.pid
        finally:
            children = children_of(server.pid)
            server.kill()
            for child in children:
                with suppress(ProcessLookupError):
                    os.kill(child, signal.SIGKILL)


def children_of(parent: int) -> list[int]:
    found = []
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError):
            if int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[1]) == parent:
                found.append(int(pid))
    return found


@dataclass(frozen=True)
class Bridge:
    address: str
    key: str
    pid: int

    def register(self, name: str, agent: Target) -> Target:
        body = {"address": agent.address, "accessToken": agent.token}
        request(self.address, "PUT", f"/sandboxes/{name}", body, self.key)
        return replace(agent, address=self.address, sandbox=name)


@contextmanager
def running_bridge(
    programs: Path, *flags: Word, env: dict[str, str] | None = None
) -> Iterator[Bridge]:
    port, key = free_port(), secrets.token_hex(16)
    address = f"tcp://127.0.0.1:{port}"
    command = words(programs / "envd-bridge", "serve", "--listen", address, *flags)
    with serving(port, command, ENVIRONMENT | (env or {}) | {"ENVD_BRIDGE_API_KEY": key}) as pid:
        yield Bridge(address, key, pid)
