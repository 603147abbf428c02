"""CrewAI's E2B tools, unmodified. clients/test_code_interpreter.py has its Python tool."""

import pytest

from integrations.stage import checks_in, python_driver, stage
from support.sdks import python_with

DRIVER = "with_crewai.py"


@pytest.fixture(scope="module")
def driver():
    with stage(python_driver(python_with("crewai"), DRIVER)) as started:
        yield started


@pytest.mark.timeout(600)  # Importing CrewAI takes over a minute on a busy machine.
@pytest.mark.parametrize("check", checks_in(DRIVER))
def test_crewai(driver, check):
    driver.check(check)
