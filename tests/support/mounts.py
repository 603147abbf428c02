"""Helpers to request mounts, and a fake guest side that sends any FUSE request a test wants."""

import contextlib
import json
import os
import queue
import struct
from pathlib import Path

import pytest

from support.connect import TIMEOUT
from support.fake_agent import SWITCHED
from support.mock_guest import NO_CONTENT, MockGuest, answer

ROOT_NODE = 1
LOOKUP, FORGET, GETATTR, SETATTR, READLINK, SYMLINK, MKNOD, MKDIR = 1, 2, 3, 4, 5, 6, 8, 9
UNLINK, RMDIR, RENAME, LINK, OPEN, READ, WRITE, STATFS = 10, 11, 12, 13, 14, 15, 16, 17
FSYNC, SETXATTR, INIT, CREATE, IOCTL, FALLOCATE, READDIRPLUS, RENAME2 = (
    20,
    21,
    26,
    35,
    39,
    43,
    44,
    45,
)
RESTORE, CONFIRM, IN_DOUBT = 8193, 8194, 0xFFFFFFFF
REQUEST_HEADER = struct.Struct("<IIQQIIII")


def host_mount(folder, path="/work", **fields):
    """The sandbox metadata that requests a host mount."""
    return {"host-mount": json.dumps([{"hostPath": str(folder), "mountPath": path, **fields}])}


def workers_of(bridge):
    found = []
    for pid in bridge.children():
        with contextlib.suppress(OSError):
            if b"mount-worker" in Path(f"/proc/{pid}/cmdline").read_bytes():
                found.append(pid)
    return found


def names(*given):
    return b"".join(os.fsencode(name) + b"\0" for name in given)


class Kernel:
    """Plays the guest's kernel on one mount's FUSE stream. A refused call raises OSError."""

    def __init__(self, peer):
        self.peer, self.unique, self.pid, self.notices = peer, 0, 1, []
        peer.sock.settimeout(TIMEOUT)
        self.receive()  # The host speaks first.

    def receive(self):
        size, code, unique = struct.unpack("<IiQ", self.peer.raw.read(16))
        return code, unique, self.peer.raw.read(size - 16)

    def send(self, opcode, node, body=b""):
        self.unique += 2
        header = REQUEST_HEADER.pack(40 + len(body), opcode, self.unique, node, 0, 0, self.pid, 0)
        self.peer.sock.sendall(header + body)

    def call(self, opcode, node, body=b""):
        self.send(opcode, node, body)
        while (frame := self.receive())[1] != self.unique:
            self.notices.append(frame)
        if frame[0] != 0:
            raise OSError(-frame[0], os.strerror(-frame[0]))
        return frame[2]

    def entry(self, opcode, node, body):
        return int.from_bytes(self.call(opcode, node, body)[:8], "little")

    def lookup(self, name, parent=ROOT_NODE):
        """Returns the node id, or 0 if there is no such entry."""
        return self.entry(LOOKUP, parent, names(name))

    def create(self, name, parent=ROOT_NODE, mode=0o644):
        return self.entry(CREATE, parent, struct.pack("<4I", os.O_EXCL, mode, 0, 0) + names(name))

    def mknod(self, name, mode, device=0):
        return self.entry(MKNOD, ROOT_NODE, struct.pack("<4I", mode, device, 0, 0) + names(name))

    def mkdir(self, name, parent=ROOT_NODE, mode=0o755):
        return self.entry(MKDIR, parent, struct.pack("<2I", mode, 0) + names(name))

    def symlink(self, name, target, parent=ROOT_NODE):
        return self.entry(SYMLINK, parent, names(name, target))

    def link(self, node, name, parent=ROOT_NODE):
        return self.entry(LINK, parent, struct.pack("<Q", node) + names(name))

    def unlink(self, name, parent=ROOT_NODE):
        self.call(UNLINK, parent, names(name))

    def rename(self, name, new_name, new_parent=ROOT_NODE, flags=0):
        self.call(
            RENAME2, ROOT_NODE, struct.pack("<QII", new_parent, flags, 0) + names(name, new_name)
        )

    def read(self, node, size=4096):
        return self.call(READ, node, struct.pack("<QQI20x", 0, 0, size))

    def write(self, node, data, offset=0, flags=0):
        self.call(WRITE, node, struct.pack("<QQI12xI4x", 0, offset, len(data), flags) + data)

    def list(self, node):
        return self.call(READDIRPLUS, node, struct.pack("<QQI20x", 0, 0, 65536))

    def set(self, node, mode=None, owner=None, size=None, time=None):
        valid = sum(
            bits
            for bits, value in {1: mode, 6: owner, 8: size, 48: time}.items()
            if value is not None
        )
        mode, owner, size, time = (value or 0 for value in (mode, owner, size, time))
        self.call(
            SETATTR,
            node,
            struct.pack("<I12xQ8xQQ20xI4xII4x", valid, size, time, time, mode, owner, owner),
        )


class MountingAgent(MockGuest):
    def __init__(self):
        super().__init__(self._handle)
        self.setups, self._streams, self._over = [], queue.Queue(), queue.Queue()

    def kernel(self):
        """The next stream that the bridge attaches."""
        return Kernel(self._streams.get(timeout=TIMEOUT))

    def close(self):
        super().close()
        for _ in list(self.peers):
            self._over.put(None)

    def _handle(self, peer, request):
        body = peer.read_body(request)
        if request.target == "/mounts":
            self.setups.append(json.loads(body).get("mounts", []))
            peer.send(NO_CONTENT)
        elif request.target.startswith("/mounts/attach?"):
            peer.send(SWITCHED)
            self._streams.put(peer)
            self._over.get()
        else:
            peer.send(answer(status=404))
        return True


@pytest.fixture
def start_mounting_agent():
    with contextlib.ExitStack() as agents:
        yield lambda: agents.enter_context(contextlib.closing(MountingAgent()))


@pytest.fixture
def mount_root(tmp_path):
    (tmp_path / "root/project").mkdir(parents=True)
    return tmp_path / "root"


@pytest.fixture
def project(mount_root):
    return mount_root / "project"
