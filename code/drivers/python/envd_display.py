"""Turns values into results: `_repr_*_` methods, collections, data frames and figures."""

from __future__ import annotations

import base64
import contextlib
import json
import math
import sys
from types import SimpleNamespace
from typing import Any

from envd_channel import channel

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
MAX_VALUES = 1_000_000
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


def with_our_formats(value: Any, bundle: dict[str, Any]) -> dict[str, Any]:
    """Adds the formats that E2B's interpreter has and a notebook lacks, and a figure's image."""
    for key in ("data", "chart"):
        if bundle.get(f"e2b/{key}") is None:
            bundle[f"e2b/{key}"] = offered(value, f"_repr_e2b_{key}_")
    if isinstance(value, (dict, list)) and bundle.get("application/json") is None:
        with contextlib.suppress(RecursionError):  # a circular reference
            bundle["application/json"] = plain(value) if len(value) <= MAX_VALUES else None
    elif is_a(value, "pandas", "DataFrame") and value.size <= MAX_VALUES:
        bundle["e2b/data"] = {name: column.tolist() for name, column in value.items()}
    elif is_a(value, "matplotlib.figure", "Figure"):
        bundle.update(sys.modules["envd_graphics"].figure_formats(value))
    return bundle


def bundle_of(value: Any) -> dict[str, Any]:
    """Empty for a value that has displayed itself. Replaced once IPython is loaded."""
    if callable(getattr(type(value), "_ipython_display_", None)):
        with contextlib.suppress(ImportError, NotImplementedError):
            value._ipython_display_()
            return {}
    bundle = dict(offered(value, "_repr_mimebundle_", include=None, exclude=None) or {})
    for mime, key in FORMATS.items():
        if mime not in bundle and not mime.startswith("e2b/"):
            bundle[mime] = offered(value, f"_repr_{key}_")
    bundle.setdefault("text/plain", repr(value))
    return with_our_formats(value, bundle)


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
    if bundle := bundle_of(value):
        publish(bundle, main)


def display(*values: Any, raw: bool = False, display_id: object = None, **_: object) -> Any:
    for value in values:
        publish(value) if raw else show(value)
    # A result cannot be changed once sent, so an update is a new result.
    return SimpleNamespace(display=display, update=display) if display_id else None


def adapt_pandas(pandas: Any) -> None:
    """Shows 20 columns, as in a notebook. Pandas would otherwise assume a narrow terminal."""
    pandas.set_option("display.max_columns", 20)
