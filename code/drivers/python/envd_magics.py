"""The magics and !commands that notebooks use most, for images that have no IPython."""

from __future__ import annotations

import contextlib
import os
import re
import shlex
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from types import CodeType
from typing import Any

from envd_driver import compile_cell, evaluate, namespace, ours
from envd_syntax import AUTOMAGICS

THIS_MODULE = "__import__('envd_magics')"
# Indentation, an optional assignment, ! or % and the rest.
ESCAPED_LINE = re.compile(r"(\s*)((?:[\w.]+\s*,\s*)*[\w.]+\s*=\s*)?([!%]?)(.*)", re.DOTALL)


def expand(text: str, scope: dict[str, Any]) -> str:
    """Fills in {expression} and $name, or leaves the text to the shell if one is not Python's."""

    def value_of(match: re.Match[str]) -> str:
        if match[0] in ("$$", "{{", "}}"):
            return match[0][0]
        return str(eval(match[1] or match[2], namespace, scope))

    try:
        return re.sub(
            r"\$\$|\{\{|\}\}|\{([^{}]*)\}|\$(\w+)(?=[^']*(?:'[^']*'[^']*)*$)", value_of, text
        )
    except Exception:
        return text


def run_in_shell(command: str, **options: Any) -> Any:
    program = os.environ.get("SHELL")
    done = subprocess.run(command, shell=True, executable=program, errors="replace", **options)
    namespace["_exit_code"] = done.returncode
    return done


def shell(command: str) -> None:
    """Its output goes wherever `print` does."""
    done = run_in_shell(command, capture_output=sys.stdout is not sys.__stdout__)
    print(done.stdout or "", end="")
    print(done.stderr or "", end="", file=sys.stderr)


def shell_lines(command: str) -> Any:
    done = run_in_shell(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    return done.stdout.splitlines()


def change_directory(path: str) -> None:
    os.chdir(os.path.expanduser(path.strip("'\"") or "~"))
    print(os.getcwd())


def environment(text: str) -> Any:
    name, *value = re.split(r"\s*=\s*|\s+", text, maxsplit=1)
    if not value:
        return os.environ[name] if name else dict(os.environ)
    os.environ[name] = value[0]
    print(f"env: {name}={value[0]}")
    return None


@contextlib.contextmanager
def timed() -> Iterator[None]:
    start = time.perf_counter()
    yield
    print(f"Wall time: {time.perf_counter() - start:.3g} s")


def run_source(source: str) -> Any:
    return evaluate(compile_with_magics(source, "<magic>"))


def run_script(program: str, arguments: str, body: str) -> None:
    subprocess.run([program, *shlex.split(arguments)], input=body, text=True, check=True)


def write_file(arguments: str, body: str) -> None:
    *options, path = shlex.split(arguments)
    with open(os.path.expanduser(path), "a" if options else "w", encoding="utf-8") as file:
        file.write(body if body.endswith("\n") else f"{body}\n")
    print(f"{'Appending to' if options else 'Writing'} {path}")


def run_silently(_arguments: str, body: str) -> None:
    with open(os.devnull, "w") as null, contextlib.ExitStack() as stack:
        for fd in (1, 2):
            stack.callback(os.close, saved := os.dup(fd))
            stack.callback(os.dup2, saved, fd)
            os.dup2(null.fileno(), fd)
        run_source(body)


def alias(program: str) -> Callable[[str], Any]:
    return lambda arguments: shell(f"{program} {arguments}")


LINE_MAGICS: dict[str, Callable[[str], Any]] = {
    "cd": change_directory,
    "config": lambda _: None,
    "env": environment,
    "matplotlib": lambda _: ours("graphics").return_to_backend(),
    "pip": alias(f"{shlex.quote(sys.executable)} -m pip"),
    "pwd": lambda _: os.getcwd(),
    "time": timed()(run_source),
    **{program: alias(program) for program in ("cat", "cp", "ls", "mkdir", "mv", "rm")},
}
CELL_MAGICS: dict[str, Callable[[str, str], Any]] = {
    "bash": lambda arguments, body: run_script("bash", arguments, body),
    "capture": run_silently,
    "sh": lambda arguments, body: run_script("sh", arguments, body),
    "time": lambda _, body: LINE_MAGICS["time"](body),
    "writefile": write_file,
}


def needs_ipython(magic: str, name: str, number: int, line: str) -> SyntaxError:
    message = f"{magic} needs IPython, which is not installed: %pip install ipython"
    return SyntaxError(message, (name, number, 1, line))


def translate_line(line: str, name: str, number: int) -> str | None:
    """A Python statement for a line with a magic or a !command; None for any other line."""
    match: Any = ESCAPED_LINE.fullmatch(line)
    indentation, assignment, escape, rest = match.groups("")
    magic, _, arguments = rest.strip().partition(" ")
    if escape == "!":
        function, arguments = "shell_lines" if assignment else "shell", rest
    elif escape == "%" or (rest.startswith(AUTOMAGICS) and not assignment):
        if magic.startswith("%"):
            raise SyntaxError(f"%{magic} must be its cell's first line", (name, number, 1, line))
        if magic not in LINE_MAGICS:
            raise needs_ipython(f"%{magic}", name, number, line)
        function = f"LINE_MAGICS[{magic!r}]"
    else:
        return None
    argument = repr(arguments.strip())
    if function != "LINE_MAGICS['time']":
        argument = f"{THIS_MODULE}.expand({argument}, locals())"
    return f"{indentation}{assignment}{THIS_MODULE}.{function}({argument})"


def compile_with_magics(source: str, name: str) -> list[CodeType]:
    if source.lstrip().startswith("%%"):
        line, _, body = source.lstrip().replace("\r\n", "\n").partition("\n")
        magic, _, arguments = line[2:].strip().partition(" ")
        if magic not in CELL_MAGICS or (magic == "capture" and arguments):
            raise needs_ipython(line, name, 1, line)
        call = f"{THIS_MODULE}.CELL_MAGICS[{magic!r}]({arguments.strip()!r}, {body!r})"
        return compile_cell(call, name)
    # Syntax errors locate the magics, since a leading ! or % may also be in a string or an
    # expression.
    lines = re.split(r"\r\n|\r|\n", source)
    while True:
        try:
            return compile_cell("\n".join(lines), name)
        except SyntaxError as error:
            first = last = min(error.lineno or 1, len(lines)) - 1
            while lines[last].endswith("\\") and last + 1 < len(lines):
                last += 1
            line = " ".join(part.rstrip("\\") for part in lines[first : last + 1])
            if (statement := translate_line(line, name, first + 1)) is None:
                raise
            lines[first : last + 1] = [statement] + [""] * (last - first)
