"""E2B's SDKs, unmodified, on a bridge's volumes."""

import pytest

from support.lifecycles import lifecycle_command, run_lifecycle

SCRIPTS = {"e2b": "with_e2b_volumes.py", "e2b-js": "with_e2b_volumes.mjs"}


@pytest.fixture(params=SCRIPTS)
def command(request, tmp_path):
    return lifecycle_command(request.param, tmp_path, SCRIPTS[request.param])


def test_a_volumes_whole_life(command, start_bridge, tmp_path):
    run_lifecycle(command, start_bridge("--state-dir", tmp_path / "state"))
    assert list((tmp_path / "state/volumes").iterdir()) == []
