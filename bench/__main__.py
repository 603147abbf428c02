"""Runs the benchmark and prints Markdown. `./dev bench` starts this in namespaces of its own."""

import socket
import sys
from pathlib import Path

from bench import (
    bridge_memory,
    egress,
    extras,
    grep,
    launch,
    mounts,
    report,
    run_code,
    scale,
    table,
    upgrade,
    warm,
)
from bench.measures import Scratch
from bench.servers import Daemon
from tools.bench import PARTS, parser
from tools.build import bin_dir


def section(title: str, text: str) -> None:
    print(f"## {title}\n\n{text}\n", flush=True)


def main() -> None:
    options = parser().parse_args()
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        sys.exit("this needs a network of its own: run ./dev bench")
    parts, programs = options.parts or PARTS, bin_dir("release")
    scratch = Scratch(Path("/dev/shm"))
    scratch.fill()

    if "agent" in parts:
        peers = [Daemon("peer", options.peer, programs)] if options.peer else []
        rows = table.compare([Daemon.ours(programs), *peers], scratch, options.rounds, options.only)
        section("The agent", report.comparison(rows))
        if options.chart and peers:
            options.chart.write_text(report.chart(rows))
    if "rest" in parts:
        section("At rest", report.figures(extras.at_rest(programs, scratch)))
    if "bridge" in parts:
        section(
            "The bridge", report.sides(extras.through_bridge(programs, scratch, options.rounds))
        )
        section(
            "Its RSS with 1,000 sandboxes (MiB)", report.figures(bridge_memory.measure(programs))
        )
    if "scale" in parts:
        section("Many sandboxes", scale.measure(programs))
    if "egress" in parts:
        rows, figures = egress.measure(programs, options.rounds)
        section("Egress", report.sides(rows))
        section("Its memory", report.figures(figures))
    if "launch" in parts:
        section("A local sandbox", report.sides(launch.measure(programs, options.rounds)))
    if "code" in parts:
        section("Code contexts", report.figures(run_code.measure(programs / "envd")))
    if "grep" in parts:
        section(f"Grep in {grep.TREE}", report.sides(grep.measure(programs, options.rounds)))
    if "upgrade" in parts:
        section("An upgrade under 100 commands", report.figures(upgrade.measure(programs)))
    if "vm" in parts:
        section("In a guest, over vsock", report.sides(extras.in_guests(programs, options.rounds)))
    if "warm" in parts:
        emulated, rows, figures = warm.measure(programs, options.rounds)
        title = "Warm starts on QEMU" + (" (emulated)" if emulated else "")
        section(
            title, "\n\n".join([*(report.sides([row]) for row in rows), report.figures(figures)])
        )
    if "mounts" in parts:
        for template, transport in {"base-vsock": "vsock", "base": "TCP"}.items():
            rows = mounts.measure(programs, template, options.rounds)
            section(f"A host folder, over {transport}", report.sides(rows))


main()
