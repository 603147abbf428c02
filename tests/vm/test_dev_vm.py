"""`./dev vm`: a command through the bridge and vsock, into a guest whose only program is envd."""

import subprocess

from support import dev
from support.sdks import python_with, sdk_environment

SDK_SCRIPT = """
from e2b import Sandbox
print(Sandbox.create().commands.run("echo $(id -un) $PWD $(cat /proc/1/comm)").stdout, end="")
"""


def test_the_agent_is_pid_1_and_the_exit_code_comes_back():
    assert dev.run("vm", "--", "sh", "-c", "cat /proc/1/comm; exit 7") == (7, b"envd\n")


def test_the_vsock_flag_gives_a_guest_with_that_device_and_no_other_way_in():
    look = "cat /sys/bus/virtio/devices/*/device | grep -x 0x0013; ls /sys/class/net"
    assert dev.run("vm", "--vsock", "--", "sh", "-c", look) == (0, b"0x0013\nlo\n")


def test_guests_that_an_sdk_created_end_with_it():
    with dev.started("vm") as process:
        variables = dev.read_variables(process)
        environment = sdk_environment(variables["E2B_API_URL"]) | variables
        said = subprocess.check_output([python_with("e2b"), "-c", SDK_SCRIPT], env=environment)
        assert said == b"user /home/user envd\n"
