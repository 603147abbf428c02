"""The edits that turn a container's root filesystem into a guest's."""

import os
from pathlib import PurePosixPath

from envd_template import environment
from envd_template.accounts import Account, Accounts, allow_sudo
from envd_template.image.tree import Tree
from envd_template.settings import Settings

HOSTNAME = "sandbox"
OPEN_FILES = ("soft nofile 65536", "hard nofile 1048576")


def add_agent(tree: Tree, agent: bytes) -> None:
    tree.link_path("/usr/bin/envd").unlink(missing_ok=True)
    tree.write("/usr/bin/envd", agent, 0o755)


def add_system_files(tree: Tree) -> None:
    """Supplies what a container runtime would have mounted."""
    for folder in ("/dev", "/proc", "/sys", "/run", "/etc"):
        tree.make_directory(folder)
    for folder in ("/tmp", "/run/lock"):
        tree.make_directory(folder, 0o1777)
    tree.make_directory("/root", 0o700)
    # With this file, systemd and OpenRC skip the work of a real boot.
    (tree.root / ".dockerenv").unlink(missing_ok=True)
    if not os.path.lexists(tree.link_path("/etc/mtab")):
        tree.link_path("/etc/mtab").symlink_to("/proc/mounts")
    if not tree.read("/etc/hostname").strip():
        tree.write("/etc/hostname", f"{HOSTNAME}\n")
    known_hosts = tree.read("/etc/hosts").split()
    if "localhost" not in known_hosts:
        tree.append_line("/etc/hosts", "127.0.0.1 localhost\n::1 localhost")
    if (hostname := tree.read("/etc/hostname").split()[0]) not in known_hosts:
        tree.append_line("/etc/hosts", f"127.0.1.1 {hostname}")
    # PAM would lower the limit that the agent has set, for sudo and su.
    limits = (f"{who} {limit}\n" for who in ("*", "root") for limit in OPEN_FILES)
    tree.write("/etc/security/limits.d/00-envd.conf", "".join(limits))
    accounts = Accounts(tree)
    if not accounts.find("root"):
        tree.append_line("/etc/passwd", "root:x:0:0:root:/root:/bin/sh")
    if "root" not in accounts.groups:
        tree.append_line("/etc/group", "root:x:0:")


def apply_settings(tree: Tree, settings: Settings) -> Account:
    """Gives the default account a home and the image's directories, and stores the variables."""
    accounts = Accounts(tree)
    account = accounts.ensure(settings.user)
    home = PurePosixPath(settings.variables.get("HOME", "/"))
    # Skip system accounts: a home such as /bin does not mean that they own the paths below it.
    people = [one for one in accounts.users if one.uid not in range(1, 100) and one.home != "/"]
    owners = {one.uid for one in people if one.home and home.is_relative_to(one.home)}
    if owners and account.uid not in {0, *owners}:
        del settings.variables["HOME"]  # It was meant for an account that commands will not use.
    if not tree.has(account.home):
        tree.make_home(account.home, account.uid, account.gid)
    for folder in filter(None, [settings.workdir, *settings.volumes]):
        if tree.make_directory(folder):
            os.chown(tree.path(folder), account.uid, account.gid)
    environment.add(tree, settings.variables)
    return account


def empower(tree: Tree, account: Account) -> None:
    """Provides what steps written for E2B expect: sudo, and a writable /usr/local and /code."""
    if account.uid != 0:
        allow_sudo(tree, account)
    tree.make_directory("/usr/local/bin")
    tree.make_directory("/code", 0o777)
    for folder, _, _ in os.walk(tree.path("/usr/local")):
        os.chmod(folder, 0o777)
