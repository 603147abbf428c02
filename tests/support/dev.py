"""Runs ./dev as a person would, and checks that it leaves nothing behind."""

import contextlib
import os
import shlex
import subprocess
import tempfile
from pathlib import Path

from support.agent import BIN_DIR, ROOT
from support.processes import processes_in

PRESET = "release" if BIN_DIR.parent.name == "build" else BIN_DIR.parent.name


@contextlib.contextmanager
def started(*arguments):
    with tempfile.TemporaryDirectory() as scratch:
        environment = os.environ | {"TMPDIR": scratch, "ENVD_PRESET": PRESET}
        pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
        with subprocess.Popen([ROOT / "dev", *arguments], env=environment, **pipes) as process:
            try:
                yield process
            finally:
                process.terminate()
        assert processes_in(scratch) == []
        assert list(Path(scratch).glob("envd-*")) == []


def run(*arguments, stdin=b""):
    """Returns the exit code and stdout."""
    with started(*arguments) as process:
        stdout, _ = process.communicate(stdin)
    return process.returncode, stdout


def read_variables(process):
    """What a serving `./dev run` or `./dev vm` tells its user to export."""
    variables = {}
    for line in process.stdout:
        name, _, value = shlex.split(line.decode())[1].partition("=")
        if name == "PATH":
            return variables
        variables[name] = value
    raise AssertionError(f"./dev exited with {process.wait()}")
