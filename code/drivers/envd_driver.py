"""Runs cells for the agent, on Python 3.8 or later. language.hpp describes the messages.

Every first run pays for compiling this file and for what it imports. So it imports only what the
interpreter has built in, and all that can wait is in the other modules, compiled on first use.
"""

from __future__ import annotations

import _ast
import _signal
import _thread
import builtins
import os
import sys
from _json import encode_basestring_ascii as quote

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType, ModuleType
    from typing import Any

CO_COROUTINE = 0x80
CO_FUTURE_ANNOTATIONS = 0x1000000
# Modules to adapt once the user's code has imported them, and which of ours does it.
ADAPTERS = {
    "IPython": "envd_ipython",
    "linecache": "envd_errors",
    "matplotlib": "envd_display",
    "PIL.ImageShow": "envd_display",
}

cells: dict[str, str] = {}
flags = _ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
namespace = vars(sys.modules["__main__"])


class Channel:
    """The socket to the agent, and the SIGINT that must never cut a message on it."""

    def __init__(self) -> None:
        # Out of the way of code that takes a low descriptor for itself.
        self.file = open(os.dup2(3, 200, inheritable=False), "rb")  # noqa: SIM115
        os.close(3)
        self.pid = os.getpid()
        self.lock = _thread.RLock()
        self.running = self.sending = self.interrupted = False
        self.main_thread = _thread.get_ident()

    def on_sigint(self, *_: object) -> None:
        self.interrupted = self.running and self.sending
        if self.running and not self.sending:
            raise KeyboardInterrupt

    def send(self, line: str) -> None:
        if os.getpid() != self.pid:
            return
        rest = memoryview(f"{line}\n".encode())
        in_main = _thread.get_ident() == self.main_thread
        with self.lock:
            self.sending = in_main
            while rest:
                rest = rest[os.write(self.file.fileno(), rest) :]
            self.sending = False
        if in_main and self.interrupted:
            self.on_sigint()


class Importer:
    """Finds our modules, and calls `adapt` in them after the imports that ADAPTERS names."""

    def __init__(self, sources: dict[str, str]) -> None:
        self.sources = sources

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name in self.sources:
            return sys.modules["_frozen_importlib"].ModuleSpec(name, self)
        if name in ADAPTERS:
            for finder in sys.meta_path:
                find = finder is not self and getattr(finder, "find_spec", None)
                if find and (spec := find(name, path, target)):
                    if spec.loader:
                        spec.loader_state, spec.loader = (spec.loader, spec.loader_state), self
                    return spec
        return None

    def create_module(self, spec: Any) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        name = module.__name__
        if name in self.sources:
            exec(compile(self.sources[name], f"<{name}>", "exec"), vars(module))
            return
        spec: Any = module.__spec__
        spec.loader, spec.loader_state = spec.loader_state
        module.__loader__ = spec.loader
        spec.loader.exec_module(module)
        __import__(ADAPTERS[name]).adapt(module)


def ours(name: str) -> Any:
    return __import__(f"envd_{name}")


def ends_in_semicolon(source: str, last: _ast.stmt) -> bool:
    lines = source.encode().splitlines()  # as the parser counts lines and columns
    rest = b"".join(lines[(last.end_lineno or 1) - 1 :])[last.end_col_offset :]
    return rest.lstrip().startswith(b";")


def compile_cell(source: str, name: str) -> list[CodeType]:
    """The statements, and apart from them the last expression, if its value is wanted."""
    global flags
    tree: Any = compile(source, name, "exec", flags | _ast.PyCF_ONLY_AST, dont_inherit=True)
    parts = [(tree, "exec")]
    last = tree.body[-1] if tree.body else None
    if isinstance(last, _ast.Expr) and not ends_in_semicolon(source, last):
        parts.append((_ast.Expression(tree.body.pop().value), "eval"))
    codes = []
    for part, mode in parts:
        codes.append(compile(part, name, mode, flags, dont_inherit=True))
    flags |= codes[0].co_flags & CO_FUTURE_ANNOTATIONS  # it lasts, as in a notebook
    return codes


def run_cell(source: str, name: str) -> None:
    cells[name] = source
    try:
        codes = compile_cell(source, name)
    except SyntaxError as error:
        codes = ours("errors").compile_leniently(source, name, error)
    if "linecache" in sys.modules:
        ours("errors").adapt(sys.modules["linecache"])
    value = None
    if (codes[0].co_flags | codes[-1].co_flags) & CO_COROUTINE:
        value = ours("await").run(codes)
    else:
        for code in codes:
            value = eval(code, namespace)
    if value is None:
        return
    namespace["_"] = value
    if type(value) in (bool, int, float, str):
        text = quote(repr(value)[1:-1] if isinstance(value, str) else repr(value))
        channel.send(f'{{"type":"result","is_main_result":true,"text":{text},"extra":{{}}}}')
    else:
        ours("display").show(value, main=True)


def run(count: int, source: str, variables: dict[str, str]) -> None:
    previous = {name: os.environ.get(name) for name in variables}
    os.environ.update(variables)
    _signal.signal(_signal.SIGINT, channel.on_sigint)
    try:
        try:
            channel.running = True
            channel.send("began")
            run_cell(source, f"<cell {count}>")
        finally:
            channel.running = False
    except BaseException as error:
        ours("errors").report(error)
    if "matplotlib.pyplot" in sys.modules:
        ours("display").show_figures_left_open()
    for stream in (sys.stdout, sys.stderr):
        try:  # noqa: SIM105
            stream.flush()
        except Exception:  # the cell closed it, or put something else there
            pass
    if os.getpid() != channel.pid:  # the cell forked, and this is the child
        os._exit(0)
    if getattr(sys.stdin, "closed", False):  # as exit() leaves it
        sys.stdin = open(os.devnull)  # noqa: SIM115
    for name, value in previous.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
    channel.send("done 0")


def serve(sources: dict[str, str]) -> None:
    sys.meta_path.insert(0, Importer(sources))
    # A file of the user's may not stand in for a standard module that we import late.
    if "" in sys.path:
        sys.path.remove("")
        packages = [index for index, path in enumerate(sys.path) if path.endswith("-packages")]
        sys.path.insert(min(packages, default=len(sys.path)), "")
    vars(builtins)["display"] = lambda *values, **how: ours("display").display(*values, **how)
    _signal.signal(_signal.SIGINT, channel.on_sigint)
    channel.send("ready")
    while header := channel.file.readline():
        count, *sizes = map(int, header.split())
        source, *variables = [channel.file.read(size).decode() for size in sizes]
        run(count, source, dict(variable.split("=", 1) for variable in variables))
    os._exit(0)  # the agent is gone: wait for no thread


channel = Channel()
