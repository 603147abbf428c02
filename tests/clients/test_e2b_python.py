"""E2B's Python SDK, unmodified: sync and async, the newest release and older ones."""

import contextlib

import pytest

from clients.harness import Runner, Sandbox, checks_in, python_runner, runner
from support.namespaces import in_network_of, needs_root, private_network
from support.sdks import python_with

EVERY_RELEASE = ["python/e2b_commands.py", "python/e2b_files.py"]
NEWEST_RELEASE = [*EVERY_RELEASE, "python/e2b_recent.py"]


@pytest.fixture(scope="module", params=["sync", "async"])
def newest(request):
    with runner(python_runner(python_with("e2b"), request.param, *NEWEST_RELEASE)) as started:
        yield started


@pytest.fixture(scope="module", params=["sync", "async"])
def year_old(request):
    with runner(python_runner(python_with("e2b-2025"), request.param, *EVERY_RELEASE)) as started:
        yield started


@pytest.fixture(scope="module")
def legacy():
    """The legacy SDK's runner, in a private network namespace.

    That SDK speaks plain HTTP only in debug mode, which uses localhost:49983 and no token.
    """
    with contextlib.ExitStack() as stack:
        flags = ["--listen", "tcp://127.0.0.1:49983", "--allow-anonymous"]
        sandbox = Sandbox(stack, *flags, prefix=private_network(), token=None, tcp=False)
        command = python_runner(python_with("e2b-legacy"), "sync", "python/e2b_legacy.py")
        environment = sandbox.environment("http://127.0.0.1:49983", E2B_DEBUG="true")
        yield Runner(stack, sandbox, [*in_network_of(sandbox.agent.pid), *command], environment)


@pytest.mark.parametrize("check", checks_in(*NEWEST_RELEASE))
def test_newest(newest, check):
    newest.check(check)


@pytest.mark.parametrize("check", checks_in(*EVERY_RELEASE))
def test_year_old(year_old, check):
    year_old.check(check)


@needs_root
@pytest.mark.parametrize("check", checks_in("python/e2b_legacy.py"))
def test_legacy(legacy, check):
    legacy.check(check)
