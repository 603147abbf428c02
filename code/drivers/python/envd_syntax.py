"""Cells that are not plain Python: those that are indented as a whole, or have magics."""

from __future__ import annotations

from envd_driver import cells, compile_cell, if_loaded, ours

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType

# Magics that a notebook takes without their %.
AUTOMAGICS = ("pip ", "cd ", "ls ")


def load_ipython() -> bool:
    try:
        __import__("IPython")
    except ImportError:
        return False
    return bool(if_loaded("ipython"))


def dedent(source: str) -> str:
    """Takes the first statement's indentation from each line that has it, as a notebook does."""
    lines = source.split("\n")
    first = next((line for line in lines if line.strip() and line.lstrip()[0] != "#"), "")
    margin = first[: len(first) - len(first.lstrip())]
    return "\n".join(line[len(margin) :] if line.startswith(margin) else line for line in lines)


def compile_leniently(count: int, error: SyntaxError) -> list[CodeType] | None:
    """None if the cell is for IPython to run."""
    name = f"<cell {count}>"
    if (source := dedent(cells[count])) != cells[count]:
        cells[count] = source
        try:
            return compile_cell(source, name)
        except SyntaxError as second:
            error = second
    # IPython takes a hundred times as long to start as this driver, so a mere typo does not load
    # it.
    starts = (*AUTOMAGICS, ">>> ")
    if set("!%?").isdisjoint(source) and not (error.text or "").lstrip().startswith(starts):
        raise error
    return None if load_ipython() else ours("magics").compile_with_magics(source, name)
