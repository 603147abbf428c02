"""A private copy of an image's files, edited from outside without ever leaving it."""

import errno
import os
from pathlib import Path, PurePosixPath

from envd_template import TemplateError, run

MAX_LINKS = 40  # As in the kernel.


class Tree:
    def __init__(self, root: Path) -> None:
        self.root = root

    @classmethod
    def unpack(cls, source: Path, root: Path) -> "Tree":
        """Copies a directory, or unpacks a tar file in any compression, into the new `root`."""
        if source.is_dir():
            if root.resolve().is_relative_to(source.resolve()):
                raise TemplateError(f"the output must lie outside {source}")
            run("cp", "--archive", "--one-file-system", f"{source.absolute()}/.", root)
        elif source.exists():
            root.mkdir()
            root.chmod(0o755)
            keep = ["--same-permissions", "--numeric-owner", "--xattrs", "--xattrs-include=*"]
            run("tar", "--extract", "--file", source.absolute(), "--directory", root, *keep)
        else:
            raise TemplateError(f"{source} does not exist")
        tree = cls(root)
        if tree.has("/manifest.json") and not tree.has("/bin"):
            raise TemplateError(
                f"{source} holds layers, as `docker save` writes; use `docker export` instead"
            )
        if not any(tree.has(folder) for folder in ("/bin", "/usr", "/etc")):
            raise TemplateError(f"{source} is no root filesystem: it has no bin, usr or etc")
        root.chmod(0o755)
        return tree

    def path(self, name: str) -> Path:
        """Where the guest's `name` lies. Links are followed as the guest would, never to our /."""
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

    def has(self, name: str) -> bool:
        return self.path(name).exists()

    def read(self, name: str) -> str:
        """The text of a regular file; empty for anything else, such as a device."""
        path = self.path(name)
        return path.read_text("utf-8", "surrogateescape") if path.is_file() else ""

    def write(self, name: str, content: str | bytes, mode: int = 0o644) -> None:
        """Replaces a file. One that was there keeps its owner and mode."""
        path = self.path(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        if not path.is_file():
            path.unlink(missing_ok=True)
            path.touch()
            path.chmod(mode)
        data = content if isinstance(content, bytes) else content.encode("utf-8", "surrogateescape")
        path.write_bytes(data)

    def append_line(self, name: str, line: str) -> None:
        text = self.read(name)
        self.write(name, f"{text.removesuffix(chr(10))}\n{line}\n" if text else f"{line}\n")

    def make_directory(self, name: str, mode: int = 0o755) -> bool:
        """Returns whether it had to be made."""
        if self.has(name):
            return False
        self.path(name).mkdir(parents=True)
        self.path(name).chmod(mode)
        return True
