"""Command prefixes that give the agent users or ports of its own, leaving this machine's alone."""

import os
import sys

import pytest

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can become another user")

RAISE_LOOPBACK = """
import fcntl, os, socket, struct, sys
SIOCSIFFLAGS, IFF_UP = 0x8914, 1
fcntl.ioctl(socket.socket(), SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
os.execvp(sys.argv[1], sys.argv[1:])
"""


def private_users(passwd, group):
    """These two files stand in for /etc/passwd and /etc/group. Edit them in place."""
    script = 'mount --bind "$1" /etc/passwd && mount --bind "$2" /etc/group && shift 2 && exec "$@"'
    return ["unshare", "--mount", "sh", "-c", script, "sh", passwd, group]


def private_network():
    """A network with loopback alone."""
    return ["unshare", "--net", sys.executable, "-c", RAISE_LOOPBACK]


def in_network_of(pid):
    return ["nsenter", f"--net=/proc/{pid}/ns/net"]
