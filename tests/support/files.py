"""Helpers for tests of file calls: bodies, archives, other users and missing system calls."""

import io
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
from dataclasses import dataclass
from pathlib import Path

import pytest

from support.agent import PRIVATE_MOUNTS, Agent
from support.connect import RpcError
from support.namespaces import private_users

ODD_NAMES = ["雪😀.txt", 'a b+%20"#.txt', "-rf", "new\nline", "back\\slash"]
OCTETS = {"Content-Type": "application/octet-stream"}
FORM = {"Content-Type": "multipart/form-data; boundary=frontier"}
ALICE, BOB, STAFF = 4001, 4002, 4050

REFUSE_CALLS = """
import ctypes, errno, os, sys
seccomp = ctypes.CDLL("libseccomp.so.2")
seccomp.seccomp_init.restype = ctypes.c_void_p
ALLOW, ERRNO, MASKED_EQUAL = 0x7FFF0000, 0x50000, 7
rules = ctypes.c_void_p(seccomp.seccomp_init(ALLOW))
for name in sys.argv[1].split():
    call, error, test = name, errno.ENOSYS, None
    if name == "O_TMPFILE":
        call, error = "openat", errno.EOPNOTSUPP
        test = (ctypes.c_uint64 * 3)(2 | MASKED_EQUAL << 32, os.O_TMPFILE, os.O_TMPFILE)
    elif name == "fallocate":
        error = errno.EOPNOTSUPP
    number = seccomp.seccomp_syscall_resolve_name(call.encode())
    assert seccomp.seccomp_rule_add_array(rules, ERRNO | error, number, bool(test), test) == 0
assert seccomp.seccomp_load(rules) == 0
os.execvp(sys.argv[2], sys.argv[2:])
"""


def without(calls):
    """A command prefix under which these system calls, or `O_TMPFILE`, are not supported."""
    return [sys.executable, "-c", REFUSE_CALLS, calls]


def after_mounting(script):
    """A command prefix that runs a shell script in the agent's own mount namespace first."""
    return [*PRIVATE_MOUNTS, "sh", "-ec", f'{script}; exec "$@"', "sh"]


def as_seen_by(agent, path):
    """A path of the agent's mount namespace."""
    return Path(f"/proc/{agent.pid}/root{path}")


@pytest.fixture
def in_memory(start_agent, tmp_path):
    """An agent with its own tmpfs at `tmp_path`, for trees that are too slow to create on disk."""
    return start_agent(prefix=after_mounting(f"mount -t tmpfs -o nr_inodes=1m none {tmp_path}"))


def sh(script, cwd):
    # Without PWD, `cd` would resolve a path from `as_seen_by` into this process's mount namespace.
    env = os.environ | {"PWD": str(cwd)}
    return subprocess.check_output(["sh", "-ec", script], cwd=cwd, env=env, text=True)


def form(*parts):
    """A multipart body, of (parameters of Content-Disposition, content) pairs."""
    head = b"--frontier\r\nContent-Disposition: form-data; %b\r\n\r\n"
    pieces = [head % parameters.encode() + content + b"\r\n" for parameters, content in parts]
    return b"".join(pieces) + b"--frontier--\r\n"


def file_part(path, content):
    return f'name="file"; filename="{path}"', content


def tar(*entries):
    """An archive of (name, content) files, and of (name, {TarInfo attributes}) for the rest."""
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w") as archive:
        for name, content in entries:
            info = tarfile.TarInfo(name)
            if isinstance(content, dict):
                for attribute, value in content.items():
                    setattr(info, attribute, value)
                archive.addfile(info)
            else:
                info.size = len(content)
                archive.addfile(info, io.BytesIO(content))
    return data.getvalue()


def symlink_to(target):
    return {"type": tarfile.SYMTYPE, "linkname": str(target)}


def hard_link_to(target):
    return {"type": tarfile.LNKTYPE, "linkname": str(target)}


def push(client, path, archive, **query):
    return client.post("/archive", archive, query={"path": str(path), **query})


def pull(client, path, **query):
    return client.get("/archive", query={"path": str(path), **query})


def compose(client, sources, destination, **fields):
    body = {"source_paths": [str(path) for path in sources], "destination": str(destination)}
    return client.post("/files/compose", json=body | fields)


def code_of(client, method, **message):
    """The Connect code that a call ends with, or "ok". Paths may be Path objects."""
    fields = {key: str(val) if isinstance(val, Path) else val for key, val in message.items()}
    try:
        client.call(method, fields)
    except RpcError as error:
        return error.code
    return "ok"


def short(event):
    return f"{event['type'].removeprefix('EVENT_TYPE_').lower()} {event['name']}"


class Watcher:
    def __init__(self, client, path, **fields):
        self.client = client
        self.id = client.call("CreateWatcher", {"path": str(path), **fields})

    def events(self):
        return self.client.call("GetWatcherEvents", self.id).get("events", [])

    def seen(self):
        return [short(event) for event in self.events()]


def names_in(directory):
    return sorted(os.listdir(directory))


def open_files(agent, below):
    """What the agent holds open below a directory."""
    targets = []
    for link in Path(f"/proc/{agent.pid}/fd").iterdir():
        try:
            targets.append(os.readlink(link))
        except FileNotFoundError:
            continue
    return [target for target in targets if target.startswith(str(below))]


@dataclass
class Machine:
    """An agent that knows alice and bob (who is in staff), and a directory that they can reach."""

    agent: Agent
    top: Path

    def __post_init__(self):
        self.client = self.agent.client
        self.alice = self.client.as_user("alice")
        self.home = self.top / "alice"

    def plant(self, link, target, uid=ALICE):
        link.symlink_to(target)
        os.lchown(link, uid, uid)
        return link


@pytest.fixture
def machine(start_agent):
    top = Path(tempfile.mkdtemp(prefix="envd-users-"))
    top.chmod(0o755)
    users = {"root": 0, "alice": ALICE, "bob": BOB}
    for name, uid in users.items():
        (top / name).mkdir(mode=0o755 if uid else 0o700)
        os.chown(top / name, uid, uid)
    accounts = [f"{name}:x:{uid}:{uid}::{top / name}:/bin/sh\n" for name, uid in users.items()]
    groups = [f"{name}:x:{uid}:\n" for name, uid in users.items()] + [f"staff:x:{STAFF}:bob\n"]
    (top / "passwd").write_text("".join(accounts))
    (top / "group").write_text("".join(groups))
    yield Machine(start_agent(prefix=private_users(top / "passwd", top / "group")), top)
    shutil.rmtree(top)
