"""A root filesystem that can be edited: an unpacked image, or a running guest."""

from abc import ABC, abstractmethod


class Files(ABC):
    @abstractmethod
    def has(self, name: str) -> bool: ...

    @abstractmethod
    def read(self, name: str) -> str:
        """The text of a regular file; empty for anything else."""

    @abstractmethod
    def write(self, name: str, content: str | bytes, mode: int = 0o644) -> None:
        """Replaces a file. One that was there keeps its owner and mode."""

    @abstractmethod
    def make_home(self, name: str, uid: int, gid: int) -> None:
        """Creates a home directory from /etc/skel. An existing one only changes owner."""

    def append_line(self, name: str, line: str) -> None:
        text = self.read(name)
        self.write(name, f"{text.removesuffix(chr(10))}\n{line}\n" if text else f"{line}\n")
