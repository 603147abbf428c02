"""Turns values into results: `_repr_*_` methods, data frames, figures and images."""

from __future__ import annotations

import base64
import contextlib
import io
import json
import math
import os
import sys
from typing import Any

from envd_driver import channel, ours

# The key in a result, by MIME type. A value offers each with a method named _repr_<key>_.
FORMATS = {
    "text/html": "html",
    "text/markdown": "markdown",
    "text/latex": "latex",
    "image/svg+xml": "svg",
    "image/png": "png",
    "image/jpeg": "jpeg",
    "application/pdf": "pdf",
    "application/json": "json",
    "application/javascript": "javascript",
    "e2b/data": "data",
    "e2b/chart": "chart",
}
# A larger frame or collection would take long to convert, and then be too large to send.
MOST_VALUES = 1_000_000
LARGEST_RESULT = 32 << 20


def is_a(value: object, module: str, name: str) -> bool:
    """Imports nothing: a value's own class is loaded already."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def plain(value: Any) -> Any:
    """The nearest thing that strict JSON can hold."""
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if value is None or isinstance(value, (str, int)):
        return value
    if isinstance(value, dict):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [plain(item) for item in value]
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    if type(value).__name__ in ("NAType", "NaTType"):
        return None
    if type(value).__module__ == "numpy" and type(item := value.tolist()) is not type(value):
        return plain(item)
    return value.isoformat() if hasattr(value, "isoformat") else str(value)


def offered(value: Any, method: str, **arguments: None) -> Any:
    # Looked up on the class, since a mock or a proxy claims to have every method.
    if not callable(getattr(type(value), method, None)):
        return None
    try:
        content = getattr(value, method)(**arguments)
    except NotImplementedError:
        return None
    except Exception as error:
        print(f"{type(value).__name__}.{method} failed: {error!r}", file=sys.stderr)
        return None
    return content[0] if isinstance(content, tuple) else content  # the rest is metadata


def bundle_of(value: Any) -> dict[str, Any]:
    bundle = dict(offered(value, "_repr_mimebundle_", include=None, exclude=None) or {})
    for mime, key in FORMATS.items():
        method = f"_repr_e2b_{key}_" if mime.startswith("e2b/") else f"_repr_{key}_"
        if mime not in bundle:
            bundle[mime] = offered(value, method)
    bundle.setdefault("text/plain", repr(value))
    if isinstance(value, (dict, list)) and bundle["application/json"] is None:
        with contextlib.suppress(RecursionError):  # it holds itself
            bundle["application/json"] = plain(value) if len(value) <= MOST_VALUES else None
    elif is_a(value, "pandas", "DataFrame") and value.size <= MOST_VALUES:
        bundle["e2b/data"] = {name: column.tolist() for name, column in value.items()}
    elif is_a(value, "matplotlib.figure", "Figure"):
        image = io.BytesIO()
        value.savefig(image, format="png", bbox_inches="tight")
        bundle["image/png"] = image.getvalue()
        if pyplot := sys.modules.get("matplotlib.pyplot"):
            pyplot.close(value)
    return bundle


def publish(bundle: dict[str, Any], main: bool = False) -> None:
    extra: dict[str, Any] = {}
    result: dict[str, Any] = {"type": "result", "is_main_result": main, "extra": extra}
    for mime, content in bundle.items():
        if content is None:
            continue
        if mime == "text/plain":
            text = str(content)
            quoted = len(text) > 1 and text[0] == text[-1] and text[0] in "'\""
            result["text"] = text[1:-1] if quoted else text
        elif mime in FORMATS:
            result[FORMATS[mime]] = plain(content)
        else:
            extra[mime] = plain(content)
    line = json.dumps(result, separators=(",", ":"))
    if len(line) >= LARGEST_RESULT and "text" in result:  # the other formats may still fit
        result = {key: content for key, content in result.items() if key not in ("data", "json")}
        line = json.dumps(result, separators=(",", ":"))
    channel.send(line)


def show(value: Any, main: bool = False) -> None:
    publish(bundle_of(value), main)


def display(*values: Any, raw: bool = False, **_: object) -> None:
    for value in values:
        publish(value if raw else bundle_of(value))


def show_figures() -> None:
    pyplot = sys.modules["matplotlib.pyplot"]
    try:
        for number in pyplot.get_fignums():
            figure = pyplot.figure(number)
            if len(figure.get_children()) > 1:  # more than its background
                show(figure)
    finally:
        pyplot.close("all")


def show_figures_left_open() -> None:
    try:
        show_figures()
    except Exception as error:
        ours("errors").report(error)


def adapt(module: Any) -> None:
    if module.__name__ == "PIL.ImageShow":

        class Viewer(module.Viewer):  # type: ignore[misc]
            def show(self, image: Any, **_: object) -> bool:
                show(image)
                return True

        module.register(Viewer, 0)
    # Not through MPLBACKEND itself, which child processes would inherit and could not load.
    elif "MPLBACKEND" not in os.environ:
        module.rcParams["backend"] = "module://envd_figures"
