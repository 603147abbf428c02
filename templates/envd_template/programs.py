"""Finding and running other programs."""

import contextlib
import os
import shutil
import signal
import subprocess
from collections.abc import Callable, Mapping
from pathlib import Path

from envd_template import TemplateError

PACKAGE_ROOT = Path(__file__).resolve().parent.parent
INSTALLED_AGENT = PACKAGE_ROOT.parent / "agent"
# A command prefix: the kernel sends the program SIGTERM when this process dies.
TIED_TO_US = ("setpriv", "--pdeathsig=TERM", "--")


def which(name: str) -> str | None:
    # mke2fs lives in sbin, which only root has on its PATH.
    return shutil.which(name, path=f"{os.environ.get('PATH', os.defpath)}:/usr/sbin:/sbin")


def find(name: str) -> str:
    if found := which(name):
        return found
    raise TemplateError(f"{name} is not installed")


def attempt(
    *command: str | Path,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    stdin: bytes | None = None,
    check_progress: Callable[[], None] = lambda: None,
) -> subprocess.CompletedProcess[bytes]:
    """Runs a program to its end.

    If `check_progress` or a signal handler raises, the program's process group is killed.
    """
    with subprocess.Popen(
        [find(str(command[0])), *command[1:]],
        cwd=cwd,
        env=env,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        process_group=0,
    ) as child:
        try:
            # communicate() takes input only once, so poll only when there is no input.
            while True:
                with contextlib.suppress(subprocess.TimeoutExpired):
                    out, err = child.communicate(stdin, None if stdin else 0.25)
                    return subprocess.CompletedProcess(command, child.returncode, out, err)
                check_progress()
        except BaseException:
            for ending in (signal.SIGINT, signal.SIGKILL):  # fakeroot cleans up on SIGINT.
                with contextlib.suppress(ProcessLookupError, subprocess.TimeoutExpired):
                    os.killpg(child.pid, ending)
                    child.wait(5)
            raise


def run(
    *command: str | Path,
    cwd: Path | None = None,
    stdin: bytes | None = None,
    check_progress: Callable[[], None] = lambda: None,
) -> bytes:
    """Runs a program that must succeed, and returns its stdout."""
    done = attempt(*command, cwd=cwd, stdin=stdin, check_progress=check_progress)
    if done.returncode != 0:
        said = done.stderr.decode(errors="replace").strip()[-2000:]
        raise TemplateError(f"{command[0]} failed: {said}")
    return done.stdout


def copy_disk(source: Path, target: Path) -> None:
    """Copies a disk image, keeping it sparse and using reflinks where the filesystem can."""
    run("cp", "--reflink=auto", "--no-preserve=mode", source, target)


def usage(directory: Path, unit: str) -> int:
    """The total from `du`, ignoring its errors: files may come and go meanwhile."""
    counted = attempt("du", "--summarize", unit, directory).stdout.split()
    return int(counted[0]) if counted else 0


def remove_tree(path: Path) -> None:
    """Removes a tree of any depth and with any permissions, as an image may have."""
    attempt("chmod", "--recursive", "u+rwX", path)
    run("rm", "--recursive", "--force", path)
