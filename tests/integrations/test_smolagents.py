"""The E2B executor of smolagents, unmodified."""

import sys
from pathlib import Path

import pytest

from integrations.stage import checks_in, python_driver, stage
from support.registries import add_wheel
from support.sdks import python_with

DRIVER = "with_smolagents.py"


@pytest.fixture(scope="module")
def driver(tmp_path_factory):
    index = tmp_path_factory.mktemp("index")
    add_wheel(index)
    # The first has Pillow, and the second has pip.
    programs = [python_with("data-science"), Path(sys.executable)]
    command = python_driver(python_with("smolagents"), DRIVER)
    with stage(command, programs=programs, WHEELS=index / "pypi/greeting") as started:
        yield started


@pytest.mark.parametrize("check", checks_in(DRIVER))
def test_smolagents(driver, check):
    driver.check(check)
