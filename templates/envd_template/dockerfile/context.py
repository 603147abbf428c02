"""The files beside a Dockerfile, less those that .dockerignore names."""

import contextlib
import hashlib
import io
import posixpath
import re
import tarfile
from collections.abc import Iterator
from pathlib import Path

from envd_template import TemplateError
from envd_template.dockerfile.syntax import read_text
from envd_template.image import archives
from envd_template.steps.copying import Item

WILDCARDS = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}


def _to_regex(pattern: str) -> re.Pattern[str]:
    def translate(found: re.Match[str]) -> str:
        piece = found[0]
        is_class = piece[0] == "[" and len(piece) > 1
        return piece if is_class else WILDCARDS.get(piece, re.escape(piece[-1]))

    plain = posixpath.normpath(pattern).lstrip("/")
    try:
        return re.compile(
            re.sub(r"\*\*/?|\[[^]]+\]|\\?.", translate, plain) + "(?:/.*)?", re.DOTALL
        )
    except re.error:
        raise TemplateError(f".dockerignore has a bad pattern, {pattern!r}") from None


def _is_archive(path: Path) -> bool:
    """Whether it is a tar file with an entry. A file of zeros would parse as an empty archive."""
    with contextlib.suppress(TemplateError, IsADirectoryError):
        return any(archives.entries(path))
    return False


class Context:
    def __init__(self, directory: Path, dockerfile: Path) -> None:
        self._root = directory.resolve(strict=True)
        own = dockerfile.with_name(f"{dockerfile.name}.dockerignore")
        listing = own if own.exists() else self._root / ".dockerignore"
        lines = (
            [line.strip() for line in read_text(listing).split("\n")] if listing.exists() else []
        )
        self._rules = [
            (_to_regex(line.removeprefix("!").strip()), not line.startswith("!"))
            for line in lines
            if line[:1] not in ("", "#")
        ]

    def find(self, pattern: str) -> list[Path]:
        # As in Docker, `..` stops at the root of the context.
        plain = posixpath.normpath(f"/{pattern}").lstrip("/")
        exact = self._root / plain
        found = [exact] if exact.exists() else sorted(self._root.glob(re.sub(r"\*+", "*", plain)))
        for path in found:
            if not path.resolve().is_relative_to(self._root):
                raise TemplateError(f"{pattern} is a link that leads out of the context")
        return [path for path in found if any(self._walk(path.resolve()))]

    def items(self, sources: list[Path], unpacks: bool) -> Iterator[Item]:
        """Yields the files to copy. With `unpacks`, a tar file is replaced by its members."""
        with tarfile.open(fileobj=io.BytesIO(), mode="w") as headers:
            for source in sources:
                top = source.resolve()
                if unpacks and _is_archive(top):
                    for member, content in archives.entries(top, archives.Budget()):
                        yield Item(member, content, member.name)
                    continue
                for path in self._walk(top):
                    if not (info := headers.gettarinfo(path, str(path))):
                        continue  # A socket.
                    is_source = path == top and not info.isdir()
                    name = source.name if is_source else str(path.relative_to(top))
                    with path.open("rb") if info.isreg() else contextlib.nullcontext() as content:
                        yield Item(info, content, name, is_source)

    def digest(self, sources: list[Path]) -> str:
        state = hashlib.sha256()
        for item in self.items(sources, unpacks=False):
            info = item.info
            state.update(
                ascii([item.name, info.type, info.mode, info.size, info.linkname]).encode()
            )
            while item.content and (piece := item.content.read(1 << 20)):
                state.update(piece)
        return state.hexdigest()

    def _walk(self, path: Path) -> Iterator[Path]:
        name = str(path.relative_to(self._root))
        verdicts = [ignores for pattern, ignores in self._rules if pattern.fullmatch(name)]
        is_ignored = path != self._root and verdicts[-1:] == [True]
        if not is_ignored:
            yield path
        may_have_exceptions = not all(ignores for _, ignores in self._rules)
        if path.is_dir() and not path.is_symlink() and (may_have_exceptions or not is_ignored):
            for child in sorted(path.iterdir()):
                yield from self._walk(child)
