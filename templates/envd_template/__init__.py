"""The template builder behind `envd-template`."""

import os
import subprocess
from pathlib import Path


class TemplateError(Exception):
    """A failure that its message explains in full."""


def run(*command: str | Path, cwd: Path | None = None, stdin: bytes = b"") -> bytes:
    """Runs a program that must succeed, and returns its stdout."""
    # mke2fs lives in sbin, which only root has on its PATH.
    environment = {**os.environ, "PATH": f"{os.environ.get('PATH', os.defpath)}:/usr/sbin:/sbin"}
    try:
        done = subprocess.run(
            command, cwd=cwd, env=environment, input=stdin, capture_output=True, check=False
        )
    except FileNotFoundError:
        raise TemplateError(f"{command[0]} is not installed") from None
    if done.returncode != 0:
        raise TemplateError(f"{command[0]} failed: {done.stderr.decode(errors='replace').strip()}")
    return done.stdout
