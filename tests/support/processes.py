"""Finds the processes that a test caused, even those that are no longer its descendants."""

import contextlib
import os
from pathlib import Path


def state_of(pid):
    """The kernel's letter for a process, such as "T" for stopped; None once it has ended."""
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        state = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b") ")[2][:1].decode()
        return None if state in "ZX" else state
    return None


def processes_in(directory):
    """The command lines of processes whose working directory or arguments include `directory`."""
    found = []
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError):
            command = Path(f"/proc/{pid}/cmdline").read_text(errors="replace").replace("\0", " ")
            if str(directory) in command + os.readlink(f"/proc/{pid}/cwd"):
                found.append(command)
    return found
