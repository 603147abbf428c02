"""The bridge's memory with many sandboxes registered and a stream open to each.

One real agent stands for every guest, and each stream follows the same command in it.

    python3 -m bench.bridge_memory [BIN_DIR [COUNT]]
"""

import http.client
import json
import os
import re
import resource
import secrets
import struct
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

GOAL_MIB = 64


@contextmanager
def _serving(program: Path, *flags: str | Path, **env: str) -> Iterator[tuple[int, str]]:
    """Yields the pid and address of a server, which logs to a pipe that is then left to fill."""
    command = [str(word) for word in (program, "serve", *flags)]
    env["PATH"] = os.environ["PATH"]
    with subprocess.Popen(command, env=env, stderr=subprocess.PIPE, text=True) as server:
        try:
            assert server.stderr
            line = next(line for line in server.stderr if '"listening"' in line)
            yield server.pid, json.loads(line)["address"]
        finally:
            server.terminate()


def _mib(pid: int, field: str) -> float:
    found = re.search(rf"{field}:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    assert found
    return int(found[1]) / 1024


def _stream(connection: http.client.HTTPConnection, path: str, token: str, request: Any) -> Any:
    """Opens a streamed call, and returns its first message."""
    body = json.dumps(request).encode()
    headers = {"X-Access-Token": token, "Content-Type": "application/connect+json"}
    connection.request("POST", path, struct.pack(">BI", 0, len(body)) + body, headers)
    response = connection.getresponse()
    assert response.status == 200, response.read()
    _, size = struct.unpack(">BI", response.read(5))
    return json.loads(response.read(size))


def measure(bin_dir: Path, count: int = 1000) -> dict[str, float]:
    """Resident MiB of the bridge: idle, with `count` sandboxes, with their streams, and at peak."""
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    token, key = secrets.token_hex(16), secrets.token_hex(16)
    with ExitStack() as stack:
        directory = stack.enter_context(tempfile.TemporaryDirectory())
        guest = f"unix://{directory}/agent.sock"
        stack.enter_context(_serving(bin_dir / "envd", "--listen", guest, ENVD_ACCESS_TOKEN=token))
        flags = ["--listen", "tcp://127.0.0.1:0", "--state-dir", directory, "--drain-timeout", "0"]
        pid, address = stack.enter_context(
            _serving(bin_dir / "envd-bridge", *flags, ENVD_BRIDGE_API_KEY=key)
        )

        def connect() -> http.client.HTTPConnection:
            connection = http.client.HTTPConnection(address.removeprefix("tcp://"), timeout=60)
            return stack.enter_context(closing(connection))

        figures = {"idle_mib": _mib(pid, "VmRSS")}
        api, body = connect(), json.dumps({"address": guest, "accessToken": token})
        for number in range(count):
            api.request("PUT", f"/sandboxes/box{number}", body, {"X-API-Key": key})
            with api.getresponse() as response:
                assert response.status == 201, response.read()
                response.read()
        figures["registered_mib"] = _mib(pid, "VmRSS")

        # cat ends with its input, and so with the agent.
        method, request = "Start", {"process": {"cmd": "cat"}, "stdin": True}
        for number in range(count):
            path = f"/49983-box{number}/process.Process/{method}"
            started = _stream(connect(), path, token, request)["event"]["start"]
            method, request = "Connect", {"process": {"pid": started["pid"]}}

        api.request("GET", "/metrics", headers={"X-API-Key": key})
        assert f"envd_bridge_open_requests {count}\n".encode() in api.getresponse().read()
        return figures | {"streaming_mib": _mib(pid, "VmRSS"), "peak_mib": _mib(pid, "VmHWM")}


def main(arguments: list[str]) -> int:
    figures = measure(Path(arguments[0] if arguments else "build/bin"), *map(int, arguments[1:2]))
    for name, value in figures.items():
        print(f"{name:16}{value:6.1f}")
    return 0 if figures["peak_mib"] < GOAL_MIB else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
