"""Accounts, read from and added to a root filesystem's own /etc/passwd and /etc/group."""

import itertools
import re
from dataclasses import dataclass, replace

from envd_template import TemplateError
from envd_template.files import Files

DEFAULT_USER = "user"
FIRST_UID = 1000


@dataclass(frozen=True)
class Account:
    name: str
    uid: int
    gid: int
    home: str


class Accounts:
    def __init__(self, files: Files) -> None:
        self._files = files
        rows = _rows(files.read("/etc/passwd"), 7, slice(2, 4))
        self.users = [Account(row[0], int(row[2]), int(row[3]), row[5]) for row in rows]
        self.groups = {
            row[0]: int(row[2]) for row in _rows(files.read("/etc/group"), 4, slice(2, 3))
        }

    def find(self, user: str) -> Account | None:
        """Looks up an account by name or uid."""
        return next((one for one in self.users if user in (one.name, str(one.uid))), None)

    def gid_of(self, group: str) -> int:
        if group not in self.groups and not group.isdecimal():
            raise TemplateError(f"the image has no group {group!r}")
        return self.groups[group] if group in self.groups else int(group)

    def owner(self, spec: str) -> tuple[int, int]:
        """The uid and gid for `chown USER[:GROUP]`.

        The group defaults to the user's primary one.
        """
        user, _, group = spec.partition(":")
        account = self.find(user)
        if not account and not user.isdecimal():
            raise TemplateError(f"the image has no user {user!r}")
        uid, gid = (account.uid, account.gid) if account else (int(user), int(user))
        return uid, self.gid_of(group) if group else gid

    def ensure(self, spec: str) -> Account:
        """Makes the account that Docker's `USER[:GROUP]` would run as, with no password."""
        user, colon, group = spec.partition(":")
        if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_.-]{0,31}|[0-9]{1,9}", user) or (
            colon and not group
        ):
            raise TemplateError(f"{spec!r} is not a valid account name")
        gid = self.gid_of(group) if group else None
        account = self.find(user) or self._add(user, gid)
        if gid is None or gid == account.gid:
            return account
        # The agent takes the gid from /etc/passwd, so another group needs an alias for the same
        # uid.
        alias = replace(account, name=f"{account.name}-g{gid}", gid=gid)
        if alias not in self.users:
            self._append(alias)
        return alias

    def _append(self, account: Account) -> None:
        shell = "/bin/bash" if self._files.has("/bin/bash") else "/bin/sh"
        line = f"{account.name}:x:{account.uid}:{account.gid}::{account.home}:{shell}"
        self._files.append_line("/etc/passwd", line)
        if self._files.has("/etc/shadow"):
            self._files.append_line("/etc/shadow", f"{account.name}:!:::::::")

    def _add(self, user: str, gid: int | None) -> Account:
        files = self._files
        if user.isdecimal():  # The agent runs commands only as accounts that have names.
            name, uid = f"user{user}", int(user)
            gid = gid or 0
        else:
            taken = {one.uid for one in self.users} | set(self.groups.values())
            name, uid = user, next(n for n in itertools.count(FIRST_UID) if n not in taken)
        if gid is None and name not in self.groups:
            files.append_line("/etc/group", f"{name}:x:{uid}:")
            if files.has("/etc/gshadow"):
                files.append_line("/etc/gshadow", f"{name}:!::")
        account = Account(
            name, uid, self.groups.get(name, uid) if gid is None else gid, f"/home/{name}"
        )
        self._append(account)
        files.make_home(account.home, uid, account.gid)
        return account


def allow_sudo(files: Files, account: Account) -> None:
    # sudo skips a file whose name has a dot.
    path = f"/etc/sudoers.d/envd-{account.uid}"
    files.write(path, f"{account.name} ALL=(ALL:ALL) NOPASSWD: ALL\n", 0o440)


def _rows(text: str, length: int, numbers: slice) -> list[list[str]]:
    """Splits lines into fields, keeping those with `length` fields and digits at `numbers`."""
    rows = (line.strip().split(":") for line in text.lstrip("\ufeff").split("\n"))
    return [row for row in rows if len(row) == length and all(map(str.isdecimal, row[numbers]))]
