"""E2B's JavaScript SDK, unmodified: the newest release and one a year old."""

import pytest

from clients.harness import HERE, checks_in, runner
from support.sdks import node_with

EVERY_RELEASE = ["js/commands.mjs", "js/files.mjs"]
NEWEST_RELEASE = [*EVERY_RELEASE, "js/recent.mjs"]


def js_runner(pins, files, tmp_path_factory):
    command = node_with(pins).command(HERE / "js/runner.mjs", tmp_path_factory.mktemp(pins))
    return runner([*command, *(name.removeprefix("js/") for name in files)])


@pytest.fixture(scope="module")
def newest(tmp_path_factory):
    with js_runner("e2b-js", NEWEST_RELEASE, tmp_path_factory) as started:
        yield started


@pytest.fixture(scope="module")
def year_old(tmp_path_factory):
    with js_runner("e2b-js-2025", EVERY_RELEASE, tmp_path_factory) as started:
        yield started


@pytest.mark.parametrize("check", checks_in(*NEWEST_RELEASE))
def test_newest(newest, check):
    newest.check(check)


@pytest.mark.parametrize("check", checks_in(*EVERY_RELEASE))
def test_year_old(year_old, check):
    year_old.check(check)
