"""Reads untrusted tar files, as streams and within size limits."""

import bz2
import contextlib
import gzip
import hashlib
import lzma
import subprocess
import tarfile
import time
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from envd_template import TemplateError, programs

MAX_BYTES = 32 << 30
MAX_ENTRIES = 2_000_000
LARGEST_HEADER = 1 << 20
# Decompressors, by magic number.
MODULES = {b"\x1f\x8b": gzip, b"BZh": bz2, b"\xfd7zXZ": lzma, b"\x5d\0\0": lzma}
PROGRAMS = {b"\x28\xb5\x2f\xfd": "zstd", b"LZIP": "lzip", b"\x89LZO": "lzop", b"\x1f\x9d": "gzip"}

Entry = tuple[tarfile.TarInfo, IO[bytes] | None]


class Budget:
    """The bytes and entries still allowed for the layers of one image, or the files of one step."""

    def __init__(self) -> None:
        self._bytes, self._entries = MAX_BYTES, MAX_ENTRIES

    def charge(self, size: int) -> None:
        self._bytes -= max(size, 0)
        self._entries -= 1
        if self._bytes < 0 or self._entries < 0:
            raise _too_large()


def _too_large() -> TemplateError:
    return TemplateError(f"it unpacks to more than {MAX_BYTES >> 30} GiB or {MAX_ENTRIES:,} files")


class Watch:
    """Enforces the limits on a directory that another program unpacks into.

    That program may parse a tar header differently than we did.
    """

    def __init__(self, directory: Path) -> None:
        self._directory, self._next_look = directory, 0.0

    def check(self) -> None:
        size, count = (programs.usage(self._directory, unit) for unit in ("--bytes", "--inodes"))
        if size > MAX_BYTES or count > MAX_ENTRIES:
            raise _too_large()

    def check_now_and_then(self) -> None:
        if (began := time.monotonic()) >= self._next_look:
            self.check()
            self._next_look = began + 4 * (time.monotonic() - began)


class _Header(tarfile.TarInfo):
    """Limits extended headers, which tarfile would read whole, whatever size they claim."""

    @classmethod
    def frombuf(cls, buf: bytes | bytearray, encoding: str, errors: str) -> "_Header":
        header = super().frombuf(buf, encoding, errors)
        if header.type in b"xgXLK" and not 0 <= header.size <= LARGEST_HEADER:
            raise tarfile.ReadError("an extended header is too large")
        return header


@contextlib.contextmanager
def _decompressed(path: Path) -> Iterator[IO[bytes]]:
    with contextlib.ExitStack() as stack:
        stream: IO[bytes] = stack.enter_context(file := path.open("rb"))
        start = file.peek(8)
        for magic, module in MODULES.items():
            if start.startswith(magic):
                stream = stack.enter_context(module.open(file))
        for magic, program in PROGRAMS.items():
            if start.startswith(magic):
                command = [programs.find(program), "-dc", str(path.absolute())]
                child = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE))
                stream = child.stdout or stream
        try:
            yield stream
        except (tarfile.TarError, EOFError, zlib.error, lzma.LZMAError, gzip.BadGzipFile) as error:
            raise TemplateError(f"it is not a sound tar file: {error}") from None


def is_compressed(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(8).startswith((*MODULES, *PROGRAMS))


def decompress(path: Path, target: Path, budget: Budget) -> str:
    """Returns the SHA-256 of what it has written."""
    state = hashlib.sha256()
    with _decompressed(path) as stream, target.open("wb") as output:
        while piece := stream.read(1 << 20):
            budget.charge(len(piece))
            state.update(piece)
            output.write(piece)
    return state.hexdigest()


def entries(path: Path, budget: Budget | None = None) -> Iterator[Entry]:
    """Each member, with a regular file's content, which is readable until the next is taken."""
    with (
        _decompressed(path) as stream,
        tarfile.open(None, "r|", stream, tarinfo=_Header) as archive,
    ):
        while member := archive.next():
            archive.members.clear()  # type: ignore[attr-defined]  # tarfile keeps every member.
            if budget:
                budget.charge(member.size)
            yield member, archive.extractfile(member) if member.isreg() else None
