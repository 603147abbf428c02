"""Fails the test during which any process, be it an agent, a bridge or the CLI, trips a sanitizer.

Reports go to files, because many tests expect a failure, or never look at stderr.
"""

import os
import tempfile
from pathlib import Path

import pytest

from support.agent import SANITIZED

OPTIONS = {
    "ASAN_OPTIONS": "handle_abort=1",
    "UBSAN_OPTIONS": "print_stacktrace=1",
    "TSAN_OPTIONS": "handle_abort=1:atexit_sleep_ms=0",  # Or every exit would take a second.
}


def fail_on_reports(directory):
    reports = []
    for path in directory.iterdir():
        reports.append(path.read_text(errors="replace"))
        path.unlink()
    if reports:
        pytest.fail("sanitizer report:\n" + "\n".join(reports)[:20000], pytrace=False)


@pytest.fixture(scope="session", autouse=SANITIZED)
def sanitizer_reports():
    with tempfile.TemporaryDirectory(prefix="envd-reports-") as name:
        os.chmod(name, 0o1777)  # Some servers run as other users.
        for variable, options in OPTIONS.items():
            os.environ[variable] = f"{options}:log_path={name}/report"
        yield Path(name)
        fail_on_reports(Path(name))


@pytest.fixture(autouse=SANITIZED)
def no_sanitizer_report(sanitizer_reports):
    yield
    fail_on_reports(sanitizer_reports)
