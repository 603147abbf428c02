"""What a server holds of the kernel's, to show that trouble leaves nothing behind."""

import contextlib
import os
from collections import Counter
from pathlib import Path

from support.agent import BIN_DIR
from support.connect import wait_until

IDLE_THREADS = 3 if BIN_DIR.parent.name == "tsan" else 2  # TSan has one of its own.


def holdings(server):
    """Counts of threads, children (zombies too), inotify watches, and descriptors by target."""
    held = Counter(threads=server.status("Threads"), children=len(server.children()))
    for link in Path(f"/proc/{server.pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            target = os.readlink(link).partition(":[")[0]
            held[target] += 1
            if target == "anon_inode:inotify":
                info = Path(f"/proc/{server.pid}/fdinfo/{link.name}").read_text()
                held["watches"] = info.count("inotify wd:")
    return held


def holdings_at_rest(server):
    """Once its pool has shrunk to one thread, which is a second after the last job."""
    wait_until(lambda: server.status("Threads") <= IDLE_THREADS, what="idle threads to end")
    return holdings(server)


def wait_for_holdings(server, most):
    with contextlib.suppress(AssertionError):
        wait_until(lambda: holdings(server) <= most)
    assert holdings(server) - most == Counter()
