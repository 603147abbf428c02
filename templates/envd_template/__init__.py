"""The template builder behind `envd-template`."""

from typing import Any

Json = dict[str, Any]


class TemplateError(Exception):
    """A failure that its message explains in full."""
