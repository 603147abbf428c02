"""The first of the texts on descriptor 4. Each later text is a module's file name, then its source.

The modules are compiled on first use, so that a run pays only for what it needs.
"""

from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import ModuleType
    from typing import Any


class EmbeddedModules:
    def __init__(self, texts: list[str]) -> None:
        self.sources = dict(text.split(".py\n", 1) for text in texts)

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name not in self.sources:
            return None
        return sys.modules["_frozen_importlib"].ModuleSpec(name, self)

    def create_module(self, spec: Any) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        name = module.__name__
        exec(compile(self.sources[name], f"<{name}>", "exec"), vars(module))


sys.meta_path.insert(0, EmbeddedModules(globals()["texts"][1:]))
# An argument names the language of a Jupyter kernel.
__import__("envd_jupyter" if sys.argv[1:] else "envd_driver").serve()
