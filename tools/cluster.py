"""./dev cluster: three Nomad nodes and HAProxy, from packaging/nomad, in namespaces of their own.

The SDKs run through one URL while a node is drained and another is killed. It needs root, and
micromamba to fetch Nomad from conda-forge.
"""

import argparse
import os

from tools import install, test
from tools.shell import DevError


def main(arguments: list[str]) -> int:
    argparse.ArgumentParser(prog="./dev cluster", description=__doc__).parse_args(arguments)
    if os.geteuid() != 0:
        raise DevError("the nodes' namespaces need root")
    install.program("haproxy", "haproxy")
    return 1 if test.run_pytest("cluster", None, [])["failed"] else 0
