"""Counts a server's kernel resources, to show that faults leak none."""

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


def connections_of(server):
    """How many of its sockets are not listeners."""
    tables = Path(f"/proc/{server.pid}/net")
    tcp, unix = (
        map(str.split, (tables / name).read_text().splitlines()) for name in ("tcp", "unix")
    )
    listeners = {row[9] for row in tcp if row[3] == "0A"}
    listeners |= {row[6] for row in unix if row[3] == "00010000"}
    count = 0
    for link in Path(f"/proc/{server.pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            kind, _, inode = os.readlink(link).rstrip("]").partition(":[")
            count += kind == "socket" and inode not in listeners
    return count


def holdings_at_rest(server):
    """The counts once the thread pool has shrunk to one thread, a second after the last job."""
    wait_until(lambda: server.status("Threads") <= IDLE_THREADS, what="idle threads to end")
    return holdings(server)


def wait_for_holdings(server, most):
    with contextlib.suppress(AssertionError):
        wait_until(lambda: holdings(server) <= most)
    assert holdings(server) - most == Counter()
