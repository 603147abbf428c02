import os
import tempfile

import pytest


@pytest.fixture(autouse=True)
def no_vptr_reports(monkeypatch):
    """UBSan needs a pipe to check a vptr, and with no descriptors left calls each one invalid."""
    with tempfile.NamedTemporaryFile("w", buffering=1) as rules:
        os.chmod(rules.name, 0o644)  # An agent may run as another user.
        rules.write("vptr:*\n")
        options = os.environ.get("UBSAN_OPTIONS", "")
        monkeypatch.setenv("UBSAN_OPTIONS", f"{options}:suppressions={rules.name}")
        yield
