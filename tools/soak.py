"""./dev soak: the long runs in tests/soak, on the release binaries, and their figures."""

import argparse
import os
import subprocess

from tools import guest, install
from tools.build import build
from tools.shell import ROOT

PARTS = ("mixed", "burst", "unauthenticated", "limits", "scaling", "guest", "sandbox")

# A private network namespace holds the closed connections, and a tmpfs the millions of files.
ISOLATE = """
ip link set lo up
mount -t tmpfs -o size=4G,nr_inodes=0 tmpfs /dev/shm
exec "$@" --basetemp /dev/shm/soak
"""


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="./dev soak", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"{', '.join(PARTS)} (all)")
    parser.add_argument("--seed", default="1", help="of the random choices (1)")
    parser.add_argument("--only", default="", metavar="TEXT", help="the tests that have TEXT")
    options = parser.parse_args(arguments)
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"no part {unknown.pop()!r}; there are {', '.join(PARTS)}")
    parts = options.parts or PARTS

    install.apt("test")
    settings = {"ENVD_BIN_DIR": str(build(preset="release")), "ENVD_SOAK_SEED": options.seed}
    pytest = install.virtualenv("tests/requirements.txt") / "pytest"
    if {"guest", "sandbox"} & set(parts):  # Download first: the namespace has no network.
        guest.kernel(), guest.root_disk()
    unshare = ["unshare", "--net", "--mount"] + ([] if os.geteuid() == 0 else ["--map-root-user"])
    command = [*unshare, "sh", "-ec", ISOLATE, "sh", str(pytest), "-q", "-k", options.only]
    command += [f"tests/soak/test_{part}.py" for part in parts]
    return subprocess.run(command, cwd=ROOT, env=os.environ | settings, check=False).returncode
