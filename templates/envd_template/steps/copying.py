"""COPY: streams files into a guest, whose agent unpacks them. Nothing is unpacked on the host."""

import copy
import posixpath
import stat
import tarfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import IO

from envd_template import TemplateError
from envd_template.accounts import Accounts
from envd_template.steps.guest import Guest

NAMES_AT_ONCE = 200


@dataclass
class Item:
    info: tarfile.TarInfo
    content: IO[bytes] | None
    name: str  # Relative to the target. It is "." for a directory that was named as the source.
    # A file named directly as the source, which may take the target's name.
    is_source: bool = False


@dataclass
class Copy:
    identity: object  # The cache key. It changes when the files do.
    items: Callable[[], Iterable[Item]]
    target: str
    owner: str = ""
    mode: int | None = None


def parse_mode(text: str) -> int | None:
    if not text:
        return None
    if not 1 <= len(text) <= 5 or text.strip("01234567"):
        raise TemplateError(f"a mode is an octal number such as 0755, not {text!r}")
    return int(text, 8) & 0o7777


def inside(name: str) -> str:
    """Normalizes an archive member's name, and refuses an absolute or escaping one."""
    plain = posixpath.normpath(name)
    if plain.startswith("/") or plain.partition("/")[0] == "..":
        raise TemplateError(f"{name!r} leads out of its folder")
    return plain


def copy_into(guest: Guest, step: Copy, workdir: str, user: str) -> None:
    home = Accounts(guest).ensure(user).home
    target = posixpath.join(workdir or home, step.target)
    if step.target.partition("/")[0] == "~":
        target = home + step.target[1:]
    accounts = Accounts(guest)
    uid, gid = accounts.owner(step.owner or user)
    account = next((a for a in accounts.users if (a.uid, a.gid) == (uid, gid)), None)
    archive = Archive(guest, target, step.mode)
    username = account.name if account else "root"
    guest.request("POST", "/archive", archive.stream(step.items()), path="/", username=username)
    # The agent can only chown to an account and its primary group, and drops setuid and setgid.
    if not account:
        _in_batches(guest, ["chown", "-h", f"{uid}:{gid}"], archive.made)
    for mode, names in archive.privileged.items():
        _in_batches(guest, ["chmod", f"{mode:o}"], names)


def _in_batches(guest: Guest, command: list[str], names: list[str]) -> None:
    for start in range(0, len(names), NAMES_AT_ONCE):
        guest.run([*command, *names[start : start + NAMES_AT_ONCE]])


class Archive:
    """A tar stream of the items under their resolved paths, since the agent follows no symlink."""

    def __init__(self, guest: Guest, target: str, mode: int | None) -> None:
        self._guest, self._mode = guest, mode
        self._names_directory = target.endswith(("/", "/."))
        self._target = "/" + posixpath.normpath(target).lstrip("/")
        self._directories = {"/": ("/", True)}  # Path -> (resolved path, whether it existed).
        # Name in the source -> path in the guest, for hard links.
        self._places: dict[str, str] = {}
        self._links: set[PurePosixPath] = set()
        self.made: list[str] = []
        self.privileged: dict[int, list[str]] = {}

    def stream(self, items: Iterable[Item]) -> Iterator[bytes]:
        for item in items:
            info = copy.copy(item.info)
            if not self._place(item, info):
                continue
            self.made.append(info.name)
            if self._mode is not None and not info.issym():
                info.mode = self._mode
            if info.mode & (stat.S_ISUID | stat.S_ISGID) and not info.issym():
                self.privileged.setdefault(info.mode & 0o7777, []).append(info.name)
            info.name, info.pax_headers = info.name.lstrip("/"), {}
            info.type = tarfile.REGTYPE if item.content else info.type
            info.size = info.size if item.content else 0
            yield info.tobuf(tarfile.PAX_FORMAT)
            yield from _padded(item.content, info.size)
        if not self._places:
            raise TemplateError("there are no files to copy")
        yield bytes(2 * tarfile.BLOCKSIZE)

    def _place(self, item: Item, info: tarfile.TarInfo) -> bool:
        """Gives `info` its name in the guest. Returns whether there is anything to make."""
        if item.is_source and not self._names_directory and not self._resolve(self._target)[1]:
            path = self._target
        else:
            path = posixpath.normpath(posixpath.join(self._target, inside(item.name)))
        # The JavaScript SDK sends a link to a directory, and then also what lies behind it.
        if not self._links.isdisjoint(PurePosixPath(path).parents):
            return False
        if info.issym():
            self._links.add(PurePosixPath(path))
        folder, last = posixpath.split(path)
        info.name, exists = (
            self._resolve(path)
            if info.isdir()
            else (posixpath.join(self._resolve(folder)[0], last), False)
        )
        self._places[posixpath.normpath(item.info.name)] = info.name
        if info.islnk():
            if not (first := self._places.get(posixpath.normpath(info.linkname))):
                raise TemplateError(f"{item.name!r} is a hard link to a file that is not copied")
            info.linkname = first.lstrip("/")
        return not exists and not info.isdev()

    def _resolve(self, path: str) -> tuple[str, bool]:
        if path not in self._directories:
            folder, last = posixpath.split(path)
            parent, parent_exists = self._resolve(folder)
            real = posixpath.join(parent, last)
            entry = (parent_exists and self._guest.stat(real)) or {}
            exists = entry.get("type") == "FILE_TYPE_DIRECTORY"
            self._directories[path] = (exists and entry.get("symlinkTarget")) or real, exists
        return self._directories[path]


def _padded(content: IO[bytes] | None, size: int) -> Iterator[bytes]:
    left = size
    while content and left:
        try:
            piece = content.read(min(left, 1 << 20))
        except tarfile.TarError:
            piece = b""
        if not piece:
            raise TemplateError("a file is shorter than its archive or directory said")
        left -= len(piece)
        yield piece
    yield bytes(-size % tarfile.BLOCKSIZE)
