"""Loads the fixtures that every suite may use."""

import os

import pytest

pytest.register_assert_rewrite("support")

pytest_plugins = [
    "support.agent",
    "support.bridge",
    "support.calls",
    "support.cli",
    "support.cluster",
    "support.fake_agent",
    "support.files",
    "support.internet",
    "support.launcher",
    "support.mock_guest",
    "support.mounts",
    "support.sanitizers",
    "support.vm",
]

if os.environ.get("ENVD_SANITIZED") or os.environ.get("ENVD_PRESET") == "debug":
    collect_ignore = ["e2e/test_hardening.py"]  # It checks the release build.
