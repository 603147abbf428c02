"""CubeSandbox's Python SDK, unmodified."""

import pytest

from clients.harness import checks_in, python_runner, runner
from support.lifecycles import lifecycle_command, run_lifecycle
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


@pytest.fixture
def in_its_dialect(tmp_path):
    return lifecycle_command("cubesandbox", tmp_path, "with_cubesandbox_dialect.py")


def test_a_timeout_is_idle_time_in_its_dialect(in_its_dialect, local_launcher, start_bridge):
    run_lifecycle(in_its_dialect, start_bridge("--dialect", "cubesandbox", launcher=local_launcher))
