"""IPython translates magics and serves get_ipython(). The driver still runs the cells."""

from __future__ import annotations

import functools
import sys
from typing import Any

from envd_display import bundle_of, publish
from envd_driver import ours


@functools.lru_cache(maxsize=None)  # noqa: UP033
def shell() -> Any:
    core: Any = __import__("IPython.core.interactiveshell").core.interactiveshell

    class Shell(core.InteractiveShell):  # type: ignore[misc]
        # The default goes through a terminal, which merges stderr into stdout.
        system = core.InteractiveShell.system_raw

        def init_virtualenv(self) -> None:
            pass

        def enable_gui(self, gui: object = None) -> None:
            pass

        def enable_matplotlib(self, gui: object = None) -> tuple[None, str]:
            return None, "inline"

        def showtraceback(self, *_: object, **__: object) -> None:
            ours("errors").report(sys.exc_info()[1])

    config = __import__("traitlets.config").config.Config()
    config.HistoryManager.enabled = False
    config.InteractiveShell.colors = "nocolor"
    instance = Shell.instance(config=config, user_module=sys.modules["__main__"])
    instance.display_formatter.format = lambda value, *_, **__: (bundle_of(value), {})
    instance.display_pub.publish = lambda data, *_, **__: publish(data)
    instance.display_pub.clear_output = lambda *_, **__: None
    return instance


def adapt(_ipython: object) -> None:
    """Without a shell, IPython.display would only print."""
    shell()
