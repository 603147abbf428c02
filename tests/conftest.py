"""Loads the fixtures that every suite may use."""

import pytest

pytest.register_assert_rewrite("support")

pytest_plugins = [
    "support.agent",
    "support.bridge",
    "support.calls",
    "support.cli",
    "support.files",
    "support.launcher",
    "support.mock_guest",
    "support.vm",
]
