"""The tar file that an SDK uploads for a COPY. Its names are relative to the caller's context."""

import posixpath
import re
from collections.abc import Iterator
from pathlib import Path

from envd_template import TemplateError
from envd_template.image import archives
from envd_template.steps.copying import Item, inside

WILDCARD = re.compile(r"[*?[{]")


def uploaded_items(upload: Path, source: str) -> Iterator[Item]:
    if not upload.exists():
        raise TemplateError("its files have not been uploaded")
    base = _base_of(upload, posixpath.normpath(source))
    for member, content in archives.entries(upload, archives.Budget()):
        name = posixpath.relpath(f"/{inside(member.name)}", f"/{base}")
        if name == "." and not member.isdir():
            yield Item(member, content, posixpath.basename(base), is_source=True)
        elif name.partition("/")[0] != "..":
            yield Item(member, content, name)


def _base_of(upload: Path, source: str) -> str:
    """The directory before the source's first wildcard, or the source if a member has that name."""
    if not WILDCARD.search(source):
        return source
    names = (inside(member.name) for member, _ in archives.entries(upload, archives.Budget()))
    return source if source in names else posixpath.dirname(WILDCARD.split(source)[0]) or "."
