"""The table of verbs. A verb is a function from its arguments to an exit code."""

import signal
import sys
from collections.abc import Callable

from tools import bench, build, cluster, fuzz, lint, package, sandbox, soak, test
from tools.shell import DevError, say

VERBS: dict[str, tuple[Callable[[list[str]], int], str]] = {
    "build": (build.main, "[TARGET...]  compile; the binaries land in build/bin"),
    "run": (sandbox.on_this_machine, "[-- COMMAND]  a bridge and an agent on this machine"),
    "vm": (sandbox.in_a_microvm, "[--vsock] [-- COMMAND]  a bridge and a real microVM"),
    "test": (test.main, "[SUITE...] [FILTER]  run tests: unit, fuzz, e2e, clients, vm"),
    "fuzz": (fuzz.main, "[TARGET...] [--seconds N]  look for inputs that break a parser"),
    "lint": (lint.main, "[--fix] [LINTER...]  check formatting, types and style"),
    "bench": (bench.main, "[PART...] [--peer PATH]  measure speed and memory"),
    "soak": (soak.main, "[PART...] [--seed N]  long runs: leaks, limits at full size, scaling"),
    "cluster": (cluster.main, "three Nomad nodes and a balancer: drain one, kill another"),
    "package": (package.main, "static binaries, Debian packages and service files in build/dist"),
}

SETTINGS = """
Each verb installs what it lacks, and takes --help.

  ENVD_PRESET     CMake preset to build and use: release (default), debug, asan, tsan
  ENVD_CACHE_DIR  where downloads and guest images are kept (default build/cache)"""


def usage() -> str:
    verbs = (f"  {name:8}{summary}" for name, (_, summary) in VERBS.items())
    return "\n".join(["usage: ./dev VERB [ARGUMENTS]", "", *verbs, SETTINGS])


def main(arguments: list[str]) -> int:
    if not arguments or arguments[0] in ("-h", "--help", "help"):
        print(usage())
        return 0
    if arguments[0] not in VERBS:
        print(f"dev: no verb {arguments[0]!r}\n\n{usage()}", file=sys.stderr)
        return 2
    # Unwind instead of dying, so that whatever a verb started is stopped.
    for fatal in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(fatal, lambda number, _: sys.exit(128 + number))
    try:
        return VERBS[arguments[0]][0](arguments[1:])
    except DevError as error:
        say(str(error))
        return 1
