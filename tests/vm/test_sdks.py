"""Unmodified SDKs, through the bridge and vsock, into a real microVM."""

from pathlib import Path

import pytest

from support.sdks import python_with, run_tool, sdk_environment

SCRIPTS = Path(__file__).parent / "sdks"


@pytest.fixture
def e2b_python():
    return python_with("e2b")


@pytest.fixture
def seacloud_python():
    return python_with("seacloud")


@pytest.mark.timeout(300)
def test_e2b(e2b_python, start_vm, bridge):
    vm = start_vm(init=False)
    assert vm.address.startswith("hvsock://")
    sandbox = bridge.register(vm, defaultUser="user")
    environment = sdk_environment(bridge.url, bridge.api_key)
    assert run_tool(e2b_python, SCRIPTS / "e2b_tour.py", sandbox.id, env=environment) == "done\n"
    assert vm.sh("cat /home/user/notes/*; ls /home/user") == "written from the host\nnotes\n"


@pytest.mark.timeout(300)
def test_seacloud(seacloud_python, vm_launcher, start_bridge):
    bridge = start_bridge(launcher=vm_launcher)
    gateway = f"{bridge.url}/api/v1"
    environment = sdk_environment(bridge.url, bridge.api_key, SEACLOUD_BASE_URL=gateway)
    assert run_tool(seacloud_python, SCRIPTS / "seacloud_tour.py", env=environment) == "done\n"
    assert vm_launcher.sandboxes() == []
