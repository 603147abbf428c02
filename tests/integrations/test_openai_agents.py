"""The E2B back ends of OpenAI Agents, for Python and for JavaScript, unmodified."""

import contextlib
from pathlib import Path

import pytest

from integrations.stage import DRIVERS, checks_in, python_driver, stage
from support.sdks import node_with, python_with

PYTHON, JS = "with_openai_agents.py", "with_openai_agents.mjs"
HELPERS = Path("/tmp/openai-agents")


@pytest.fixture(scope="module")
def private_helpers():
    """A command prefix. The Python back end installs scripts at a fixed path in each sandbox."""
    HELPERS.mkdir(exist_ok=True)
    script = f'mount -t tmpfs none {HELPERS} && exec "$@"'
    yield ["unshare", "--mount", "sh", "-c", script, "sh"]
    with contextlib.suppress(OSError):
        HELPERS.rmdir()


class TestPython:
    @pytest.fixture(scope="class")
    @staticmethod
    def driver(private_helpers):
        command = python_driver(python_with("openai-agents"), PYTHON)
        with stage(command, private_helpers) as started:
            yield started

    @pytest.mark.parametrize("check", checks_in(PYTHON))
    def test_openai_agents(self, driver, check):
        driver.check(check)


class TestJavaScript:
    @pytest.fixture(scope="class")
    @staticmethod
    def driver(tmp_path_factory):
        packages = node_with("openai-agents-js")
        with stage(packages.command(DRIVERS / JS, tmp_path_factory.mktemp("js"))) as started:
            yield started

    @pytest.mark.parametrize("check", checks_in(JS))
    def test_openai_agents(self, driver, check):
        driver.check(check)
