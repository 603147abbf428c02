"""Tracebacks that show the user's lines and none of ours."""

from __future__ import annotations

import sys

from envd_channel import channel
from envd_driver import cells

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def share_sources(linecache: Any) -> None:
    """Puts the cells' sources in linecache, for tracebacks, warnings and `inspect`."""
    for count in reversed(cells):
        if (name := f"<cell {count}>") in linecache.cache:
            break
        lines = [f"{line}\n" for line in cells[count].split("\n")]
        linecache.cache[name] = (len(cells[count]), None, lines, name)


def report(error: BaseException) -> None:
    import traceback

    share_sources(sys.modules["linecache"])
    summary = traceback.TracebackException.from_exception(error)
    link: Any = summary
    while link:
        frames = [frame for frame in link.stack if not frame.filename.startswith("<envd_")]
        in_cell = [frame.filename.startswith("<cell ") for frame in frames]
        link.stack[:] = frames[in_cell.index(True) if True in in_cell else 0 :]
        link = link.__cause__ or link.__context__
    if isinstance(error, SyntaxError) and (error.filename or "").startswith("<cell "):
        # The stack and the context show only our attempts to compile the cell.
        summary.stack.clear()
        summary.__suppress_context__ = True
    channel.send_error(type(error).__name__, str(summary), "".join(summary.format()))
