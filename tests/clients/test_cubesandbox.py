"""CubeSandbox's Python SDK, unmodified."""

import pytest

from clients.harness import checks_in, python_runner, runner
from support.namespaces import needs_root
from support.sdks import python_with

CHECKS = "python/cube.py"


@pytest.fixture(scope="module")
def cube():
    with runner(python_runner(python_with("cubesandbox"), "sync", CHECKS)) as started:
        yield started


@needs_root
@pytest.mark.parametrize("check", checks_in(CHECKS))
def test_cubesandbox(cube, check):
    cube.check(check)
