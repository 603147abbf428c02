"""Stock SDKs, through the bridge and a launcher, into real microVMs."""

import pytest

from support.lifecycles import lifecycle_command, run_lifecycle

pytestmark = pytest.mark.timeout(400)


@pytest.fixture
def bridge(vm_launcher, start_bridge):
    return start_bridge(launcher=vm_launcher)


@pytest.fixture(params=["e2b", "e2b-js", "cubesandbox"])
def whole_life(request, tmp_path):
    return lifecycle_command(request.param, tmp_path)


@pytest.fixture
def snapshots(tmp_path):
    return lifecycle_command("e2b", tmp_path, "with_e2b_snapshots.py")


def test_a_whole_life(whole_life, bridge, vm_launcher):
    run_lifecycle(whole_life, bridge)
    assert vm_launcher.sandboxes() == []


def test_one_snapshot_restored_twice_and_a_fork(snapshots, bridge, vm_launcher):
    run_lifecycle(snapshots, bridge)
    assert vm_launcher.sandboxes() == vm_launcher.snapshots() == []
