"""Figures that have no peer: the bridge's cost, the agent at rest, and a guest over vsock."""

import json
import os
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from bench import measures as m
from bench.measures import Reading, Scratch
from bench.servers import Daemon, Target, mib, running_bridge
from bench.table import Row
from tools import sandbox
from tools.shell import ROOT

MIB = 1 << 20
GUEST_BULK = 32 * MIB


def through_bridge(programs: Path, scratch: Scratch, rounds: int) -> list[Row]:
    with Daemon.ours(programs).running() as agent, running_bridge(programs) as bridge:
        ways = {"direct": agent, "through the bridge": bridge.register("bench", agent)}
        measures: list[tuple[Row, Callable[[Target], Reading]]] = [
            (Row("A unary call", "ms"), m.call_latency),
            (Row("Start /bin/true to end", "ms"), m.true_latency),
            (Row("256 MiB of stdout, JSON", "ms"), m.stdout),
            (Row("256 MiB upload", "ms"), partial(m.upload, scratch=scratch)),
            (Row("256 MiB download", "ms"), partial(m.download, scratch=scratch)),
        ]
        return [
            row.fill({name: partial(measure, way) for name, way in ways.items()}, rounds)
            for row, measure in measures
        ]


def wake_ups(pid: int) -> int:
    lines = [
        line
        for status in Path(f"/proc/{pid}/task").glob("*/status")
        for line in status.read_text().splitlines()
    ]
    return sum(int(line.split()[1]) for line in lines if "ctxt_switches" in line)


def at_rest(programs: Path, scratch: Scratch) -> dict[str, float]:
    quiet_seconds = 30
    with Daemon.ours(programs).running() as agent:
        time.sleep(3)
        figures = {"RSS when new (MiB)": mib(agent.pid)}
        before = wake_ups(agent.pid)
        time.sleep(quiet_seconds)
        figures[f"wake-ups in {quiet_seconds} s"] = wake_ups(agent.pid) - before

        m.command_rate(agent)
        m.upload(agent, scratch)
        m.listing(agent, scratch)
        with m.holding(agent, 1000):
            figures["RSS in a burst (MiB)"] = mib(agent.pid)
            m.kill_children(agent, "sleep")
        time.sleep(4)
        figures["RSS 4 s after it (MiB)"] = mib(agent.pid)
    sources = b"".join(path.read_bytes() for path in sorted(ROOT.glob("[a-z]*/*.[ch]pp")))
    for kind, content in {"source code": sources * 2, "random bytes": os.urandom(MIB)}.items():
        figures[f"RSS with 16 MiB of {kind} held (MiB)"] = holding_output(programs, content[:MIB])
    return figures


def holding_output(programs: Path, content: bytes) -> float:
    """The floods of the other measures compress to nothing, unlike real output."""
    with Daemon.ours(programs).running() as agent, tempfile.NamedTemporaryFile() as file:
        Path(file.name).write_bytes(content)
        agent.time("run", "--count", 20, "--size", MIB, "--", "cat", file.name)
        time.sleep(4)
        return mib(agent.pid)


def in_guests(programs: Path, rounds: int) -> list[Row]:
    with ExitStack() as stack:
        guests = {}
        for name, kernel_arguments in {"cgroups": [], "no cgroups": ["envd.no-cgroups"]}.items():
            bridge = stack.enter_context(sandbox.running_bridge(programs, "qemu"))
            template = bridge.directory / "templates/base-vsock/template.json"
            description = json.loads(template.read_text()) | {"kernelArgs": kernel_arguments}
            template.write_text(json.dumps(description))
            made = bridge.create_sandbox("base-vsock")
            address = f"tcp://127.0.0.1:{bridge.port}"
            guests[name] = Target(programs, address, made["envdAccessToken"], made["sandboxID"])

        def transfer(guest: Target, measure: str) -> Reading:
            return m.reading(guest.time(measure, "--size", GUEST_BULK, "/dev/shm/bulk"))

        measures: list[tuple[Row, Callable[[Target], Reading]]] = [
            (Row("A unary call", "ms"), partial(m.call_latency, count=300)),
            (Row("Start /bin/true to end", "ms"), partial(m.true_latency, count=50)),
            (Row("32 MiB of stdout, JSON", "ms"), partial(m.stdout, size=GUEST_BULK, count=1)),
            (Row("32 MiB upload", "ms"), partial(transfer, measure="upload")),
            (Row("32 MiB download", "ms"), partial(transfer, measure="download")),
        ]
        return [
            row.fill({name: partial(measure, guest) for name, guest in guests.items()}, rounds)
            for row, measure in measures
        ]
