"""Runs other programs. Progress goes to stderr, since `./dev run` keeps stdout for its command."""

import os
import shlex
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BUILD = ROOT / "build"

Argument = str | Path


class DevError(Exception):
    """A failure that its message explains in full."""


def say(message: str) -> None:
    print(f"dev: {message}", file=sys.stderr, flush=True)


def run(*command: Argument, cwd: Path = ROOT, env: Mapping[str, str] | None = None) -> None:
    """Runs a command that must succeed, and shows its output."""
    _run(command, cwd, env, stdout=2, stderr=None)


def output(*command: Argument, cwd: Path = ROOT, env: Mapping[str, str] | None = None) -> str:
    """Runs a command that must succeed, and returns its stdout. All is shown only on failure."""
    return _run(command, cwd, env, stdout=subprocess.PIPE, stderr=subprocess.PIPE)


def _run(
    command: tuple[Argument, ...],
    cwd: Path,
    env: Mapping[str, str] | None,
    stdout: int,
    stderr: int | None,
) -> str:
    try:
        done = subprocess.run(
            command,
            cwd=cwd,
            env={**os.environ, **(env or {})},
            stdin=subprocess.DEVNULL,
            stdout=stdout,
            stderr=stderr,
            text=True,
            errors="replace",
            check=False,
        )
    except FileNotFoundError as error:
        raise DevError(f"{error.filename} was not found") from None
    if done.returncode != 0:
        shown = shlex.join(map(str, command))
        said = (done.stdout or "") + (done.stderr or "")
        raise DevError(f"`{shown}` exited with {done.returncode}\n{said}".rstrip())
    return done.stdout or ""
