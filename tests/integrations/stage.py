"""Runs a driver's checks as tests/clients/harness.py does, in a network with loopback alone.

A driver gets a bridge with the `local` launcher, and the id of one sandbox that is registered
there already. That one is like E2B's: its default user is `user`, who is not root.
"""

import contextlib
from pathlib import Path

from clients import harness
from support.agent import ENVD
from support.bridge import Bridge
from support.code import path_with
from support.internet import own_network
from support.launcher import Launcher

DRIVERS = Path(__file__).parent / "drivers"
NO_TELEMETRY = {
    "CREWAI_DISABLE_TELEMETRY": "true",
    "CREWAI_DISABLE_TRACKING": "true",
    "CREWAI_DISABLE_VERSION_CHECK": "true",
    "CREWAI_TRACING_ENABLED": "false",
    "DO_NOT_TRACK": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_OFFLINE": "1",
    "LANGSMITH_TRACING": "false",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "OTEL_SDK_DISABLED": "true",
}


def checks_in(driver):
    return harness.checks_in(DRIVERS / driver)


def python_driver(python, driver):
    return harness.python_runner(python, "sync", driver)


class Stage:
    """`prefix` wraps the bridge and the registered agent; `programs` come first on their PATH."""

    def __init__(self, stack, command, prefix, programs, variables):
        path = path_with(*programs)
        stack.enter_context(own_network())
        launcher = stack.enter_context(Launcher("local", ENVD_LAUNCHER_AGENT=ENVD))
        self.bridge = stack.enter_context(Bridge(launcher=launcher, prefix=prefix, env=path))
        sandbox = harness.Sandbox(stack, prefix=prefix, env=path)
        self.registered = self.bridge.register(sandbox.agent, defaultUser=sandbox.user)
        environment = sandbox.environment(
            self.bridge.url,
            api_key=self.bridge.api_key,
            SANDBOX_ID=self.registered.id,
            HOME=sandbox.new_directory(),
            PYTHONPATH=DRIVERS,
            **NO_TELEMETRY,
            **variables,
        )
        self.runner = harness.Runner(stack, sandbox, command, environment)

    def check(self, name):
        """A check must also kill each sandbox that it creates."""
        __tracebackhide__ = True
        before = self.bridge.ids()
        self.runner.check(name)
        assert self.bridge.ids() == before


@contextlib.contextmanager
def stage(command, prefix=(), programs=(), **variables):
    """Install first: no registry can be reached from inside."""
    with contextlib.ExitStack() as stack:
        yield Stage(stack, command, prefix, programs, variables)
