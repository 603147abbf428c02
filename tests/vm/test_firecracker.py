"""What is particular to the firecracker launcher. These need root on its machine."""

import json

import pytest

from support.connect import wait_until

pytestmark = pytest.mark.firecracker

NOBODY = "setpriv --reuid=65534 --regid=65534 --groups=$(stat -c %g /dev/kvm)"


def status_of(launcher, directory):
    lines = launcher.sh(f"cat /proc/$(cut -d' ' -f1 {directory}/firecracker.pid)/status")
    return dict(line.split(":\t") for line in lines.splitlines() if ":\t" in line)


def test_under_root_each_guest_has_a_jail_and_an_account(vm_launcher, start_vm):
    source = start_vm()
    copy = start_vm(snapshot=source.snapshot(), token=source.token)
    accounts = set()
    for vm in (source, copy):
        status = status_of(vm_launcher, vm.directory)
        assert (status["Seccomp"], int(status["CapEff"], 16)) == ("2", 0)
        accounts.add(int(status["Uid"].split()[0]))
        seen = vm_launcher.sh(f"ls /proc/{status['Pid']}/root").split()
        assert "disk" in seen and not {"etc", "ram", "template.json"} & set(seen)
        assert vm.sh("ls /sys/class/net") == "lo\n"
    assert len(accounts) == 2 and min(accounts) >= 0x70000000
    assert vm_launcher.sh("stat -c '%u %a' snapshots/*/ram") == "0 444\n"


def test_it_works_without_root_and_its_jailer(vm_launcher):
    vm_launcher.sh("chmod 755 .; install -d -o 65534 own")

    def call(verb, sandbox="a", **fields):
        request = json.dumps({"sandboxID": sandbox, **fields})
        line = f'ENVD_LAUNCHER_STATE=$PWD/own {NOBODY} "$LAUNCHER" {verb} || true'
        answer = json.loads(vm_launcher.sh(line, request))
        assert "code" not in answer, answer
        return answer

    try:
        # With rotatesToken, the launcher may call the agent under a token of its own.
        call("create", templateID="base", rotatesToken=True)
        call("pause")
        call("resume")
        call("snapshot", snapshotID="s")
        call("create", "b", snapshotID="s")
        assert status_of(vm_launcher, "own/sandboxes/b")["Uid"].split()[0] == "65534"
        assert call("status") == call("status", "b") == {"state": "running"}
    finally:
        call("kill")
        call("kill", "b")


def test_a_guest_that_powers_off_has_exited(vm_launcher, start_vm):
    vm = start_vm()
    with vm.client.start("busybox poweroff"):
        wait_until(lambda: not vm.is_running(), 120)
    assert "reboot: Restarting system" in vm_launcher.status(vm.id)["console"]
