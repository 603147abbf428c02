"""The edits that make a container's files a guest's."""

import itertools
import os
import re
import shlex
import struct
from pathlib import Path

from envd_template import TemplateError, run
from envd_template.tree import Tree

FIRST_UID = 1000
HOSTNAME = "sandbox"
PT_INTERP = 3


def read_agent(agent: Path) -> bytes:
    """The agent's bytes, once it is known to need none of the image's libraries."""
    binary = agent.read_bytes()
    try:
        magic, table, entry_size, count = struct.unpack_from("<5s27xQ14xHH", binary)
        if magic != b"\x7fELF\x02":
            raise ValueError
        kinds = [struct.unpack_from("<I", binary, table + i * entry_size)[0] for i in range(count)]
    except (struct.error, ValueError):
        raise TemplateError(f"the agent {agent} is not a 64-bit Linux program") from None
    if PT_INTERP in kinds:
        raise TemplateError(f"the agent {agent} is linked dynamically; use a release build")
    return binary


def add_agent(tree: Tree, agent: bytes) -> None:
    (tree.path("/usr/bin") / "envd").unlink(missing_ok=True)
    tree.write("/usr/bin/envd", agent, 0o755)


def add_system_files(tree: Tree) -> None:
    """Supplies what a container runtime would have mounted."""
    for folder in ("/dev", "/proc", "/sys", "/run", "/etc"):
        tree.make_directory(folder)
    tree.make_directory("/tmp", 0o1777)
    tree.make_directory("/root", 0o700)
    # With this file, systemd and OpenRC skip the work of a real boot.
    (tree.root / ".dockerenv").unlink(missing_ok=True)
    if not tree.read("/etc/hostname").strip():
        tree.write("/etc/hostname", f"{HOSTNAME}\n")
    if not tree.read("/etc/hosts").strip():
        hostname = tree.read("/etc/hostname").strip()
        tree.write("/etc/hosts", f"127.0.0.1 localhost\n::1 localhost\n127.0.1.1 {hostname}\n")
    if "root" not in _records(tree, "/etc/passwd"):
        tree.append_line("/etc/passwd", "root:x:0:0:root:/root:/bin/sh")
    if "root" not in _records(tree, "/etc/group"):
        tree.append_line("/etc/group", "root:x:0:")


def add_account(tree: Tree, name: str) -> str:
    """Adds an account with no password, unless the image has it. Returns its home."""
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_.-]{0,31}", name):
        raise TemplateError(f"{name!r} is not a valid account name")
    users, groups = _records(tree, "/etc/passwd"), _records(tree, "/etc/group")
    if name in users:
        uid, gid, home = int(users[name][2]), int(users[name][3]), users[name][5]
    else:
        taken = {int(fields[2]) for fields in (*users.values(), *groups.values())}
        uid = next(number for number in itertools.count(FIRST_UID) if number not in taken)
        gid = int(groups[name][2]) if name in groups else uid
        home = f"/home/{name}"
        shell = "/bin/bash" if tree.has("/bin/bash") else "/bin/sh"
        tree.append_line("/etc/passwd", f"{name}:x:{uid}:{gid}::{home}:{shell}")
        if tree.has("/etc/shadow"):
            tree.append_line("/etc/shadow", f"{name}:!:::::::")
        if name not in groups:
            tree.append_line("/etc/group", f"{name}:x:{gid}:")
            if tree.has("/etc/gshadow"):
                tree.append_line("/etc/gshadow", f"{name}:!::")
    if tree.make_directory(home):
        if tree.path("/etc/skel").is_dir():
            run("cp", "--archive", f"{tree.path('/etc/skel')}/.", tree.path(home))
        run("chown", "--recursive", "--no-dereference", f"+{uid}:+{gid}", tree.path(home))
    elif name not in users:  # A Dockerfile's COPY made the home before there was an account.
        os.chown(tree.path(home), uid, gid)
    return home


def add_variables(tree: Tree, variables: dict[str, str]) -> None:
    """Later lines win, so those that the image already has stay unless they are named here."""
    for name, value in variables.items():
        tree.append_line("/etc/envd/environment", f"{name}={value}")
    if "PATH" in variables:
        tree.write(
            "/etc/profile.d/00-envd-path.sh",
            "# The SDKs run commands in a login shell, and /etc/profile resets the image's PATH.\n"
            f"export PATH={shlex.quote(variables['PATH'])}\n",
        )


def _records(tree: Tree, name: str) -> dict[str, list[str]]:
    """The well-formed lines of /etc/passwd or /etc/group, by name."""
    rows = (line.strip().split(":") for line in tree.read(name).lstrip("\ufeff").split("\n"))
    length, ids = (7, slice(2, 4)) if name == "/etc/passwd" else (4, slice(2, 3))
    return {row[0]: row for row in rows if len(row) == length and all(map(str.isdecimal, row[ids]))}
