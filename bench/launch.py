"""How long the bridge takes to make a `local` sandbox, which is all overhead: nothing boots."""

import statistics
import tempfile
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from bench.measures import Reading
from bench.servers import Bridge, request, running_bridge
from bench.table import Row
from tools.guest import LAUNCHERS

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
        work = Path(stack.enter_context(tempfile.TemporaryDirectory(dir="/dev/shm")))
        (work / "local").symlink_to(programs / "envd-launcher")
        env = {
            "ENVD_BIN_DIR": str(programs),
            "ENVD_LAUNCHER_AGENT": str(programs / "envd"),
            "ENVD_LAUNCHER_STATE": str(work),
        }

        def start(launcher: Path) -> Bridge:
            flags = ["--launcher", str(launcher), "--state-dir", tempfile.mkdtemp(dir=work)]
            return stack.enter_context(running_bridge(programs, *flags, env=env))

        ways = {"installed": work / "local", "a checkout's script": LAUNCHERS / "local"}
        runs = {name: partial(create_latency, start(launcher)) for name, launcher in ways.items()}
        return [Row("Create through the bridge", "ms").fill({**runs}, rounds)]
