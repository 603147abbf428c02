"""A launcher exits after each call, so all that it knows of a sandbox is in one directory."""

import fcntl
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http import HTTPStatus
from pathlib import Path

from envd_launcher.contract import LaunchError

MAX_SOCKET_PATH = 107


def state_dir(kind: str) -> Path:
    """The directory of all "sandboxes" or "snapshots". Only this account may enter it."""
    if chosen := os.environ.get("ENVD_LAUNCHER_STATE"):
        root = Path(chosen)
    elif os.geteuid() == 0:
        root = Path("/var/lib/envd/launcher")
    else:
        root = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state") / "envd"
    (root / kind).mkdir(mode=0o700, parents=True, exist_ok=True)
    return (root / kind).absolute()


@contextmanager
def _locked(directory: Path) -> Iterator[bool]:
    """Keeps other calls off the directory. Yields whether it still exists."""
    try:
        lock = os.open(directory, os.O_RDONLY | os.O_DIRECTORY)
    except FileNotFoundError:
        yield False
        return
    try:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield directory.exists()
    finally:
        os.close(lock)


@contextmanager
def sandbox(name: str) -> Iterator[Path]:
    directory = state_dir("sandboxes") / name
    with _locked(directory) as exists:
        if not exists:
            raise LaunchError(f"sandbox {name} was not found", HTTPStatus.NOT_FOUND)
        yield directory


@contextmanager
def new_sandbox(name: str, stop: Callable[[Path], None]) -> Iterator[Path]:
    """If the body fails, `stop` ends what it started and nothing is left."""
    directory = state_dir("sandboxes") / name
    try:
        directory.mkdir()
    except FileExistsError:
        raise LaunchError(f"sandbox {name} already exists", HTTPStatus.CONFLICT) from None
    with _locked(directory):
        try:
            yield directory
        except BaseException:
            stop(directory)
            _remove(directory)
            raise


def destroy_sandbox(name: str, stop: Callable[[Path], None]) -> None:
    """Succeeds however much of the sandbox exists."""
    directory = state_dir("sandboxes") / name
    with _locked(directory) as exists:
        if exists:
            stop(directory)
            _remove(directory)


def _remove(directory: Path) -> None:
    # A local sandbox's commands may have left directories that not even their owner can empty.
    for folder, subfolders, _ in os.walk(directory):
        for path in (Path(folder, name) for name in subfolders):
            if not path.is_symlink():
                path.chmod(0o700)
    shutil.rmtree(directory)


def socket_path(directory: Path, name: str) -> Path:
    path = directory / name
    if len(os.fsencode(path)) > MAX_SOCKET_PATH:
        raise LaunchError(f"{path} is too long for a socket; shorten ENVD_LAUNCHER_STATE")
    return path
