"""What the long runs share. `./dev soak` runs them; CI does not."""

import os
import resource

import pytest

from support.connect import Client


@pytest.fixture(autouse=True, scope="session")
def many_descriptors():
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))


@pytest.fixture(autouse=True)
def patient_clients(monkeypatch):
    monkeypatch.setattr(Client, "timeout", 600)


@pytest.fixture
def seed():
    return os.environ.get("ENVD_SOAK_SEED", "1")


@pytest.fixture
def figure(request):
    """Notes a line for the report at the end."""
    return lambda text: request.node.user_properties.append(("figure", text))


def pytest_terminal_summary(terminalreporter):
    terminalreporter.section("figures")
    for report in terminalreporter.stats.get("", []):
        if report.when == "teardown":
            name = report.nodeid.partition("::test_")[2]
            for _, text in report.user_properties:
                terminalreporter.line(f"{name}: {text}")
