"""The bridge's memory with many sandboxes registered and a stream open to each.

One real agent stands for every guest, and each stream follows the same command in it.
"""

import http.client
import json
import resource
import struct
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from bench.servers import Daemon, free_port, mib, running_bridge, serving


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
    _, max_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max_files, max_files))
    agent, port = Daemon.ours(bin_dir), free_port()
    command, env = agent.invocation(port)
    token = agent.token
    with ExitStack() as stack:
        directory = stack.enter_context(tempfile.TemporaryDirectory())
        guest = f"unix://{directory}/agent.sock"
        stack.enter_context(serving(port, [*command, "--listen", guest], env))
        bridge = stack.enter_context(running_bridge(bin_dir, "--state-dir", directory))
        pid, address, key = bridge.pid, bridge.address, bridge.key

        def connect() -> http.client.HTTPConnection:
            connection = http.client.HTTPConnection(address.removeprefix("tcp://"), timeout=60)
            return stack.enter_context(closing(connection))

        figures = {"idle": mib(pid, "VmRSS")}
        api, body = connect(), json.dumps({"address": guest, "accessToken": token})
        for number in range(count):
            api.request("PUT", f"/sandboxes/box{number}", body, {"X-API-Key": key})
            with api.getresponse() as response:
                assert response.status == 201, response.read()
                response.read()
        figures["registered"] = mib(pid, "VmRSS")

        # cat ends with its input, and so with the agent.
        method, request = "Start", {"process": {"cmd": "cat"}, "stdin": True}
        for number in range(count):
            path = f"/49983-box{number}/process.Process/{method}"
            started = _stream(connect(), path, token, request)["event"]["start"]
            method, request = "Connect", {"process": {"pid": started["pid"]}}

        api.request("GET", "/metrics", headers={"X-API-Key": key})
        assert f"envd_bridge_open_requests {count}\n".encode() in api.getresponse().read()
        return figures | {"streaming": mib(pid, "VmRSS"), "at peak": mib(pid, "VmHWM")}
