"""The E2B back end of deepagents, unmodified."""

import pytest

from integrations.stage import checks_in, python_driver, stage
from support.sdks import python_with

DRIVER = "with_deepagents.py"


@pytest.fixture(scope="module")
def driver():
    with stage(python_driver(python_with("deepagents"), DRIVER)) as started:
        yield started


@pytest.mark.parametrize("check", checks_in(DRIVER))
def test_deepagents(driver, check):
    driver.check(check)
