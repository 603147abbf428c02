"""The agent as the only program that a guest boots."""

import subprocess

import pytest

from support.connect import wait_until
from support.vm import Vm

# This server answers only once it has seen the caller's end-of-file.
ECHO_SERVER = """
import socket
server = socket.create_server(("127.0.0.1", 7000))
print(flush=True)
caller = server.accept()[0]
caller.sendall(caller.makefile("rb").read())
"""


def test_the_machine_is_set_up_for_ordinary_programs(vm):
    assert vm.sh("cat /proc/1/comm; hostname") == "envd\nsandbox\n"
    mounts = dict(line.split() for line in vm.sh("findmnt -rno TARGET,FSTYPE").splitlines())
    expected = {"/": "ext4", "/dev": "devtmpfs", "/dev/pts": "devpts", "/dev/shm": "tmpfs"}
    expected |= {"/proc": "proc", "/run": "tmpfs", "/sys": "sysfs", "/sys/fs/cgroup": "cgroup2"}
    assert expected.items() <= mounts.items()
    script = "cat <(echo piped) > /dev/shm/note; cat /dev/shm/note; rm /dev/shm/note; envd version"
    output = vm.client.as_user("user").run(["bash", "-ec", script])
    assert (output.exit_code, output.stdout[:6]) == (0, b"piped\n")
    assert "127.0.0.1/8" in vm.sh("busybox ip address show lo")


def test_links_are_protected(vm):
    assert vm.sh("cat /proc/sys/fs/protected_*links") == "1\n1\n"


def test_orphans_are_reaped(vm):
    pid = vm.sh("setsid sleep 0.2 >/dev/null 2>&1 & echo $!").strip()
    wait_until(lambda: vm.client.run(f"test -e /proc/{pid}").exit_code == 1)


def test_only_root_can_read_the_saved_token(vm):
    search = f"grep -rIsl {vm.token} /run"
    assert vm.sh(search) == "/run/envd/state\n"
    assert vm.client.as_user("user").run(search).stdout == b""


def test_kernel_flags_then_a_shutdown_that_stops_the_workload_and_leaves_a_clean_disk(
    start_vm, qemu_launcher, tmp_path
):
    start = "trap 'echo stopped > /goodbye; exit' TERM; echo started as $(id -un); sleep 600 & wait"
    flags = ["envd.hostname=box", "envd.gateway=10.0.2.2", "envd.forward-ports=10.0.2.15"]
    flags += [f"envd.start-command={start}", "envd.shutdown-grace=3s"]
    vm = start_vm(*flags, transport="tcp")
    assert vm.sh("hostname") == "box\n"
    assert "default via 10.0.2.2" in vm.sh("busybox ip route")
    with vm.client.stream("Connect", {"process": {"tag": "start-command"}}) as started:
        assert started.read_until(lambda output: output.stdout).stdout == b"started as root\n"

    # A server on loopback is reachable at the guest's address for as long as it listens.
    echo = vm.client.start(["python3", "-c", ECHO_SERVER])
    echo.read_until(lambda output: output.stdout)
    wait_until(lambda: "10.0.2.15:7000" in vm.sh("busybox netstat -ltn"))
    digests = vm.sh("md5sum < /bin/bash; busybox nc 10.0.2.15 7000 < /bin/bash | md5sum").split()
    assert digests[0] == digests[2]
    echo.wait()
    wait_until(lambda: ":7000" not in vm.sh("busybox netstat -ltn"))

    stubborn = vm.client.start("trap '' TERM; exec 3> /unsynced; echo data >&3; echo; sleep 600")
    stubborn.read_until(lambda output: output.stdout)
    assert vm.client.post("/freeze").status == 204
    with vm.client.start("busybox poweroff", tag="_system"), stubborn:
        wait_until(lambda: not vm.is_running(), 60, "the guest to power off")
    assert "reboot: Power down" in vm.console()

    subprocess.run(["qemu-img", "convert", vm.directory / "overlay", tmp_path / "disk"], check=True)

    def debugfs(request):
        command = ["/sbin/debugfs", "-R", request, tmp_path / "disk"]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout

    assert (debugfs("cat /goodbye"), debugfs("cat /unsynced")) == ("stopped\n", "data\n")
    assert "needs_recovery" not in debugfs("features")


def test_a_boot_that_cannot_work_says_why_and_powers_off(vm_launcher, capsys):
    with pytest.raises(AssertionError, match="the guest has stopped"):
        Vm(vm_launcher, initArgs=["serve", "--guest", "--module", "/missing.ko"])
    console = capsys.readouterr().out
    assert "'/missing.ko': no such file" in console.lower()
    assert "panic" not in console
