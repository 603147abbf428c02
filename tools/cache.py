"""A cache of slow build products. Each is made once, even if several checkouts run at once."""

import fcntl
import hashlib
import os
import shutil
from collections.abc import Callable
from pathlib import Path

from tools.shell import BUILD, say

CACHE = Path(os.environ.get("ENVD_CACHE_DIR") or BUILD / "cache").resolve()


def digest(*inputs: str | Path) -> str:
    """A short hash of strings and of the contents of files."""
    state = hashlib.sha256()
    for item in inputs:
        state.update(item.read_bytes() if isinstance(item, Path) else item.encode())
        state.update(b"\0")
    return state.hexdigest()[:12]


def cached(name: str, doing: str, make: Callable[[Path], None]) -> Path:
    """Returns the cache's directory `name`, calling `make` to fill it unless it is complete.

    Whatever the contents depend on belongs in the name: an entry never changes once it is made.
    """
    directory = CACHE / name
    complete = directory / ".complete"
    if complete.exists():
        return directory
    CACHE.mkdir(parents=True, exist_ok=True)
    with (CACHE / f".{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not complete.exists():
            say(doing)
            shutil.rmtree(directory, ignore_errors=True)
            directory.mkdir()
            make(directory)
            complete.touch()
    return directory
