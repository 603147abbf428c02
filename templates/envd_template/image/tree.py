"""An image's unpacked files, edited from the host. No path or symlink resolves outside the tree."""

import errno
import os
import posixpath
from pathlib import Path, PurePosixPath

from envd_template.files import Files
from envd_template.programs import run

MAX_LINKS = 40  # As in the kernel.
LONGEST_TEXT = 16 << 20


class Tree(Files):
    def __init__(self, root: Path) -> None:
        self.root = root

    def path(self, name: str) -> Path:
        """The host path of the guest's `name`. Symlinks resolve within the tree, as in a chroot."""
        pending = list(reversed(PurePosixPath(name).parts))
        here = self.root
        links = 0
        while pending:
            part = pending.pop()
            if part.startswith("/"):
                here = self.root
            elif part == "..":
                here = here if here == self.root else here.parent
            elif (here / part).is_symlink():
                links += 1
                if links > MAX_LINKS:
                    raise OSError(errno.ELOOP, os.strerror(errno.ELOOP), name)
                pending += reversed((here / part).readlink().parts)
            else:
                here /= part
        return here

    def link_path(self, name: str) -> Path:
        """Like `path`, but does not follow a symlink in the last component."""
        folder, last = posixpath.split(posixpath.normpath(f"/{name}"))
        return self.path(folder) / last

    def has(self, name: str) -> bool:
        return self.path(name).exists()

    def read(self, name: str) -> str:
        path = self.path(name)
        if not path.is_file():
            return ""
        if path.stat().st_size > LONGEST_TEXT:
            raise OSError(errno.EFBIG, os.strerror(errno.EFBIG), name)
        return path.read_text("utf-8", "surrogateescape")

    def write(self, name: str, content: str | bytes, mode: int = 0o644) -> None:
        path = self.path(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        if not path.is_file():
            path.unlink(missing_ok=True)
            path.touch()
            path.chmod(mode)
        data = content if isinstance(content, bytes) else content.encode("utf-8", "surrogateescape")
        path.write_bytes(data)

    def make_home(self, name: str, uid: int, gid: int) -> None:
        if self.make_directory(name):
            if self.path("/etc/skel").is_dir():
                run("cp", "--archive", f"{self.path('/etc/skel')}/.", self.path(name))
            run("chown", "--recursive", "--no-dereference", f"+{uid}:+{gid}", self.path(name))
        os.chown(self.path(name), uid, gid)

    def make_directory(self, name: str, mode: int = 0o755) -> bool:
        """Creates the directory if it is missing, and returns whether it did."""
        if self.has(name):
            return False
        self.path(name).mkdir(parents=True)
        self.path(name).chmod(mode)
        return True
