"""Once IPython is loaded it runs the cells, so that extensions work as in its own kernel."""

from __future__ import annotations

import asyncio
import contextlib
import sys
from types import SimpleNamespace
from typing import Any

import envd_display
import envd_driver
from envd_driver import cells, namespace, ours
from IPython.core.compilerop import CachingCompiler
from IPython.core.displayhook import DisplayHook
from IPython.core.displaypub import DisplayPublisher
from IPython.core.interactiveshell import ExecutionResult, InteractiveShell
from traitlets.config import Config


class Compiler(CachingCompiler):  # type: ignore[misc]
    def get_code_name(self, raw_code: str, transformed_code: str, number: int) -> str:
        # Magics compile code too, under the number of the cell that contains them.
        if cells.get(number) == raw_code:
            return f"<cell {number}>"
        return str(super().get_code_name(raw_code, transformed_code, number))


class ResultHook(DisplayHook):  # type: ignore[misc]
    def write_output_prompt(self) -> None:
        pass

    def write_format_data(self, format_dict: dict[str, Any], md_dict: object = None) -> None:
        envd_display.publish(format_dict, main=True)

    def finish_displayhook(self) -> None:
        self._is_active = False


class Publisher(DisplayPublisher):  # type: ignore[misc]
    def publish(self, data: dict[str, Any], *_: object, **__: object) -> None:
        envd_display.publish(data)

    def clear_output(self, wait: bool = False) -> None:
        pass


class Shell(InteractiveShell):  # type: ignore[misc]
    def system(self, cmd: str) -> None:
        """IPython's own merges stderr into stdout, and swallows an interrupt."""
        ours("magics").shell(self.var_expand(cmd, depth=1))

    def init_virtualenv(self) -> None:
        pass

    def enable_gui(self, gui: object = None) -> None:
        pass

    def enable_matplotlib(self, gui: object = None) -> tuple[None, str]:
        ours("graphics").return_to_backend()
        return None, "inline"

    def ask_exit(self) -> None:
        raise SystemExit

    def _tee(self, channel: str) -> Any:
        return contextlib.nullcontext()  # it would keep all output in memory

    def showtraceback(self, exc_tuple: Any = None, *_: object, **__: object) -> None:
        error: Any = (exc_tuple or sys.exc_info())[1]
        if ours("asyncio").is_interrupting and isinstance(error, asyncio.CancelledError):
            error = KeyboardInterrupt().with_traceback(error.__traceback__)
        if error:
            ours("errors").report(error)

    def showsyntaxerror(self, *_: object, **__: object) -> None:
        self.showtraceback()

    showindentationerror = showsyntaxerror


def format_value(value: Any, include: Any = None, exclude: Any = None) -> tuple[Any, Any]:
    # Text stays `repr`, as it is before IPython is loaded, unless something else was asked for.
    text = shell.display_formatter.formatters["text/plain"]
    text.pprint = hasattr(type(value), "_repr_pretty_") or bool(text.float_precision)
    bundle, metadata = standard_format(value, include=include, exclude=exclude)
    return (envd_display.with_our_formats(value, bundle) if bundle else bundle), metadata


def start_shell(_ipython: object) -> None:
    """Without a shell, IPython.display would only print."""
    global shell, standard_format
    config = Config()
    config.HistoryManager.enabled = False
    config.InteractiveShell.colors = "nocolor"
    config.InteractiveShell.loop_runner = ours("asyncio").run
    before = dict(namespace)
    shell = Shell.instance(
        config=config,
        user_module=sys.modules["__main__"],
        compiler_class=Compiler,
        displayhook_class=ResultHook,
        display_pub_class=Publisher,
    )
    for name in before:  # the user's variables, which %who should list
        if not name.startswith("_"):
            shell.user_ns_hidden.pop(name, None)
    namespace.update(before)
    shell.displayhook._ = namespace["_"]
    shell.compile.flags |= envd_driver.flags & envd_driver.CO_FUTURE_ANNOTATIONS
    standard_format, shell.display_formatter.format = shell.display_formatter.format, format_value
    envd_display.bundle_of = lambda value: format_value(value)[0]
    for count in list(cells)[:-1]:
        shell.history_manager.store_inputs(count, cells[count])


def run_cell(count: int, source: str) -> None:
    shell.execution_count = count
    # The agent has counted this run, and IPython does not count one that is blank.
    if not source.strip():
        shell.history_manager.store_inputs(count, source)
    shell.run_cell(source, store_history=True)


def finish_first_cell(count: int, source: str, value: Any) -> None:
    """For the cell that imported IPython, and may have registered for these events."""
    shell.history_manager.store_inputs(count, source)
    shell.displayhook._ = namespace["_"]
    result = ExecutionResult(
        SimpleNamespace(raw_cell=source, store_history=True, silent=False, cell_id=None)
    )
    result.execution_count, result.result, result.error_in_exec = count, value, sys.exc_info()[1]
    shell.events.trigger("post_execute")
    shell.events.trigger("post_run_cell", result)


shell: Any
standard_format: Any
