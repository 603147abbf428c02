"""Tracebacks that show the user's lines and none of ours, and cells that are not plain Python."""

from __future__ import annotations

import sys
from _json import encode_basestring_ascii as quote

from envd_driver import cells, channel, compile_cell, ours

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType
    from typing import Any


def adapt(linecache: Any) -> None:
    """Hands over the cells so far, for tracebacks, warnings and `inspect`."""
    while cells:
        name, source = cells.popitem()
        lines = [f"{line}\n" for line in source.split("\n")]
        linecache.cache[name] = (len(source), None, lines, name)


def dedent(source: str) -> str:
    """Takes the first statement's indentation from each line that has it, as a notebook does."""
    lines = source.split("\n")
    first = next((line for line in lines if line.strip() and line.lstrip()[0] != "#"), "")
    margin = first[: len(first) - len(first.lstrip())]
    return "\n".join(line[len(margin) :] if line.startswith(margin) else line for line in lines)


def compile_leniently(source: str, name: str, error: SyntaxError) -> list[CodeType]:
    if (flush_left := dedent(source)) != source:
        source = cells[name] = flush_left
        try:
            return compile_cell(source, name)
        except SyntaxError as second:
            error = second
    # IPython takes a hundred times as long to start as this driver, so a mere typo does without.
    if not set("!%?").isdisjoint(source) or source.startswith(("pip ", "cd ", "ls ")):
        try:
            __import__("IPython")
        except ImportError:
            if (error.text or "").lstrip().startswith(("!", "%")):
                error.msg += " (magics and !commands need IPython, which is not installed)"
        else:
            # Leading blank lines are dropped on the way; without them the numbers would be off.
            blank = "\n" * source[: -len(source.lstrip())].count("\n")
            return compile_cell(blank + ours("ipython").shell().transform_cell(source), name)
    raise error


def report(error: BaseException) -> None:
    import traceback

    adapt(sys.modules["linecache"])
    if isinstance(error, SyntaxError) and (error.filename or "").startswith("<cell "):
        error.__suppress_context__ = True  # our earlier attempts to compile it
    summary = traceback.TracebackException.from_exception(error)
    link: Any = summary
    while link:
        frames = [frame for frame in link.stack if not frame.filename.startswith("<envd_")]
        in_cell = [frame.filename.startswith("<cell ") for frame in frames]
        link.stack[:] = frames[in_cell.index(True) if True in in_cell else 0 :]
        link = link.__cause__ or link.__context__
    name, value, text = map(quote, (type(error).__name__, str(summary), "".join(summary.format())))
    channel.send(f'{{"type":"error","name":{name},"value":{value},"traceback":{text}}}')
