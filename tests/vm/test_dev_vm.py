"""`./dev vm`: a command through the bridge, into a guest whose only program is envd."""

import subprocess
from pathlib import Path

import pytest

from support import dev
from support.internet import API
from support.sdks import python_with, run_tool, sdk_environment

pytestmark = pytest.mark.qemu

SDK_SCRIPT = """
from e2b import Sandbox
print(Sandbox.create().commands.run("echo $(id -un) $PWD $(cat /proc/1/comm)").stdout, end="")
"""


@pytest.fixture(autouse=True)
def e2b_python(vm_templates, request):
    """Installs the SDK, then enters a private network, since `./dev vm` gives guests egress."""
    python = python_with("e2b")
    request.getfixturevalue("internet")
    return python


def test_the_agent_is_pid_1_has_egress_and_the_exit_code_comes_back():
    script = f"cat /proc/1/comm; curl -sS {API}; exit 7"
    assert dev.run("vm", "--", "sh", "-c", script) == (7, b"envd\nhello")


def test_the_vsock_flag_gives_a_guest_with_that_device_and_no_other_way_in():
    look = "cat /sys/bus/virtio/devices/*/device | grep -x 0x0013; ls /sys/class/net"
    assert dev.run("vm", "--vsock", "--", "sh", "-c", look) == (0, b"0x0013\nlo\n")


@pytest.mark.timeout(900)
def test_an_sdk_builds_on_base_and_its_guests_end_with_the_bridge(e2b_python, tmp_path):
    with dev.started("vm") as process:
        variables = dev.read_variables(process)
        environment = sdk_environment(variables["E2B_API_URL"]) | variables
        said = subprocess.check_output([e2b_python, "-c", SDK_SCRIPT], env=environment)
        assert said == b"user /home/user envd\n"
        run_tool(
            e2b_python, Path(__file__).parent / "sdks/e2b_build.py", env=environment, cwd=tmp_path
        )
