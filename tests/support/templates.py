"""Runs `envd-template`, and reads its disks back with debugfs."""

import contextlib
import json
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from support.agent import ROOT

PASSWD = "root:x:0:0:root:/root:/bin/sh\nnode:x:1000:1000::/home/node:/bin/sh"
IMAGE = {
    "bin/bash": {"content": "#!/bin/sh\n", "mode": 0o755},
    "bin/su": {"content": "x", "mode": 0o4755},
    "etc/passwd": {"content": PASSWD},
    "etc/group": {"content": "root:x:0:\nnode:x:1000:\n"},
    "etc/shadow": {"content": "root:*:::::::\n", "mode": 0o640, "gid": 42},
    "etc/hosts": {},
    "etc/skel/.profile": {"content": "# profile\n"},
    "home/node/file": {"content": "mine", "uid": 1000, "gid": 1000},
    ".dockerenv": {},
}


class Template:
    def __init__(self, directory):
        self.directory = directory
        self.description = json.loads((directory / "template.json").read_text())

    def debugfs(self, request):
        command = ["/sbin/debugfs", "-R", request, self.directory / "rootfs.ext4"]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout

    def read(self, path):
        return self.debugfs(f"cat {path}")

    def ownership(self, path):
        """(mode, uid, gid), or None if there is no such file."""
        found = re.search(
            r"Mode: +(\d+).*User: +(\d+) +Group: +(\d+)", self.debugfs(f"stat {path}"), re.S
        )
        return found and (int(found[1], 8), int(found[2]), int(found[3]))


def run_builder(source, output, *flags, root=ROOT, prefix=(), **popen):
    command = [*prefix, root / "templates/envd-template", "build", source, output, *flags]
    return subprocess.run(command, capture_output=True, text=True, **popen)


def build(source, output, *flags, **options):
    done = run_builder(source, output, "--no-agent", *flags, **options)
    assert done.returncode == 0, done.stderr
    assert sorted(os.listdir(output)) == ["rootfs.ext4", "template.json"]
    return Template(output)


@contextlib.contextmanager
def unprivileged():
    """Yields a directory, and the options that make `build` run there as a non-root user."""
    with tempfile.TemporaryDirectory() as scratch:
        work = Path(scratch)
        work.chmod(0o777)
        shutil.copytree(ROOT / "templates", work / "templates")
        env = {"PATH": os.defpath, "HOME": scratch, "XDG_RUNTIME_DIR": scratch}
        nobody = {"user": 65534, "group": 65534, "env": env, "cwd": work}
        yield work, {"root": work} | (nobody if os.geteuid() == 0 else {})
