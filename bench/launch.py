"""How long the bridge takes to make a `local` sandbox, which is all overhead: nothing boots."""

import statistics
import tempfile
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from bench.measures import Reading
from bench.servers import Bridge, request, running_bridge
from bench.table import Row, Run
from tools.guest import LAUNCHERS
from tools.shell import BUILD

CREATES = 50


def create_latency(bridge: Bridge) -> Reading:
    """From the request to its answer, by which time the agent has taken its token."""
    millis = []
    for _ in range(CREATES):
        began = time.perf_counter()
        made = request(bridge.address, "POST", "/sandboxes", {"templateID": "base"}, bridge.key)
        millis.append((time.perf_counter() - began) * 1000)
        request(bridge.address, "DELETE", f"/sandboxes/{made['sandboxID']}", key=bridge.key)
    return Reading(statistics.median(millis))


def measure(programs: Path, rounds: int) -> list[Row]:
    with ExitStack() as stack:
        tmpfs = Path(stack.enter_context(tempfile.TemporaryDirectory(dir="/dev/shm")))
        disk = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=BUILD)))
        installed = tmpfs / "local"
        installed.symlink_to(programs / "envd-launcher")
        env = {
            "ENVD_BIN_DIR": str(programs),
            "ENVD_LAUNCHER_AGENT": str(programs / "envd"),
            "ENVD_LAUNCHER_STATE": str(tmpfs),
        }

        def through(launcher: Path, records: Path) -> Run:
            flags = ["--launcher", str(launcher), "--state-dir", tempfile.mkdtemp(dir=records)]
            bridge = stack.enter_context(running_bridge(programs, *flags, env=env))
            return partial(create_latency, bridge)

        runs = {
            "installed": through(installed, tmpfs),
            "a checkout's script": through(LAUNCHERS / "local", tmpfs),
            "installed, records on disk": through(installed, disk),
        }
        return [Row("Create through the bridge", "ms").fill(runs, rounds)]
