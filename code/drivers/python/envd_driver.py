"""Runs cells for the agent, on Python 3.8 or later.

Every first run pays for compiling this file and for what it imports. So it imports only what the
interpreter has built in, and all that can wait is in the other modules.
"""

from __future__ import annotations

import _ast
import _signal
import builtins
import io
import os
import sys
from _json import encode_basestring_ascii as quote

from envd_channel import channel

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType, ModuleType
    from typing import Any

CO_COROUTINE = 0x80
CO_FUTURE_ANNOTATIONS = 0x1000000
# Modules to adapt once the user's code has imported them, and the function of ours that does it.
ADAPTERS = {
    "IPython": "ipython.start_shell",
    "PIL.Image": "graphics.show_saved_images",
    "PIL.ImageShow": "graphics.add_image_viewer",
    "altair": "graphics.adapt_altair",
    "asyncio": "asyncio.adapt",
    "linecache": "errors.share_sources",
    "matplotlib": "graphics.choose_backend",
    "matplotlib.figure": "graphics.note_saved_figures",
    "multiprocessing.context": "driver.prefer_fork",
    "pandas": "display.adapt_pandas",
    "plotly.io._renderers": "graphics.adapt_plotly",
    "webbrowser": "graphics.add_browser",
}

cells: dict[int, str] = {}
last_result = None
flags = _ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
namespace = vars(sys.modules["__main__"])


def ours(name: str) -> Any:
    return __import__(f"envd_{name}")


def if_loaded(name: str) -> Any:
    return sys.modules.get(f"envd_{name}")


class AdaptingImporter:
    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if path is None:
            add_user_site()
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
        spec: Any = module.__spec__
        spec.loader, spec.loader_state = spec.loader_state
        module.__loader__ = spec.loader
        spec.loader.exec_module(module)
        where, function = ADAPTERS[spec.name].split(".")
        getattr(ours(where), function)(module)


def prefer_fork(context: Any) -> None:
    """From Python 3.14, workers are not forked by default, and would lack the cells' functions."""
    context._default_context._default_context = context._concrete_contexts["fork"]


def first_site_directory() -> int:
    found = (index for index, path in enumerate(sys.path) if str(path).endswith("-packages"))
    return next(found, len(sys.path))


def add_user_site() -> None:
    """Python adds the user site only at start-up, but a later `pip install --user` may make it."""
    site: Any = sys.modules["site"]
    if site.ENABLE_USER_SITE and site.USER_SITE not in sys.path and os.path.isdir(site.USER_SITE):
        sys.path.insert(first_site_directory(), site.USER_SITE)
        sys.path_importer_cache.pop(site.USER_SITE, None)
        site.addsitedir(site.USER_SITE)  # for its .pth files


def restore_streams() -> None:
    """A stream that a cell replaced stays so, as in a notebook, unless it no longer works."""
    for fd, name in enumerate(("stdin", "stdout", "stderr")):
        try:
            stream = getattr(sys, name)
            stream.write("") if fd else stream.readable()
            stream.flush()
        except Exception:
            stream = None
        os.dup2(saved_descriptors[fd], fd)
        os.set_blocking(fd, True)
        if stream is None:
            raw: Any = io.FileIO(fd, "w" if fd else "r", closefd=False)
            stream = io.TextIOWrapper(raw, "utf-8", "backslashreplace", write_through=True)
            setattr(sys, name, stream)
            setattr(sys, f"__{name}__", stream)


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


def evaluate(codes: list[CodeType]) -> Any:
    if (codes[0].co_flags | codes[-1].co_flags) & CO_COROUTINE:
        __import__("asyncio")  # first: its adapter needs envd_asyncio fully loaded
        return ours("asyncio").evaluate(codes)
    for code in codes:
        value = eval(code, namespace)
    return value


def show_result(value: Any) -> None:
    global last_result
    if namespace.get("_") is last_result or not callable(namespace.get("_")):  # keep gettext's _()
        namespace["_"] = last_result = value
    if type(value) in (bool, int, float, str):
        text = quote(repr(value)[1:-1] if isinstance(value, str) else repr(value))
        channel.send(f'{{"type":"result","is_main_result":true,"text":{text},"extra":{{}}}}')
    else:
        ours("display").show(value, main=True)


def run_cell(count: int, source: str) -> None:
    cells[count] = source
    if "get_ipython" in source:
        ours("syntax").load_ipython()
    codes = None
    if not if_loaded("ipython"):
        try:
            codes = compile_cell(source, f"<cell {count}>")
        except SyntaxError as error:
            codes = ours("syntax").compile_leniently(count, error)
    if "linecache" in sys.modules:
        ours("errors").share_sources(sys.modules["linecache"])
    if codes is None:
        ours("ipython").run_cell(count, source)
        return
    value = None
    try:
        if (value := evaluate(codes)) is not None:
            show_result(value)
    finally:
        if ipython := if_loaded("ipython"):  # this cell imported it
            ipython.finish_first_cell(count, source, value)


def run(count: int, source: str, variables: dict[str, str]) -> None:
    previous = {name: os.environ.get(name) for name in variables}
    os.environ.update(variables)
    _signal.signal(_signal.SIGINT, channel.on_sigint)
    try:
        try:
            channel.running = True
            channel.send("began")
            add_user_site()
            run_cell(count, source)
        finally:
            channel.running = False
    except BaseException as error:
        ours("errors").report(error)
    if graphics := if_loaded("graphics"):
        graphics.finish_cell()
    restore_streams()
    if os.getpid() != channel.pid:  # the cell forked, and this is the child
        os._exit(0)
    for name, value in previous.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
    channel.send("done 0")


def serve() -> None:
    sys.meta_path.insert(0, AdaptingImporter())
    # A user's file must not shadow a standard module that we import lazily.
    if "" in sys.path:
        sys.path.remove("")
        sys.path.insert(first_site_directory(), "")
    vars(builtins)["display"] = lambda *values, **how: ours("display").display(*values, **how)
    _signal.signal(_signal.SIGINT, channel.on_sigint)
    channel.send("ready")
    while request := channel.receive():
        run(*request)
        if asyncio := if_loaded("asyncio"):
            asyncio.run_until_next_cell()
    os._exit(0)  # waits for no thread


saved_descriptors = [os.dup2(fd, 201 + fd, inheritable=False) for fd in range(3)]
