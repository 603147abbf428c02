"""./dev bench: measures the release binaries, beside upstream envd if you give its path."""

import argparse
import os
import subprocess
import sys
from pathlib import Path

from tools import guest, install
from tools.build import build
from tools.shell import ROOT

PARTS = (
    "agent",
    "rest",
    "bridge",
    "scale",
    "egress",
    "launch",
    "code",
    "grep",
    "upgrade",
    "vm",
    "warm",
    "mounts",
)

# Upstream listens on every address, forwards ports and writes under /run, so all of it runs with
# loopback alone and directories of its own.
ISOLATE = """
ip link set lo up
mount -t tmpfs tmpfs /run
mount -t tmpfs -o size=2G tmpfs /dev/shm
exec "$@"
"""


def parser() -> argparse.ArgumentParser:
    made = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    made.add_argument("parts", nargs="*", metavar="PART", help=f"{', '.join(PARTS)} (default: all)")
    made.add_argument("--peer", type=lambda path: Path(path).resolve(), help="upstream's binary")
    made.add_argument("--rounds", type=int, default=5, help="runs of each measure (default: 5)")
    made.add_argument("--only", default="", metavar="TEXT", help="the agent's rows that have TEXT")
    made.add_argument("--chart", type=Path, metavar="SVG", help="with --peer, also draw the gains")
    return made


def main(arguments: list[str]) -> int:
    options = parser().parse_args(arguments)
    if unknown := set(options.parts) - set(PARTS):
        parser().error(f"no part {unknown.pop()!r}; there are {', '.join(PARTS)}")
    if options.peer and not os.access(options.peer, os.X_OK):
        parser().error(f"{options.peer} is not a program")
    install.apt("test")
    build("all", "bench-client", preset="release")
    if {"vm", "warm", "mounts"} & set(options.parts or PARTS):  # Downloads cannot happen in there.
        guest.kernel(), guest.root_disk()
    unshare = ["unshare", "--net", "--mount"] + ([] if os.geteuid() == 0 else ["--map-root-user"])
    command = [*unshare, "sh", "-ec", ISOLATE, "sh", sys.executable, "-m", "bench", *arguments]
    return subprocess.run(command, env=os.environ | {"PYTHONPATH": str(ROOT)}).returncode
